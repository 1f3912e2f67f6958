"""Aggregates over windows, given once each window is over."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask
from rowtide.core.stateful import BEFORE_TIME, Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.aggregates.accumulator import beside, number
from rowtide.operators.streaming.aggregates.calls import Aggregate, result_columns
from rowtide.operators.streaming.aggregates.groups import Groups, accumulator_for
from rowtide.operators.streaming.changelog import relabelled, signs
from rowtide.operators.streaming.windows.grid import Grid
from rowtide.operators.streaming.windows.shapes import WINDOW_COLUMNS, Aligned, Tumble
from rowtide.operators.streaming.windows.wall_clock import WallClock, milliseconds
from rowtide.state.index import Located
from rowtide.state.keyed import State
from rowtide.state.memory import Array, Ints
from rowtide.state.operator import StatefulOperator

_LAST, _FIRST, _RETRACTS, _NEXT = "$last", "$first", "$retracts", "$next"


class WindowAggregate(StatefulOperator):
    """A row goes into one slice: that of its key, and of the first and last window that it is in time for.

    A window of HOP is merged from its slices when it ends. CUMULATE merges each slice into one sum, which
    grows. Without a shape, rows have their window already, and `time` says when it ends.
    """

    keeps = "the aggregates of each open window"

    def __init__(
        self,
        input: Table,
        key: Sequence[str],
        aggregates: Sequence[Aggregate],
        time: str,
        shape: Aligned | None,
        zone: str | None,
        names: Sequence[str] = WINDOW_COLUMNS,
    ) -> None:
        self._aggregates, self._time, self._is_assigned = tuple(aggregates), time, shape is None
        self._grid, self._clock = Grid(shape or Tumble(1)), WallClock(input, time, zone if shape else "UTC")
        self._retracts = input.contents is Contents.CHANGELOG
        columns, unique = [*map(input.column, key), *result_columns(input, aggregates)], tuple(key)
        if shape is not None:
            columns += self._clock.columns(input.next_column_id + len(aggregates), names)
            unique += (names[0], names[1])
        super().__init__([input], [key], Table(input.id, tuple(columns), unique))

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        self._parts = [_LAST, _FIRST] if self._grid.overlaps else [_LAST]
        # A retraction may be in time for fewer windows than its row was. Kept apart, it is merged after it.
        if self._grid.overlaps and self._retracts:
            self._parts.append(_RETRACTS)
        accumulators = [accumulator_for(input, call, retracts=self._retracts) for call in self._aggregates]
        slice_key = pa.schema([*map(input.schema.field, key), *map(number, self._parts)])
        self._slices = Groups(state, slice_key, accumulators, [number(_NEXT)])

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        if len(inputs[0]):
            self._add(inputs[0])
        due = self._slices.table.due(tick.watermark)
        if not len(due):
            return None
        if self._grid.overlaps:
            latest_end = int(self._clock.passed(np.array([tick.watermark]))[0]) + 1
            rows = (self._cumulate if self._grid.cumulates else self._hop)(due, latest_end)
        else:
            rows = self._answer(due, self._numbers(_LAST)[due])
            self._slices.remove(due)
        order = np.argsort(np.asarray(rows.column(_LAST)), kind="stable")
        return Changes.inserts(self.table, relabelled(self.table, rows.take(order).columns[:-1]))

    def is_too_late(self, times: Ints, watermarks: Ints) -> Mask | None:
        """Whether every window of each time has ended. None if rows bring their windows with them."""
        if self._is_assigned:
            return None
        first, last = self._grid.ends(self._clock.readings(times))
        return (first <= last) & (last <= self._clock.passed(watermarks) + 1)

    def _add(self, changes: Changes) -> None:
        times = milliseconds(changes.rows, self._time)
        first, last = self._grid.ends(self._clock.readings(times))
        if changes.watermarks is not None and len(behind := np.flatnonzero(times <= changes.watermarks)):
            has_window, first = first <= last, first.copy()
            open_ends = self._grid.first_end_after(self._clock.passed(changes.watermarks[behind]) + 1)
            first[behind] = np.maximum(first[behind], open_ends)
            is_late = has_window & (first > last)
            changes, first, last = self.without_late(changes, is_late), first[~is_late], last[~is_late]
        if not (has_window := first <= last).all():
            changes, first, last = changes.filter(has_window), first[has_window], last[has_window]
        located = self._locate(changes.rows.select(self.keys[0]), last, first, ~changes.adds)
        self._slices.add(located, changes.rows, None if changes.adds.all() else signs(changes))
        self._await(located.slots[located.is_new], first[located.firsts[located.is_new]])

    def _hop(self, due: Ints, latest_end: int) -> pa.RecordBatch:
        due = self._in_order(due)
        last = self._numbers(_LAST)[due]
        owners, ends = self._grid.each_end(self._numbers(_NEXT)[due], np.minimum(last, latest_end))
        windows = self._locate_sums(due[owners], ends)
        self._slices.merge(due[owners], windows.slots, windows.of_row)
        rows = self._answer(windows.slots, ends[windows.firsts])
        self._slices.remove(windows.slots)
        self._move_on(due, latest_end)
        return rows

    def _cumulate(self, due: Ints, latest_end: int) -> pa.RecordBatch:
        """In round n, each sum takes the slices of its nth window that has ended, and gives that window."""
        due, step, parts = self._in_order(due), self._grid.step, list[pa.RecordBatch]()
        located = self._locate_sums(due, self._numbers(_LAST)[due])
        sums, next_ends = located.slots, self._numbers(_NEXT)[due]
        ends, limits = next_ends[located.firsts], np.minimum(self._numbers(_LAST)[sums], latest_end)
        np.minimum.at(ends, located.of_row, next_ends)
        is_slice = due != sums[located.of_row]
        rounds = ((next_ends - ends[located.of_row]) // step)[is_slice]
        order = np.argsort(rounds, kind="stable")
        slices, sum_of, rounds = due[is_slice][order], sums[located.of_row[is_slice]][order], rounds[order]
        active = np.arange(len(sums))
        while len(active := active[ends[active] <= limits[active]]):
            merged = slice(*np.searchsorted(rounds, [len(parts), len(parts) + 1]))
            if merged.start < merged.stop:
                self._slices.merge(slices[merged], *np.unique(sum_of[merged], return_inverse=True))
            parts.append(self._answer(sums[active], ends[active]))
            ends[active] += step
        self._slices.remove(slices)
        self._move_on(sums, latest_end)
        return pa.concat_batches(parts)

    def _answer(self, slots: Ints, ends: Ints) -> pa.RecordBatch:
        """The rows of these windows, with their ends once more as the last column."""
        has_rows = self._slices.sizes[slots] > 0
        slots, ends = slots[has_rows], ends[has_rows]
        columns = [
            *self._slices.table.read(slots, self.keys[0]).columns,
            *self._slices.results(slots).columns,
        ]
        if not self._is_assigned:
            columns += self._clock.values(self._grid.starts(ends), ends)
        return pa.record_batch([*columns, pa.array(ends)], [*self.table.names, _LAST])

    def _locate(self, keys: pa.RecordBatch, *parts: Array) -> Located:
        named = {
            name: part.astype(np.int64, copy=False) for name, part in zip(self._parts, parts, strict=False)
        }
        return self._slices.table.locate(beside(keys, pa.record_batch(named)))

    def _locate_sums(self, slices: Ints, ends: Ints) -> Located:
        """A sum of slices is kept like a slice, under a first window that none can have."""
        keys = self._slices.table.read(slices, self.keys[0])
        return self._locate(keys, ends, np.full(len(ends), BEFORE_TIME), np.zeros(len(ends)))

    def _in_order(self, slices: Ints) -> Ints:
        """By time, and retractions last, so that merged results do not depend on where slices are kept."""
        return slices[np.lexsort([self._numbers(name)[slices] for name in self._parts])]

    def _move_on(self, slots: Ints, latest_end: int) -> None:
        is_over = self._numbers(_LAST)[slots] <= latest_end
        self._slices.remove(slots[is_over])
        self._await(slots[~is_over], self._grid.first_end_after(np.full((~is_over).sum(), latest_end)))

    def _await(self, slots: Ints, ends: Ints) -> None:
        self._numbers(_NEXT)[slots] = ends
        self._slices.table.schedule(slots, self._clock.instants(ends - 1))

    def _numbers(self, name: str) -> Ints:
        return self._slices.table.numbers(name)
