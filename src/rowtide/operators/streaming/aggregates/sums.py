"""COUNT, SUM, SUM0 and AVG. Each row gives terms, and the result follows from their totals."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.operators.streaming.aggregates.accumulator import Rows, Running, number, running_totals
from rowtide.operators.streaming.aggregates.calls import MAX_DIGITS
from rowtide.state.buffers import dtype_of, fixed_values, from_fixed
from rowtide.state.memory import Array, Ints

_LIMBS, _LIMB_BITS, _LIMB = 4, 32, (1 << 32) - 1
_TOTAL_DIGITS = 50
"""Enough for four limbs, and few enough that Arrow can divide them by a count."""


class Count(Running):
    """The first total is the number of rows. Those that subclasses add come after it."""

    @cached_property
    def fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        sums = [number(self._named(f"sum{n}"), kind) for n, kind in enumerate(self._term_types())]
        return [number(self._named("count")), *sums]

    def add(self, rows: Rows) -> None:
        self._add(rows.groups, rows.slots, self._weighted(rows))

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        self._add(groups, groups[of_source], [totals[sources] for totals in self._totals()])

    def running(self, rows: Rows, marks: Ints) -> pa.Array:
        (counts, *totals), (times, *terms) = self._totals(), self._weighted(rows)
        counted = running_totals(rows.slots, times, counts)
        is_empty = counted == 0  # so that rounding errors and infinities leave with their rows
        sums = [
            running_totals(rows.slots, *pair, is_empty)[marks] for pair in zip(terms, totals, strict=True)
        ]
        self._settle(rows.groups)
        return self._finish(counted[marks], sums)

    def result(self, slots: Ints) -> pa.Array:
        counts, *sums = (totals[slots] for totals in self._totals())
        return self._finish(counts, sums)

    def _totals(self) -> list[Array]:
        return [self.home.table.numbers(field.name) for field in self.fields]

    def _weighted(self, rows: Rows) -> list[Array]:
        terms, weights = self._terms(rows.values), rows.weights
        if weights is not None:
            terms = [np.where(weights == 0, 0, term) * weights.astype(term.dtype) for term in terms]
        return [rows.times, *terms]

    def _add(self, groups: Ints, slots: Ints, terms: Sequence[Array]) -> None:
        with np.errstate(all="ignore"):  # row after row, so a sum of floats is the same in any batches
            for totals, term in zip(self._totals(), terms, strict=True):
                np.add.at(totals, slots, term)
        self._settle(groups)

    def _term_types(self) -> list[pa.DataType]:
        return []

    def _terms(self, values: pa.RecordBatch) -> list[Array]:
        return []

    def _settle(self, groups: Ints) -> None:
        """After the totals of these groups have changed."""

    def _finish(self, counts: Ints, sums: list[Array]) -> pa.Array:
        return pa.array(counts)


class Sum(Count):
    """Of integers, which wrap as Java's do, or of floats."""

    def _term_types(self) -> list[pa.DataType]:
        if pa.types.is_integer(self.type):
            return [pa.int64()]
        return [pa.float64() if self.call.function == "AVG" else self.type]

    def _terms(self, values: pa.RecordBatch) -> list[Array]:
        return [fixed_values(values.column(0)).astype(dtype_of(self.fields[1].type), copy=False)]

    def _finish(self, counts: Ints, sums: list[Array]) -> pa.Array:
        has_rows, [values] = counts > 0, sums
        if self.call.function == "AVG":
            counts = np.maximum(counts, 1)
            is_whole = pa.types.is_integer(self.type)
            values = (values - np.fmod(values, counts)) // counts if is_whole else values / counts
        elif self.call.function == "SUM0":
            return from_fixed(self.type, np.where(has_rows, values, 0).astype(dtype_of(self.type)))
        return from_fixed(self.type, values.astype(dtype_of(self.type)), has_rows)


class DecimalSum(Count):
    """In limbs of 32 bits, which leave room to add a batch before carrying. Past 38 digits it is NULL."""

    def _term_types(self) -> list[pa.DataType]:
        return [pa.int64()] * _LIMBS

    def _terms(self, values: pa.RecordBatch) -> list[Array]:
        low, high = fixed_values(values.column(0)).view(np.int64).reshape(-1, 2).T
        return [low & _LIMB, (low >> _LIMB_BITS) & _LIMB, high & _LIMB, high >> _LIMB_BITS]

    def _settle(self, groups: Ints) -> None:
        limbs = self._totals()[1:]
        for totals, carried in zip(limbs, _carried([totals[groups] for totals in limbs]), strict=True):
            totals[groups] = carried

    def _finish(self, counts: Ints, sums: list[Array]) -> pa.Array:
        first, second, third, top = _carried(sums)
        words = [first | second << _LIMB_BITS, third | top << _LIMB_BITS]
        valid = None if self.call.function == "SUM0" else counts > 0
        if self.call.function != "AVG" and np.abs(top).max(initial=0) < 1 << 30:  # 2^126 has 38 digits
            return from_fixed(self.type, np.stack(words, axis=1).view("V16")[:, 0], valid)
        words += [top >> _LIMB_BITS, top >> 63]
        wide = pa.decimal256(_TOTAL_DIGITS, self.arguments[0].type.scale)
        values = from_fixed(wide, np.stack(words, axis=1).view("V32")[:, 0], valid)
        if self.call.function == "AVG":
            quotients = pc.divide(values, pa.array(np.maximum(counts, 1)).cast(pa.decimal256(19, 0)))
            values = pc.round(quotients, self.type.scale, "half_towards_infinity")
        return fitted(values, self.type)


def fitted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Numbers as decimals of 38 digits, or NULL where they have more."""
    limit = pa.scalar(Decimal(10) ** (MAX_DIGITS - kind.scale)).cast(values.type, safe=False)
    return pc.if_else(pc.less(pc.abs(values), limit), values, None).cast(kind, safe=False)


def _carried(limbs: list[Array]) -> list[Array]:
    for low in range(_LIMBS - 1):
        limbs[low + 1] += limbs[low] >> _LIMB_BITS
        limbs[low] &= _LIMB
    return limbs
