"""Operators that look at one row at a time, and remember nothing."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Column, Contents, Table
from rowtide.expressions.evaluator import POSITIONS
from rowtide.expressions.expr import Expr
from rowtide.operators.base.computed import Computed
from rowtide.operators.streaming.scan import refuse_to_replace_part


class RowOperator(PlannedOperator):
    """What empties or replaces its input does the same to its output."""

    def process(self, event: Event) -> Iterable[Event]:
        if not isinstance(event, Changes):
            return [replace(event, table=self.table)]
        return [changes] if (changes := self.apply(event)) else []

    @abstractmethod
    def apply(self, changes: Changes) -> Changes: ...

    def with_columns(self, changes: Changes, columns: Sequence[pa.Array]) -> Changes:
        return replace(changes, table=self.table, rows=pa.record_batch(list(columns), self.table.schema))


class Calc(RowOperator):
    """Gives, of the rows that meet `where`, each of `outputs`: a column by its name, or an expression."""

    def __init__(self, input: Table, outputs: Mapping[str, str | Expr], where: Expr | None = None) -> None:
        super().__init__(projected(input, outputs))
        varying = (
            name
            for name, each in outputs.items()
            if _varies(input, each) or (where and _varies(input, where))
        )
        self.table = replace(self.table, varying=frozenset(varying))
        self._input, self._outputs, self._where = input, outputs, where
        self._expressions = {name: each for name, each in outputs.items() if isinstance(each, Expr)}

    @cached_property
    def _computed(self) -> Computed:
        return Computed(self._input, self._expressions, self._where)

    def apply(self, changes: Changes) -> Changes:
        values = self._computed(changes) if self._expressions or self._where else {}
        kept = {name: each for name, each in self._outputs.items() if isinstance(each, str)}
        absent = {name: changes.absent[each] for name, each in kept.items() if each in changes.absent}
        if self._where:
            matches = np.zeros(len(changes), bool)
            matches[np.asarray(values[POSITIONS])] = True
            narrowed = changes.rows.select(list(dict.fromkeys(kept.values())) or self._input.names[:1])
            changes = replace(changes, rows=narrowed, absent=absent).filter(matches)
        elif changes.absent:
            changes = replace(changes, absent=absent)
        columns = [
            changes.rows.column(kept[name]) if name in kept else values[name] for name in self._outputs
        ]
        return self.with_columns(changes, columns)


class Union(RowOperator):
    """Its inputs have the same columns."""

    def __init__(self, *inputs: Table) -> None:
        updates = any(each.contents is Contents.CHANGELOG for each in inputs)
        columns = tuple(replace(each, nullable=True) for each in inputs[0].columns)
        super().__init__(
            Table(inputs[0].id, columns, contents=Contents.CHANGELOG if updates else Contents.INSERTS)
        )

    def process(self, event: Event) -> Iterable[Event]:
        if isinstance(event, Changes | TableAdded):
            return super().process(event)
        refuse_to_replace_part(event, self.table)  # type: ignore[arg-type]  # a scan passes no schema change
        return []

    def apply(self, changes: Changes) -> Changes:
        return replace(changes, table=self.table, copied=False)


class Expand(RowOperator):
    """Gives each row once for each grouping set, with the set's number.

    `copies` names a copy for each column that some set lacks. It is NULL in those sets.
    """

    def __init__(
        self, input: Table, copies: Mapping[str, str], sets: Sequence[frozenset[str]], number: str
    ) -> None:
        added = [replace(input.column(each), name=name, nullable=True) for name, each in copies.items()]
        super().__init__(extended(input, [*added, Column(0, number, pa.int32())]))
        self._copies, self._sets = copies, sets

    def apply(self, changes: Changes) -> Changes:
        return Changes.concat([self._for_set(changes, number) for number in range(len(self._sets))])

    def _for_set(self, changes: Changes, number: int) -> Changes:
        rows, count = changes.rows, len(changes)
        copies = [
            rows.column(name) if name in self._sets[number] else pa.nulls(count, rows.column(name).type)
            for name in self._copies.values()
        ]
        return self.with_columns(
            changes, [*rows.columns, *copies, pa.array(np.full(count, number, np.int32))]
        )


def projected(input: Table, outputs: Mapping[str, str | Expr]) -> Table:
    heirs = {each: name for name, each in reversed(list(outputs.items())) if isinstance(each, str)}
    known = {each.name: each for each in input.columns}
    columns = (
        replace(known[each], id=at, name=name)
        if isinstance(each, str)
        else Column(at, name, each.type, length=each.length)
        for at, (name, each) in enumerate(outputs.items(), 1)
    )
    keys = [
        tuple(heirs[name] for name in key)
        for key in (input.primary_key, *input.unique_keys)
        if key and heirs.keys() >= set(key)
    ]
    return Table(input.id, tuple(columns), keys[0] if keys else (), tuple(keys[1:]), input.contents)


def _varies(input: Table, value: str | Expr) -> bool:
    return (
        value in input.varying
        if isinstance(value, str)
        else value.volatile or bool(value.columns & input.varying)
    )


def extended(input: Table, added: Sequence[Column]) -> Table:
    """With no key, since each row may be given many times."""
    numbered = (replace(each, id=input.next_column_id + at) for at, each in enumerate(added))
    return Table(input.id, (*input.columns, *numbered), contents=input.contents)
