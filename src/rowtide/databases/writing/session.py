"""One writer's connection, with its temporary tables and its view of the target."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from rowtide.core.errors import BadRowError, SetupError
from rowtide.databases.writing.dialect import Dialect
from rowtide.databases.writing.layout import Layout
from rowtide.databases.writing.ledger import Ledger
from rowtide.databases.writing.routes import Route
from rowtide.databases.writing.settings import WriteMode, WriteSettings
from rowtide.databases.writing.targets import Name, RejectedError, TargetColumn, TargetTable


def numbered(columns: Sequence[TargetColumn], *, nullable: bool = True) -> list[TargetColumn]:
    """The writer's own tables name columns by place, so renames do not touch them."""
    return [
        TargetColumn(f"c{place}", column.declared, column.type, nullable, length=column.length)
        for place, column in enumerate(columns)
    ]


def places(count: int, start: int = 0) -> list[str]:
    return [f"c{place}" for place in range(start, start + count)]


@dataclass
class Knowledge:
    """What all writers know of the target. It is discarded after a failure, which may have rolled it back."""

    ledger: Ledger
    tables: dict[Name, TargetTable] = field(default_factory=dict)


class Session:
    known: Knowledge
    """Set for each commit."""

    def __init__(self, dialect: Dialect, settings: WriteSettings) -> None:
        self.dialect, self.settings = dialect, settings
        self._temporaries: dict[tuple[object, ...], str] = {}
        self.surprising: set[Name] = set()
        """Tables that had keys which the source inserted, or lacked some that it updated."""

    def run(self, statements: Sequence[str]) -> None:
        for statement in statements:
            self.dialect.execute(statement)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Takes back what was written inside, if a row is refused."""
        temporaries = dict(self._temporaries)
        self.dialect.execute("SAVEPOINT rowtide_rows")
        try:
            yield
        except (BadRowError, RejectedError):
            self.run(["ROLLBACK TO SAVEPOINT rowtide_rows", "RELEASE SAVEPOINT rowtide_rows"])
            if self.dialect.transactional_ddl:
                self._temporaries = temporaries
            raise
        self.dialect.execute("RELEASE SAVEPOINT rowtide_rows")

    def has_rows(self, name: Name, condition: str = "1 = 1") -> bool:
        rows = f"SELECT 1 FROM {self.dialect.qualified(name)} WHERE {condition}"
        return bool(self.dialect.query(f"SELECT CASE WHEN EXISTS ({rows}) THEN 1 ELSE 0 END")[0][0])

    def look_up(self, names: Collection[Name]) -> None:
        if unknown := [name for name in names if name not in self.known.tables]:
            self.known.tables.update(self.dialect.describe(unknown))

    def target(self, name: Name) -> TargetTable:
        self.look_up([name])
        if name not in self.known.tables:
            raise SetupError(
                f"Table {name} has gone from the target.",
                "Restore it, or run with --fresh to have it created and filled again.",
                code="missing-target",
            )
        return self.known.tables[name]

    def alter(self, name: Name, statements: Sequence[str]) -> None:
        self.run(statements)
        self.known.tables.pop(name, None)

    def drop(self, name: Name) -> None:
        self.alter(name, self.dialect.drop_table(name))

    def layout(self, route: Route) -> Layout:
        return Layout(self.dialect, route, self.target(route.name), self.settings)

    def slices(self, rows: Sequence[pa.Array]) -> Iterator[list[pa.Array]]:
        size = self.settings.statement_rows
        for start in range(0, len(rows[0]), size):
            yield [column.slice(start, size) for column in rows]

    def append(self, table: str, columns: Sequence[str], rows: Sequence[pa.Array]) -> None:
        send = self.dialect.load if self.settings.mode is WriteMode.COPY else self.dialect.insert
        for part in self.slices(rows):
            send(table, columns, part)

    def temporary(self, role: str, columns: Sequence[TargetColumn], key_size: int) -> str:
        """An empty table whose first columns are a key. Tables of one shape share it."""
        shape = (role, key_size, *(column.declared for column in columns))
        if table := self._temporaries.get(shape):
            self.dialect.empty(table)
            return table
        table = self.dialect.temporary_name(f"_rowtide_{role}_{len(self._temporaries) + 1}")
        self._temporaries[shape] = table
        self.run(self.dialect.create_temporary(table, numbered(columns), places(key_size)))
        return table

    def stage(self, columns: Sequence[TargetColumn], rows: Sequence[pa.Array], key_size: int) -> str:
        """A temporary table of these rows, which lasts until the next call."""
        table = self.temporary("stage", columns, key_size)
        self.append(table, places(len(columns)), rows)
        return table
