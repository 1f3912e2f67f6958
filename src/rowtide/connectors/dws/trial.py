"""Tries each kind of statement that the sink sends, on a scratch table of the user's own cluster."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from rowtide.core.errors import Finding, RowtideError, SetupError, Severity
from rowtide.core.tables import Column, Table, TableId
from rowtide.databases.writing.dialect import Dialect
from rowtide.databases.writing.targets import Name, TargetColumn

_TABLE = Table(
    TableId(None, None, "trial"),
    (Column(1, "id", pa.int32(), nullable=False), Column(2, "note", pa.string(), length=2)),
    ("id",),
)
_ID, _NOTE = ("id", "id"), ("note", "note")


def run_trial(connect: Callable[[], Dialect], schema: str | None) -> Iterator[Finding]:
    with closing(connect()) as dialect:
        trial = _Trial(
            dialect, Name(schema or dialect.own_schema(), f"_rowtide_trial_{uuid.uuid4().hex[:8]}")
        )
        steps = {
            "create": trial.create,
            "upsert into": trial.upsert,
            "copy into": trial.copy,
            "delete from": trial.delete,
            "drop": trial.drop,
        }
        for verb, step in steps.items():
            try:
                step()
                yield Finding("trial", Severity.NOTE, f"Trial: the sink could {verb} {trial.name}.")
            except RowtideError as error:
                message = f"Trial: the sink could not {verb} {trial.name}. {error.message}"
                yield Finding("trial", Severity.ERROR, message, error.fix)
                if not trial.cleanup:
                    return


class _Trial:
    def __init__(self, dialect: Dialect, name: Name) -> None:
        self._dialect, self.name, self._table = dialect, name, dialect.qualified(name)
        self._columns = [
            TargetColumn(each.name, dialect.column_type(each, is_key=each.id == 1), each.type, each.nullable)
            for each in _TABLE.columns
        ]
        self._staged = dialect.temporary_name("_rowtide_trial")
        self._on_conflict = dialect.on_conflict(["id"], ["note"])
        self.cleanup: list[str] = []

    def create(self) -> None:
        dialect, schema = self._dialect, self.name.schema or ""
        for statement in dialect.create_schema(schema):
            dialect.execute(statement)
            self.cleanup.append(f"DROP SCHEMA {dialect.quote(schema)}")
        self._run(dialect.create_table(self.name, self._columns, ["id"], _TABLE))
        self.cleanup.insert(0, f"DROP TABLE {self._table}")
        self._run(dialect.create_temporary(self._staged, self._columns, ["id"]))
        if dialect.describe([self.name])[self.name].unique_keys != (("id",),):
            raise SetupError("The catalog does not show the table's key.")

    def upsert(self) -> None:
        for rows in ({1: "a", 2: "b"}, {2: "潮汐"}):
            self._dialect.upsert(self._table, self._columns, self._encoded(rows), self._on_conflict)
        self._expect({1: "a", 2: "潮汐"})

    def copy(self) -> None:
        with self._staging({2: "\t\\", 3: "'"}):
            self._run([f"INSERT INTO {self._table} SELECT id, note FROM {self._staged} {self._on_conflict}"])
        with self._staging({3: "c"}):  # as for an update that leaves values out
            self._run([self._dialect.update_from(self._table, self._staged, [_ID], [_NOTE])])
        self._expect({1: "a", 2: "\t\\", 3: "c"})

    def delete(self) -> None:
        with self._staging({2: "b", 3: "c"}):
            self._run([self._dialect.delete_from(self._table, self._staged, [_ID])])
        self._expect({1: "a"})
        with self._staging({1: "a"}):  # as for a table without a key
            target = self._dialect.describe([self.name])[self.name]
            pairs = [(self._dialect.quote(ours), theirs) for ours, theirs in (_ID, _NOTE)]
            self._dialect.delete_equal(target, self._staged, pairs)
        self._expect({})

    def drop(self) -> None:
        self._run(self.cleanup)

    @contextmanager
    def _staging(self, rows: dict[int, str]) -> Iterator[None]:
        self._dialect.begin()
        try:
            self._dialect.empty(self._staged)
            self._dialect.load(self._staged, _TABLE.names, self._encoded(rows))
            yield
        except RowtideError:
            self._run(["ROLLBACK"])
            raise
        self._dialect.commit()

    def _run(self, statements: list[str]) -> None:
        for statement in statements:
            self._dialect.execute(statement)

    def _encoded(self, rows: dict[int, str]) -> list[pa.Array]:
        arrays = pa.array(list(rows)), pa.array(list(rows.values()))
        return list(map(self._dialect.encode, arrays, self._columns))

    def _expect(self, rows: dict[int, str]) -> None:
        if (found := dict(map(tuple, self._dialect.query(f"SELECT id, note FROM {self._table}")))) != rows:
            raise SetupError(f"It then held {found}, and not {rows}.")
