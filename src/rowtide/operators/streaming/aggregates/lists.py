"""The aggregates that need a group's values in their order of arrival."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.operators.streaming.aggregates import collections
from rowtide.operators.streaming.aggregates.accumulator import (
    Home,
    Ranged,
    Rows,
    beside,
    number,
    running_totals,
)
from rowtide.operators.streaming.aggregates.distinct import Counts
from rowtide.state.buffers import spread
from rowtide.state.index import distinct
from rowtide.state.memory import Ints

_ORDINAL, _ADDED, _RETRACTED = "$ordinal", "$added", "$retracted"


class Listed(Ranged):
    """A retraction takes away the oldest copy of its value: the nth takes the nth that was added."""

    @property
    def skips_nulls(self) -> bool:  # type: ignore[override]
        function = self.call.function
        if function in ("ARRAY_AGG", "JSON_ARRAYAGG"):
            return collections.omits_nulls(self.call)
        return function not in ("SINGLE_VALUE", "JSON_OBJECTAGG")

    def open(self, home: Home) -> None:
        super().open(home)
        name, arguments = self._named("values"), list(self.arguments)
        if self.retracts:
            self._entries = home.side_table(name, [*arguments, number(_ORDINAL)], [])
            self._copies = home.side_table(
                self._named("copies"), arguments, [number(_ADDED), number(_RETRACTED)]
            )
            self.side_tables = [self._entries, self._copies]
        else:
            self._entries = home.side_table(name, None, arguments)
            self.side_tables = [self._entries]

    def add(self, rows: Rows) -> None:
        keyed = self.home.keyed(rows)
        if not self.retracts:
            self._entries.append(keyed)
            return
        values, adds = self._copies.locate(keyed), rows.times > 0
        slots = values.slots[values.of_row]
        added, retracted = self._copies.numbers(_ADDED), self._copies.numbers(_RETRACTED)
        ordinals = np.where(adds, running_totals(slots, adds, added), running_totals(slots, ~adds, retracted))
        entries = keyed.append_column(_ORDINAL, pa.array(ordinals))
        found = self._entries.find(entries.filter(~adds))
        self._entries.remove(found[found >= 0])
        self._entries.locate(entries.filter(adds & (ordinals > retracted[slots])))
        self._copies.touch(values.slots)
        self._copies.remove(values.slots[added[values.slots] == retracted[values.slots]])

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        keys, names = self.home.keys(sources), self.arguments.names
        owners, members = self._entries.members(keys)
        self.add(Rows(groups, of_source[owners], self._entries.read(members, names)))
        if self.retracts:
            owners, members = self._copies.members(keys)
            owed = np.maximum(
                self._copies.numbers(_RETRACTED)[members] - self._copies.numbers(_ADDED)[members], 0
            )
            values = self._copies.read(np.repeat(members, owed), names)
            self.add(Rows(groups, of_source[np.repeat(owners, owed)], values, np.full(len(values), -1)))

    def sequence(self, slots: Ints) -> tuple[Ints, pa.RecordBatch]:
        owners, members = self._members(self.home.keys(slots))
        return owners, self._entries.read(members, self.arguments.names)

    def over(self, values: pa.RecordBatch, starts: Ints, ends: Ints) -> pa.Array:
        owners, items = _spread_out(values, starts, ends)
        if self.call.distinct:
            firsts = distinct(beside(items, pa.record_batch({"$owner": owners}))).firsts
            owners, items = owners[firsts], items.take(firsts)
        return collections.collected(self.call, items, owners, len(starts))

    def _members(self, keys: pa.RecordBatch) -> tuple[Ints, Ints]:
        return self._entries.members(keys)


class FirstOrLast(Listed):
    def over(self, values: pa.RecordBatch, starts: Ints, ends: Ints) -> pa.Array:
        picks = starts if self.call.function == "FIRST_VALUE" else ends - 1
        return values.column(0).take(pa.array(picks, mask=starts == ends))

    def _members(self, keys: pa.RecordBatch) -> tuple[Ints, Ints]:
        if self.call.function == "FIRST_VALUE":
            return self._entries.oldest(keys, 1)
        return self._entries.members(keys, newest=1)


class Collect(Ranged):
    def open(self, home: Home) -> None:
        super().open(home)
        self._counts = Counts(home, self._named("counts"), self.arguments)
        self.side_tables = [self._counts.table]

    def add(self, rows: Rows) -> None:
        self._counts.add(rows)

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        self.add(self._counts.moved(sources, groups, of_source))

    def result(self, slots: Ints) -> pa.Array:
        rows = self._counts.present(slots)
        return collections.multisets(
            rows.values.column(0), rows.times, rows.of_row, len(slots), retracts=self.retracts
        )

    def sequence(self, slots: Ints) -> tuple[Ints, pa.RecordBatch]:
        rows = self._counts.present(slots)
        rows = replace(rows, weights=None).take(np.repeat(np.arange(len(rows.of_row)), rows.times))
        return rows.of_row, rows.values

    def over(self, values: pa.RecordBatch, starts: Ints, ends: Ints) -> pa.Array:
        owners, items = _spread_out(values, starts, ends)
        found = distinct(beside(items, pa.record_batch({"$owner": owners})))
        counts = np.ones_like(found.firsts) if self.call.distinct else np.bincount(found.of_row)
        return collections.multisets(
            items.column(0).take(found.firsts),
            counts,
            owners[found.firsts],
            len(starts),
            retracts=self.retracts,
        )


def _spread_out(values: pa.RecordBatch, starts: Ints, ends: Ints) -> tuple[Ints, pa.RecordBatch]:
    """The values of each range, and which range each is of."""
    return np.repeat(np.arange(len(starts)), ends - starts), values.take(spread(starts, ends - starts))
