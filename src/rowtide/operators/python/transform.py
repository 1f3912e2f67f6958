"""Hands rows to a script as JSON values, and takes its results by the same rules."""

import base64
import json
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from rowtide.core import json_text
from rowtide.core.errors import BadRowError, DataError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.formats.json_values import MisfitError, converter, row_converter, to_batch
from rowtide.formats.type_names import parse_type, type_name
from rowtide.formats.writers.json_lines import as_json
from rowtide.operators.bad_rows import RowErrorWay, SkipNotice
from rowtide.operators.base import Derived, Reshape, TablePlan, TableRules, TableTransform, with_derived
from rowtide.operators.base.absent import keep_matching, unknown_rows
from rowtide.operators.python.options import PythonRule
from rowtide.operators.python.script import Script, ScriptError


class Python(TableTransform[PythonRule]):
    """Adds the columns that a script's `process(row, context)` returns for each row.

    `row` is a dict of JSON values: dates and times are ISO text, bytes are base64, and a decimal is a
    `float`, or a `Decimal` if a float would lose digits. `context` holds `config`, and `input_fields` and
    `output_fields` as lists of `name` and `type`. Return a dict by `dest_field`, a list in the order of
    `columns`, or a single value for a single column. `None` makes every column null.

    Each worker runs the script once for each table: `open(context)` before the first row and `close()` after
    the last, if they are defined. The script has all of Rowtide's rights. `rowtide check` only compiles it.
    Old rows of a changelog go through it too, and rows may come again after a restart, so the same row
    should give the same result.
    """

    rule_model = PythonRule

    def __init__(self, options: TableRules) -> None:
        super().__init__(options)
        self._scripts: dict[object, Script] = {}

    def plan(self, table: Table, rule: PythonRule) -> TablePlan:
        # A script keeps its state across schema changes.
        if (key := (table.stream, id(rule))) not in self._scripts:
            self._scripts[key] = Script(rule.compiled())
        return _Scripted(table, rule, self._scripts[key])

    def close(self) -> None:
        for script in self._scripts.values():
            script.close()


class _ShapeError(Exception):
    """The script and `columns` disagree, which no row is to blame for."""


class _Scripted:
    def __init__(self, table: Table, rule: PythonRule, script: Script) -> None:
        self._rule, self._script, self._notice = rule, script, SkipNotice("Python")
        self._added = pa.schema([(column.name, parse_type(column.declared_type)) for column in rule.columns])
        self._names: list[str] = self._added.names
        self._convert = row_converter({field.name: converter(field.type) for field in self._added})
        outputs = [Derived(field.name, field.type, table.names) for field in self._added]
        self._reshape = Reshape(table, with_derived(table, outputs))
        self.table = self._reshape.table
        self._fields = {"input_fields": _described(table.schema), "output_fields": _described(self._added)}
        script.context.setdefault("config", _loads(json_text.dumps(rule.config)))

    def apply(self, changes: Changes) -> Changes:
        self._open(changes.table)
        results: list[Any] = [(None,) * len(self._names)] * len(changes)
        problems: dict[int, str] = {}
        texts = as_json(changes.rows.to_struct_array()).to_pylist()
        for row in np.flatnonzero(~unknown_rows(changes, changes.absent)).tolist():
            try:
                results[row] = self._convert(self._listed(self._script.process(_loads(texts[row]))))
            except _ShapeError as error:
                raise self._failure(f"{changes.describe_row(row)}: process returned {error}.") from None
            except (ScriptError, MisfitError) as error:
                problems[row] = error.describe() if isinstance(error, MisfitError) else str(error)
                if self._rule.on_error is RowErrorWay.FAIL:
                    fix = "Mend the script, or set row_error_handle_way = SKIP to drop such rows."
                    raise self._failure(
                        f"{changes.describe_row(row)}: {problems[row]}", fix, BadRowError
                    ) from None
        added = to_batch(results, self._added)
        result = self._reshape.assemble(changes, dict(zip(self._names, added.columns, strict=True)))
        skipped = np.zeros(len(changes), bool)
        skipped[list(problems)] = True
        self._notice.tell(changes, skipped, problems.__getitem__)
        return keep_matching(result, ~skipped, ())

    def _open(self, table: Table) -> None:
        self._script.context.update(self._fields)
        try:
            self._script.open()
        except ScriptError as error:
            raise self._failure(f"Table {table.id}: the script did not start. {error}") from None

    def _listed(self, result: Any) -> list[Any]:
        """The JSON value of each column."""
        if result is None:
            return []
        if isinstance(result, dict):
            if missing := [name for name in self._names if name not in result]:
                raise _ShapeError(f'a dict without "{missing[0]}"')
            result = [result[name] for name in self._names]
        elif not isinstance(result, list | tuple):
            result = [result]
        if len(result) != len(self._names):
            raise _ShapeError(f"{len(result)} values for {len(self._names)} columns")
        try:
            return list(json_text.loads(_dumps(result)))
        except (TypeError, ValueError, RecursionError) as error:
            raise _ShapeError(f"what no column can hold: {error}") from None

    def _failure(
        self, message: str, fix: str = "Mend the script.", kind: type[DataError] = DataError
    ) -> DataError:
        option = "source_code_path" if self._rule.path else "source_code"
        return kind(message, fix, option=option, code="script-failed")


def _described(fields: Iterable[pa.Field]) -> list[dict[str, str]]:
    return [{"name": field.name, "type": type_name(field.type)} for field in fields]


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    return number if len(text) < 16 or Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__}")


_loads = json.JSONDecoder(parse_float=_fraction).decode
_dumps = json.JSONEncoder(default=_plain).encode
