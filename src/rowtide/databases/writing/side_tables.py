"""Tables of keys beside a target: which shard each row came from, and which rows a copy has seen."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum

import pyarrow as pa

from rowtide.core.errors import DataError
from rowtide.core.tables import Column
from rowtide.databases.writing.dialect import matching
from rowtide.databases.writing.layout import Layout
from rowtide.databases.writing.ledger import own_column
from rowtide.databases.writing.routes import Route, digest
from rowtide.databases.writing.session import Session, numbered, places
from rowtide.databases.writing.targets import Name, TargetColumn


class CopyState(StrEnum):
    FREE = "free"
    """There was no row that the copy could have to delete."""
    TRACKED = "tracked"
    REKEYED = "rekeyed"
    ENDED = "ended"


class _KeyTable:
    def __init__(self, session: Session, route: Route, table: str) -> None:
        self._session, self._dialect, self._route = session, session.dialect, route
        self._ledger = session.known.ledger
        self.name = Name(self._ledger.name.schema, table)
        self.table = self._dialect.qualified(self.name)
        self._key = places(len(route.key))
        self._same_key = [(column, column) for column in self._key]

    def _create(self, key: Sequence[TargetColumn], *others: TargetColumn) -> None:
        columns = [*numbered(key, nullable=False), *others]
        self._session.alter(self.name, self._dialect.create_table(self.name, columns, self._key))

    def _add(self, staged: str, columns: str = "", values: str = "") -> None:
        key = ", ".join(self._key)
        self._dialect.execute(
            f"INSERT INTO {self.table} ({key}{columns}) SELECT {key}{values} FROM {staged} s "
            f"WHERE NOT EXISTS (SELECT 1 FROM {self.table} t WHERE {matching(self._same_key)})"
        )


class Origins(_KeyTable):
    """Of a merged table with a key. Methods concern the route's shard. `staged` tables begin with the key."""

    def __init__(self, session: Session, route: Route) -> None:
        super().__init__(session, route, f"_rowtide_origins_{digest(*route.name)}")
        self._shard = self._dialect.text(route.shard)
        self.is_ours = f"shard = {self._shard}"

    def create(self, key: Sequence[TargetColumn]) -> None:
        self._create(key, own_column(self._dialect, Column(0, "shard", pa.string())))

    def claim(self, staged: str) -> None:
        if taken := self._dialect.query(
            f"SELECT t.shard, {', '.join(f's.{column}' for column in self._key)} FROM {staged} s "
            f"JOIN {self.table} t ON {matching(self._same_key)} WHERE t.shard <> {self._shard}"
        ):
            other, *values = taken[0]
            key = ", ".join(f"{name}={value}" for name, value in zip(self._route.key, values, strict=True))
            raise DataError(
                f"Table {self._route.name}, key {key}: the shards {other} and {self._route.shard} both have "
                "a row with this key, and one would overwrite the other.",
                "Add a field that tells the shards apart to the key, and run with --fresh into a new table.",
                code="shards-overlap",
            )
        self._add(staged, ", shard", f", {self._shard}")

    def release(self, staged: str) -> None:
        """Also takes the keys of other shards out of `staged`."""
        self._dialect.execute(
            f"DELETE FROM {staged} WHERE EXISTS (SELECT 1 FROM {self.table} t "
            f"WHERE {matching(self._same_key, theirs=staged)} AND t.shard <> {self._shard})"
        )
        self._dialect.execute(self._dialect.delete_from(self.table, staged, self._same_key))

    def delete_rows(self, layout: Layout, unless_in: str | None = None) -> None:
        def doomed(origins: str) -> str:
            kept = f"SELECT 1 FROM {unless_in} k WHERE {matching(self._same_key, 'k', origins)}"
            return f"{origins}.{self.is_ours}" + (f" AND NOT EXISTS ({kept})" if unless_in else "")

        key = list(zip(layout.quoted(self._route.key), self._key, strict=True))
        target = self._dialect.qualified(self._route.name)
        self._dialect.execute(self._dialect.delete_from(target, self.table, key, doomed("s")))
        self._dialect.execute(f"DELETE FROM {self.table} WHERE {doomed(self.table)}")


class Copy(_KeyTable):
    """A copy of one table or shard. Its state is in the target, so it outlives epochs and restarts."""

    def __init__(self, session: Session, route: Route, shard: str | None = None) -> None:
        shard = shard or route.shard
        identity = digest(session.known.ledger.owner, *route.name, shard)
        super().__init__(session, route, f"_rowtide_seen_{identity}")
        self._subject = ("copy", route.name, shard)

    @property
    def state(self) -> CopyState | None:
        noted = self._ledger.note(*self._subject)
        return CopyState(noted) if noted else None

    @property
    def is_open(self) -> bool:
        return self.state not in (None, CopyState.ENDED)

    def set_state(self, state: CopyState) -> None:
        self._ledger.write_note(self._dialect, state, *self._subject)

    def begin(self, *, is_first: bool) -> None:
        self._session.drop(self.name)
        if not self._route.shard:
            has_rows = self._session.has_rows(self._route.name)
        elif is_first and self.state is None and self._ledger.note("table", self._route.name) == "empty":
            has_rows = False  # asking would scan the other shards' keys, for each shard
        else:
            origins = Origins(self._session, self._route)
            has_rows = self._session.has_rows(origins.name, origins.is_ours)
        if has_rows:
            self._create(self._session.layout(self._route).key)
        self.set_state(CopyState.TRACKED if has_rows else CopyState.FREE)

    def resume(self) -> None:
        """A sink that missed the beginning cannot tell which rows are out of date."""
        if not self.is_open:
            self.set_state(CopyState.FREE)

    def saw(self, staged: str) -> None:
        self._add(staged)

    def end(self) -> None:
        if self.state is CopyState.REKEYED:
            raise DataError(
                f"The key of {self._route.table.id} changed while the table was being copied, so the rows "
                f"of {self._route.name} that are out of date cannot be found.",
                "Run with --fresh.",
            )
        if self.state is CopyState.TRACKED:
            self._delete_unseen(self._session.layout(self._route))
        self.set_state(CopyState.ENDED)
        self._session.drop(self.name)

    def _delete_unseen(self, layout: Layout) -> None:
        if self._route.shard:
            Origins(self._session, self._route).delete_rows(layout, unless_in=self.table)
            return
        target = self._dialect.qualified(self._route.name)
        same = matching(list(zip(layout.quoted(self._route.key), self._key, strict=True)), target)
        self._dialect.execute(
            f"DELETE FROM {target} WHERE NOT EXISTS (SELECT 1 FROM {self.table} s WHERE {same})"
        )
