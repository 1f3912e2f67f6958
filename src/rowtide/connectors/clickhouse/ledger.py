"""The marker table. Without transactions, it counts the steps of a commit, each of which can be repeated."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from rowtide.connectors.clickhouse.server import Server, literal
from rowtide.connectors.clickhouse.tables import database_creation, qualified
from rowtide.core.errors import StateError
from rowtide.core.markers import Marker
from rowtide.databases.writing.targets import Name

_FORMAT_VERSION = 1


@dataclass
class Progress:
    version: int
    """That of the next step's rows. It depends on no clock, so a repeated step writes the same again."""
    steps: int | None = 0
    """How many of the marker's epoch are done. None once all are."""
    prepared: list[str] = field(default_factory=list)
    """The tables that this run has applied the save modes to."""
    copies: dict[str, int] = field(default_factory=dict)
    """By table, the version at which its open copy began."""
    dropped: dict[str, list[str]] = field(default_factory=dict)
    """By table, the columns that its source no longer has."""
    statements: list[str] | None = None
    """What remains of a schema change that has been begun."""


class Ledger:
    def __init__(self, server: Server, database: str) -> None:
        self._server, self._name = server, Name(database, "rowtide_markers")
        self._table, self._exists = qualified(self._name), False

    def remaining(self, marker: Marker) -> Progress | None:
        """Where the commit of this epoch goes on, or None if it is done. Raises if the marker is stale."""
        self._exists = self._exists or bool(self._server.rows(f"EXISTS TABLE {self._table}")[0][0])
        own = f"job = {literal(marker.job)} AND sink = {literal(marker.sink)}"
        newest = f"SELECT marker, progress FROM {self._table} WHERE {own} ORDER BY sequence DESC LIMIT 1"
        if not (self._exists and (rows := self._server.rows(newest))):
            return Progress(_first_version(marker))
        found, progress = Marker.loads(rows[0][0], str(self._name)), self._parse(rows[0][1])
        if marker.is_committed(found, str(self._name)):
            return None if progress.steps is None else progress
        if found.run != marker.run:
            return Progress(max(progress.version, _first_version(marker)), dropped=progress.dropped)
        return replace(progress, steps=0)

    def _parse(self, text: str) -> Progress:
        try:
            stored = dict(json.loads(text))
            if stored.pop("format") > _FORMAT_VERSION:
                raise StateError(f"{self._name} was written by a newer release.", "Upgrade Rowtide.")
            return Progress(**stored)
        except (ValueError, TypeError, KeyError):
            fix = "Restore it, or remove it and run with --fresh."
            raise StateError(f"The marker in {self._name} is damaged.", fix) from None

    def record(self, marker: Marker, progress: Progress) -> None:
        """The highest `sequence` counts, so a stalled copy cannot turn the marker back."""
        if not self._exists:
            for statement in database_creation(self._server, self._name):
                self._server.execute(statement)
            self._server.execute(
                f"CREATE TABLE IF NOT EXISTS {self._table} (job String, sink String, marker String, "
                "progress String, sequence UInt128) "
                "ENGINE = ReplacingMergeTree(sequence) ORDER BY (job, sink)"
            )
            self._exists = True
        within_step = 0 if progress.statements is None else 2**32 - len(progress.statements)
        row = {
            "job": [marker.job],
            "sink": [marker.sink],
            "marker": [replace(marker, finished=marker.finished and progress.steps is None).dumps()],
            "progress": [json.dumps({"format": _FORMAT_VERSION, **asdict(progress)})],
            "sequence": pa.array(
                [(progress.version << 64 | within_step).to_bytes(16, "little")], pa.binary(16)
            ),
        }
        self._server.insert(self._table, pa.record_batch(row))


def _first_version(marker: Marker) -> int:
    """The nanosecond at which the run began. No earlier run can have counted that far."""
    began = datetime.fromisoformat(marker.run.partition("-")[0])
    return (began - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000
