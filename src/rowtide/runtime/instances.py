"""The instances of one stateful operator, among which rows are shared out by key group."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rowtide.core.events import Changes
from rowtide.core.sink import Spool
from rowtide.core.stateful import SavedOperator, Tick
from rowtide.state.keyed import State
from rowtide.state.keys import KEY_GROUPS, encode, group_range
from rowtide.state.memory import Memory
from rowtide.state.operator import StatefulOperator

Map = Callable[[Callable[[int], Changes | None], range], Iterable[Changes | None]]

_WORTH_THREADS = 2048


class Instances:
    def __init__(
        self,
        planned: StatefulOperator,
        parallelism: int,
        saved: SavedOperator | None,
        spool: Spool,
        memory: Memory,
        map_in_parallel: Map = map,
    ) -> None:
        self._planned, self._map_in_parallel = planned, map_in_parallel
        width = len(planned.keys[0])
        count = min(parallelism, KEY_GROUPS) if width else 1
        ranges = [group_range(index, count) for index in range(count)]
        self._owners = np.repeat(np.arange(len(ranges), dtype=np.uint8), list(map(len, ranges)))
        self._states = [
            State(each, width, saved.instances if saved else (), spool, memory) for each in ranges
        ]
        self._operators = [planned.for_worker() for _ in ranges]
        for operator, state in zip(self._operators, self._states, strict=True):
            operator.open(state)
        self.late_rows = saved.counts["late"] if saved else 0

    @property
    def is_idle(self) -> bool:
        return self._operators[0].is_idle

    def output_watermark(self, tick: Tick) -> int:
        return min(operator.output_watermark(tick) for operator in self._operators)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> list[Changes]:
        shares = list(zip(*map(self._shared_out, inputs, self._planned.keys), strict=True))
        is_large = len(shares) > 1 and sum(map(len, inputs)) >= _WORTH_THREADS
        run = self._map_in_parallel if is_large else map
        answers = run(lambda index: self._operators[index].step(shares[index], tick), range(len(shares)))
        return [answer for answer in answers if answer]

    def take_late(self) -> list[Changes]:
        late = [changes for operator in self._operators for changes in operator.late]
        for operator in self._operators:
            operator.late = ()
        self.late_rows += sum(map(len, late))
        return late

    def save(self, *, with_state: bool = True) -> SavedOperator:
        counts = {"late": self.late_rows, "rows": sum(state.rows for state in self._states)}
        instances = [state.save() for state in self._states] if with_state else []
        return replace(self._planned.unstarted, instances=instances, counts=counts)

    def close(self) -> None:
        for operator in self._operators:
            operator.close()

    def _shared_out(self, changes: Changes, key: Sequence[str]) -> list[Changes]:
        if len(self._operators) == 1 or not changes:
            return [changes] * len(self._operators)
        owners = self._owners[encode(changes.rows.select(list(key))).groups]
        order, ends = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(self._operators))
        return [changes.take(rows) for rows in np.split(order, np.cumsum(ends)[:-1])]
