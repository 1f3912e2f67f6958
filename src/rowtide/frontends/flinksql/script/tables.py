"""CREATE TABLE, from after the table's name."""

from collections.abc import Sequence
from dataclasses import replace

from rowtide.core.errors import JobError, Location, did_you_mean
from rowtide.core.options import Block
from rowtide.expressions.dialects.flink import FlinkType
from rowtide.frontends.flinksql.script.columns import Elements, bad_table, read_comment, read_elements
from rowtide.frontends.flinksql.script.definitions import (
    ColumnDefinition,
    ObjectPath,
    PhysicalColumn,
    Scope,
    TableDefinition,
)
from rowtide.frontends.flinksql.script.like import inherit, read_rules
from rowtide.frontends.flinksql.script.properties import read_properties
from rowtide.frontends.flinksql.script.statements import Statement

QueryColumns = Sequence[tuple[str, FlinkType]]


def read_table(statement: Statement, path: ObjectPath, scope: Scope) -> tuple[TableDefinition, Elements]:
    """Stops before AS. The table is not yet checked."""
    elements = read_elements(statement)
    comment = read_comment(statement)
    if statement.sees("DISTRIBUTED"):
        message, fix = "No connector here takes DISTRIBUTED BY.", "Remove it."
        raise JobError(message, fix, location=statement.location, code="unsupported")
    partition_keys = statement.listed(statement.name) if statement.take("PARTITIONED BY") else []
    options = read_properties(statement) if statement.take("WITH") else Block()
    options.location = statement.start
    table = TableDefinition(
        path,
        statement.start,
        tuple(elements.columns),
        options,
        elements.key,
        elements.watermark,
        tuple(partition_keys),
        comment,
    )
    if statement.take("LIKE"):
        location = statement.location
        base = scope.find(statement.dotted_name(), location)
        if not isinstance(base, TableDefinition):
            raise bad_table(f"{base.path} is a view.", "LIKE needs a table.", location)
        table = inherit(table, base, read_rules(statement))
        statement.finish()
    if elements.order and (elements.columns or not statement.sees("AS")):
        raise bad_table(f'Column "{elements.order[0]}" has no type.', "Add one.", statement.start)
    return table, elements


def with_query_columns(table: TableDefinition, order: Sequence[str], given: QueryColumns) -> TableDefinition:
    """Columns that the query lacks come first. One that is declared keeps its declared type."""
    declared = {column.name: column for column in table.columns}
    columns: dict[str, ColumnDefinition] = {
        name: declared.pop(name, PhysicalColumn(name, table.location, kind)) for name, kind in given
    }
    if len(columns) < len(given):
        raise bad_table("Two columns of the query have one name.", "Rename one with AS.", table.location)
    if order and sorted(order) != sorted(columns):
        fix = f"List each of these once: {', '.join(columns)}."
        raise bad_table("The listed columns are not those of the query.", fix, table.location)
    return replace(table, columns=(*declared.values(), *(columns[name] for name in order or columns)))


def checked(table: TableDefinition, key_location: Location | None) -> TableDefinition:
    """With its key's columns NOT NULL."""
    if not table.columns:
        raise bad_table(
            f"Table {table.path} has no columns.", "List them, or add LIKE or AS.", table.location
        )
    physical = [column.name for column in table.physical]
    require_columns(table.primary_key, physical, "PRIMARY KEY", key_location or table.location)
    require_columns(table.partition_keys, physical, "PARTITIONED BY", table.location)
    if mark := table.watermark:
        require_columns([mark.column], [column.name for column in table.columns], "WATERMARK", mark.location)
    keys = [column.key for column in table.metadata]
    for place, column in enumerate(table.metadata):
        if column.key in keys[:place]:
            fix = "Make this one a computed column."
            raise bad_table(f"Two columns are the metadata '{column.key}'.", fix, column.location)
    columns = (
        replace(column, type=replace(column.type, nullable=False))
        if isinstance(column, PhysicalColumn) and column.name in table.primary_key
        else column
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def require_columns(names: Sequence[str], known: Sequence[str], clause: str, at: Location | None) -> None:
    for name in names:
        if name not in known:
            fix = did_you_mean(name, known) or f"It can name: {', '.join(known) or 'none'}."
            raise bad_table(f'{clause} cannot name "{name}".', fix, at)
        if names.count(name) > 1:
            raise bad_table(f'{clause} names "{name}" twice.', "Name it once.", at)
