"""A connection that writes to a SQLite file, and its SQL. Values are bound: it misreads some literals."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from rowtide.core.conversion import Family, family
from rowtide.core.errors import SetupError, TransientError
from rowtide.core.tables import Column
from rowtide.databases.sqlite.writing.values import EXACT_DECIMAL, column_type, held_type, stored
from rowtide.databases.writing.dialect import Dialect, Pairs
from rowtide.databases.writing.plain_values import bytes_literals, quoted
from rowtide.databases.writing.targets import Name, RejectedError, TargetColumn, TargetTable

_OLDEST = (3, 33)  # for UPDATE ... FROM
_REBUILT = Name(None, "_rowtide_rebuilt")


class SqliteDialect(Dialect):
    folds_column_names = True

    def __init__(self, file: Path, lock_timeout_s: float) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise SetupError(
                f"This Python has SQLite {sqlite3.sqlite_version}.", "Writing needs 3.33 or later."
            )
        self._file, self._lock_timeout_s = file, lock_timeout_s
        self._opened: sqlite3.Connection | None = None

    @contextmanager
    def _driver(self) -> Iterator[sqlite3.Connection]:
        """The file is made on first use, so that looking at a target creates nothing."""
        try:
            self._opened = self._opened or sqlite3.connect(
                self._file, self._lock_timeout_s, isolation_level=None, check_same_thread=False
            )
            yield self._opened
        except (sqlite3.IntegrityError, sqlite3.DataError) as error:
            raise RejectedError(str(error)) from None
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise TransientError(f"{self._file} is locked by another program.") from None
            fix = "Check that the folder in `url` exists and can be written, and the names in the job."
            raise SetupError(f"SQLite cannot write {self._file}: {error}.", fix, code="server") from None

    def execute(self, sql: str) -> int:
        with self._driver() as driver:
            return sum(max(driver.execute(statement).rowcount, 0) for statement in _statements(sql))

    def execute_each(self, parts: Sequence[str], rows: Sequence[pa.Array]) -> None:
        with self._driver() as driver:
            driver.executemany("?".join(parts), zip(*(column.to_pylist() for column in rows), strict=True))

    def query(self, sql: str) -> Sequence[Sequence[Any]]:
        with self._driver() as driver:
            return driver.execute(sql).fetchall()

    def close(self) -> None:
        if self._opened:
            with suppress(sqlite3.Error):
                self._opened.close()

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")

    def quote(self, name: str) -> str:
        """In double quotes, a column that does not exist would be taken for a string."""
        return "`" + name.replace("`", "``") + "`"

    def describe(self, names: Collection[Name]) -> Mapping[Name, TargetTable]:
        tables = (self._describe(name) for name in names) if self._file.exists() else ()
        return {table.name: table for table in tables if table.columns}

    def _describe(self, name: Name) -> TargetTable:
        table = self.text(name.table)
        rows = self.query(f'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_info({table})')
        primary = tuple(row[0] for row in sorted(rows, key=lambda row: row[4]) if row[4])
        is_rowid = [row[1].upper() for row in rows if row[4]] == ["INTEGER"]
        columns = tuple(
            TargetColumn(
                column, kind, held_type(kind), not needed, default is not None or (is_rowid and place > 0)
            )
            for column, kind, needed, default, place in rows
        )
        keys = [primary] if is_rowid else []
        indexes = f"SELECT name FROM pragma_index_list({table}) WHERE `unique` AND NOT partial"
        for (index,) in self.query(f"{indexes} ORDER BY origin <> 'pk'"):
            parts = self.query(f"SELECT name, coll FROM pragma_index_xinfo({self.text(index)}) WHERE key")
            if all(column and collation.upper() == "BINARY" for column, collation in parts):
                keys.append(tuple(column for column, _ in parts))  # NOCASE would merge distinct keys
        return TargetTable(name, columns, tuple(keys), "primary" if primary in keys else None)

    def column_type(self, column: Column, *, is_key: bool) -> str:
        return column_type(column)

    def is_required(self, column: Column) -> bool:
        """Lifting NOT NULL later would take a copy of the table."""
        return False

    def takes(self, column: Column, target: TargetColumn) -> bool:
        if target.type is None and family(column.type) is Family.BYTES:
            return target.declared.upper() in ("BLOB", "ANY", "")
        return super().takes(column, target)

    def encode(self, values: pa.Array, target: TargetColumn) -> pa.Array:
        return stored(values, target)

    def literals(self, encoded: pa.Array) -> pa.Array:
        if family(encoded.type) is Family.BYTES:
            return bytes_literals(encoded)
        return quoted(encoded) if family(encoded.type) is Family.TEXT else encoded.cast(pa.string())

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array], suffix: str = "") -> None:
        head = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ("
        self.execute_each([head, *[", "] * (len(columns) - 1), f") {suffix}"], rows)

    def delete_equal(self, target: TargetTable, source: str, columns: Pairs) -> int:
        table = self.qualified(target.name)
        theirs = ", ".join(name for _, name in columns)
        equal = " AND ".join(f"t.{a} IS s.{b} COLLATE BINARY" for a, b in columns)
        counted = f"SELECT *, MIN(_rowid_) AS _which, COUNT(*) AS _times FROM {source} GROUP BY {theirs}"
        numbered = (
            "SELECT t._rowid_ AS id, s._times, ROW_NUMBER() OVER (PARTITION BY s._which) AS place "
            f"FROM {table} t JOIN ({counted}) s ON {equal}"
        )
        return self.execute(
            f"DELETE FROM {table} WHERE _rowid_ IN (SELECT id FROM ({numbered}) WHERE place <= _times)"
        )

    def retype_column(self, table: TargetTable, column: TargetColumn, declared: str) -> list[str]:
        value = self.quote(column.name)
        if new := EXACT_DECIMAL.fullmatch(declared):  # equal keys must stay equal texts
            old = EXACT_DECIMAL.fullmatch(column.declared)
            had, has = int(old[2]) if old else 0, int(new[2])
            value += f" || '{'.' if has and not had else ''}{'0' * (has - had)}'"
        elif (column.declared, declared) == ("DATE", "TIMESTAMP"):
            value += " || ' 00:00:00'"
        return self._rebuild(table, _primary_key(table), replace(column, declared=declared), value)

    def allow_null(self, table: TargetTable, column: TargetColumn) -> list[str]:
        return self._rebuild(
            table, _primary_key(table), replace(column, nullable=True), self.quote(column.name)
        )

    def replace_key(self, table: TargetTable, key: Sequence[str]) -> list[str]:
        return self._rebuild(table, key, table.columns[0], self.quote(table.columns[0].name))

    def _rebuild(
        self, table: TargetTable, key: Sequence[str], changed: TargetColumn, value: str
    ) -> list[str]:
        """SQLite alters only names. A table is copied, unless that would lose part of its definition."""
        name = self.qualified(table.name)
        of_table = f"tbl_name = {self.text(table.name.table)} COLLATE NOCASE AND sql IS NOT NULL"
        own, *others = (
            sql
            for (sql,) in self.query(
                f"SELECT sql FROM sqlite_master WHERE {of_table} ORDER BY type <> 'table'"
            )
        )
        [plain] = self.create_table(table.name, table.columns, _primary_key(table))
        if _words(own) != _words(plain.replace(" IF NOT EXISTS", "", 1)):
            raise SetupError(
                f'SQLite cannot change the key or the column "{changed.name}" of {table.name} in place, '
                "and a copy would lose constraints or defaults that Rowtide did not make.",
                "Make the change in the target yourself, and run the job again.",
                code="schema-change",
            )
        columns = [changed if each.name == changed.name else each for each in table.columns]
        values = ", ".join(value if each is changed else self.quote(each.name) for each in columns)
        return [
            *self.create_table(_REBUILT, columns, key),
            f"INSERT INTO {self.qualified(_REBUILT)} SELECT {values} FROM {name}",
            f"DROP TABLE {name}",
            "PRAGMA legacy_alter_table = ON",  # or a view of the dropped table would stop the renaming
            f"ALTER TABLE {self.qualified(_REBUILT)} RENAME TO {name}",
            "PRAGMA legacy_alter_table = OFF",
            *others,
        ]


def _primary_key(table: TargetTable) -> tuple[str, ...]:
    return table.unique_keys[0] if table.key_name else ()


def _words(sql: str) -> list[str]:
    return sql.upper().translate(str.maketrans("(),", "   ", '`"')).split()


def _statements(sql: str) -> Iterator[str]:
    """The driver runs one at a time, and its `executescript` commits."""
    pending = ""
    for piece in sql.split(";"):
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    if pending:
        yield pending
