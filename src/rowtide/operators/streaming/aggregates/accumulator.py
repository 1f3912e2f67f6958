"""What one aggregate call keeps for each group: fields in the group's row, and side tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.core.kernels import kernel
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.state.keyed import State
from rowtide.state.memory import Array, Ints
from rowtide.state.table import StateTable, batch, take


@dataclass(frozen=True)
class Rows:
    """The arguments of a call, in the order of their arrival."""

    groups: Ints
    """Slots, each named once. Some may have no row."""
    of_row: Ints
    """For each row, which of `groups` it belongs to."""
    values: pa.RecordBatch
    weights: Ints | None = None
    """How many times each row is added, or if negative retracted. None is once."""

    @cached_property
    def slots(self) -> Ints:
        return self.groups[self.of_row]

    @property
    def times(self) -> Ints:
        return np.ones(len(self.of_row), np.int64) if self.weights is None else self.weights

    def take(self, indices: Ints) -> Rows:
        weights = None if self.weights is None else self.weights[indices]
        return Rows(self.groups, self.of_row[indices], take(self.values, indices), weights)


@dataclass(frozen=True)
class Home:
    """The table that has a row for each group. Side tables begin with its key, and so move with it."""

    state: State
    table: StateTable
    key: pa.Schema

    def side_table(self, name: str, key: Sequence[pa.Field] | None, others: Sequence[pa.Field]) -> StateTable:
        """Chained by group, and with `key` unique by that within a group."""
        unique = None if key is None else [*self.key.names, *(field.name for field in key)]
        schema = pa.schema([*self.key, *(key or ()), *others])
        return self.state.table(name, schema, key=unique, chain=self.key.names)

    def keys(self, slots: Ints) -> pa.RecordBatch:
        return self.table.read(slots, self.key.names)

    def keyed(self, rows: Rows) -> pa.RecordBatch:
        return beside(self.keys(rows.slots), rows.values)


class Accumulator(ABC):
    """Rows that a FILTER or a NULL leaves out never reach it. Its caller touches the groups' rows."""

    fields: Sequence[pa.Field] = ()
    """What it needs in each group's row."""
    skips_nulls = True

    def __init__(self, call: Aggregate, arguments: pa.Schema, result: pa.DataType, retracts: bool) -> None:
        self.call, self.arguments, self.type, self.retracts = call, arguments, result, retracts
        self.side_tables: list[StateTable] = []

    def open(self, home: Home) -> None:
        self.home = home

    @abstractmethod
    def add(self, rows: Rows) -> None: ...

    @abstractmethod
    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        """Adds what each of `sources` holds, in turn, to one of `groups`. The sources stay as they are."""

    @abstractmethod
    def result(self, slots: Ints) -> pa.Array: ...

    def _named(self, part: str) -> str:
        return f"{self.call.name}${part}"


class Running(Accumulator):
    """One whose state is a few numbers, which can be noted after every row."""

    @abstractmethod
    def running(self, rows: Rows, marks: Ints) -> pa.Array:
        """Like `add`, and gives the result after each row in `marks`. A row of weight 0 may hold anything."""


class Ranged(Accumulator):
    """One whose result is some of the values themselves."""

    @abstractmethod
    def sequence(self, slots: Ints) -> tuple[Ints, pa.RecordBatch]:
        """The values that can still be part of a result, in order, and which of `slots` each belongs to."""

    @abstractmethod
    def over(self, values: pa.RecordBatch, starts: Ints, ends: Ints) -> pa.Array:
        """The result for each range of `values`."""

    def result(self, slots: Ints) -> pa.Array:
        owners, values = self.sequence(slots)
        sizes = np.bincount(owners, minlength=len(slots))
        return self.over(values, np.cumsum(sizes) - sizes, np.cumsum(sizes))


def number(name: str, kind: pa.DataType | None = None) -> pa.Field:
    """A field that starts at zero and is changed in place."""
    return pa.field(name, kind or pa.int64(), nullable=False)


def beside(*parts: pa.RecordBatch) -> pa.RecordBatch:
    columns = {name: part.column(name) for part in parts for name in part.schema.names}
    return batch(columns, len(parts[0]))


def running_totals(slots: Ints, terms: Array, totals: Array, restarts: Mask | None = None) -> Array:
    """Adds each term to the total at its slot, and gives that total. A restart sets it to zero instead."""
    after = np.empty(len(slots), totals.dtype)
    restarts = np.zeros(len(slots), bool) if restarts is None else restarts
    _run(slots, terms.astype(totals.dtype), restarts, totals, after)
    return after


@kernel
def _run(slots: Ints, terms: Array, restarts: Mask, totals: Array, after: Array) -> None:
    for row in range(len(slots)):
        totals[slots[row]] += terms[row]
        if restarts[row]:
            totals[slots[row]] = 0
        after[row] = totals[slots[row]]
