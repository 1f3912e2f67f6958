"""Variances and standard deviations, by Welford's method in doubles, which is what Flink rounds like."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.core.kernels import kernel
from rowtide.operators.streaming.aggregates.accumulator import Rows, Running, number
from rowtide.operators.streaming.aggregates.sums import fitted
from rowtide.state.buffers import dtype_of, fixed_values, from_fixed
from rowtide.state.memory import Array, Ints


class Spread(Running):
    @cached_property
    def fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        moments = [number(self._named(part), pa.float64()) for part in ("mean", "squares")]
        return [number(self._named("count")), *moments]

    def add(self, rows: Rows) -> None:
        self.running(rows, np.empty(0, np.int64))

    def running(self, rows: Rows, marks: Ints) -> pa.Array:
        values = fixed_values(rows.values.column(0).cast(pa.float64(), safe=False)).copy()
        counts, squares = rows.times.copy(), np.zeros(len(values))
        _combine(rows.slots, counts, values, squares, *self._moments())
        return self._finish(counts[marks], squares[marks])

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        moments = self._moments()
        counts, means, squares = (each[sources] for each in moments)
        _combine(groups[of_source], counts, means, squares, *moments)

    def result(self, slots: Ints) -> pa.Array:
        counts, _, squares = self._moments()
        return self._finish(counts[slots], squares[slots])

    def _moments(self) -> tuple[Ints, Array, Array]:
        counts, means, squares = (self.home.table.numbers(field.name) for field in self.fields)
        return counts, means, squares

    def _finish(self, counts: Ints, squares: Array) -> pa.Array:
        freedom = counts - (not self.call.function.endswith("_POP"))
        values = np.maximum(squares, 0) / np.maximum(freedom, 1)
        if self.call.function.startswith("STDDEV"):
            values = np.sqrt(values)
        if pa.types.is_decimal(self.type):  # a half that binary falls just short of still rounds up
            return fitted(from_fixed(pa.float64(), np.nextafter(values, np.inf), freedom > 0), self.type)
        if pa.types.is_integer(self.type):  # Java saturates at 32 or 64 bits, and then narrows
            largest = np.iinfo(np.int64 if self.type == pa.int64() else np.int32).max
            fits = values < largest
            values = np.where(fits, np.where(fits, values, 0).astype(np.int64), largest)
        with np.errstate(over="ignore"):
            return from_fixed(self.type, values.astype(dtype_of(self.type)), freedom > 0)


@kernel
def _combine(
    slots: Ints, counts: Ints, means: Array, squares: Array, count: Ints, mean: Array, square: Array
) -> None:
    """Adds samples to the groups at `slots`, and leaves in `counts` and `squares` what each has after."""
    for row in range(len(slots)):
        slot, weight = slots[row], counts[row]
        count[slot] += weight
        if count[slot] == 0:
            mean[slot] = square[slot] = 0
        elif weight == count[slot]:
            mean[slot], square[slot] = means[row], squares[row] + 0 * means[row]  # infinity gives NaN
        elif weight:
            distance = means[row] - mean[slot]
            mean[slot] += distance * weight / count[slot]
            square[slot] += squares[row] + weight * distance * (means[row] - mean[slot])
        counts[row], squares[row] = count[slot], square[slot]
