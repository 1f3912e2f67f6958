"""Whole rows in state, listed by a key, and the matching of retractions to them.

A held row is known by its key and its number of arrival, which stay the same when state moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.changelog import signs
from rowtide.operators.streaming.windows.arrivals import ORDER, Arrivals
from rowtide.state.index import distinct
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.table import StateTable, take


def key_first(input: Table, key: Sequence[str], *numbers: str) -> pa.Schema:
    """For a table of whole rows, with some numbers of the operator's own."""
    fields = map(input.schema.field, dict.fromkeys([*key, *input.names]))
    return pa.schema([*fields, *(pa.field(name, pa.int64(), False) for name in numbers)])


def numbered(rows: pa.RecordBatch, arrivals: Arrivals) -> pa.RecordBatch:
    return rows.append_column(ORDER, pa.array(arrivals.number(len(rows))))


def places_in_runs(groups: Ints) -> Ints:
    """Counts from 0 within each run of equal values."""
    places, starts = np.arange(len(groups)), np.ones(len(groups), bool)
    starts[1:] = groups[1:] != groups[:-1]
    return places - np.maximum.accumulate(places * starts)


class Shelf:
    """Rows with their `ORDER`. Where the input retracts, one can be found by its key and that."""

    def __init__(self, state: State, name: str, input: Table, key: Sequence[str], *numbers: str) -> None:
        self._handle = [*key, ORDER] if input.contents is Contents.CHANGELOG else None
        schema = key_first(input, key, ORDER, *numbers)
        self.table = state.table(name, schema, key=self._handle, chain=key, timed=True)

    def put(self, rows: pa.RecordBatch, expiry: int | None) -> None:
        if not len(rows):
            return
        if self._handle is None:
            slots = self.table.append(rows)
        else:
            slots = self.table.locate(rows).slots
            self.table.write(slots, rows)
        self.keep_until(slots, expiry)

    def keep_until(self, slots: Ints, expiry: int | None) -> None:
        if expiry is not None:
            self.table.schedule(slots, expiry)

    def find(self, handles: pa.RecordBatch) -> Ints:
        """The slots of those that are here."""
        slots = self.table.find(handles) if len(handles) else np.empty(0, np.int64)
        return slots[slots >= 0]


@dataclass(frozen=True)
class Settled:
    """The net effect of a step's changes."""

    gone: pa.RecordBatch
    """The key and `ORDER` of each held row that was retracted."""
    added: pa.RecordBatch
    """The new rows that still stand, with their `ORDER`."""
    sources: Ints
    """Where those are among the changes."""


class Ledger:
    """Numbers the rows that go onto `shelves`, and knows which of them a retraction means.

    That is the oldest with its primary key or, without one, the oldest that equals it. If there is none,
    as when it has expired, the retraction is ignored.
    """

    def __init__(self, state: State, input: Table, key: Sequence[str], *shelves: Shelf) -> None:
        self._shelves, self._arrivals = shelves, Arrivals(*(shelf.table for shelf in shelves))
        self._handle = [*key, ORDER]
        self._identity = list(dict.fromkeys([*key, *(input.primary_key or input.names)]))
        self._table: StateTable | None = None
        if input.contents is Contents.CHANGELOG:
            schema = pa.schema(map(key_first(input, key, ORDER).field, [*self._identity, ORDER]))
            self._table = state.table("identities", schema, key=self._handle, chain=self._identity)

    def settle(self, changes: Changes) -> Settled:
        rows = numbered(changes.rows, self._arrivals)
        gone, sources = rows.select(self._handle)[:0], np.arange(len(rows))
        if self._table is not None:
            if not changes.adds.all():
                slots, sources = self._match(self._table, changes)
                gone, rows = self._table.read(slots, self._handle), rows.take(sources)
                self._table.remove(slots)
            self._table.locate(rows)
        return Settled(gone, rows, sources)

    def expire(self, now: int) -> None:
        for shelf in self._shelves:
            if len(slots := shelf.table.due(now)):
                if self._table is not None:
                    self._table.remove(self._table.find(shelf.table.read(slots, self._handle)))
                shelf.table.remove(slots)

    def _match(self, table: StateTable, changes: Changes) -> tuple[Ints, Ints]:
        """The slots of the held rows that go, and the places of the new rows that stay."""
        identities = changes.rows.select(self._identity)
        alike = distinct(identities)
        identities = take(identities, alike.firsts)
        held = table.chain_sizes(identities)
        order = np.argsort(alike.of_row, kind="stable")
        groups, weights = alike.of_row[order], signs(changes)[order]
        starts = np.flatnonzero(places_in_runs(groups) == 0)
        totals = np.cumsum(weights)
        lowest = held + np.minimum.reduceat(totals, starts) - (totals - weights)[starts]
        retracted = np.bincount(groups[weights < 0], minlength=len(held)) + np.minimum(lowest, 0)
        adds, groups = order[weights > 0], groups[weights > 0]
        stays = places_in_runs(groups) >= (retracted - held)[groups]
        return table.oldest(identities, retracted)[1], np.sort(adds[stays])
