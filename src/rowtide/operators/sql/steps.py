"""A query's parts, each bound to the table that it is given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.core.events import Changes
from rowtide.core.tables import Contents
from rowtide.expressions.binder import Binder
from rowtide.expressions.dialect import refusal
from rowtide.expressions.dialects.seatunnel.arithmetic import as_declared
from rowtide.expressions.evaluator import POSITIONS
from rowtide.formats.type_names import type_name
from rowtide.operators.base import Derived, Kept, Reshape, kept_columns, with_derived
from rowtide.operators.base.absent import keep_matching
from rowtide.operators.base.computed import Computed
from rowtide.operators.sql.query import Item, View


class Select:
    """Plain columns are passed on as they are, whatever their type. Only expressions go through DuckDB."""

    def __init__(self, binder: Binder, items: Sequence[Item | None], where: exp.Expr | None) -> None:
        table = binder.table
        outputs: list[Kept | Derived] = []
        expressions = {}
        for item in items:
            if item is None:
                outputs += kept_columns(table)
            elif name := binder.whole_column(item.node):
                outputs.append(Kept(name, item.name))
            else:
                value = expressions[item.name] = as_declared(binder.bind(item.node))
                outputs.append(Derived(item.name, value.type, value.columns, varies=value.volatile))
        self._reshape = Reshape(table, outputs, Computed(table, expressions))
        self.table = self._reshape.table
        self._passed = {*table.primary_key, *(each.source for each in outputs if isinstance(each, Kept))}
        self._needed = self._passed.union(*(each.columns for each in expressions.values()))
        self._condition = condition = where and binder.condition(where)
        if condition:
            if condition.volatile or condition.columns & table.varying:  # so does which rows there are
                self.table = replace(self.table, varying=frozenset(self.table.names))
            self._judge = Computed(table, {}, condition)
            self._judge_and_compute = Computed(table, expressions, condition)

    def apply(self, changes: Changes) -> Changes:
        if not self._condition:
            return self._reshape.apply(changes)
        inputs = self._condition.columns
        absent = {name: mask for name, mask in changes.absent.items() if name in self._needed | inputs}
        changes, matches = replace(changes, absent=absent), np.zeros(len(changes), bool)
        if inputs & absent.keys():  # rows that do not match may have to be kept
            matches[self._judge(changes)[POSITIONS]] = True
            return self._reshape.apply(keep_matching(changes, matches, inputs))
        derived = self._judge_and_compute(changes)
        matches[derived[POSITIONS]] = True
        passed = replace(changes, rows=changes.rows.select(sorted(self._passed) or changes.table.names[:1]))
        return self._reshape.assemble(keep_matching(passed, matches, inputs), derived)


class Explode:
    """A row for each item of an array. The table's key is then no key."""

    def __init__(self, binder: Binder, view: View) -> None:
        table, items = binder.table, binder.bind(view.node)
        if not pa.types.is_list(items.type):
            raise refusal(
                f"EXPLODE needs an array, not {type_name(items.type)}.", "Make one with SPLIT or ARRAY."
            )
        if table.partial_rows and table.contents is Contents.CHANGELOG:
            message = f"EXPLODE needs whole rows, and the source leaves values out of {table.id}."
            raise JobError(message, table.partial_rows, code="partial-rows")
        self._view, self._items = view, Computed(table, {view.name: items})
        keyless = replace(table, primary_key=(), unique_keys=(), indexes=())
        item = Derived(view.name, items.type.value_type, items.columns, varies=items.volatile)
        self._reshape = Reshape(keyless, with_derived(keyless, [item]))
        self.table = self._reshape.table

    def apply(self, changes: Changes) -> Changes:
        arrays = self._items(changes)[self._view.name]
        if self._view.is_outer:
            is_empty = pc.equal(pc.list_value_length(arrays), 0).fill_null(True)
            arrays = pc.if_else(is_empty, pa.scalar([None], arrays.type), arrays)
        items = arrays.flatten()
        rows = np.repeat(np.arange(len(arrays)), pc.list_value_length(arrays).fill_null(0))
        if not self._view.is_outer:
            items, rows = items.drop_null(), rows[np.asarray(items.is_valid())]
        return self._reshape.assemble(changes.take(rows), {self._view.name: items})
