"""The protocol of operators that remember rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rowtide.core.events import Changes, Event, Mask, TableAdded
from rowtide.core.operator import PlannedOperator
from rowtide.core.stateful import SavedOperator, Tick
from rowtide.core.tables import Table
from rowtide.formats.type_names import type_name

if TYPE_CHECKING:  # planning a job needs no kernels
    from rowtide.state.keyed import State


class StatefulOperator(PlannedOperator):
    """Runs in steps. In each, it gets what all its inputs gave in that step, and gives its whole answer.

    Rows are shared out by `keys` among instances, which are shallow copies on which `open` was called.
    An answer that retracts is *net*: it retracts only rows of earlier steps, and adds only rows that stand
    at the end of this one. So its order carries no meaning, and instances' answers can simply be joined.
    """

    is_stateful = True
    keeps: str
    """What its state holds, for `rowtide plan`."""

    def __init__(self, inputs: Sequence[Table], keys: Sequence[Sequence[str]], table: Table) -> None:
        """`keys` has columns of the same types for each input. Without columns, there is one instance."""
        super().__init__(table)
        self.inputs, self.keys = tuple(inputs), tuple(tuple(key) for key in keys)
        self.meaning: Mapping[str, str] = {}
        """Set by the planner: the parts of the query that the state depends on, each under a label."""
        self.origins: Mapping[str, Collection[str]] = {}
        """Set by the planner: for each column that it holds, any declared ones without which it is NULL."""
        self.declared: Sequence[str] = ()
        """Set by the planner: the columns of the tables that the query reads."""
        self.ttl = 0
        """Set by the planner: milliseconds to keep state that no watermark clears. 0 is for ever."""
        self.is_timed_below = False
        """Set by the planner: whether a step below goes by the watermark that each change met. An operator
        that passes those on then gives its changes one by one, and not net, or batches would decide."""
        self.is_idle = False
        """Whether steps below should stop waiting for this one's watermark."""
        self.late: tuple[Changes, ...] = ()
        """Taken away by the runtime after each step."""

    @property
    def watches_the_clock(self) -> bool:
        """Whether it needs steps even when neither rows nor a watermark have come."""
        return self.ttl > 0

    @property
    def unstarted(self) -> SavedOperator:
        """What a checkpoint must agree with."""
        held = (each for table in (*self.inputs, self.table) for each in table.columns)
        columns = {each.name: type_name(each.type) for each in held if each.name in self.origins}
        return SavedOperator(dict(self.meaning), columns, self.declared)

    def process(self, event: Event) -> Iterable[Event]:
        """Only for checking a job."""
        return [TableAdded(self.table)]

    @abstractmethod
    def open(self, state: State) -> None:
        """Makes all that one instance needs of its own."""

    @abstractmethod
    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        """Takes the rows, which may be none, and then moves on to `tick`."""

    def without_late(self, changes: Changes, is_late: Mask) -> Changes:
        """Drops rows in a way that has them counted, and given to any `LateRows` below."""
        if is_late.any():
            self.late = (*self.late, changes.filter(is_late))
        return changes.filter(~is_late)

    def output_watermark(self, tick: Tick) -> int:
        """After `step`: no row that it gives later has a time at or before this, unless it is late."""
        return tick.watermark


class LateRows(PlannedOperator):
    """Below a stateful operator, it gets the rows that were dropped as late, in place of the answer."""

    def process(self, event: Event) -> Iterable[Event]:
        return [event if isinstance(event, Changes) else TableAdded(self.table)]
