"""A view of each key's last row, as a temporal join reads it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask
from rowtide.core.kernels import kernel
from rowtide.core.stateful import BEFORE_TIME, Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.aggregates.accumulator import number
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import NEVER

_TIME = "$time"


class Versions(StatefulOperator):
    """Passes on, as an upsert, each row that is its key's last so far. A net answer would skip versions."""

    keeps = "the time of each key's last row"

    def __init__(self, input: Table, key: Sequence[str], time: str) -> None:
        super().__init__([input], [key], replace(input, primary_key=tuple(key), contents=Contents.CHANGELOG))
        self._time = time

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        self._latest = state.table(
            "latest", pa.schema([*map(input.schema.field, key), number(_TIME)]), key=key, timed=True
        )

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        if self.ttl:
            self._latest.remove(self._latest.due(tick.now))
        if not (changes := inputs[0]):
            return None
        located, is_last = self._latest.locate(changes.rows), np.empty(len(changes), bool)
        latest = self._latest.numbers(_TIME)
        latest[located.slots[located.is_new]] = BEFORE_TIME
        _mark_last(located.slots[located.of_row], milliseconds(changes.rows, self._time), latest, is_last)
        self._latest.schedule(located.slots, tick.now + self.ttl if self.ttl else NEVER)
        return replace(changes.filter(is_last), table=self.table)


@kernel
def _mark_last(slots: Ints, times: Ints, latest: Ints, is_last: Mask) -> None:
    for row in range(len(slots)):
        is_last[row] = times[row] >= latest[slots[row]]
        latest[slots[row]] = max(times[row], latest[slots[row]])
