"""The join of rows whose times are near each other."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.stateful import BEFORE_TIME, END_OF_TIME, Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.joins.held import MATCHES, HeldRows
from rowtide.operators.streaming.joins.kinds import SIDES, JoinSpec, joined_table, require_inserts
from rowtide.operators.streaming.joins.pairing import Pairing
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator

_TIME, _MET, _SPAN = "$time", "$met", "$span"


class IntervalJoin(StatefulOperator):
    """Pairs rows with `lower <= left_time - right_time <= upper`, in milliseconds.

    A row is held until the watermark has passed its deadline, the latest time that a match can have, and an
    outer join pads it then. A row that comes later than that still meets the rows that are held.
    Rows are chained by key and by a span of time as long as the interval, so a row looks in two spans only.
    """

    keeps = "the rows that are within the interval of the watermark"

    def __init__(
        self,
        left: Table,
        right: Table,
        spec: JoinSpec,
        left_time: str,
        right_time: str,
        lower: int,
        upper: int,
    ) -> None:
        require_inserts("An interval join", left, right)
        super().__init__([left, right], spec.keys, joined_table(left, right, spec, Contents.INSERTS))
        self._spec, self._times = spec, (left_time, right_time)
        self._reach = (-lower, upper)
        """By side, how much later than a row its match may be."""
        self._span, self._delay = max(upper - lower, 1), max(*self._reach, 0) + 1

    def open(self, state: State) -> None:
        self._pairing = Pairing(self.inputs, self._spec, self.table)
        numbers = [_TIME, _MET, _SPAN, MATCHES]
        self._held = [
            HeldRows(state, name, input, key, numbers, chained_by=[_SPAN], timed=True)
            for name, input, key in zip(("left", "right"), self.inputs, self.keys, strict=True)
        ]

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        parts: list[Changes] = []
        taken = [(side, *self._take(side, inputs[side], parts)) for side in SIDES if inputs[side]]
        for side, changes, slots in taken:
            self._count_late(side, changes, slots)
        for side, held in zip(SIDES, self._held, strict=True):
            if len(over := held.table.due(tick.watermark)):
                if self._spec.kind.gives_alone(side):
                    slots = over[self._pairing.stand_alone(held.table.numbers(MATCHES)[over])]
                    rows = self._pairing.alone(side, held.read(slots))
                    parts.append(self._answer(rows, held.table.numbers(_MET)[slots]))
                held.table.remove(over)
        return Changes.concat(parts) if parts else None

    def output_watermark(self, tick: Tick) -> int:
        return (
            END_OF_TIME if tick.watermark >= END_OF_TIME else max(tick.watermark - self._delay, BEFORE_TIME)
        )

    def _take(self, side: int, changes: Changes, parts: list[Changes]) -> tuple[Changes, Ints]:
        """Puts the rows' pairs in `parts`. Returns the rows that are now held, and their slots."""
        if not self._spec.kind.gives_unmatched(side):
            changes = changes.filter(self._pairing.can_match(side, changes.rows))
        rows, met, other = changes.rows, changes.met_watermarks, self._held[1 - side]
        times, matches = milliseconds(rows, self._times[side]), np.zeros(len(rows), np.int64)
        for places, slots in self._matches(side, rows, times, met):
            np.add.at(matches, places, 1)
            other.count_matches(slots)
            if self._spec.kind.gives_pairs:
                pairs = self._pairing.pairs(side, rows.take(places), other.read(slots))
                parts.append(self._answer(pairs, np.maximum(met[places], other.table.numbers(_MET)[slots])))
        held = self._held[side]
        slots = held.add(rows, {_TIME: times, _MET: met, _SPAN: times // self._span, MATCHES: matches})
        held.table.schedule(slots, times + self._reach[side] + 1)
        return changes, slots

    def _matches(
        self, side: int, rows: pa.RecordBatch, times: Ints, met: Ints
    ) -> Iterator[tuple[Ints, Ints]]:
        other, keys = self._held[1 - side], rows.select(self.keys[side])
        earliest, deadlines = times - self._reach[1 - side], times + self._reach[side]
        can_match = self._pairing.can_match(side, rows)
        for spans in (earliest // self._span, earliest // self._span + 1):
            looking = np.flatnonzero(can_match & (spans * self._span <= deadlines))
            for places, slots in other.candidates(keys.append_column(_SPAN, pa.array(spans)), looking):
                their_times, their_met = (other.table.numbers(name)[slots] for name in (_TIME, _MET))
                our_met, our_deadlines = met[places], deadlines[places]
                is_near = (earliest[places] <= their_times) & (their_times <= our_deadlines)
                # The watermark moves within a step, so ask whether the first of the two was still held.
                they_waited = (their_met <= our_met) & (our_met <= their_times + self._reach[1 - side])
                we_waited = (our_met <= their_met) & (their_met <= our_deadlines)
                kept = np.flatnonzero(is_near & (they_waited | we_waited))
                if self._spec.condition:
                    kept = kept[other.meeting(self._pairing, side, rows, places[kept], slots[kept])]
                yield places[kept], slots[kept]

    def _count_late(self, side: int, changes: Changes, slots: Ints) -> None:
        """Those that are behind the watermark, cannot be held, and leave no trace in the answer."""
        if changes.watermarks is not None and not self._spec.kind.gives_unmatched(side):
            numbers = self._held[side].table.numbers
            is_behind = numbers(_TIME)[slots] + max(self._reach[side], 0) < changes.watermarks
            self.without_late(changes, is_behind & (numbers(MATCHES)[slots] == 0))

    def _answer(self, rows: pa.RecordBatch, met: Ints) -> Changes:
        watermarks = np.maximum(met - self._delay, BEFORE_TIME)
        return Changes(self.table, rows, np.zeros(len(rows), np.uint8), watermarks=watermarks)
