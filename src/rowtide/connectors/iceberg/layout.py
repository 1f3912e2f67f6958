"""How a source's columns lie in an Iceberg table. They are matched by name."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import NestedField

from rowtide.connectors.iceberg.definitions import arrow_type, new_field
from rowtide.connectors.iceberg.options import EVOLUTION
from rowtide.connectors.iceberg.routing import TableName
from rowtide.core.bad_rows import describe_values
from rowtide.core.conversion import DOES_NOT_FIT, convert, first_misfit, may_fit
from rowtide.core.errors import DataError, SetupError
from rowtide.core.events import Changes
from rowtide.core.tables import Column, Table

_LONGEST_SHOWN_VALUE = 80


@dataclass(frozen=True)
class Shape:
    """An Iceberg table's definition, as it is or as an epoch is about to make it."""

    name: TableName
    schema: Schema
    last_field_id: int
    spec: PartitionSpec
    all_specs: tuple[PartitionSpec, ...]
    sorted_by: frozenset[int]
    case_sensitive: bool

    @classmethod
    def of(cls, name: TableName, metadata: TableMetadata, case_sensitive: bool) -> Shape:
        sorted_by = frozenset(field.source_id for order in metadata.sort_orders for field in order.fields)
        specs = tuple(metadata.partition_specs)
        return cls(
            name,
            metadata.schema(),
            metadata.last_column_id,
            metadata.spec(),
            specs,
            sorted_by,
            case_sensitive,
        )

    def fold(self, name: str) -> str:
        return name if self.case_sensitive else name.lower()

    def with_schema(self, schema: Schema) -> Shape:
        by_name = {field.name: field.field_id for field in schema.fields}
        for partition in (field for spec in self.all_specs for field in spec.fields):
            if by_name.get(partition.name, partition.source_id) != partition.source_id:
                raise DataError(  # Iceberg's Java library could no longer open the table.
                    f'Iceberg table {self.name} cannot give the name "{partition.name}" to another column, '
                    "because one of its partition fields has that name.",
                    "Drop the table and run with --fresh.",
                )
        return replace(self, schema=schema, last_field_id=max(self.last_field_id, schema.highest_field_id))


