"""The operator protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from typing import ClassVar, Self

from rowtide.core.errors import Location
from rowtide.core.events import Event
from rowtide.core.options import Block, Options
from rowtide.core.plugins import OptionsT, Plugin
from rowtide.core.tables import Table


class Operator(Plugin[OptionsT], ABC):
    """Turns events into events. Each worker has its own instance."""

    merges: ClassVar[bool] = False
    """Whether it makes one table of several, which are then compared before a run begins."""
    is_stateful: ClassVar[bool] = False
    source_id = ""
    """The source whose events this instance gets."""

    def for_worker(self) -> Self:
        """An instance that shares nothing with this one that either will change."""
        return type(self)(self.options)

    @abstractmethod
    def process(self, event: Event) -> Iterable[Event]:
        """Never changes `event`, which other branches may hold.

        A job is checked by passing `TableAdded` through, so that is the place to refuse a table.
        """

    def close(self) -> None:
        """Called when the worker ends, whether or not it failed."""


class PlannedOperator(Operator[Options], ABC):
    """One that a SQL planner made. It has no options, and gives one table that is known beforehand."""

    options_model = Options

    def __init__(self, table: Table) -> None:
        super().__init__(Options())
        self.table = table
        self.detail = ""
        """Set by the planner: the SQL that it stands for, for `rowtide plan`."""

    def at(self, location: Location | None) -> Self:
        """Says where its errors point."""
        self.options = Options.parse(Block(location=location), type(self).__name__)
        return self

    def for_worker(self) -> Self:
        """A shallow copy. What an instance needs of its own, it makes on first use."""
        return copy(self)
