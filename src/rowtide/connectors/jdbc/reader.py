"""Reads one split. In key order, the last key given is the position, so a checkpoint may follow any batch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from rowtide.connectors.jdbc.splits import Scan, Split
from rowtide.core.errors import RowtideError, StateError
from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.source import Reader, ReaderState
from rowtide.databases.relations import Batches, Session

_FORMAT_VERSION = 1


class SplitReader(Reader):
    def __init__(
        self, session: Session, scan: Scan, split: Split, piece_rows: int, state: ReaderState | None
    ) -> None:
        if state and state.position["version"] > _FORMAT_VERSION:
            session.close()
            raise StateError("The Jdbc source's position is newer than this release.", "Upgrade Rowtide.")
        self._session = session
        self._scan = scan
        self._split = split
        self._piece_rows = piece_rows
        self._last_key: list[str] = state.position["after"] if state else []
        self._is_announced = False
        self._batches = self._in_pieces() if scan.order else self._select(scan.where(split))

    def read(self) -> Iterator[Event]:
        relation, key = self._scan.relation, self._scan.order
        if not self._is_announced:
            self._is_announced = True
            yield TableAdded(relation.table)
            return
        for rows in self._batches:
            yield Changes.inserts(relation.table, rows)
            if key:
                self._last_key = relation.literals(rows.select(key).slice(rows.num_rows - 1))
                return
        self.finished = self.caught_up = True

    def state(self) -> ReaderState:
        return ReaderState({"version": _FORMAT_VERSION, "after": self._last_key})

    def close(self) -> None:
        with suppress(RowtideError):
            self._batches.close()
        self._session.close()

    def _in_pieces(self) -> Batches:
        """Several statements, so that none holds the server's old row versions for long."""
        scan, rows_in_piece = self._scan, self._piece_rows
        while rows_in_piece == self._piece_rows:
            where = scan.where(self._split)
            if self._last_key:
                beyond = scan.relation.compare(scan.order, ">", self._last_key)
                where = scan.where(replace(self._split, after=[]), beyond)
            rows_in_piece = 0
            for rows in self._select(f"{where} {scan.order_by(scan.order)} LIMIT {self._piece_rows}"):
                rows_in_piece += rows.num_rows
                yield rows

    def _select(self, clauses: str) -> Batches:
        return self._scan.relation.select(self._scan.relation.table.names, clauses)
