"""Expressions over a table's changes."""

from collections.abc import Mapping

import pyarrow as pa

from rowtide.core.bad_rows import describe_values
from rowtide.core.errors import BadRowError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.expressions.evaluator import EvaluationError, Evaluator
from rowtide.expressions.expr import Expr


class Computed:
    """Gives an array for each name, or names the row that has no value."""

    def __init__(self, table: Table, expressions: Mapping[str, Expr], where: Expr | None = None) -> None:
        self._evaluator = Evaluator(table.schema, expressions, where)
        self._names, self._expressions, self._where = table.names, expressions, where

    def __call__(self, changes: Changes) -> dict[str, pa.Array]:
        try:
            return self._evaluator(changes.rows)
        except EvaluationError as error:
            faulty = self._expressions.get(error.name, self._where)
            inputs = sorted(faulty.columns if faulty else ())
            read = changes.rows.select([self._names.index(name) for name in inputs]).rename_columns(inputs)
            raise BadRowError(
                f'{changes.describe_row(error.row)}: "{error.name}" cannot be worked out: {error.reason}.'
                + describe_values(read, error.row, inputs),
                "Guard the expression with a condition, or cast its operands to a type that holds the value.",
                code="bad-value",
            ) from None
