"""A connection that writes to MySQL or MariaDB, and their SQL."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pymysql.constants import ER

from rowtide.core.conversion import Family, family
from rowtide.core.errors import RowtideError, SetupError
from rowtide.core.tables import Column, Table
from rowtide.databases.mysql.address import Address
from rowtide.databases.mysql.catalog import read_dialect
from rowtide.databases.mysql.connection import Connection, ServerError
from rowtide.databases.mysql.definitions import quote
from rowtide.databases.mysql.writing import catalog, scratch, types
from rowtide.databases.mysql.writing.values import literals
from rowtide.databases.writing.dialect import Dialect, Pairs, matching
from rowtide.databases.writing.targets import Name, RejectedError, TargetColumn, TargetTable

_SESSION = (
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,"
    "ERROR_FOR_DIVISION_BY_ZERO', sql_safe_updates = 0, completion_type = 0"
)
_OWN_DATABASE = "rowtide"
_OVERFLOW = 1690
_REJECTIONS = {
    *(ER.BAD_NULL_ERROR, ER.DUP_ENTRY, ER.WARN_DATA_OUT_OF_RANGE, ER.WARN_DATA_TRUNCATED, ER.DATA_TOO_LONG),
    *(ER.TRUNCATED_WRONG_VALUE, ER.TRUNCATED_WRONG_VALUE_FOR_FIELD, ER.ILLEGAL_VALUE_FOR_TYPE),
    *(ER.NO_DEFAULT_FOR_FIELD, ER.ROW_IS_REFERENCED_2, ER.NO_REFERENCED_ROW_2, ER.DIVISION_BY_ZERO),
    *(ER.CANT_CREATE_GEOMETRY_OBJECT, _OVERFLOW),
    1644,  # a trigger's SIGNAL
    *(3140, 3157),  # not JSON, or too deep
    *(3819, 4025),  # a CHECK, in MySQL and in MariaDB
}
_OTHER_ROW = (
    "the table takes it for a row with another key, because the key's collation does not tell the two apart "
    "or because another unique key holds the same value. Give the key a binary collation, or make the other "
    "key a plain index"
)


class MySqlDialect(Dialect):
    transactional_ddl = False
    exact_text_keys = False
    folds_column_names = True

    def __init__(self, address: Address, *, checks_references: bool = False) -> None:
        self._connection = connection = Connection(address, writes=True)
        self._default_database = address.database or _OWN_DATABASE
        self._temporary: dict[str, dict[str, str]] = {}
        self._scratch: scratch.ScratchTables | None = None
        try:
            if scratch.is_needed(connection):
                self._scratch = scratch.ScratchTables(connection, self._default_database)
            connection.query(f"{_SESSION}, foreign_key_checks = {int(checks_references)}")
            with suppress(ServerError):  # or old servers give a TIMESTAMP the time of its last update
                connection.query("SET explicit_defaults_for_timestamp = 1")
            self._packet_bytes, log_format = connection.query("SELECT @@max_allowed_packet, @@binlog_format")[
                0
            ]
            if log_format != "STATEMENT":  # without locks on gaps, writers do not wait for each other
                connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            self._has_database = bool(address.database) and not self.create_schema(self._default_database)
            if self._has_database:
                self.execute(f"USE {quote(self._default_database)}")
        except BaseException:
            self.close()
            raise
        self.statement_bytes = min(self._packet_bytes // 2, 2 << 20)

    def execute(self, sql: str) -> int:
        statement, driver = sql.encode(), self._connection.driver
        if len(statement) + 2 > self._packet_bytes:  # the server would just hang up
            raise RejectedError(
                f"it makes a statement of {len(statement)} bytes, and the server's max_allowed_packet is "
                f"{self._packet_bytes}. Raise that"
            )
        try:
            with self._connection.translating_errors():
                rows = driver.query(statement)
                while driver._result.has_next:
                    rows += driver.next_result()
        except ServerError as error:
            raise _explained(error) from None
        return int(rows)

    def query(self, sql: str) -> Sequence[Sequence[Any]]:
        try:
            return self._connection.query(sql)
        except ServerError as error:
            raise _explained(error) from None

    def close(self) -> None:
        self._connection.close()
        if self._scratch:
            self._scratch.drop()

    def begin(self) -> None:
        if not self._has_database:  # the writer has made it by now, and temporary tables need one
            self.execute(f"USE {quote(self._default_database)}")
            self._has_database = True
        super().begin()

    def quote(self, name: str) -> str:
        return quote(name)

    def qualified(self, name: Name) -> str:
        return super().qualified(Name(name.schema or self._default_database, name.table))

    def temporary_name(self, name: str) -> str:
        return self._scratch.name(name) if self._scratch else quote(name)

    def text(self, value: str) -> str:
        return super().text(value.replace("\\", "\\\\"))

    def own_schema(self) -> str:
        return self._default_database

    def describe(self, names: Collection[Name]) -> Mapping[Name, TargetTable]:
        return catalog.describe(self._connection, names, self._default_database)

    def column_type(self, column: Column, *, is_key: bool) -> str:
        return types.column_type(column, read_dialect(self._connection), is_key=is_key)

    def takes(self, column: Column, target: TargetColumn) -> bool:
        kind = family(column.type)
        if target.type is not None:
            is_number = column.postgres_type == "numeric" and pa.types.is_decimal(target.type)
            return is_number or super().takes(column, target)
        if target.declared.lower().startswith("time"):
            return kind in (Family.TIME, Family.DURATION, Family.NULL)
        return kind is not Family.BYTES

    def holds(self, column: Column, target: TargetColumn) -> bool:
        wanted = self.column_type(column, is_key=False)
        known = types.covers(target.declared, wanted)
        return super().holds(column, target) if known is None else known

    def encode(self, values: pa.Array, target: TargetColumn) -> pa.Array:
        return literals(values, target)

    def literals(self, encoded: pa.Array) -> pa.Array:
        return encoded

    def compares_alike(self, column: Column, target: TargetColumn) -> bool:
        return target.declared.endswith(f" COLLATE {column.mysql_collation}")

    def upsert_suffix(
        self, table: str, key: Sequence[str], others: Sequence[str], alike: Sequence[str]
    ) -> str:
        """The clause answers to any unique key, by its collation. An overflow stops it at a wrong row."""
        held = {column: f"{table}.{column}" for column in (*key, *others)}
        new = {column: f"VALUES({name})" for column, name in held.items()}
        is_same = (f"{held[c]} <=> {new[c]}" if c in alike else _same_bytes(held[c], new[c]) for c in key)
        guard = f"{held[key[0]]} = IF(~0 + (NOT ({' AND '.join(is_same)})), {new[key[0]]}, NULL)"
        changes = (f"{held[c]} = {new[c]}" for c in (*(c for c in alike if c != key[0]), *others))
        return f"ON DUPLICATE KEY UPDATE {', '.join([guard, *changes])}"

    def update_from(self, table: str, source: str, key: Pairs, values: Pairs) -> str:
        changes = ", ".join(f"t.{ours} = s.{theirs}" for ours, theirs in values)
        return f"UPDATE {source} s JOIN {table} t ON {_same_key(key)} SET {changes}"

    def delete_from(self, table: str, source: str, key: Pairs, condition: str = "1 = 1") -> str:
        return f"DELETE t FROM {source} s JOIN {table} t ON {_same_key(key)} WHERE {condition}"

    def delete_equal(self, target: TargetTable, source: str, columns: Pairs) -> int:
        """Rows have no identity, so they go by a digest: all at once, but for those of which some stay."""
        table, declared = self.qualified(target.name), self._temporary[source]
        floats = [declared[theirs].startswith(("float", "double")) for _, theirs in columns]
        ours, theirs = (_digest(names, floats) for names in zip(*columns, strict=True))
        wanted = {row[0]: row[1] for row in self.query(f"SELECT {theirs}, COUNT(*) FROM {source} GROUP BY 1")}
        digests, deleted, step = list(wanted), 0, self.statement_bytes // 100
        for start in range(0, len(digests), step):
            among = f"{ours} IN ({', '.join(map(self.text, digests[start : start + step]))})"
            held = self.query(f"SELECT {ours}, COUNT(*) FROM {table} WHERE {among} GROUP BY 1")
            if spent := [self.text(digest) for digest, count in held if count <= wanted[digest]]:
                deleted += self.execute(f"DELETE FROM {table} WHERE {ours} IN ({', '.join(spent)})")
            for digest in (digest for digest, count in held if count > wanted[digest]):
                deleted += self.execute(
                    f"DELETE FROM {table} WHERE {ours} = '{digest}' LIMIT {wanted[digest]}"
                )
        return deleted

    def create_schema(self, schema: str) -> list[str]:
        server = read_dialect(self._connection)
        sql = "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = %s"
        if any(server.fold(found) == server.fold(schema) for (found,) in self._connection.query(sql, schema)):
            return []
        return [f"CREATE DATABASE IF NOT EXISTS {quote(schema)} CHARACTER SET utf8mb4"]

    def create_table(
        self, name: Name, columns: Sequence[TargetColumn], key: Sequence[str], source: Table | None = None
    ) -> list[str]:
        return super().create_table(name, types.fitted(columns, key), key, source)

    def table_clauses(self, columns: Sequence[TargetColumn], key: Sequence[str], source: Table | None) -> str:
        return "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4"

    def create_temporary(self, table: str, columns: Sequence[TargetColumn], key: Sequence[str]) -> list[str]:
        self._temporary[table] = {column.name: column.declared for column in columns}
        [create] = super().create_temporary(table, types.fitted(columns, ()), key)
        create += f" {self.table_clauses(columns, key, None)}"
        if not self._scratch:
            return [create]
        self._scratch.create(create.replace(" TEMPORARY", "", 1))
        return []

    def definition(self, column: TargetColumn) -> str:
        return f"{quote(column.name)} {column.declared} {'NULL' if column.nullable else 'NOT NULL'}"

    def rename_column(self, table: TargetTable, column: TargetColumn, name: str) -> list[str]:
        flavor = self._connection.flavor
        if flavor.version >= ((10, 5, 2) if flavor.mariadb else (8,)):
            return super().rename_column(table, column, name)
        return [f"{self._alter(table)} {self._change(column, replace(column, name=name))}"]

    def retype_column(self, table: TargetTable, column: TargetColumn, declared: str) -> list[str]:
        columns = [replace(column, declared=declared) if c.name == column.name else c for c in table.columns]
        key = table.unique_keys[0] if table.key_name else ()
        fitting = next(each for each in types.fitted(columns, key) if each.name == column.name)
        return [f"{self._alter(table)} {self._change(column, fitting)}"]

    def allow_null(self, table: TargetTable, column: TargetColumn) -> list[str]:
        return [f"{self._alter(table)} {self._change(column, replace(column, nullable=True))}"]

    def replace_key(self, table: TargetTable, key: Sequence[str]) -> list[str]:
        actions = ["DROP PRIMARY KEY"] if table.key_name else []
        columns = zip(table.columns, types.fitted(table.columns, key), strict=True)
        actions += [
            self._change(old, new) for old, new in columns if old.declared != new.declared and old.name in key
        ]
        actions += [f"ADD PRIMARY KEY ({', '.join(map(quote, key))})"] if key else []
        return [f"{self._alter(table)} {', '.join(actions)}"] if actions else []

    def _change(self, old: TargetColumn, new: TargetColumn) -> str:
        kept = old.attributes if isinstance(old, catalog.StoredColumn) else ""
        return f"CHANGE {quote(old.name)} {self.definition(new)} {kept}".rstrip()


def _same_bytes(ours: str, theirs: str) -> str:
    return f"CAST({ours} AS BINARY) <=> CAST({theirs} AS BINARY)"


def _same_key(key: Pairs) -> str:
    """The plain comparison finds the row by its index, and the other tells `a` from `A`."""
    return " AND ".join([matching(key), *(_same_bytes(f"t.{a}", f"s.{b}") for a, b in key)])


def _digest(columns: Sequence[str], floats: Sequence[bool]) -> str:
    """A FLOAT shows all its digits only as a DOUBLE."""
    exact = (
        f"{column} * 1e0" if is_float else column for column, is_float in zip(columns, floats, strict=True)
    )
    parts = ", ".join(f"IFNULL(SHA2(CAST({value} AS BINARY), 256), '-')" for value in exact)
    return f"SHA2(CONCAT({parts}), 256)"


def _explained(error: ServerError) -> RowtideError:
    if error.number == _OVERFLOW and "~" in error.text:
        return RejectedError(_OTHER_ROW)
    if error.number in _REJECTIONS:
        return RejectedError(error.text)
    fix = "Check the statement, and that the account may create, alter and write the target's tables."
    return SetupError(error.message, fix, code="server")
