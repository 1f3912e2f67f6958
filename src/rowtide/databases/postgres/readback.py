"""Reads tables of PostgreSQL's family back, as text, with the decoders that capture changes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import Family, family
from rowtide.core.events import Changes
from rowtide.core.readback import Among, Replica
from rowtide.core.tables import Column
from rowtide.databases.postgres.address import Address
from rowtide.databases.postgres.connection import Connection, literal
from rowtide.databases.postgres.text.copy_out import copy_changes
from rowtide.databases.postgres.text.rows import RowDecoder, UnfitValues
from rowtide.databases.postgres.writing.dialect import PostgresDialect
from rowtide.databases.relations import double_quoted
from rowtide.databases.writing.layout import find_column
from rowtide.databases.writing.nul import replace_nul
from rowtide.databases.writing.routes import Route
from rowtide.databases.writing.targets import TargetColumn

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TEXT = re.compile(r"text|character varying(\(\d+\))?")


def condition(columns: Mapping[str, tuple[str, pa.Array]]) -> str:
    """For `Among`, with each column's declared type. Empty if no column's values are sure to be taken."""
    tests = []
    for name, (declared, values) in columns.items():
        if declared in ("smallint", "integer", "bigint") and family(values.type) is Family.INTEGER:
            listed = list(map(str, values.to_pylist()))
        elif family(values.type) is Family.TEXT and (declared == "uuid" or _TEXT.fullmatch(declared)):
            texts = (each for each in values.to_pylist() if "\0" not in each)
            listed = [literal(each) for each in texts if declared != "uuid" or _UUID.fullmatch(each)]
        else:
            continue
        tests.append(f"{double_quoted(name)} IN ({', '.join(listed) or 'NULL'})")
    return f"WHERE {' AND '.join(tests)}" if tests else ""


class PostgresReplica(Replica):
    def __init__(
        self,
        address: Address,
        route: Route,
        dialect_of: Callable[[Connection], PostgresDialect] = PostgresDialect,
    ) -> None:
        place = address.host, address.port, address.database, route.name
        super().__init__(f"{address.database}.{route.name}", place, route.key)
        self._address, self._route, self._dialect_of = address, route, dialect_of
        self._columns: dict[str, TargetColumn] = {}
        self._types: dict[str, pa.DataType | None] = {}
        self._stores_empty = True

    def describe(self) -> Mapping[str, pa.DataType | None] | None:
        route = self._route
        with closing(Connection(self._address)) as connection:
            dialect = self._dialect_of(connection)
            if not (target := dialect.describe([route.name]).get(route.name)):
                return None
        found = {name: find_column(dialect, target, spelled) for name, spelled in route.columns.items()}
        self._columns = {name: column for name, column in found.items() if column}
        self._types = {
            name: _type(dialect, route.table.column(name), each) for name, each in self._columns.items()
        }
        self._stores_empty = dialect.stores_empty
        return self._types

    def read(self, names: Sequence[str], among: Among) -> Iterator[Changes]:
        columns = tuple(Column(number, name, self._types[name]) for number, name in enumerate(names, 1))
        decoder = RowDecoder(replace(self._route.table, columns=columns, primary_key=()), UnfitValues(True))
        wanted = {self._columns[name].name: (self._columns[name].declared, among[name]) for name in among}
        selected = ", ".join(map(self._selected, names))
        source = ".".join(double_quoted(part) for part in self._route.name if part)
        with closing(Connection(self._address)) as connection:
            yield from copy_changes(
                connection, f"SELECT {selected} FROM {source} {condition(wanted)}", decoder, False
            )

    def as_stored(self, name: str, values: pa.Array) -> pa.Array:
        kind, declared = family(values.type), self._columns[name].declared
        if kind is Family.TEXT:
            values, _ = replace_nul(values, in_json=False)
            if declared.startswith("character("):
                values = pc.utf8_rtrim(values, " ")
        if kind in (Family.TEXT, Family.BYTES) and not self._stores_empty:
            values = pc.if_else(pc.greater(pc.binary_length(values), 0), values, None)
        return values

    def _selected(self, name: str) -> str:
        column = self._columns[name]
        if column.type is None and self._types[name] == pa.int64():
            return f"(extract(epoch FROM {double_quoted(column.name)}) * 1000000)::int8"
        return double_quoted(column.name)


def _type(dialect: PostgresDialect, ours: Column, theirs: TargetColumn) -> pa.DataType | None:
    """A type that only the server can read is compared by its text, if that came from the same type."""
    kind = family(ours.type)
    if theirs.type is not None:
        return theirs.type
    if theirs.declared == ours.postgres_type:
        return ours.type
    if theirs.declared == "numeric" and kind in (Family.INTEGER, Family.DECIMAL):
        return pa.string()
    is_interval = kind is Family.DURATION and theirs.declared.startswith("interval")
    return pa.int64() if is_interval and dialect.extracts_epochs else None
