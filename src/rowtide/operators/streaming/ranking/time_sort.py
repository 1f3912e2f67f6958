"""ORDER BY a time attribute."""

from collections.abc import Sequence

from rowtide.core.events import Changes
from rowtide.core.stateful import Tick
from rowtide.core.tables import Table
from rowtide.operators.streaming.held_rows import key_first, numbered
from rowtide.operators.streaming.ranking.order import Ordering, SortKey, require_inserts
from rowtide.operators.streaming.windows.arrivals import ORDER, Arrivals
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.keyed import State
from rowtide.state.operator import StatefulOperator


class TimeSort(StatefulOperator):
    """Gives rows as the watermark reaches them. Those of one time are ordered by `then`, and by arrival."""

    keeps = "the rows that the watermark has not reached"

    def __init__(self, input: Table, time: str, then: Sequence[SortKey]) -> None:
        require_inserts(input, "ORDER BY a time attribute")
        super().__init__([input], [()], input)
        self._time, self._ordering = time, Ordering(input, then)

    def open(self, state: State) -> None:
        self._rows = state.table("rows", key_first(self.table, (), ORDER), timed=True)
        self._arrivals = Arrivals(self._rows)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes], held = inputs, self._rows
        changes = self.without_late(changes, milliseconds(changes.rows, self._time) <= changes.met_watermarks)
        if changes:
            slots = held.append(numbered(changes.rows, self._arrivals))
            held.schedule(slots, milliseconds(changes.rows, self._time))
        if not len(slots := held.due(tick.watermark)):
            return None
        rows = held.read(slots)
        held.remove(slots)
        order = self._ordering.sort(milliseconds(rows, self._time), rows)
        return Changes.inserts(self.table, rows.select(self.table.names).take(order))
