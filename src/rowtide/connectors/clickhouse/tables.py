"""Target tables: how they are created, and whether one that exists can take a source's rows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from rowtide.connectors.clickhouse.server import Server, literal, quote, quote_all
from rowtide.connectors.clickhouse.types import Kind, type_for, unquoted
from rowtide.connectors.clickhouse.values import takes
from rowtide.core.errors import SetupError
from rowtide.core.tables import Column
from rowtide.databases.writing.routes import Route
from rowtide.databases.writing.targets import Name

VERSION, DELETED = "_rowtide_version", "_rowtide_deleted"
WINDOW = "non_replicated_deduplication_window = 1000"

_NAME = r"`(?:[^`\\]|\\.)*`|\w+"
_REPLACING = re.compile(rf"\w*ReplacingMergeTree\((?:'[^']*', )*({_NAME}), ({_NAME})\)")


def qualified(name: Name) -> str:
    return f"{quote(name.schema or 'default')}.{quote(name.table)}"


def column_type(column: Column, *, nullable: bool) -> str:
    return column.sink_type or type_for(column.type, nullable=nullable)


def creation(route: Route) -> str:
    table = route.table
    # Another shard may lack a column.
    optional = {c.name for c in table.columns if c.nullable or table.merged} - set(route.key)
    columns = [
        f"{quote(column.name)} {column_type(column, nullable=column.name in optional)}"
        + (f" COMMENT {literal(column.comment)}" if column.comment else "")
        for column in table.columns
    ]
    if route.key:
        columns += [f"{VERSION} UInt64", f"{DELETED} UInt8"]
        engine = f"ReplacingMergeTree({VERSION}, {DELETED}) ORDER BY ({quote_all(route.key)})"
    else:
        order = quote_all(name for name in table.primary_key if name not in optional)
        engine = f"MergeTree ORDER BY {f'({order})' if order else 'tuple()'} SETTINGS {WINDOW}"
    return f"CREATE TABLE IF NOT EXISTS {qualified(route.name)} ({', '.join(columns)}) ENGINE = {engine}"


def database_creation(server: Server, name: Name) -> list[str]:
    """Asks first, since a user may lack the right even to try."""
    database = name.schema or "default"
    exists = server.rows(f"SELECT 1 FROM system.databases WHERE name = {literal(database)}")
    return [] if exists else [f"CREATE DATABASE IF NOT EXISTS {quote(database)}"]


@dataclass(frozen=True)
class TargetTable:
    name: Name
    engine: str
    types: Mapping[str, str]
    """Of the columns that can be written."""
    sorting_key: frozenset[str]
    partition_columns: frozenset[str]

    @classmethod
    def find(cls, server: Server, name: Name) -> TargetTable | None:
        database, table = f"database = {literal(name.schema or 'default')}", literal(name.table)
        found = server.rows(
            f"SELECT engine_full, sorting_key FROM system.tables WHERE {database} AND name = {table}"
        )
        if not found:
            return None
        columns = server.rows(
            f"SELECT name, type, is_in_partition_key, default_kind FROM system.columns "
            f"WHERE {database} AND table = {table}"
        )
        return cls(
            name,
            found[0][0],
            {
                column: text
                for column, text, _, default in columns
                if default not in ("MATERIALIZED", "ALIAS")
            },
            frozenset(map(unquoted, re.findall(_NAME, found[0][1]))),
            frozenset(column for column, _, partitions, _ in columns if partitions),
        )

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {column: Kind.parse(text) for column, text in self.types.items()}

    @cached_property
    def bookkeeping(self) -> tuple[str, ...]:
        """The engine's version and is-deleted columns, if it has both."""
        found = _REPLACING.match(self.engine)
        return tuple(map(unquoted, found.groups())) if found else ()

    @property
    def drops_repeats(self) -> bool:
        """Whether it remembers the tokens of inserts."""
        has_window = re.search(r"non_replicated_deduplication_window = [1-9]", self.engine)
        return bool(has_window) or self.engine.startswith(("Replicated", "Shared"))

    def check(self, route: Route) -> None:
        if reason := self._unfit_engine(route):
            fix = f"Name another table, or drop this one, and the job will run: {creation(route)}"
            message = f"Table {self.name} cannot take the rows of {route.table.id}: {reason}."
            raise SetupError(message, fix, code="unfit-target")
        for column in route.table.columns:
            if column.name in self.kinds and takes(self.kinds[column.name], column.type):
                continue
            has = self.types.get(column.name)
            wanted = f"{quote(column.name)} {column_type(column, nullable=column.nullable)}"
            raise SetupError(
                f'The column "{column.name}" of {route.table.id} is {column.type}, and in {self.name} it is '
                f"{has or 'missing or computed'}.",
                f"Run: ALTER TABLE {qualified(self.name)} {'MODIFY' if has else 'ADD'} COLUMN {wanted}",
                code="schema-compatibility",
            )

    def _unfit_engine(self, route: Route) -> str | None:
        if not route.key:
            return "it holds rows by key, which needs `support_upsert`" if VERSION in self.types else None
        if not self.bookkeeping or self.types.get(self.bookkeeping[0]) != "UInt64":
            return "changes need a ReplacingMergeTree with a UInt64 version and an is-deleted column"
        if set(self.bookkeeping) & set(route.table.names):
            return "the source has a column with the name of its version or is-deleted column"
        if self.sorting_key != set(route.key):
            return f"it is not ordered by exactly the key ({', '.join(route.key)})"
        if not self.partition_columns <= set(route.key):
            return "it is partitioned by a column outside the key, so old versions would never be merged away"
        if self.partition_columns and route.table.partial_rows:
            return "rows that lack values must be inserted all at once, which its partitions prevent"
        return None
