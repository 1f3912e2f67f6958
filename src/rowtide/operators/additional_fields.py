"""Additional fields: columns that a sink's block adds to its tables. The planner puts this step before it."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import InstanceOf, model_validator
from sqlglot import exp

from rowtide.core.errors import BadRowError, JobError
from rowtide.core.events import Changes
from rowtide.core.options import Options, Text, option
from rowtide.core.sink import Sink
from rowtide.core.tables import Contents, Table, UnknownColumnError
from rowtide.expressions.dialects.additional_fields import DIALECT, FieldBinder, shown
from rowtide.expressions.dialects.seatunnel.arithmetic import as_declared
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, literal
from rowtide.expressions.java.regex import JavaPattern, compiled
from rowtide.expressions.syntax import parse
from rowtide.expressions.types import STRING
from rowtide.operators.base import Derived, Reshape, TablePlan, TableTransform, with_derived
from rowtide.operators.base.computed import Computed

log = logging.getLogger(__name__)


class AdditionalField(Options):
    name: Text = option("name", min_length=1, doc="The new column's name.")
    type: Text | None = option(
        "type", default=None, doc="Its type, in SeaTunnel's or PostgreSQL's words. By default, the value's."
    )
    constant: Text | None = option("constant", default=None, doc="The value for every row.")
    expression: Text | None = option(
        "expression", default=None, doc="A `#column`, a built-in variable, or a call of functions on them."
    )
    tables: JavaPattern = option(
        "tables", default=".*", doc="The tables that get it, by their full names at the source or in the job."
    )
    is_key: bool = option("key", default=False, doc="Whether it is added to the primary key.")

    @cached_property
    def node(self) -> exp.Expr:
        return (
            parse(self.expression, DIALECT.syntax) if self.expression else exp.Literal.string(self.constant)
        )

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if (self.constant is not None) == bool(self.expression):
            message = f'Additional field "{self.name}" needs either a constant or an expression.'
            raise JobError(message, "Give it one of the two.", code="bad-option")
        try:
            _ = self.node, self.type and DIALECT.named_type(self.type)
        except JobError as error:
            error.message, error.location = f'Additional field "{self.name}": {error.message}', None
            raise
        return self

    def applies_to(self, table: Table) -> bool:
        return any(compiled(self.tables).fullmatch(str(name)) for name in (table.source.table, table.id))

    def bind(self, binder: FieldBinder) -> Expr:
        value = as_declared(binder.bind(self.node))
        value = DIALECT.cast(value, DIALECT.named_type(self.type)) if self.type else shown(value)
        if value.is_null and not self.type:
            return literal(None, STRING)
        if self.constant is not None:
            constant(value, "constant")  # so that one which does not fit its type is refused now
        return value

    @property
    def length(self) -> int | None:
        bound = re.search(r"char.*\((\d+)\)", self.type or "", re.IGNORECASE)
        return int(bound[1]) if bound else None


class AdditionalFieldList(Options):
    fields: list[AdditionalField] = option(
        "additional_fields", default=[], doc="Columns to add to the tables that this sink writes."
    )


class FieldsRule(AdditionalFieldList):
    sink: InstanceOf[Sink[Any]]


class AdditionalFields(TableTransform[FieldsRule]):
    rule_model = FieldsRule

    def carries_literals(self) -> bool:
        return True

    def plan(self, table: Table, rule: FieldsRule) -> TablePlan:
        fields = [field for field in rule.fields if field.applies_to(table)]
        binder, values = FieldBinder(table, _variables(table, rule.sink)), dict[str, Expr]()
        for field in fields:
            try:
                if field.name in table.names or field.name in values:
                    raise JobError(f"Table {table.id} has a column of that name.", "Choose another name.")
                values[field.name] = field.bind(binder)
                _check_inputs(table, field, values[field.name])
            except JobError as error:
                error.message = f'Additional field "{field.name}": {error.message}'
                error.location = field.location_of("expression")
                if isinstance(error, UnknownColumnError):
                    error.fix += " If only some tables have it, name them in the field's `tables`."
                raise
        return _WithFields(table, fields, values)


def _variables(table: Table, sink: Sink[Any]) -> dict[str, str | None]:
    source = table.source.table
    target_schema, target_table = sink.target_name(table) or (None, None)
    return {
        "source.host": table.source.host or None,
        "source.database": source.database,
        "source.schema": source.schema or source.database,  # MySQL's databases are its schemas
        "source.table": source.name,
        "target.schema": target_schema,
        "target.table": target_table,
    }


def _check_inputs(table: Table, field: AdditionalField, value: Expr) -> None:
    if field.is_key and value.volatile:
        raise JobError("A key cannot depend on the time.", "Remove `key`.", code="bad-option")
    if not table.partial_rows or table.contents is not Contents.CHANGELOG:
        return
    others = sorted(value.columns - set(table.primary_key))
    if field.is_key and others:
        message = f'As a key it needs "{others[0]}" in deletes, and the source leaves that out of {table.id}.'
        raise JobError(message, table.partial_rows, code="partial-rows")
    large = [name for name in others if not pa.types.is_primitive(table.column(name).type)]
    if len(others) > 1 and (
        large := [name for name in large if not pa.types.is_decimal(table.column(name).type)]
    ):
        message = (
            'Additional field "%s" will stop the job if an update of %s leaves out a long value of "%s". %s'
        )
        log.warning(message, field.name, table.id, large[0], table.partial_rows)


class _WithFields:
    def __init__(self, table: Table, fields: list[AdditionalField], values: dict[str, Expr]) -> None:
        keys = tuple(field.name for field in fields if field.is_key)
        # What tells shards apart does not tell the rows of a keyless table apart.
        is_keyed = table.primary_key or any(values[name].columns for name in keys)
        self._keys = keys if is_keyed and table.contents is not Contents.HISTORY else ()
        added = [
            Derived(
                field.name,
                value.type,
                value.columns,
                field.name not in self._keys,
                field.length,
                value.volatile,
            )
            for field, value in zip(fields, values.values(), strict=True)
        ]
        self._values = values
        self._reshape = Reshape(table, with_derived(table, added), Computed(table, values))
        self.table = replace(
            self._reshape.table,
            primary_key=(*table.primary_key, *self._keys),
            unique_keys=tuple((*key, *keys) for key in table.unique_keys),
        )

    def apply(self, changes: Changes) -> Changes:
        for name, value in self._values.items():
            for column in value.columns & changes.literals.keys():
                _refuse(
                    changes, changes.literals[column].is_valid(), name, f'"{column}" has no ordinary value'
                )
        result = self._reshape.apply(changes)
        for name in self._keys:
            _refuse(changes, result.rows.column(name).is_null(), name, "it is null, and part of the key")
        absent = dict(result.absent)
        if not self.table.primary_key and not changes.adds.all():
            # A keyless row is found by its values, and the time at which it was written is not known.
            absent |= {name: ~changes.adds for name, value in self._values.items() if value.volatile}
        return replace(result, table=self.table, absent=absent)


def _refuse(changes: Changes, rows: pa.Array, name: str, reason: str) -> None:
    if rows.true_count:
        row = changes.describe_row(int(np.asarray(rows).argmax()))
        message = f'{row}: additional field "{name}" cannot be worked out: {reason}.'
        raise BadRowError(message, "Change its expression.", code="bad-value")
