"""SESSION as a table function."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.kernels import kernel
from rowtide.core.stateful import BEFORE_TIME, Tick
from rowtide.core.tables import Table
from rowtide.operators.streaming.aggregates.accumulator import beside, number, running_totals
from rowtide.operators.streaming.changelog import relabelled, signs
from rowtide.operators.streaming.windows.arrivals import ORDER, Arrivals
from rowtide.operators.streaming.windows.assign import with_window
from rowtide.operators.streaming.windows.shapes import WINDOW_COLUMNS, Session
from rowtide.operators.streaming.windows.wall_clock import WallClock, milliseconds
from rowtide.state.index import distinct
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import take

_ANCHOR, _START, _END, _SIGN = "$anchor", "$start", "$end", "$sign"
_LATE = -1


class SessionWindows(StatefulOperator):
    """Holds rows until their session ends. One is late if it has ended, even with all that it joins.

    Open sessions of a partition never overlap, so each is known by a time within it, its anchor.
    As in Flink, a retraction takes its row away but does not shorten the session.
    """

    keeps = "the rows of each open session"

    def __init__(
        self,
        input: Table,
        partition: Sequence[str],
        time: str,
        gap_ms: int,
        zone: str | None,
        names: Sequence[str] = WINDOW_COLUMNS,
    ) -> None:
        self._time, self._gap, self._clock = time, Session(gap_ms).gap, WallClock(input, time, zone)
        super().__init__([input], [partition], with_window(input, self._clock, names))

    def open(self, state: State) -> None:
        [input], [partition] = self.inputs, self.keys
        self._id = [*partition, _ANCHOR]
        named = [*map(input.schema.field, partition), number(_ANCHOR)]
        sessions = pa.schema([*named, number(_START), number(_END)])
        self._sessions = state.table("sessions", sessions, chain=partition, timed=True)
        others = [field for field in input.schema if field.name not in partition]
        self._rows = state.table(
            "rows", pa.schema([*named, *others, number(ORDER), number(_SIGN)]), chain=self._id
        )
        self._arrivals = Arrivals(self._rows)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        ended = [self._add(inputs[0], tick.watermark)] if len(inputs[0]) else []
        if len(due := self._sessions.due(tick.watermark)):
            owners, rows = self._take_rows(due)
            ended.append(beside(rows, self._sessions.read(due[owners], [_START, _END])))
            self._sessions.remove(due)
        if not any(map(len, ended)):
            return None
        rows = pa.concat_batches([part.select(ended[0].schema.names) for part in ended])
        rows = self._standing(rows.take(np.lexsort([np.asarray(rows[name]) for name in (ORDER, _END)])))
        starts, ends = np.asarray(rows[_START]), np.asarray(rows[_END])
        window = self._clock.values(self._clock.readings(starts), self._clock.readings(ends), ends - 1)
        return Changes.inserts(
            self.table, relabelled(self.table, [*rows.select(self.inputs[0].names), *window])
        )

    def _add(self, changes: Changes, watermark: int) -> pa.RecordBatch:
        """Returns the rows of the sessions that new rows touch and that have ended, with their bounds."""
        keys, times = changes.rows.select(self.keys[0]), milliseconds(changes.rows, self._time)
        partitions = distinct(keys)
        owners, held = self._sessions.members(take(keys, partitions.firsts))
        # Open sessions and new rows alike are spans of time, of which each ends up under a root.
        partition_of = np.append(owners, partitions.of_row)
        anchors, starts, ends = (
            np.append(self._sessions.numbers(name)[held], new)
            for name, new in ((_ANCHOR, times), (_START, times), (_END, times + self._gap))
        )
        sizes = np.append(self._rows.chain_sizes(self._sessions.read(held, self._id)), np.zeros_like(times))
        met = np.append(np.full(len(held), BEFORE_TIME), changes.met_watermarks)
        turns = np.append(starts[: len(held)], np.full(len(times), -BEFORE_TIME))
        roots = _roots(np.lexsort((turns, partition_of)), partition_of, starts, ends, met, sizes)
        old_roots, new_roots = np.split(roots, [len(held)])
        changes, new_roots = self.without_late(changes, new_roots == _LATE), new_roots[new_roots != _LATE]

        is_kept = (roots == np.arange(len(roots))) & (ends - 1 > watermark)
        leaving = np.flatnonzero(~is_kept[: len(held)])
        owners, moved = self._take_rows(held[leaving])
        own = pa.record_batch({ORDER: self._arrivals.number(len(changes)), _SIGN: signs(changes)})
        rows = pa.concat_batches([moved, beside(changes.rows, own)])
        root_of = np.append(old_roots[leaving][owners], new_roots)
        stays = is_kept[root_of]
        self._rows.append(beside(rows, pa.record_batch({_ANCHOR: anchors[root_of]})).filter(stays))

        self._sessions.remove(held)
        kept, spans = np.flatnonzero(is_kept), pa.record_batch({_ANCHOR: anchors, _START: starts, _END: ends})
        sessions = beside(take(keys, partitions.firsts[partition_of[kept]]), spans.take(kept))
        self._sessions.schedule(self._sessions.append(sessions), ends[kept] - 1)
        return beside(rows.filter(~stays), spans.select([_START, _END]).take(root_of[~stays]))

    def _take_rows(self, sessions: Ints) -> tuple[Ints, pa.RecordBatch]:
        owners, slots = self._rows.members(self._sessions.read(sessions, self._id))
        rows = self._rows.read(slots, [*self.inputs[0].names, ORDER, _SIGN])
        self._rows.remove(slots)
        return owners, rows

    def _standing(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Without retractions, and without the oldest copy of the row that each takes back."""
        adds = np.asarray(rows[_SIGN]) > 0
        if adds.all():
            return rows
        copies = distinct(rows.drop_columns([ORDER, _SIGN])).of_row
        retracted = np.bincount(copies[~adds], minlength=len(rows))
        return rows.filter(
            adds & (running_totals(copies, adds, np.zeros_like(retracted)) > retracted[copies])
        )


