"""Evaluates expressions over record batches."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.expressions import engine
from rowtide.expressions.expr import Expr, Kernel, sql_name
from rowtide.expressions.types import BIGINT, DAY_TIME, TIME, sql_type, working_type

POSITIONS = "\0positions"

# What fails after a result has begun to stream reaches us through Arrow, as an OSError.
_BAD_VALUE = (duckdb.Error, pa.ArrowInvalid, OSError)
_MICROSECONDS_A_DAY = 86_400_000_000
_DUCKDB_WORDING = re.compile(
    r"^[\w ]+ Error: (Python exception occurred while executing the UDF: \w+: )?"
    r"|\.? Use TRY\(.*| when casting from.*"
)


class EvaluationError(Exception):
    """`name` cannot be worked out for `row`."""

    def __init__(self, name: str, row: int, reason: str) -> None:
        super().__init__(reason)
        self.name, self.row, self.reason = name, row, reason


class _Session(threading.local):
    """One connection for each thread, however many tables a job has."""

    def __init__(self) -> None:
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._kernels: set[str] = set()

    def connection(self, kernels: frozenset[Kernel]) -> duckdb.DuckDBPyConnection:
        self._connection = self._connection or engine.connect()
        for kernel in kernels:
            if kernel.name not in self._kernels:
                _register(self._connection, kernel)
                self._kernels.add(kernel.name)
        return self._connection


_session = _Session()


class _Slot:
    """What a query scans: whichever rows were put here last."""

    rows: pa.Table

    def __arrow_c_schema__(self) -> object:
        return self.rows.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__()


class Evaluator:
    """Named expressions over rows of one schema, for one thread at a time. Making one proves they can run.

    With `where`, only the rows that meet it are worked out, and their positions are given as `POSITIONS`.
    """

    def __init__(self, schema: pa.Schema, expressions: Mapping[str, Expr], where: Expr | None = None) -> None:
        self._schema, self._where = schema, where
        self._expressions = {**expressions, POSITIONS: Expr(BIGINT, "n")} if where else expressions
        parts = [*expressions.values(), *filter(None, [where])]
        used = frozenset().union(*(each.columns for each in parts))
        self._inputs = {sql_name(name): schema.names.index(name) for name in sorted(used)}
        self._kernels = frozenset().union(*(each.kernels for each in parts))
        self._slot = _Slot()
        self._bound: tuple[duckdb.DuckDBPyConnection, duckdb.DuckDBPyRelation] | None = None
        if parts:
            try:
                self._query(pa.RecordBatch.from_pylist([], schema))
            except duckdb.Error as error:
                message = f"This SQL cannot be run: {_reason(error)}."
                raise JobError(message, "Simplify it.", code="bad-sql") from None

    def __call__(self, rows: pa.RecordBatch) -> dict[str, pa.Array]:
        try:
            return self._evaluate(rows) if self._expressions else {}
        except _BAD_VALUE as error:
            raise self._blame(rows, error) from None
        finally:
            vars(self._slot).clear()  # a job may have a thousand tables, each with its evaluators

    def _query(self, rows: pa.RecordBatch) -> duckdb.DuckDBPyRelation:
        """Kept from batch to batch, since binding it takes as long as running it on 20,000 rows."""
        columns = {name: _working(rows.column(index)) for name, index in self._inputs.items()}
        self._slot.rows = pa.table({**columns, "n": np.arange(len(rows))})
        connection = _session.connection(self._kernels)
        if self._bound is None or self._bound[0] is not connection:
            scanned = connection.from_arrow(self._slot)
            select = ", ".join(f"{each.sql} AS r{n}" for n, each in enumerate(self._expressions.values()))
            self._bound = (
                connection,
                (scanned.filter(self._where.sql) if self._where else scanned).project(select),
            )
        return self._bound[1]

    def _evaluate(self, rows: pa.RecordBatch) -> dict[str, pa.Array]:
        result = self._query(rows).to_arrow_reader(max(len(rows), 1)).read_all()
        return {
            name: _typed(values, expression.type)
            for (name, expression), values in zip(self._expressions.items(), result.columns, strict=True)
        }

    def _blame(self, rows: pa.RecordBatch, error: Exception) -> EvaluationError:
        """Halves the batch down to the first row that fails, then tries each expression by itself."""
        start, end = 0, len(rows)
        while end - start > 1:
            middle = (start + end) // 2
            start, end = (start, middle) if self._failure(rows[start:middle]) else (middle, end)
        suspects = {"WHERE": self._where, **self._expressions} if self._where else self._expressions
        for name, expression in suspects.items():
            if failure := Evaluator(self._schema, {name: expression})._failure(rows[start:end]):
                return EvaluationError(name, start, _reason(failure))
        return EvaluationError(next(iter(suspects)), start, _reason(error))

    def _failure(self, rows: pa.RecordBatch) -> Exception | None:
        try:
            self._evaluate(rows)
        except _BAD_VALUE as error:
            return error
        return None


def constant(expression: Expr, what: str) -> Any:
    """The value of an argument that has to be known when the job is planned. `what` names it."""
    if expression.is_literal:
        return expression.value
    if not expression.is_constant:
        raise JobError(f"The {what} has to be a constant.", "Write it out.", code="bad-sql")
    row = pa.record_batch({"unused": [None]})
    try:
        return Evaluator(row.schema, {what: expression})(row)[what][0].as_py()
    except EvaluationError as error:
        raise JobError(f"The {what} is not valid: {error.reason}.", "Correct it.", code="bad-sql") from None


def _register(connection: duckdb.DuckDBPyConnection, kernel: Kernel) -> None:
    def run(*arrays: pa.ChunkedArray) -> pa.Array:
        return kernel.function(*map(_typed, arrays, kernel.parameters))

    # DuckDB takes the number of arguments from the signature.
    names = [Parameter(f"p{index}", Parameter.POSITIONAL_ONLY) for index in range(len(kernel.parameters))]
    run.__signature__ = Signature(names)  # type: ignore[attr-defined]
    types: list[Any] = [connection.sqltype(sql_type(each)) for each in (kernel.result, *kernel.parameters)]
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special", "side_effects": kernel.volatile}
    connection.create_function(kernel.name, run, types[1:], types[0], **options)


def _working(values: pa.Array) -> pa.Array:
    if values.type == DAY_TIME:
        return values.view(BIGINT)
    if pa.types.is_duration(values.type):
        span = values.cast(pa.int64()).fill_null(0).to_numpy()
        if ((span < 0) | (span >= _MICROSECONDS_A_DAY)).any():
            raise pa.ArrowInvalid("a time is negative, or 24 hours or more")
        return values.view(TIME)
    return values.cast(working_type(values.type))


def _typed(values: pa.ChunkedArray, data_type: pa.DataType) -> pa.Array:
    if pa.types.is_null(data_type):
        return pa.nulls(len(values))
    array = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return array if array.type.equals(data_type, check_metadata=True) else array.cast(data_type)


def _reason(error: Exception) -> str:
    return _DUCKDB_WORDING.sub("", str(error).splitlines()[0]).rstrip(".!")
