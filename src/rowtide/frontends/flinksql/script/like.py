"""CREATE TABLE LIKE: what a table takes from another."""

from collections.abc import Mapping
from dataclasses import replace

from rowtide.core.errors import Location
from rowtide.core.options import Block, locate
from rowtide.frontends.flinksql.blocks import merged
from rowtide.frontends.flinksql.script.columns import bad_table
from rowtide.frontends.flinksql.script.definitions import (
    ColumnDefinition,
    ComputedColumn,
    MetadataColumn,
    TableDefinition,
)
from rowtide.frontends.flinksql.script.statements import Statement

_INCLUDING, _EXCLUDING, _OVERWRITING = "INCLUDING", "EXCLUDING", "OVERWRITING"
_WHOLE_PARTS = ("CONSTRAINTS", "PARTITIONS", "DISTRIBUTION")
_OVERWRITABLE = ("GENERATED", "METADATA", "OPTIONS", "WATERMARKS")
_PARTS_OF_COLUMNS: dict[type, str] = {ComputedColumn: "GENERATED", MetadataColumn: "METADATA"}

Rules = Mapping[str, str]


def read_rules(statement: Statement) -> Rules:
    """By part of a table, how it is merged."""
    written: dict[str, str] = {}
    if statement.take("("):
        while not (written and statement.take(")")):
            rule, location = statement.choice(_INCLUDING, _EXCLUDING, _OVERWRITING), statement.location
            part = statement.choice(*_OVERWRITABLE, *(() if rule == _OVERWRITING else ("ALL", *_WHOLE_PARTS)))
            if part in written:
                raise bad_table(f"LIKE has two rules for {part}.", "Keep one.", location)
            written[part] = rule
            statement.take(",")
    defaults = dict.fromkeys(_WHOLE_PARTS, _INCLUDING) | dict.fromkeys(_OVERWRITABLE, _OVERWRITING)
    return {part: written.get(part, written.get("ALL", rule)) for part, rule in defaults.items()}


def inherit(table: TableDefinition, base: TableDefinition, rules: Rules) -> TableDefinition:
    def inherits(part: str, clash: object, what: str, location: Location | None) -> bool:
        if clash and rules[part] == _INCLUDING:
            ways = f"{_OVERWRITING} or {_EXCLUDING}" if part in _OVERWRITABLE else _EXCLUDING
            raise bad_table(f"Table {base.path} has {what} already.", f"Write {ways} {part}.", location)
        return rules[part] != _EXCLUDING

    columns = {column.name: column for column in base.columns if rules.get(_part(column)) != _EXCLUDING}
    for column in table.columns:
        if old := columns.get(column.name):
            what = f'a column "{column.name}"'
            if not _part(old) or _part(old) != _part(column):
                raise bad_table(f"Table {base.path} has {what} already.", "Rename it.", column.location)
            inherits(_part(old), True, what, column.location)
        columns[column.name] = column
    table = replace(table, columns=tuple(columns.values()))
    shared = next((key for key in table.options if key in base.options), None)
    if inherits("OPTIONS", shared, f"the option '{shared}'", locate(table.options, shared)):
        options = merged(Block(location=table.options.location), base.options, table.options)
        table = replace(table, options=options)
    if inherits("WATERMARKS", table.watermark and base.watermark, "a watermark", table.location):
        table = replace(table, watermark=table.watermark or base.watermark)
    if inherits("CONSTRAINTS", table.primary_key and base.primary_key, "a primary key", table.location):
        table = replace(table, primary_key=table.primary_key or base.primary_key)
    if inherits("PARTITIONS", table.partition_keys and base.partition_keys, "partitions", table.location):
        table = replace(table, partition_keys=table.partition_keys or base.partition_keys)
    return table


def _part(column: ColumnDefinition) -> str:
    return _PARTS_OF_COLUMNS.get(type(column), "")
