"""Moves accumulators along the frames of OVER, a step's rows at a time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.operators.streaming.aggregates.accumulator import Accumulator, Ranged, Rows, Running
from rowtide.operators.streaming.aggregates.distinct import Distinct
from rowtide.operators.streaming.aggregates.groups import arguments_of
from rowtide.state.memory import Ints


@dataclass(frozen=True)
class Frames:
    """For each partition in turn, the rows that accumulators hold and now let go, and then the new rows.

    Rows that are held and stay are not here. They lie between the two, and are in each new row's frame.
    """

    partitions: Ints
    """Their slots."""
    of_row: Ints
    rows: pa.RecordBatch
    is_new: Mask
    leaves: Mask
    """Which rows no later step's frame has."""
    starts: Ints
    ends: Ints
    """For each new row, its frame as a range of `rows`."""

    @cached_property
    def new(self) -> Ints:
        return np.flatnonzero(self.is_new)

    @cached_property
    def events(self) -> tuple[Ints, Ints, Ints]:
        """The rows in the order in which they enter and leave, their signs, and when each frame is whole."""
        leaving = np.flatnonzero(self.leaves)
        turns = np.append(
            2 * np.searchsorted(self.starts, leaving, "right"), 2 * np.arange(len(self.new)) + 1
        )
        order = np.argsort(turns, kind="stable")
        enters = order >= len(leaving)
        rows, entered_at = np.append(leaving, self.new)[order], np.empty(len(self.is_new), np.int64)
        entered_at[rows[enters]] = np.flatnonzero(enters)
        return rows, 2 * enters - 1, entered_at[self.ends - 1]


def slide(accumulator: Accumulator, frames: Frames) -> pa.Array:
    """The result for each new row."""
    values, counts = arguments_of(accumulator, frames.rows)
    rows = Rows(frames.partitions, frames.of_row, values)
    inner = accumulator.inner if isinstance(accumulator, Distinct) else accumulator
    weights = counts.astype(np.int64)
    if isinstance(inner, Running):
        order, signs, marks = frames.events
        rows, weights = rows.take(order), weights[order] * signs
    if isinstance(accumulator, Distinct):
        counted = np.flatnonzero(weights)
        _, weights[counted] = accumulator.counts.add(replace(rows, weights=weights).take(counted))
    if isinstance(inner, Running):
        return inner.running(replace(rows, weights=weights), marks)
    assert isinstance(inner, Ranged)
    return _slide_values(inner, rows, weights > 0, frames)


def _slide_values(accumulator: Ranged, rows: Rows, counts: Mask, frames: Frames) -> pa.Array:
    if len(leaving := np.flatnonzero(counts & ~frames.is_new)):
        accumulator.add(replace(rows.take(leaving), weights=np.full(len(leaving), -1)))
    first_new = frames.new[np.diff(frames.of_row[frames.new], prepend=-1) != 0]
    owners, staying = accumulator.sequence(rows.slots[first_new])
    places = np.append(2 * first_new[owners], 2 * np.flatnonzero(counts) + 1)
    order = np.argsort(places, kind="stable")
    values = pa.concat_batches([staying, rows.values.filter(counts)]).take(order)
    starts, ends = np.searchsorted(places[order], [2 * frames.starts, 2 * frames.ends])
    accumulator.add(rows.take(np.flatnonzero(counts & ~frames.leaves)))
    return accumulator.over(values, starts, ends)
