"""The join of rows that are in the same window."""

from collections.abc import Sequence

import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.stateful import Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.joins.held import MATCHES, HeldRows
from rowtide.operators.streaming.joins.kinds import (
    LEFT,
    RIGHT,
    SIDES,
    JoinSpec,
    joined_table,
    require_inserts,
)
from rowtide.operators.streaming.joins.pairing import Pairing
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator


class WindowJoin(StatefulOperator):
    """The keys include the window's bounds, and the times are its last millisecond."""

    keeps = "the rows of both inputs in each open window"

    def __init__(self, left: Table, right: Table, spec: JoinSpec, left_time: str, right_time: str) -> None:
        require_inserts("A window join", left, right)
        super().__init__([left, right], spec.keys, joined_table(left, right, spec, Contents.INSERTS))
        self._spec, self._times = spec, (left_time, right_time)

    def open(self, state: State) -> None:
        self._pairing = Pairing(self.inputs, self._spec, self.table)
        self._held = [
            HeldRows(
                state, "left", self.inputs[LEFT], self.keys[LEFT], [MATCHES], chained_by=None, timed=True
            ),
            HeldRows(state, "right", self.inputs[RIGHT], self.keys[RIGHT], [MATCHES], timed=True),
        ]

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        for side in SIDES:
            if inputs[side]:
                self._hold(side, inputs[side])
        due = [held.table.due(tick.watermark) for held in self._held]
        if not any(map(len, due)):
            return None
        parts = self._pairs(due[LEFT])
        for side, held, slots in zip(SIDES, self._held, due, strict=True):
            if self._spec.kind.gives_alone(side):
                alone = slots[self._pairing.stand_alone(held.table.numbers(MATCHES)[slots])]
                parts.append(self._pairing.alone(side, held.read(alone)))
            held.table.remove(slots)
        return Changes.inserts(self.table, pa.concat_batches(parts)) if parts else None

    def _hold(self, side: int, changes: Changes) -> None:
        times = milliseconds(changes.rows, self._times[side])
        is_late = times <= changes.met_watermarks
        rows, held = self.without_late(changes, is_late).rows, self._held[side]
        held.table.schedule(held.add(rows), times[~is_late])

    def _pairs(self, due: Ints) -> list[pa.RecordBatch]:
        (left, right), kind, parts = self._held, self._spec.kind, []
        rows = left.read(due)
        for places, slots in right.matches(self._pairing, LEFT, rows):
            if kind.gives_pairs:
                parts.append(self._pairing.pairs(LEFT, rows.take(places), right.read(slots)))
            if kind.gives_alone(LEFT):
                left.count_matches(due[places])
            if kind.gives_alone(RIGHT):
                right.count_matches(slots)
        return parts
