"""MIN, MAX, FIRST_VALUE and LAST_VALUE of rows that are never retracted: one value for each group."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.operators.streaming.aggregates.accumulator import Ranged, Rows
from rowtide.state.buffers import fixed_values
from rowtide.state.memory import Ints

_LOWEST = np.iinfo(np.int64).min
_DIGITS_IN_A_WORD = 18


class Pick(Ranged):
    """Keeps the value with the highest score."""

    @cached_property
    def fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        return [pa.field(self._named("value"), self.type)]

    def add(self, rows: Rows) -> None:
        owners, held = self.sequence(rows.groups)
        values, owners = pa.concat_batches([held, rows.values]).column(0), np.append(owners, rows.of_row)
        scores = self._scores(values)
        best = np.full(len(rows.groups), _LOWEST)
        np.maximum.at(best, owners, scores)
        winners, first = np.flatnonzero(scores == best[owners]), np.full(len(rows.groups), -1)
        first[owners[winners[::-1]]] = winners[::-1]
        beaten = np.flatnonzero(first >= len(held))
        self._keep(rows.groups[beaten], values.take(first[beaten]))

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        owners, values = self.sequence(sources)
        self.add(Rows(groups, of_source[owners], values))

    def result(self, slots: Ints) -> pa.Array:
        return self.home.table.read(slots, [self.fields[0].name]).column(0)

    def sequence(self, slots: Ints) -> tuple[Ints, pa.RecordBatch]:
        values = self.result(slots)
        return np.flatnonzero(values.is_valid()), pa.record_batch([values.drop_null()], self.arguments)

    def over(self, values: pa.RecordBatch, starts: Ints, ends: Ints) -> pa.Array:
        """Any range is covered by two whose length is a power of two."""
        scores, lengths = self._scores(values.column(0)), ends - starts
        best, picks, width = np.arange(len(values)), np.zeros(len(starts), np.int64), 1
        while width <= lengths.max(initial=0):
            ranges = np.flatnonzero((width <= lengths) & (lengths < 2 * width))
            picks[ranges] = _better(scores, best[starts[ranges]], best[ends[ranges] - width])
            best, width = _better(scores, best[:-width], best[width:]), 2 * width
        return values.column(0).take(pa.array(picks, mask=lengths == 0))

    def _keep(self, slots: Ints, values: pa.Array) -> None:
        self.home.table.write(slots, pa.record_batch({self.fields[0].name: values}))

    def _scores(self, values: pa.Array) -> Ints:
        """They compare only with those of the same call."""
        is_ordered = self.call.function in ("MIN", "MAX")
        scores = ranks(values) if is_ordered else np.arange(len(values))
        return scores if self.call.function in ("MAX", "LAST_VALUE") else ~scores


def ranks(values: pa.Array) -> Ints:
    """Integers that compare as the values do, of which none is null. NaN is above all numbers."""
    kind = values.type
    if pa.types.is_floating(kind):
        numbers = fixed_values(values).astype(np.float64) + 0.0
        bits: Ints = np.where(np.isnan(numbers), np.nan, numbers).view(np.int64)
        return bits ^ ((bits >> 63) & ~_LOWEST)
    if pa.types.is_decimal(kind) and kind.precision <= _DIGITS_IN_A_WORD:
        return fixed_values(values).view(np.int64)[::2]
    if pa.types.is_null(kind):
        return np.zeros(len(values), np.int64)
    if pa.types.is_primitive(kind):
        return fixed_values(values).astype(np.int64, copy=False)
    coded = values.dictionary_encode()
    return np.asarray(pc.rank(coded.dictionary).take(coded.indices)).astype(np.int64)


def _better(scores: Ints, earlier: Ints, later: Ints) -> Ints:
    return np.where(scores[later] > scores[earlier], later, earlier)
