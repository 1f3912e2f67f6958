"""Changes that wait for the watermark to reach their time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.operators.streaming.joins.held import HeldRows
from rowtide.operators.streaming.windows.arrivals import ORDER, Arrivals
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.keyed import State
from rowtide.state.memory import Ints

_KIND, _MET = "$kind", "$met"


@dataclass(frozen=True)
class Due:
    changes: Changes
    """In the order in which they came."""
    times: Ints

    @property
    def moments(self) -> Ints:
        """When each takes effect, in half milliseconds: at its time, or just after the watermark it met."""
        met = self.changes.met_watermarks
        return np.where(self.times > met, 2 * self.times, 2 * met + 1)


class Waiting:
    def __init__(self, state: State, name: str, input: Table, key: Sequence[str], time: str) -> None:
        self._input, self._time = input, time
        self._held = HeldRows(state, name, input, key, [_KIND, _MET, ORDER], chained_by=None, timed=True)
        self._arrivals = Arrivals(self._held.table)

    def add(self, changes: Changes) -> None:
        """A late one waits for the watermark to move again."""
        met, order = changes.met_watermarks, self._arrivals.number(len(changes))
        slots = self._held.add(changes.rows, {_KIND: changes.kinds, _MET: met, ORDER: order})
        self._held.table.schedule(slots, np.maximum(milliseconds(changes.rows, self._time), met + 1))

    def due(self, watermark: int) -> Due:
        table = self._held.table
        slots = table.due(watermark)
        slots = slots[np.argsort(table.numbers(ORDER)[slots], kind="stable")]
        rows, kinds = self._held.read(slots), table.numbers(_KIND)[slots].astype(np.uint8)
        changes = Changes(self._input, rows, kinds, watermarks=table.numbers(_MET)[slots])
        table.remove(slots)
        return Due(changes, milliseconds(rows, self._time))
