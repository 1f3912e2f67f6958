"""The list of a CREATE TABLE: columns, the watermark and the key."""

from dataclasses import dataclass, field

from rowtide.core.errors import JobError, Location
from rowtide.expressions.dialects.flink import FlinkType, parse_expression, parse_type
from rowtide.frontends.flinksql.script.definitions import (
    ColumnDefinition,
    ComputedColumn,
    MetadataColumn,
    PhysicalColumn,
    Watermark,
)
from rowtide.frontends.flinksql.script.statements import Statement

_ENDS = (",", ")")
_AFTER_TYPE = (*_ENDS, "METADATA", "PRIMARY KEY", "CONSTRAINT", "UNIQUE", "COMMENT", "DEFAULT")


@dataclass
class Elements:
    columns: list[ColumnDefinition] = field(default_factory=list)
    watermark: Watermark | None = None
    key: tuple[str, ...] = ()
    key_location: Location | None = None
    order: list[str] = field(default_factory=list)
    """Bare names, by which CREATE TABLE AS arranges its query's columns."""


def read_elements(statement: Statement) -> Elements:
    elements = Elements()
    if statement.sees("("):
        statement.listed(lambda: _read_element(statement, elements))
    return elements


def _read_element(statement: Statement, elements: Elements) -> None:
    location = statement.location
    if statement.take("WATERMARK FOR"):
        if elements.watermark:
            raise bad_table("The table has a second WATERMARK.", "Keep one.", location)
        column = statement.name()
        statement.expect("AS")
        elements.watermark = Watermark(column, location, parse_expression(*statement.text(*_ENDS)))
    elif not _read_key(statement, elements, None):
        name = statement.name()
        if any(map(statement.sees, _ENDS)):
            elements.order.append(name)
        elif any(column.name == name for column in elements.columns):
            raise bad_table(f'Column "{name}" is declared twice.', "Keep one.", location)
        else:
            elements.columns.append(_read_column(statement, elements, name, location))


def _read_column(statement: Statement, elements: Elements, name: str, location: Location) -> ColumnDefinition:
    if statement.take("AS"):
        expression = parse_expression(*statement.text(*_ENDS, "COMMENT"))
        read_comment(statement)
        return ComputedColumn(name, location, expression)
    declared = _read_type(statement)
    if statement.take("METADATA"):
        key = statement.string() if statement.take("FROM") else name
        is_virtual = statement.take("VIRTUAL")
        read_comment(statement)
        return MetadataColumn(name, location, declared, key, is_virtual)
    _read_key(statement, elements, name)
    return PhysicalColumn(name, location, declared, read_comment(statement))


def _read_type(statement: Statement) -> FlinkType:
    text, location = statement.text(*_AFTER_TYPE, angles=True)
    try:
        return parse_type(text)
    except JobError as error:
        error.location = location
        raise


def _read_key(statement: Statement, elements: Elements, column: str | None) -> bool:
    location = statement.location
    if is_named := statement.take("CONSTRAINT"):
        statement.name()
    if statement.sees("UNIQUE"):
        raise bad_table("Flink SQL has no UNIQUE constraints.", "Use PRIMARY KEY, or remove it.", location)
    if not (is_named or statement.sees("PRIMARY KEY")):
        return False
    statement.expect("PRIMARY KEY")
    if elements.key:
        fix = "For a key of several columns, write PRIMARY KEY (a, b) NOT ENFORCED."
        raise bad_table("The table has a second PRIMARY KEY.", fix, location)
    elements.key = (column,) if column else tuple(statement.listed(statement.name))
    elements.key_location = location
    if not statement.take("NOT ENFORCED"):
        raise bad_table("A primary key is trusted, and cannot be enforced.", "Add NOT ENFORCED.", location)
    return True


def read_comment(statement: Statement) -> str | None:
    return statement.string() if statement.take("COMMENT") else None


def bad_table(message: str, fix: str, location: Location | None) -> JobError:
    return JobError(message, fix, location=location, code="bad-schema")
