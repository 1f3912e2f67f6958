"""Where DWS departs from PostgreSQL: distribution, orientation, lengths in bytes, and Oracle's ways."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.dws import equal_rows
from rowtide.connectors.dws.options import Orientation
from rowtide.core.conversion import Family, family
from rowtide.core.errors import DataError, JobError
from rowtide.core.tables import Column, Table
from rowtide.databases.postgres.connection import Connection, ServerError
from rowtide.databases.postgres.writing.dialect import PostgresDialect
from rowtide.databases.writing.dialect import Dialect, Pairs, matching
from rowtide.databases.writing.plain_values import refuse
from rowtide.databases.writing.targets import Name, TargetColumn, TargetTable

log = logging.getLogger(__name__)

_UNDEFINED_COLUMN = "42703"
_LONGEST_VARCHAR = 10_485_760
_BYTES_A_CHARACTER = {"LATIN1": 1, "GBK": 2}
_HASHABLE = re.compile(
    r"(smallint|integer|bigint|numeric|character|text|date|time|interval)\b[^\[]*|timestamp[^\[]*"
)
_IN_COLUMN_TABLES = re.compile(rf"{_HASHABLE.pattern}|real|double precision|jsonb?")
# Of the types that reach the sink as text, those that Huawei's own replication service keeps.
_KEPT = re.compile(r"(numeric|uuid|jsonb?|interval|time|inet|cidr|macaddr|bit|tsvector|tsquery)\b[^\[]*")
_HSTORE = re.compile(r"enable_hstore(_opt)?=(on|true|yes|1)")
_STORAGE = {
    Orientation.ROW: "orientation = row",
    Orientation.COLUMN: "orientation = column",
    Orientation.HSTORE: "orientation = column, enable_hstore = on",
}


@dataclass(frozen=True)
class Database:
    compatibility: str
    encoding: str

    @classmethod
    def detect(cls, connection: Connection) -> Database | None:
        """None for PostgreSQL. The version would say nothing: every DWS calls itself 9.2.4."""
        try:
            [(compatibility,)] = connection.query(
                "SELECT datcompatibility FROM pg_database WHERE datname = current_database()"
            )
        except ServerError as error:
            if error.state != _UNDEFINED_COLUMN:
                raise
            return None
        return cls(compatibility.upper(), connection.query("SHOW server_encoding")[0][0])

    @property
    def is_oracle(self) -> bool:
        return self.compatibility == "ORA"


class DwsDialect(PostgresDialect):
    """Sends SQL-92, and beyond that only what Huawei's manual shows."""

    has_savepoints = False
    loads_hopefully = False
    statement_bytes = Dialect.statement_bytes
    begin = Dialect.begin
    insert = Dialect.insert
    upsert = Dialect.upsert
    delete_integers = Dialect.delete_integers
    empty = Dialect.empty

    def __init__(self, connection: Connection, database: Database, orientation: Orientation) -> None:
        super().__init__(connection)
        self.stores_empty, self.extracts_epochs = not database.is_oracle, False
        self._database, self._orientation = database, orientation
        self._width = _BYTES_A_CHARACTER.get(database.encoding, 4)
        self._warned_of: set[str] = set()

    def own_schema(self) -> str:
        return "rowtide"

    def describe(self, names: Collection[Name]) -> Mapping[Name, TargetTable]:
        """A plain column table is locked by whole storage units."""
        if not (tables := dict(super().describe(names))):
            return tables
        for schema, table, options in self.query(
            "SELECT nspname, relname, reloptions FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE relname IN ({', '.join(self.text(name.table) for name in tables)})"
        ):
            stored, name = [option.lower() for option in options or ()], Name(schema, table)
            if name in tables and "orientation=column" in stored and not any(map(_HSTORE.fullmatch, stored)):
                tables[name] = replace(tables[name], blocks_writers=True)
        return tables

    def column_type(self, column: Column, *, is_key: bool) -> str:
        """A key's type can never be altered, so it is created as wide as it may grow."""
        kind, by_columns = family(column.type), self._orientation is not Orientation.ROW
        if column.postgres_type == "uuid" and (is_key or by_columns):
            return "character varying(36)"
        if kind is Family.TEXT:
            kept = _KEPT.fullmatch(column.postgres_type or "")
            fits = _HASHABLE if is_key else _IN_COLUMN_TABLES if by_columns else _KEPT
            if kept and fits.fullmatch(kept[0]):
                return kept[0]
            size = (column.length or 0) * self._width
            return f"character varying({size})" if 0 < size <= _LONGEST_VARCHAR and not is_key else "text"
        if kind is Family.DATE and self._database.is_oracle:
            return "timestamp(0) without time zone"
        if kind is Family.BOOLEAN and by_columns:
            return "smallint"
        declared = super().column_type(column, is_key=is_key)
        return "bigint" if is_key and declared in ("smallint", "integer") else declared

    def held_by(self, declared: str) -> tuple[pa.DataType | None, int | None]:
        return super().held_by(declared.replace("nvarchar2", "character varying"))

    def holds(self, column: Column, target: TargetColumn) -> bool:
        if column.length and target.declared.startswith("character"):
            column = replace(column, length=column.length * self._width)
        return super().holds(column, target)

    def is_required(self, column: Column) -> bool:
        may_be_empty = family(column.type) in (Family.TEXT, Family.BYTES)
        return not column.nullable and not (may_be_empty and self._database.is_oracle)

    def encode(self, values: pa.Array, target: TargetColumn) -> pa.Array:
        if family(values.type) is Family.TEXT:
            self._check_text(values, target)
        return super().encode(values, target)

    def _check_text(self, values: pa.Array, target: TargetColumn) -> None:
        if target.length and target.declared.startswith("character"):  # TD mode would cut it without a word
            sizes = pc.binary_length(values)
            if self._width < 4:
                wide = pc.count_substring_regex(values, r"[^\x00-\x7f]")
                sizes = pc.add(pc.utf8_length(values), pc.multiply(wide, self._width - 1))
            refuse(pc.greater(sizes, target.length), f"it is longer than {target.length} bytes")
        if self._database.is_oracle and (empty := pc.equal(values, "")).true_count:
            if not target.nullable:
                reason = "it is an empty string, which a database in ORA mode takes for NULL"
                refuse(empty, reason, "Use a database in TD or MySQL mode, or change such values.")
            if target.name not in self._warned_of:
                self._warned_of.add(target.name)
                log.warning('DWS stores the empty strings of "%s" as NULL, as ORA mode does.', target.name)

    def table_clauses(self, columns: Sequence[TargetColumn], key: Sequence[str], source: Table | None) -> str:
        orientation = self._orientation if source else Orientation.ROW
        for column in columns if orientation is not Orientation.ROW else ():
            if source and column.declared.endswith(("bytea", "[]")):
                raise JobError(
                    f'Column "{column.name}" of {source.id} is {column.declared}, which column tables lack.',
                    'Use orientation = "row", or cast the column to a string.',
                    option="orientation",
                    code="bad-type",
                )
        # Only a replicated table may have a key without a hash column.
        fallback = "REPLICATION" if key else "ROUNDROBIN"
        return f"WITH ({_STORAGE[orientation]}) DISTRIBUTE BY {self._hash(columns, key) or fallback}"

    def create_temporary(self, table: str, columns: Sequence[TargetColumn], key: Sequence[str]) -> list[str]:
        """Each commit frees the space of its rows. A cluster may make column tables unless told otherwise."""
        [create] = super().create_temporary(table, columns, key)
        distribution = self._hash(columns, key) or "ROUNDROBIN"
        return [f"{create} WITH (orientation = row) ON COMMIT DELETE ROWS DISTRIBUTE BY {distribution}"]

    def drop_table(self, name: Name) -> list[str]:
        return [f"DROP TABLE {self.qualified(name)}"] if self.describe([name]) else []

    def _hash(self, columns: Sequence[TargetColumn], key: Sequence[str]) -> str | None:
        declared = {column.name: column.declared for column in columns}
        hashed = [self.quote(name) for name in key if _HASHABLE.fullmatch(declared[name])]
        return f"HASH ({', '.join(hashed)})" if hashed else None

    def retype_column(self, table: TargetTable, column: TargetColumn, declared: str) -> list[str]:
        is_in_every_key = table.unique_keys and all(column.name in key for key in table.unique_keys)
        if is_in_every_key and _HASHABLE.fullmatch(column.declared):
            raise DataError(
                f'Key column "{column.name}" of {table.name} has to become {declared}, but DWS cannot alter '
                "a column that a table is distributed by.",
                "Drop the target table, and run with --fresh.",
                code="schema-change",
            )
        return super().retype_column(table, column, declared)

    def replace_key(self, table: TargetTable, key: Sequence[str]) -> list[str]:
        if table.key_name or key:
            raise DataError(
                f"The key of {table.name} has to change, but DWS distributes a table by its key for life.",
                "Drop the target table, and run with --fresh.",
                code="schema-change",
            )
        return []

    def update_from(self, table: str, source: str, key: Pairs, values: Pairs) -> str:
        changes = ", ".join(f"{ours} = s.{theirs}" for ours, theirs in values)
        merge = f"MERGE INTO {table} t USING {source} s ON ({matching(key)})"
        return f"{merge} WHEN MATCHED THEN UPDATE SET {changes}"

    def delete_from(self, table: str, source: str, key: Pairs, condition: str = "1 = 1") -> str:
        return f"DELETE FROM {table} t USING {source} s WHERE {matching(key)} AND {condition}"

    def delete_equal(self, target: TargetTable, source: str, columns: Pairs) -> int:
        return equal_rows.delete(self, target, source, columns)
