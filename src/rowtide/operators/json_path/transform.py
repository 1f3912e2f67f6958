"""Extracts values in bulk where that is exact, and one by one elsewhere."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import BadRowError, JobError
from rowtide.core.events import Changes, Mask
from rowtide.core.tables import Table
from rowtide.expressions.engine import connect
from rowtide.formats.json_values import MisfitError, converter
from rowtide.formats.type_names import type_name
from rowtide.formats.writers.json_lines import as_json
from rowtide.formats.writers.values import concat, is_bytes, is_text
from rowtide.operators.bad_rows import SkipNotice, partial_retractions
from rowtide.operators.base import Derived, Reshape, TablePlan, TableRules, TableTransform, with_derived
from rowtide.operators.base.absent import keep_matching
from rowtide.operators.json_path.bulk import bulk_path
from rowtide.operators.json_path.documents import parse_document
from rowtide.operators.json_path.options import ColumnErrorWay, Extraction, JsonPathRule
from rowtide.operators.json_path.paths import NotFoundError

Connect = Callable[[], duckdb.DuckDBPyConnection]


class JsonPath(TableTransform[JsonPathRule]):
    """Adds columns with values taken out of JSON, arrays, maps or rows.

    Paths are Jayway's: `$.a.b`, `$['a b']`, `$.a[-1]`, `$.a[0,2]`, `$.a[1:3]`, `$.a[*]`, `$..b`, filters such
    as `$.a[?(@.b > 1)]`, and `length()`, `min()`, `max()`, `sum()`, `avg()`, `stddev()`, `keys()`, `first()`,
    `last()`, `index()`, `concat()` and `append()` at the end. A path that can match several values gives an
    array. Paths of plain names and indexes are much the fastest.

    A null source or a JSON null gives null; a path that is not found is an error. Numbers keep their digits,
    and a value is never rounded to fit its type. Quotes in the JSON may be single or missing.
    """

    rule_model = JsonPathRule

    def __init__(self, options: TableRules) -> None:
        super().__init__(options)
        self._connect = cache(connect)

    def plan(self, table: Table, rule: JsonPathRule) -> TablePlan:
        return _Extractor(table, rule.extractions(), self._connect)

    def close(self) -> None:
        self._connect.cache_clear()


class _Documents:
    """A column as JSON. A document is parsed only if a path needs that, and then once for all paths."""

    def __init__(self, values: pa.Array) -> None:
        self._values, self._parsed = values, dict[int, Any]()
        self.texts: pa.Array | None = None
        with suppress(pa.ArrowInvalid):  # some bytes are not UTF-8
            self.texts = _as_documents(values)

    def present(self) -> Mask:
        return np.asarray(self._values.is_valid())

    def parsed(self, row: int) -> Any:
        if row not in self._parsed:
            text = self._values[row].as_py().decode() if self.texts is None else self.texts[row].as_py()
            self._parsed[row] = parse_document(text)
        return self._parsed[row]


class _BadValueError(Exception):
    """Its text says what is wrong."""


class _Column:
    def __init__(self, extraction: Extraction) -> None:
        self.extraction = extraction
        self._bulk, self._convert = bulk_path(extraction.path, extraction.type), converter(extraction.type)

    def read(self, documents: _Documents, connection: Connect) -> tuple[pa.Array, Mask]:
        """The values, and the rows that have an error instead."""
        data_type, left = self.extraction.type, documents.present()
        values, failed = pa.nulls(len(left), data_type), np.zeros(len(left), bool)
        if self._bulk and documents.texts is not None:
            values, left = self._bulk.read(connection(), documents.texts)
        if not len(rows := np.flatnonzero(left)):
            return values, failed
        found = []
        for row in rows.tolist():
            try:
                found.append(self._value(documents, row))
            except _BadValueError:
                found.append(None)
                failed[row] = True
        places = np.arange(len(left))
        places[rows] = len(left) + np.arange(len(rows))
        return pa.concat_arrays([values, pa.array(found, data_type)]).take(places), failed

    def problem(self, documents: _Documents, row: int) -> str:
        source, name = self.extraction.source, self.extraction.name
        try:
            self._value(documents, row)
        except _BadValueError as error:
            return f'Column "{name}" cannot be taken from "{source}". {error}'
        raise AssertionError("The row has no problem.")

    def _value(self, documents: _Documents, row: int) -> Any:
        try:
            document = documents.parsed(row)
        except (ValueError, RecursionError) as error:
            raise _BadValueError(f"It is not JSON: {error}.") from None
        try:
            return self._convert(self.extraction.path.read(document, document))
        except NotFoundError:
            raise _BadValueError(f"Nothing is found at {self.extraction.written}.") from None
        except MisfitError as error:
            raise _BadValueError(error.describe()) from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise _BadValueError(f"{self.extraction.written} cannot be worked out: {error}.") from None


class _Extractor:
    def __init__(self, table: Table, extractions: list[Extraction], connection: Connect) -> None:
        self._sources = dict.fromkeys(each.source for each in extractions)
        for name in self._sources:
            data_type = table.column(name).type
            if not (is_text(data_type) or is_bytes(data_type) or pa.types.is_nested(data_type)):
                message = (
                    f'JsonPath cannot look into "{name}" of {table.id}, a {type_name(data_type).lower()}.'
                )
                fix = "Name a string, bytes, array, map or row as src_field."
                raise JobError(message, fix, option="columns", code="bad-type")
        self._columns, self._connection = list(map(_Column, extractions)), connection
        self._deciding = {each.source for each in extractions if each.on_error is ColumnErrorWay.SKIP_ROW}
        self._notice = SkipNotice("JsonPath")
        outputs = [Derived(each.name, each.type, [each.source]) for each in extractions]
        self._reshape = Reshape(table, with_derived(table, outputs))
        self.table = self._reshape.table

    def apply(self, changes: Changes) -> Changes:
        documents = {name: _Documents(changes.rows.column(name)) for name in self._sources}
        spared, keep, derived = partial_retractions(changes), np.ones(len(changes), bool), {}
        fatal = []
        for column in self._columns:
            source, way = documents[column.extraction.source], column.extraction.on_error
            derived[column.extraction.name], failed = column.read(source, self._connection)
            failed, problem = failed & ~spared, partial(column.problem, source)
            if way is ColumnErrorWay.SKIP_ROW:
                self._notice.tell(changes, failed, problem)
                keep &= ~failed
            elif way is ColumnErrorWay.FAIL and (failed & keep).any():  # an earlier column decides first
                fatal.append((int((failed & keep).argmax()), problem))
        if fatal:
            row, problem = min(fatal, key=lambda each: each[0])
            fix = "Mend the row or the path, or set column_error_handle_way to SKIP or SKIP_ROW."
            raise BadRowError(
                f"{changes.describe_row(row)}: {problem(row)}", fix, option="columns", code="bad-row"
            )
        return keep_matching(self._reshape.assemble(changes, derived), keep, self._deciding)


def _as_documents(values: pa.Array) -> pa.Array:
    if not pa.types.is_nested(values.type):
        return values.cast(pa.string())
    if pa.types.is_struct(values.type):
        texts = concat("[", pc.binary_join_element_wise(*map(as_json, values.flatten()), ","), "]")
    else:
        texts = as_json(values)
    return pc.if_else(values.is_valid(), texts, None)
