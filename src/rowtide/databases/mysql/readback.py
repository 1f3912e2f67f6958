"""Reads MySQL's tables back, with the decoders that copy them for change capture."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import DataError
from rowtide.core.events import Changes
from rowtide.core.readback import Among, Replica
from rowtide.core.tables import Table
from rowtide.databases.mysql import catalog, rights
from rowtide.databases.mysql.address import Address
from rowtide.databases.mysql.connection import Connection
from rowtide.databases.mysql.definitions import ColumnDefinition, TableDefinition, quote
from rowtide.databases.mysql.rows import key_literals, read_rows, select_list
from rowtide.databases.mysql.types import INTEGER_BYTES, ZeroDates, table_of
from rowtide.databases.writing.routes import Route

_SOUGHT_BY = {*INTEGER_BYTES, "char", "varchar", "binary", "varbinary", "decimal"}


def condition(definition: TableDefinition, among: Among) -> str:
    """Empty if no column's values can be written as literals."""
    tests, schema = [], table_of(definition, ()).schema
    for column in definition.columns:
        values = among.get(column.name)
        if values and column.type in _SOUGHT_BY and values.type == schema.field(column.name).type:
            with suppress(DataError):
                listed = key_literals(definition, pa.record_batch([values], [column.name]))
                tests.append(f"{quote(column.name)} IN ({', '.join(each for (each,) in listed)})")
    return f"WHERE {' AND '.join(tests)}" if tests else ""


def select(
    connection: Connection, table: Table, definition: TableDefinition, zero_dates: ZeroDates, clauses: str
) -> Iterator[Changes]:
    sql = f"SELECT {select_list(definition)} FROM {definition.name.quoted} {clauses}"
    with rights.reading(connection, definition.name):
        for rows in read_rows(connection, sql, table, definition, zero_dates):
            yield Changes.inserts(table, rows)


class MySqlReplica(Replica):
    def __init__(self, address: Address, route: Route) -> None:
        self._database = route.name.schema or address.database or ""
        name = f"{self._database}.{route.name.table}"
        super().__init__(name, (address.host, address.port, name), route.key)
        self._address, self._route = address, route
        self._definition: TableDefinition | None = None
        self._columns: dict[str, ColumnDefinition] = {}

    def describe(self) -> Mapping[str, pa.DataType | None] | None:
        with Connection(self._address) as connection:
            name = catalog.read_dialect(connection).table_name(self._database, self._route.name.table)
            sql = "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
            if not connection.query(sql, *name):
                return None
            self._definition = definition = catalog.describe_table(connection, name)
        held = {column.name.lower(): column for column in definition.columns}
        spellings = {name: spelled.lower() for name, spelled in self._route.columns.items()}
        self._columns = {name: held[spelled] for name, spelled in spellings.items() if spelled in held}
        schema = table_of(definition, ()).schema
        return {
            name: None if self._rewrites(name) else schema.field(column.name).type
            for name, column in self._columns.items()
        }

    def read(self, names: Sequence[str], among: Among) -> Iterator[Changes]:
        assert self._definition
        definition = replace(self._definition, columns=tuple(self._columns[name] for name in names))
        clauses = condition(definition, {self._columns[name].name: each for name, each in among.items()})
        with Connection(self._address) as connection:
            for changes in select(connection, table_of(definition, ()), definition, ZeroDates.NULL, clauses):
                yield replace(changes, rows=changes.rows.rename_columns(list(names)))

    def as_stored(self, name: str, values: pa.Array) -> pa.Array:
        is_padded = self._columns[name].type == "char" and pa.types.is_string(values.type)
        return pc.utf8_rtrim(values, " ") if is_padded else values

    def _rewrites(self, name: str) -> bool:
        return self._columns[name].type == "json" and self._route.table.column(name).mysql_type != "json"
