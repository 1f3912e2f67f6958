"""Mirrors of merged shards without a key, whose rows name their shard in a column of the sink's own."""

from rowtide.core.errors import SetupError
from rowtide.databases.writing.routes import ORIGIN, Route
from rowtide.databases.writing.session import Session


def empty_shard(route: Route, session: Session) -> None:
    dialect, [origin] = session.dialect, session.layout(route).quoted([ORIGIN.name])
    dialect.execute(
        f"DELETE FROM {dialect.qualified(route.name)} WHERE {origin} = {dialect.text(route.shard)}"
    )


def begin_first_copy(route: Route, session: Session) -> None:
    """No key can replace an earlier copy's rows. The table is not scanned for a shard that has none."""
    ledger, subject = session.known.ledger, ("copied", route.name, route.shard)
    if ledger.note(*subject) or ledger.note("table", route.name) != "empty":
        empty_shard(route, session)
    ledger.write_note(session.dialect, True, *subject)


def require_origins(route: Route, session: Session) -> None:
    [origin] = session.layout(route).quoted([ORIGIN.name])
    if session.has_rows(route.name, f"{origin} IS NULL"):
        raise SetupError(
            f"Table {route.name} has no key, and holds rows whose {origin} names no shard. If they came from "
            "the shards, they would be there twice.",
            f"Delete them, or set `data_save_mode` to DROP_DATA. To keep them, set their {origin} to 'none'.",
            code="no-origin",
        )
