"""TUMBLE, HOP and CUMULATE as table functions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rowtide.core.errors import JobError
from rowtide.core.events import Changes, Event, RowKind, TableAdded
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Table
from rowtide.operators.streaming.changelog import relabelled
from rowtide.operators.streaming.windows.grid import Grid
from rowtide.operators.streaming.windows.shapes import WINDOW_COLUMNS, Aligned
from rowtide.operators.streaming.windows.wall_clock import WallClock, milliseconds


class AssignWindows(PlannedOperator):
    """Gives each row once for each of its windows, late or not."""

    def __init__(
        self, input: Table, time: str, shape: Aligned, zone: str | None, names: Sequence[str] = WINDOW_COLUMNS
    ) -> None:
        self._time, self._grid, self._clock = time, Grid(shape), WallClock(input, time, zone)
        super().__init__(replace(with_window(input, self._clock, names), contents=input.contents))

    def process(self, event: Event) -> Iterable[Event]:
        if not isinstance(event, Changes):
            return [TableAdded(self.table)] if isinstance(event, TableAdded) else []
        first, ends = self._grid.ends(self._clock.readings(milliseconds(event.rows, self._time)))
        if self._grid.step != self._grid.size:
            rows, ends = self._grid.each_end(first, ends)
            kinds = np.where(event.adds, RowKind.INSERT, RowKind.DELETE).astype(np.uint8)
            event = replace(event, kinds=kinds).take(rows)  # the halves of an update are now apart
        window = self._clock.values(self._grid.starts(ends), ends)
        return [replace(event, table=self.table, rows=relabelled(self.table, [*event.rows.columns, *window]))]


def with_window(input: Table, clock: WallClock, names: Sequence[str]) -> Table:
    for name in names:
        if name in input.names:
            raise JobError(f'The rows have a column "{name}" before their window adds it.', "Rename it.")
    return Table(input.id, (*input.columns, *clock.columns(input.next_column_id, names)))
