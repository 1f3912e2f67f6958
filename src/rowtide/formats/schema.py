"""SeaTunnel's `schema` block, by which a source that has no catalog declares its table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
from pydantic import InstanceOf, model_validator

from rowtide.core import json_text
from rowtide.core.errors import JobError, did_you_mean
from rowtide.core.options import Choice, CommaList, Options, Text, option
from rowtide.core.source import SourceOptions
from rowtide.core.tables import Column, Contents, Index, Table, TableId
from rowtide.formats.type_names import parse_fields, parse_type, vector_kind

_MICROSECOND_DIGITS = 6


class DeclaredColumn(Options):
    name: Text = option("name", min_length=1, doc="The column's name.")
    type: Any = option("type", doc="A type's name, or an object for a row.")
    nullable: bool = option("nullable", default=True, doc="Whether it may hold null.")
    length: int = option("columnLength", default=0, ge=0, doc="The length of a string or of bytes.")
    scale: int = option(
        "columnScale", default=0, ge=0, doc="A vector's dimension, or the digits of a second in a time."
    )
    default: Any = option("defaultValue", default=None, doc="FakeSource gives every row this value.")
    comment: Text | None = option("comment", default=None, doc="Describes the column.")

    def column(self, column_id: int) -> Column:
        try:
            data_type = parse_type(self.type)
        except JobError as error:
            error.location = error.location or self.location_of("type")
            raise
        is_timestamp, is_time = pa.types.is_timestamp(data_type), pa.types.is_time(data_type)
        length = self.scale if length_is_scale(data_type) else self.length
        if is_timestamp and self.scale > _MICROSECOND_DIGITS:
            data_type = pa.timestamp("ns", data_type.tz)
        elif is_time and self.scale > _MICROSECOND_DIGITS:
            data_type = pa.time64("ns")
        default = default_text(self.default)
        return Column(column_id, self.name, data_type, self.nullable, length or None, self.comment, default)


def length_is_scale(data_type: pa.DataType) -> bool:
    """Whether `Column.length` holds what SeaTunnel calls the column's scale."""
    return bool(pa.types.is_timestamp(data_type) or pa.types.is_time(data_type) or vector_kind(data_type))


def default_text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, str) else json_text.dumps(value)


class PrimaryKey(Options):
    name: Text = option("name", default="", doc="The constraint's name.")
    columns: CommaList[Text] = option("columnNames", min_length=1, doc="The key's columns.")


class ConstraintType(Choice):
    INDEX_KEY = "INDEX_KEY"
    UNIQUE_KEY = "UNIQUE_KEY"
    FOREIGN_KEY = "FOREIGN_KEY"
    VECTOR_INDEX_KEY = "VECTOR_INDEX_KEY"


class SortOrder(Choice):
    ASC = "ASC"
    DESC = "DESC"


class ConstraintColumn(Options):
    name: Text = option("columnName", doc="The column's name.")
    order: SortOrder = option("sortType", default=SortOrder.ASC, doc="`ASC` or `DESC`. Only Assert reads it.")


class Constraint(Options):
    name: Text = option("constraintName", doc="The constraint's name.")
    type: ConstraintType = option("constraintType", doc="Only a `UNIQUE_KEY` is passed on to sinks.")
    columns: list[ConstraintColumn] = option("constraintColumns", min_length=1, doc="Its columns.")

    def index(self) -> Index:
        descending = frozenset(column.name for column in self.columns if column.order is SortOrder.DESC)
        return Index(self.name, self.type.value, tuple(column.name for column in self.columns), descending)


class DeclaredSchema(Options):
    fields: InstanceOf[dict[str, Any]] | None = option(
        "fields", default=None, doc="The columns in short, as { name = type }."
    )
    declared_columns: list[DeclaredColumn] = option("columns", default=[], doc="The columns in full.")
    primary_key: PrimaryKey | None = option("primaryKey", default=None, doc="The table's key.")
    constraints: list[Constraint] = option("constraintKeys", default=[], doc="Other keys and indexes.")
    name: Text | None = option("table", default=None, doc="`table`, `db.table` or `db.schema.table`.")
    schema_first: bool = option("schema_first", default=False, doc="Two parts mean `schema.table`.")
    comment: Text | None = option("comment", default=None, doc="Describes the table.")

    @classmethod
    def of(cls, table: Table) -> DeclaredSchema:
        """For a front door that has its own way to declare columns and a key."""
        schema = cls.model_construct(
            declared_columns=[DeclaredColumn.model_construct(name=name) for name in table.names],
            primary_key=PrimaryKey.model_construct(columns=list(table.primary_key))
            if table.primary_key
            else None,
        )
        schema.__dict__["columns"] = table.columns
        return schema

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        if self.fields:
            types = parse_fields(self.fields).items()
            return tuple(Column(number, *field) for number, field in enumerate(types, 1))
        return tuple(declared.column(number) for number, declared in enumerate(self.declared_columns, 1))

    def table(self, output_name: str | None, contents: Contents, catalog: str | None = None) -> Table:
        indexes = tuple(key.index() for key in self.constraints)
        return Table(
            table_id(self.name or output_name, self.schema_first),
            self.columns,
            tuple(self.primary_key.columns) if self.primary_key else (),
            tuple(index.columns for index in indexes if index.kind == ConstraintType.UNIQUE_KEY),
            contents,
            comment=self.comment,
            key_name=self.primary_key.name or None if self.primary_key else None,
            indexes=indexes,
            catalog=catalog,
        )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.fields) == bool(self.declared_columns):
            message = 'A schema needs either "fields" or "columns".'
            raise _refusal(message, "Write, for example, fields { id = bigint, name = string }.", self)
        if self.name is not None and not (all(parts := self.name.split(".")) and len(parts) <= 3):
            message = f'"{self.name}" is not a name for a table.'
            raise _refusal(message, "Write table, db.table or db.schema.table.", self, "table")
        seen = set()
        for declared in self.declared_columns:
            if declared.name in seen:
                raise _refusal(f'Column "{declared.name}" is declared twice.', "Keep one.", declared, "name")
            seen.add(declared.name)
        names = [column.name for column in self.columns]
        if self.primary_key:
            _check_key(self.primary_key.columns, names, self.primary_key)
        for key in self.constraints:
            _check_key([column.name for column in key.columns], names, key)
        return self


def table_id(written: str | None, schema_first: bool = False) -> TableId:
    *qualifiers, name = (written or "default.default.default").split(".", 2)
    if len(qualifiers) == 1 and schema_first:
        return TableId(None, qualifiers[0], name)
    database, schema, *_ = *qualifiers, None, None
    return TableId(database, schema, name)


def _check_key(key: Sequence[str], names: Sequence[str], owner: Options) -> None:
    for name in key:
        if name not in names:
            fix = did_you_mean(name, names) or f"The columns are: {', '.join(names)}."
            raise _refusal(f'The key names "{name}", which is not a column.', fix, owner, "columnNames")
        if key.count(name) > 1:
            raise _refusal(f'The key names "{name}" twice.', "Name it once.", owner, "columnNames")


def _refusal(message: str, fix: str, owner: Options, key: str | None = None) -> JobError:
    return JobError(message, fix, location=owner.location_of(key), code="bad-schema")


class DeclaredTableOptions(SourceOptions):
    """The options of a source whose table is declared in the job."""

    output_name: Text | None = option(
        "plugin_output", default=None, doc="Also names the table, unless `schema.table` does."
    )
