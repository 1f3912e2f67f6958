"""A count for each value of each group, and DISTINCT, which is built on that."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.operators.streaming.aggregates.accumulator import (
    Accumulator,
    Home,
    Rows,
    number,
    running_totals,
)
from rowtide.state.index import Located
from rowtide.state.memory import Ints

_COUNT = "$count"


class Counts:
    """A value is present while its count is above zero. One that was retracted first is owed."""

    def __init__(self, home: Home, name: str, arguments: pa.Schema) -> None:
        self._home, self._names = home, arguments.names
        self.table = home.side_table(name, list(arguments), [number(_COUNT)])

    def add(self, rows: Rows) -> tuple[Located, Ints]:
        """The rows' values, and for each row 1 if it made its value present, -1 if absent, or else 0."""
        located, times = self.table.locate(self._home.keyed(rows)), rows.times
        counts = self.table.numbers(_COUNT)
        after = running_totals(located.slots[located.of_row], times, counts)
        self.table.touch(located.slots)
        self.table.remove(located.slots[counts[located.slots] == 0])
        return located, (after > 0).astype(np.int64) - (after > times)

    def of(self, slots: Ints) -> Rows:
        """Each value of these groups, weighted by its count."""
        owners, members = self.table.members(self._home.keys(slots))
        return Rows(slots, owners, self.table.read(members, self._names), self.table.numbers(_COUNT)[members])

    def present(self, slots: Ints) -> Rows:
        rows = self.of(slots)
        return rows if (rows.times > 0).all() else rows.take(np.flatnonzero(rows.times > 0))

    def moved(self, sources: Ints, groups: Ints, of_source: Ints) -> Rows:
        """The values of `sources`, as rows of `groups`."""
        rows = self.of(sources)
        return replace(rows, groups=groups, of_row=of_source[rows.of_row])


class Distinct(Accumulator):
    """Tells `inner` of a value only when it comes or goes."""

    def __init__(self, inner: Accumulator) -> None:
        super().__init__(inner.call, inner.arguments, inner.type, inner.retracts)
        self.inner, self.fields, self.skips_nulls = inner, inner.fields, inner.skips_nulls

    def open(self, home: Home) -> None:
        self.inner.open(home)
        self.counts = Counts(home, self._named("distinct"), self.arguments)
        self.side_tables = [*self.inner.side_tables, self.counts.table]

    def add(self, rows: Rows) -> None:
        _, changes = self.counts.add(rows)
        self.inner.add(
            replace(rows, weights=changes if self.retracts else None).take(np.flatnonzero(changes))
        )

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        self.add(self.counts.moved(sources, groups, of_source))

    def result(self, slots: Ints) -> pa.Array:
        return self.inner.result(slots)
