"""What the writer needs of a database. The SQL here is the standard's, or PostgreSQL's where that has none.

Methods that take a `table` as text, and lists of `columns`, get them quoted already.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from rowtide.core.conversion import Family, family, may_fit
from rowtide.core.tables import Column, Table
from rowtide.core.types import widens
from rowtide.databases.writing.statements import joined, pieces, value_lists
from rowtide.databases.writing.targets import Name, TargetColumn, TargetTable

Pairs = Sequence[tuple[str, str]]
"""Each is a column of the target table, and the column of a temporary table that goes with it."""


class Dialect(ABC):
    """One open connection, in autocommit until `begin`, and its SQL. One thread uses it at a time."""

    transactional_ddl: ClassVar[bool] = True
    """False if DDL commits by itself. Creating a temporary table must never commit."""
    exact_text_keys: ClassVar[bool] = True
    """False if different texts may be one key. Tables with such keys are not split among writers."""
    has_savepoints: ClassVar[bool] = True
    loads_hopefully: ClassVar[bool] = False
    """Whether it pays to `load` new rows straight into a keyed table, under a savepoint, and to update the
    others, rather than upsert all."""
    stores_nul: ClassVar[bool] = True
    folds_column_names: ClassVar[bool] = False
    """Whether names of columns that differ only in case are the same."""
    statement_bytes: int = 16 << 20

    # The connection

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Returns how many rows were written or matched.

        Raises `TransientError` for a lost connection, a deadlock or a lock timeout, `RejectedError` for a
        bad value or a broken constraint, and `SetupError` otherwise. After an error the writer closes the
        connection, unless it has a savepoint to go back to.
        """

    @abstractmethod
    def query(self, sql: str) -> Sequence[Sequence[Any]]:
        """A small result, of integers and texts."""

    @abstractmethod
    def close(self) -> None:
        """Rolls back what is open. Never raises, and may be called twice."""

    def begin(self) -> None:
        self.execute("BEGIN")

    def commit(self) -> None:
        self.execute("COMMIT")

    # Names and the catalog

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def qualified(self, name: Name) -> str:
        return ".".join(self.quote(part) for part in name if part)

    def temporary_name(self, name: str) -> str:
        return self.quote(name)

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def own_schema(self) -> str | None:
        """For the writer's own tables, if the connector names no place. The same on every start."""
        return None

    @abstractmethod
    def describe(self, names: Collection[Name]) -> Mapping[Name, TargetTable]:
        """Those that exist, under the names as given, in a few queries however many they are."""

    # Types and values

    @abstractmethod
    def column_type(self, column: Column, *, is_key: bool) -> str:
        """What a column is created as, unless it has a `sink_type`. Raises `JobError` if nothing holds it."""

    def takes(self, column: Column, target: TargetColumn) -> bool:
        """Whether the column's values mean the same in `target`, provided that they fit."""
        return target.type is None or may_fit(column.type, target.type)

    def holds(self, column: Column, target: TargetColumn) -> bool:
        """Whether all of the column's values fit, so that a widening at the source needs none here."""
        if target.type is None:
            return True
        if family(column.type) is not family(target.type):
            return widens(column.type, target.type)
        is_long_enough = target.length is None or (column.length or 0) <= target.length
        if family(column.type) in (Family.TEXT, Family.BYTES):
            return is_long_enough and (target.length is None or column.length is not None)
        is_number = family(column.type) in (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
        return widens(column.type, target.type) if is_number else is_long_enough

    def is_required(self, column: Column) -> bool:
        """Whether a column outside the key is created NOT NULL."""
        return not column.nullable

    @abstractmethod
    def encode(self, values: pa.Array, target: TargetColumn) -> pa.Array:
        """What `insert` and `load` take: text, where `Changes.literals` are carried. Null stays null.

        `values` have the type `target.type`, if that is set. Raises `MisfitError`.
        """

    def can_pack(self, target: TargetColumn) -> bool:
        return False

    def pack(self, values: pa.Array) -> pa.Array:
        """A faster form than `encode`'s, which only `load` takes, and then for all columns.

        The server does not convert it, so the column must have just the type that `can_pack` was shown.
        """
        raise NotImplementedError

    @abstractmethod
    def literals(self, encoded: pa.Array) -> pa.Array:
        """Encoded values as SQL text. Null stays null."""

    # Rows

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array], suffix: str = "") -> None:
        """Multi-row INSERTs of encoded columns. `suffix` is empty, or from `on_conflict`."""
        for values in value_lists([self.literals(column) for column in rows], self.statement_bytes):
            self.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} {suffix}")

    def upsert(
        self, table: str, columns: Sequence[TargetColumn], rows: Sequence[pa.Array], suffix: str
    ) -> None:
        self.insert(table, [self.quote(column.name) for column in columns], rows, suffix)

    def load(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array]) -> None:
        """The fastest way to append encoded columns."""
        self.insert(table, columns, rows)

    def on_conflict(self, key: Sequence[str], others: Sequence[str]) -> str:
        """Makes an upsert of `INSERT ... VALUES ...` and of `INSERT ... SELECT ... FROM x s WHERE ...`."""
        changes = ", ".join(f"{column} = EXCLUDED.{column}" for column in others)
        return f"ON CONFLICT ({', '.join(key)}) DO " + (f"UPDATE SET {changes}" if others else "NOTHING")

    def upsert_suffix(
        self, table: str, key: Sequence[str], others: Sequence[str], alike: Sequence[str]
    ) -> str:
        """`alike` are the parts of the key for which `compares_alike` holds."""
        return self.on_conflict(key, others)

    def compares_alike(self, column: Column, target: TargetColumn) -> bool:
        """Whether different texts may be one key, in the source just as in the target."""
        return False

    def execute_each(self, parts: Sequence[str], rows: Sequence[pa.Array]) -> None:
        """Runs a statement for each row, in order, with the row's encoded values between the `parts`."""
        texts: list[pa.Array | str] = []
        for part, column in zip(parts, rows, strict=False):
            texts += [part, self.literals(column).fill_null("NULL")]
        for piece in pieces(joined(*texts, parts[-1], ";"), self.statement_bytes):
            self.execute(str(piece[:-1], "utf-8"))

    def around_value(self, column: Column) -> tuple[str, str]:
        """What stands before and after a value in a user's statement. `1-?` must not become a comment."""
        return " ", " "

    def update_from(self, table: str, source: str, key: Pairs, values: Pairs) -> str:
        changes = ", ".join(f"{ours} = s.{theirs}" for ours, theirs in values)
        return f"UPDATE {table} AS t SET {changes} FROM {source} s WHERE {matching(key)}"

    def delete_from(self, table: str, source: str, key: Pairs, condition: str = "1 = 1") -> str:
        """Deletes the rows that match a row of `source`. The `condition` calls that row `s`."""
        ours, theirs = ", ".join(a for a, _ in key), ", ".join(f"s.{b}" for _, b in key)
        return f"DELETE FROM {table} WHERE ({ours}) IN (SELECT {theirs} FROM {source} s WHERE {condition})"

    def delete_integers(self, table: str, column: str, encoded: pa.Array) -> str | None:
        """Deletes by a key of one integer, if there is a faster way than through a temporary table."""
        return None

    @abstractmethod
    def delete_equal(self, target: TargetTable, source: str, columns: Pairs) -> int:
        """For each row of `source`, deletes one equal row: nulls are equal, and texts and floats exactly so.

        Returns how many were deleted.
        """

    def empty(self, table: str) -> None:
        """Removes all rows, without committing."""
        self.execute(f"DELETE FROM {table}")

    # Definitions. Each gives statements.

    def create_schema(self, schema: str) -> list[str]:
        """Nothing if it exists, since the account may lack the right to try."""
        return []

    def create_table(
        self, name: Name, columns: Sequence[TargetColumn], key: Sequence[str], source: Table | None = None
    ) -> list[str]:
        """Names are not quoted yet. `source` is None for the writer's own tables."""
        parts = [self.definition(column) for column in columns]
        if key:
            parts.append(f"PRIMARY KEY ({', '.join(map(self.quote, key))})")
        create = f"CREATE TABLE IF NOT EXISTS {self.qualified(name)} ({', '.join(parts)})"
        return [f"{create} {self.table_clauses(columns, key, source)}".rstrip()]

    def table_clauses(self, columns: Sequence[TargetColumn], key: Sequence[str], source: Table | None) -> str:
        """What follows the columns of CREATE TABLE."""
        return ""

    def drop_table(self, name: Name) -> list[str]:
        """It may not exist."""
        return [f"DROP TABLE IF EXISTS {self.qualified(name)}"]

    def create_temporary(self, table: str, columns: Sequence[TargetColumn], key: Sequence[str]) -> list[str]:
        """It lasts as long as the connection, and its rows at least as long as their transaction.

        It is joined by `key`, which is not quoted or unique.
        """
        return [f"CREATE TEMPORARY TABLE {table} ({', '.join(map(self.definition, columns))})"]

    def definition(self, column: TargetColumn) -> str:
        return f"{self.quote(column.name)} {column.declared}{'' if column.nullable else ' NOT NULL'}"

    def add_column(self, table: TargetTable, column: TargetColumn) -> list[str]:
        return [f"{self._alter(table)} ADD COLUMN {self.definition(column)}"]

    def rename_column(self, table: TargetTable, column: TargetColumn, name: str) -> list[str]:
        return [f"{self._alter(table)} RENAME COLUMN {self.quote(column.name)} TO {self.quote(name)}"]

    def retype_column(self, table: TargetTable, column: TargetColumn, declared: str) -> list[str]:
        return [f"{self._alter(table)} ALTER COLUMN {self.quote(column.name)} TYPE {declared}"]

    def allow_null(self, table: TargetTable, column: TargetColumn) -> list[str]:
        return [f"{self._alter(table)} ALTER COLUMN {self.quote(column.name)} DROP NOT NULL"]

    def replace_key(self, table: TargetTable, key: Sequence[str]) -> list[str]:
        """`key` is not quoted, and may be empty."""
        actions = [f"DROP CONSTRAINT {self.quote(table.key_name)}"] if table.key_name else []
        actions += [f"ADD PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        return [f"{self._alter(table)} {action}" for action in actions]

    def _alter(self, table: TargetTable) -> str:
        return f"ALTER TABLE {self.qualified(table.name)}"


def matching(key: Pairs, ours: str = "t", theirs: str = "s") -> str:
    return " AND ".join(f"{ours}.{a} = {theirs}.{b}" for a, b in key)
