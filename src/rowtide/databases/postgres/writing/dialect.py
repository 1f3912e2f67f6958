"""PostgreSQL's dialect. It reads the catalog as psql 9.2 does, which that version's descendants allow."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import Family, family
from rowtide.core.tables import Column
from rowtide.databases.postgres.address import Address
from rowtide.databases.postgres.connection import Connection
from rowtide.databases.postgres.writing import binary, types, wire
from rowtide.databases.postgres.writing.values import array_literal, copy_lines, text_of
from rowtide.databases.writing.dialect import Dialect, Pairs
from rowtide.databases.writing.statements import bytes_and_offsets, joined, pieces, value_lists
from rowtide.databases.writing.targets import Name, TargetColumn, TargetTable

_COPY_MESSAGE_BYTES = 1 << 18
_COPY_ROWS = 4096
_ARRAY_ROWS, _ARRAY_BYTES = 4096, 16 << 20
_STATEMENTS_AT_ONCE = 16
_JSON = ("json", "jsonb")
_NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)


class PostgresDialect(Dialect):
    stores_nul = False
    stores_empty = True
    """Whether an empty string stays one, and does not become NULL."""
    extracts_epochs = True
    """Whether it is known to give the seconds of an interval."""
    loads_hopefully = True
    statement_bytes = 16 << 10
    """The parser is faster while its trees are small. Several statements share a round trip."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    def at(cls, address: Address) -> PostgresDialect:
        return PostgresDialect(Connection(address, writable=True))

    def execute(self, sql: str) -> int:
        return wire.send(self.connection, sql)

    def query(self, sql: str) -> Sequence[Sequence[Any]]:
        return self.connection.query(sql)

    def close(self) -> None:
        self.connection.abort()

    def begin(self) -> None:
        self.execute("START TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def own_schema(self) -> str | None:
        """`rowtide`, if the account may have that. Otherwise a schema it has used before, or may use."""
        used = (
            "SELECT relnamespace FROM pg_class WHERE substr(relname, 1, 13) = '_rowtide_job_' "
            "AND pg_get_userbyid(relowner) = current_user"
        )
        found = self.query(
            f"SELECT nspname, oid IN ({used}) FROM pg_namespace WHERE has_schema_privilege(oid, 'CREATE') "
            "AND nspname !~ '^pg_' AND nspname <> 'information_schema' "
            "ORDER BY nspname = 'rowtide' DESC, 2 DESC, 1 LIMIT 1"
        )
        may_create = self.query("SELECT has_database_privilege(current_database(), 'CREATE')")[0][0]
        return "rowtide" if may_create or not found else str(found[0][0])

    def describe(self, names: Collection[Name]) -> Mapping[Name, TargetTable]:
        if not names:
            return {}
        tables = ", ".join(map(self.text, {name.table for name in names}))
        found = {}
        for oid, schema, table, is_visible in self.query(
            "SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid) FROM pg_class c JOIN pg_namespace n "
            f"ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'f') AND relname IN ({tables})"
        ):
            found[Name(schema, table)] = oid
            if is_visible:
                found[Name(None, table)] = oid
        oids = {name: found[name] for name in names if name in found}
        if not oids:
            return {}
        listed = ", ".join(map(str, oids.values()))
        columns = self._columns(listed)
        keys: dict[int, list[tuple[str, ...]]] = {}
        key_names = {}
        for oid, numbers, is_primary, index in self.query(
            "SELECT indrelid, indkey, indisprimary, relname FROM pg_index "
            f"JOIN pg_class c ON c.oid = indexrelid WHERE indrelid IN ({listed}) AND indisunique "
            "AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL"
        ):
            keys.setdefault(oid, []).append(tuple(columns[oid][number].name for number in numbers))
            if is_primary:
                key_names[oid] = index
        return {
            name: TargetTable(
                name, tuple(columns.get(oid, {}).values()), (*keys.get(oid, ()),), key_names.get(oid)
            )
            for name, oid in oids.items()
        }

    def _columns(self, oids: str) -> dict[int, dict[int, TargetColumn]]:
        """By table and number. A domain is given as its base type, whose rounding applies."""
        has_default = "atthasdef OR attidentity <> ''" if self.connection.version >= 100000 else "atthasdef"
        columns: dict[int, dict[int, TargetColumn]] = {}
        for oid, number, name, declared, is_required, is_defaulted in self.query(
            "SELECT attrelid, attnum, attname, "
            "CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod) "
            f"ELSE format_type(atttypid, atttypmod) END, attnotnull, {has_default} FROM pg_attribute "
            f"JOIN pg_type t ON t.oid = atttypid WHERE attrelid IN ({oids}) AND attnum > 0 "
            "AND NOT attisdropped ORDER BY 1, 2"
        ):
            kind, length = self.held_by(declared)
            column = TargetColumn(name, declared, kind, not is_required, is_defaulted, length)
            columns.setdefault(oid, {})[number] = column
        return columns

    def held_by(self, declared: str) -> tuple[pa.DataType | None, int | None]:
        return types.held_by(declared)

    def column_type(self, column: Column, *, is_key: bool) -> str:
        return types.type_for(column)

    def takes(self, column: Column, target: TargetColumn) -> bool:
        kind = family(column.type)
        if target.type is not None:
            is_numeral = column.postgres_type == "numeric" and family(target.type) in _NUMBERS
            return is_numeral or super().takes(column, target)
        if target.declared in _JSON or kind in (Family.TEXT, Family.NULL):
            return kind in (Family.TEXT, Family.NULL, Family.LIST, Family.STRUCT, Family.MAP)
        if target.declared.endswith("[]"):
            return kind is Family.LIST
        return target.declared.startswith(
            "numeric" if kind in _NUMBERS else self.column_type(column, is_key=False)
        )

    def encode(self, values: pa.Array, target: TargetColumn) -> pa.Array:
        return text_of(values, is_json=target.declared in _JSON).cast(pa.large_string())

    def can_pack(self, target: TargetColumn) -> bool:
        """Before version 10, a server could be built to keep times as floats."""
        return self.connection.version >= 100000 and binary.can_hold(target.type)

    def pack(self, values: pa.Array) -> pa.Array:
        return binary.fields(values)

    def literals(self, encoded: pa.Array) -> pa.Array:
        return joined("'", pc.replace_substring(encoded, "'", "''"), "'")

    def around_value(self, column: Column) -> tuple[str, str]:
        """Text is left for the server to type, so that it also goes into `uuid` or an enum."""
        if family(column.type) in (Family.TEXT, Family.NULL, Family.STRUCT, Family.MAP):
            return super().around_value(column)
        return " CAST(", f" AS {self.column_type(column, is_key=False)}) "

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array], suffix: str = "") -> None:
        head = f"INSERT INTO {table} ({', '.join(columns)}) VALUES"
        lists = value_lists([self.literals(column) for column in rows], self.statement_bytes)
        while some := list(islice(lists, _STATEMENTS_AT_ONCE)):
            self.execute("; ".join(f"{head} {values} {suffix}" for values in some))

    def upsert(
        self, table: str, columns: Sequence[TargetColumn], rows: Sequence[pa.Array], suffix: str
    ) -> None:
        """An array for each column. To parse and plan a list of values costs more than to write it."""
        kinds = [types.array_type(column.declared) for column in columns]
        names = ", ".join(self.quote(column.name) for column in columns)
        for at in range(0, len(rows[0]), _ARRAY_ROWS):
            part = [column.slice(at, _ARRAY_ROWS) for column in rows]
            if all(kinds) and sum(column.nbytes for column in part) <= _ARRAY_BYTES:
                arrays = (f"{array_literal(each)}::{kind}" for each, kind in zip(part, kinds, strict=True))
                self.execute(
                    f"INSERT INTO {table} ({names}) SELECT * FROM unnest({', '.join(arrays)}) {suffix}"
                )
            else:
                super().upsert(table, columns, part, suffix)

    def load(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array]) -> None:
        """The server reads the first lines while the next are joined."""
        parts = (
            [column.slice(at, _COPY_ROWS) for column in rows] for at in range(0, len(rows[0]), _COPY_ROWS)
        )
        is_packed = pa.types.is_large_binary(rows[0].type)
        join = binary.tuples if is_packed else copy_lines
        data = (piece for part in parts for piece in pieces(join(part), _COPY_MESSAGE_BYTES))
        copy = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        if is_packed:
            wire.send(
                self.connection, f"{copy} (FORMAT binary)", chain([binary.HEADER], data, [binary.TRAILER])
            )
        else:
            wire.send(self.connection, copy, data)

    def update_from(self, table: str, source: str, key: Pairs, values: Pairs) -> str:
        """Through the key's index. The planner takes that for reads from disk, and would scan the table."""
        joins = "SET LOCAL enable_hashjoin = {0}; SET LOCAL enable_mergejoin = {0}".format
        return f"{joins('off')}; {super().update_from(table, source, key, values)}; {joins('DEFAULT')}"

    def delete_integers(self, table: str, column: str, encoded: pa.Array) -> str | None:
        """The server sorts the array, and walks the index once."""
        listed, _ = bytes_and_offsets(joined(encoded, ","))
        return f"DELETE FROM {table} WHERE {column} = ANY ('{{{listed[:-1].tobytes().decode()}}}')"

    def delete_equal(self, target: TargetTable, source: str, columns: Pairs) -> int:
        """Rows are compared as text, since some types have no equality and others a loose one."""
        table = self.qualified(target.name)
        ours, theirs = (", ".join(f"x.{pair[side]}" for pair in columns) for side in (0, 1))
        return self.execute(
            f"DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT part, address FROM (SELECT x.tableoid AS "
            "part, x.ctid AS address, s.wanted, row_number() OVER (PARTITION BY s.line) AS place "
            f"FROM {table} x JOIN (SELECT ROW({theirs})::text AS line, count(*) AS wanted FROM {source} x "
            f"GROUP BY 1) s ON ROW({ours})::text = s.line) matches WHERE place <= wanted)"
        )

    def empty(self, table: str) -> None:
        self.execute(f"TRUNCATE {table}")

    def create_schema(self, schema: str) -> list[str]:
        exists = self.query(f"SELECT 1 FROM pg_namespace WHERE nspname = {self.text(schema)}")
        return [] if exists else [f"CREATE SCHEMA {self.quote(schema)}"]