@dataclass(frozen=True)
class Layout:
    shape: Shape
    source: Table
    """Its `primary_key` is the sink's key."""
    fields: tuple[NestedField, ...]
    """For each of the source's columns, its field."""

    @classmethod
    def match(cls, shape: Shape, source: Table, *, extend: bool = False) -> Layout:
        """Raises unless the table can take the source's rows. With `extend`, it gains the fields it lacks."""
        free = {field.name: field for field in shape.schema.fields}
        matched = {name: free.pop(name) for name in source.names if name in free}
        by_folded = {shape.fold(name): name for name in free}
        ids, added = itertools.count(shape.last_field_id + 1), []
        for column in (column for column in source.columns if column.name not in matched):
            if name := by_folded.pop(shape.fold(column.name), None):
                matched[column.name] = free.pop(name)
            elif extend:
                added.append(matched.setdefault(column.name, new_field(source, column, ids)))
        pairs: list[_Pair] = [(column, matched.get(column.name)) for column in source.columns]
        pairs += [(None, field) for field in free.values()]
        if any(_trouble(*pair) for pair in pairs):
            raise _mismatch(shape.name, source, pairs)
        if added:
            identifiers = shape.schema.identifier_field_ids
            shape = shape.with_schema(Schema(*shape.schema.fields, *added, identifier_field_ids=identifiers))
        return cls(shape, source, tuple(matched[name] for name in source.names))

    @property
    def key(self) -> list[str]:
        return list(self.source.primary_key)

    @cached_property
    def by_column(self) -> dict[str, NestedField]:
        return dict(zip(self.source.names, self.fields, strict=True))

    @cached_property
    def signature(self) -> str:
        """Files written for one layout serve another with the same signature."""
        fields = [
            (field.field_id, field.field_type.model_dump_json(), field.required and name not in self.key)
            for name, field in self.by_column.items()
        ]
        return hashlib.sha256(json.dumps([self.shape.spec.spec_id, fields]).encode()).hexdigest()

    def kept_types(self) -> list[str]:
        """Describes the plain fields whose type is not the one that a new table would have."""
        pairs = (
            (field, new_field(self.source, column, itertools.count()).field_type)
            for column, field in zip(self.source.columns, self.fields, strict=True)
        )
        return [
            f'"{field.name}" is {field.field_type} and not {natural}'
            for field, natural in pairs
            if natural.is_primitive and natural != field.field_type
        ]

    def fields_of(self, columns: Sequence[str]) -> list[NestedField]:
        return [self.by_column[name] for name in columns]

    def convert(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Some or all of the source's columns, in the table's types."""
        converted = []
        for name, values in zip(rows.schema.names, rows.columns, strict=True):
            field = self.by_column[name]
            try:
                converted.append(convert(values, wanted := arrow_type(field.field_type)))
            except DOES_NOT_FIT:
                problem = f"does not fit the type {field.field_type} exactly"
                fix = "Correct the value, or give the Iceberg column a wider type."
                raise self.bad_value(rows, first_misfit(values, wanted), name, problem, fix) from None
        return pa.record_batch(converted, rows.schema.names)

    def check_nulls(self, changes: Changes, columns: Sequence[str]) -> None:
        """Raises at a null in one of `columns` that is in the key or required."""
        for name in columns:
            values, in_key = changes.rows.column(name), name in self.source.primary_key
            if not values.null_count or not (in_key or self.by_column[name].required):
                continue
            nulls = np.asarray(values.is_null())
            if in_key:
                fix = (
                    name in changes.absent and self.source.partial_rows
                ) or "Choose a key that is never null."
                raise self.bad_value(changes.rows, int(nulls.argmax()), name, "is null, but in the key", fix)
            if (nulls := nulls & ~changes.absent.get(name, np.False_)).any():
                fix = "Correct the value, or make the Iceberg column optional."
                raise self.bad_value(changes.rows, int(nulls.argmax()), name, "is null, but required", fix)

    def bad_value(self, rows: pa.RecordBatch, row: int, column: str, problem: str, fix: str) -> DataError:
        has_key = self.key and set(self.key) <= set(rows.schema.names)
        where = f"the row with {describe_key(rows.select(self.key), row)}" if has_key else "a row"
        value = describe_values(rows, row, [column] if rows.column(column)[row].is_valid else [])
        return DataError(
            f'Table {self.source.id} cannot be written to {self.shape.name}: in {where}, column "{column}" '
            f"{problem}.{value}",
            fix,
        )


def describe_key(keys: pa.RecordBatch, row: int) -> str:
    shown = (_shown(column[row])[:_LONGEST_SHOWN_VALUE] for column in keys)
    return ", ".join(f"{name} = {value}" for name, value in zip(keys.schema.names, shown, strict=True))


def _shown(value: pa.Scalar) -> str:
    try:
        return str(value) if value.is_valid else "null"
    except (OverflowError, ValueError):  # a date that Python cannot hold
        return " ".join(pa.array([value]).to_string()[1:-1].split())


_Pair = tuple[Column | None, NestedField | None]


def _trouble(column: Column | None, field: NestedField | None) -> str:
    if field is None:
        return "missing"
    if column is None:
        return "required, but has no source" if field.required else ""
    return "" if may_fit(column.type, arrow_type(field.field_type)) else "cannot hold the source's values"


def _mismatch(name: TableName, source: Table, pairs: Sequence[_Pair]) -> SetupError:
    rows = [(str(source.id), str(name), "")] + [
        (
            f"{column.name} {column.type}" if column else "-",
            f"{field.name} {field.field_type}" if field else "-",
            _trouble(column, field),
        )
        for column, field in pairs
    ]
    left, right = (max(len(row[side]) for row in rows) for side in (0, 1))
    lines = "\n".join(
        f"  {a:{left}}  {b:{right}}  {trouble and '<- ' + trouble}".rstrip() for a, b, trouble in rows
    )
    fix = "Alter the Iceberg table, or write to another."
    if any(field is None for _, field in pairs):
        fix += f" With {EVOLUTION} = true, missing columns are added."
    return SetupError(
        f"Iceberg table {name} does not match its source:\n{lines}\n", fix, code="schema-compatibility"
    )
