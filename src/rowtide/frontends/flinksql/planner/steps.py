"""The tree that a query is bound into. A step passes on all its columns, until lowering asks for fewer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cached_property
from typing import Any, TypeVar

from rowtide.core.errors import Location
from rowtide.core.operator import PlannedOperator
from rowtide.core.source import Source
from rowtide.core.tables import Contents, Table
from rowtide.expressions.expr import Expr, literal
from rowtide.frontends.flinksql.connectors import Feed
from rowtide.frontends.flinksql.script import Insert
from rowtide.operators.streaming.rowwise import Calc

ApplyT = TypeVar("ApplyT", bound="Apply")

FILLER = "$row"
"""Stands in where no column is wanted, since a batch without columns has no rows."""


class Time(Enum):
    EVENT = "event time"
    PROCESSING = "processing time"


@dataclass(frozen=True)
class Window:
    """The columns that say which window a row is in."""

    start: str
    end: str
    time: str
    row_time: str
    """What the row was put there by."""
    has_ended: bool = False
    """Whether rows come only as their window ends, and so are never late."""


@dataclass(frozen=True)
class LateTable:
    insert: Insert
    columns: Mapping[str, str]
    """By column of the table, that of the rows."""


@dataclass(frozen=True)
class Demand:
    """What the steps below need of one."""

    columns: frozenset[str] | None = None
    """None is all."""
    watermarks: bool = True
    old_rows: bool = True
    """Whether every retraction has to carry its whole row."""
    late: LateTable | None = None
    """Where the next step that drops late rows is to send them."""

    def wants(self, column: str) -> bool:
        return self.columns is None or column in self.columns

    def plus(self, columns: frozenset[str]) -> Demand:
        return self if self.columns is None else replace(self, columns=self.columns | columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(ABC):
    inputs: tuple[Step, ...] = ()
    location: Location | None = None
    meaning: Mapping[str, str] = field(default_factory=dict)
    """The parts of the query that decide which rows it gives, each under a label."""
    uses: frozenset[str] = frozenset()
    """The columns that it reads itself."""
    is_rowwise: bool = False
    """Whether it passes on its input's columns and their times, whatever is above it."""
    is_timed: bool = False
    drops_late: bool = False
    own_times: Mapping[str, Time] = field(default_factory=dict)
    own_window: Window | None = None
    ttl: int | None = None
    """From a hint."""

    @abstractmethod
    def build(self, demand: Demand, *tables: Table) -> PlannedOperator | None:
        """None if the demand is met without it."""

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        """Of one of its inputs."""
        return replace(demand.plus(self.uses), watermarks=demand.watermarks or self.is_timed, old_rows=True)

    @cached_property
    def table(self) -> Table:
        operator = self.build(Demand(), *(each.table for each in self.inputs))
        return operator.table if operator else self.inputs[0].table

    @property
    def updates(self) -> bool:
        return self.table.contents is Contents.CHANGELOG

    @property
    def keys(self) -> list[frozenset[str]]:
        """The sets of columns that are known to be unique."""
        own = [frozenset(key) for key in (self.table.primary_key, *self.table.unique_keys) if key]
        return own if not (self.is_rowwise and isinstance(self, Compute)) else self.inputs[0].keys

    @property
    def times(self) -> Mapping[str, Time]:
        """Its time attributes."""
        return {**self.inputs[0].times, **self.own_times} if self.is_rowwise else self.own_times

    @property
    def window(self) -> Window | None:
        return self.inputs[0].window if self.is_rowwise else self.own_window

    def rowwise_steps(self) -> Iterator[Step]:
        """This one and those above it, up to `base`."""
        step = self
        while step.is_rowwise:
            yield step
            step = step.inputs[0]

    @property
    def base(self) -> Step:
        return self.inputs[0].base if self.is_rowwise else self

    def rebased(self, base: Step) -> Step:
        return replace(self, inputs=(self.inputs[0].rebased(base),)) if self.is_rowwise else base


@dataclass(frozen=True, eq=False, kw_only=True)
class Read(Step):
    """A leaf: a table's feed, a source of the query's own, or the id of a node that exists."""

    origin: Feed | Source[Any] | str
    given: Table
    names: Mapping[str, str]
    """By the name that the query knows it by, a column of `given`."""

    def build(self, demand: Demand, *tables: Table) -> PlannedOperator:
        return narrowed(self.given, self.names, demand)


@dataclass(frozen=True, eq=False, kw_only=True)
class Compute(Step):
    """Adds columns, to the rows that meet `where`."""

    computed: Mapping[str, Expr | str] = field(default_factory=dict)
    where: Expr | None = None
    is_rowwise: bool = True

    def build(self, demand: Demand, *tables: Table) -> PlannedOperator | None:
        if not self.where and not any(map(demand.wants, self.computed)):
            return None
        return narrowed(
            tables[0], {name: name for name in tables[0].names} | dict(self.computed), demand, self.where
        )

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        wanted = {name: each for name, each in self.computed.items() if demand.wants(name)}
        expressions = [each for each in (*wanted.values(), self.where) if isinstance(each, Expr)]
        copied = frozenset(each for each in wanted.values() if isinstance(each, str))
        asked = demand.plus(copied.union(*(each.columns for each in expressions)))
        return replace(asked, old_rows=demand.old_rows or self.where is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Apply(Step):
    """One operator, made from the tables of its inputs."""

    make: Callable[..., PlannedOperator]
    is_wanted: Callable[[Demand], bool] = lambda _: True
    is_summary: bool = False
    """Whether its columns are all its own."""
    is_one_row: bool = False

    def build(self, demand: Demand, *tables: Table) -> PlannedOperator | None:
        return self.make(*tables) if self.is_wanted(demand) else None

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        if not self.is_wanted(demand):
            return demand
        if self.is_summary:
            return replace(demand, columns=self.uses, watermarks=self.is_timed, old_rows=True)
        keys = (name for each in self.inputs if each.updates for name in each.table.primary_key)
        return super().asks(demand.plus(frozenset(keys)))  # a retraction is matched by its key

    def as_kind(self, kind: type[ApplyT], **more: Any) -> ApplyT:
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)}, **more)

    @property
    def keys(self) -> list[frozenset[str]]:
        return [frozenset()] if self.is_one_row else super().keys


@dataclass(frozen=True, eq=False, kw_only=True)
class Divert(Step):
    """Marks where a LATE_ROWS hint stands."""

    late: LateTable
    is_rowwise: bool = True

    def build(self, demand: Demand, *tables: Table) -> None:
        return None

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        return replace(demand, late=self.late).plus(frozenset(self.late.columns.values()))


def narrowed(
    table: Table, outputs: Mapping[str, str | Expr], demand: Demand, where: Expr | None = None
) -> PlannedOperator:
    wanted = {name: each for name, each in outputs.items() if demand.wants(name)}
    return Calc(table, wanted or {FILLER: literal(True)}, where)