def _roots(order: Ints, partition_of: Ints, starts: Ints, ends: Ints, met: Ints, sizes: Ints) -> Ints:
    """Widens the span of each root to that of its session."""
    parents = np.arange(len(order))
    _bridge(order, partition_of, starts, ends, met, sizes, parents, np.empty_like(order))
    parents = np.append(parents, _LATE)  # which is its own parent
    while ((grandparents := parents[parents]) != parents).any():
        parents = grandparents
    return parents[:-1]


@kernel
def _bridge(
    order: Ints,
    partition_of: Ints,
    starts: Ints,
    ends: Ints,
    met: Ints,
    sizes: Ints,
    parents: Ints,
    line: Ints,
) -> None:
    """`line[low:high]` are the partition's open sessions, by time. Of those that merge, the one with the
    most rows is the root, so that few rows move."""
    low = high = 0
    for turn in range(len(order)):
        span = order[turn]
        if turn and partition_of[span] != partition_of[order[turn - 1]]:
            low = high = 0
        while low < high and ends[line[low]] - 1 <= met[span]:
            low += 1
        after = high
        while after > low and starts[line[after - 1]] > ends[span]:
            after -= 1
        first, root, start, end = after, span, starts[span], ends[span]
        while first > low and ends[line[first - 1]] >= starts[span]:
            first -= 1
            start, end = min(start, starts[line[first]]), max(end, ends[line[first]])
            if sizes[line[first]] >= sizes[root]:
                root = line[first]
        if end - 1 <= met[span]:
            parents[span] = _LATE
            continue
        for at in range(first, after):
            parents[line[at]] = root
        parents[span], starts[root], ends[root] = root, start, end
        if first == after:
            for at in range(high, after, -1):
                line[at] = line[at - 1]
        elif after - first > 1:
            for at in range(after, high):
                line[at + first + 1 - after] = line[at]
        line[first], high = root, high + first + 1 - after
