"""What each of Flink's connectors is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rowtide.core.errors import JobError
from rowtide.core.lookup import Lookup
from rowtide.core.sink import Sink
from rowtide.core.source import Source
from rowtide.core.tables import Table
from rowtide.frontends.flinksql.connectors.use import Use
from rowtide.operators.streaming.scan import Intake


class Mode(StrEnum):
    """What a source gives, or what a sink takes."""

    INSERTS = "inserts"
    UPSERT = "upsert"
    RETRACT = "retract"
    """Any changelog, with whole old rows. It needs no key."""


@dataclass(frozen=True)
class Reading:
    source: Callable[[], Source[Any]]
    """Called once all queries are planned, since tables may share a source."""
    mode: Mode = Mode.INSERTS
    intake: Intake = field(default_factory=Intake)
    shared_as: str | None = None
    """Names the source, if it is not this table's own."""
    key: tuple[str, ...] | None = None
    """If it is not the declared one."""
    partial_rows: str | None = None
    """Of upserts, whose deletes have only a key: how to get whole rows."""


@dataclass(frozen=True)
class Writing:
    sink: Sink[Any]
    mode: Mode
    why_append_only: str = ""
    table: Table | None = None
    """As the sink gets it, if not as it is declared. It has the same columns by position."""
    overwrites: bool = False
    """Whether it has heeded INSERT OVERWRITE."""


class Connector:
    """One instance serves all the tables of a script. Nothing here contacts a server."""

    def read(self, use: Use) -> Reading:
        raise _cannot(use, "be read", "Use it only after INSERT INTO.")

    def look_up(self, use: Use, key: Sequence[str]) -> Callable[[], Lookup]:
        """Keys and rows have the declared types."""
        fix = (
            "Look-ups need jdbc or hbase-2.2. Otherwise use a regular join, or a temporal one by event time."
        )
        raise _cannot(use, "be looked in", fix)

    def write(self, use: Use) -> Writing:
        raise _cannot(use, "be written", "Insert into a table with another connector.")


def _cannot(use: Use, what: str, fix: str) -> JobError:
    return use.error(f"Table {use.definition.path} cannot {what}: its connector is {use.connector}.", fix)
