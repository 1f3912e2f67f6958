"""Matches a source's table with a target's, and brings values into the target's form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.bad_rows import describe_values
from rowtide.core.conversion import DOES_NOT_FIT, Family, convert, family, first_misfit, plain
from rowtide.core.errors import BadRowError, SetupError
from rowtide.core.events import Changes
from rowtide.core.tables import Column, Contents
from rowtide.core.types import describe_type
from rowtide.databases.writing.dialect import Dialect
from rowtide.databases.writing.nul import replace_nul
from rowtide.databases.writing.routes import ORIGIN, Route
from rowtide.databases.writing.settings import NulPolicy, WriteSettings
from rowtide.databases.writing.targets import MisfitError, TargetColumn, TargetTable

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def find_column(dialect: Dialect, table: TargetTable, name: str) -> TargetColumn | None:
    for column in table.columns:
        if column.name == name or (dialect.folds_column_names and column.name.lower() == name.lower()):
            return column
    return None


def only_appends(route: Route, settings: WriteSettings) -> bool:
    return route.table.contents is not Contents.CHANGELOG and not (route.key and settings.upserts)


class Layout:
    """Raises, column against column, unless the table can be written to the target."""

    def __init__(self, dialect: Dialect, route: Route, target: TargetTable, settings: WriteSettings) -> None:
        self._dialect, self._settings = dialect, settings
        self.route, self.target = route, target
        found = {name: find_column(dialect, target, spelled) for name, spelled in route.columns.items()}
        self.columns = {name: column for name, column in found.items() if column}
        """By the source's names."""
        self.replaced: Counter[str] = Counter()
        """By column, how many values have had a NUL replaced."""
        if route.origin_column and ORIGIN.name not in self.columns:
            added = TargetColumn(route.origin_column, dialect.column_type(ORIGIN, is_key=False))
            raise SetupError(
                f"Table {route.name} merges keyless shards, and has no column to tell their rows apart.",
                f"Drop it so that it is created anew, or run: {'; '.join(dialect.add_column(target, added))}",
                code="no-origin",
            )
        of_columns = self._differences()
        if differences := [*of_columns, *self._key_difference()]:
            rows = [(str(route.table.source.table), str(route.name)), *differences]
            width = max(len(ours) for ours, _ in rows)
            raise SetupError(
                f"Table {route.name} cannot take the rows of {route.table.id}:\n"
                + "".join(f"  {ours:{width}}  {theirs}\n" for ours, theirs in rows),
                "Alter the target table, or drop it so that it is created anew.",
                code="schema-compatibility" if of_columns else "primary-key",
            )

    @property
    def key(self) -> list[TargetColumn]:
        return [self.columns[name] for name in self.route.key]

    def quoted(self, names: Sequence[str]) -> list[str]:
        return [self._dialect.quote(self.columns[name].name) for name in names]

    def encode(self, changes: Changes, names: Sequence[str]) -> list[pa.Array]:
        return [self._encode(changes, name) for name in names]

    def pack(self, changes: Changes, names: Sequence[str]) -> list[pa.Array]:
        """For `load` alone, in the fastest form that all the columns have."""
        if changes.literals or not all(self._dialect.can_pack(self.columns[name]) for name in names):
            return self.encode(changes, names)
        return [self._dialect.pack(self._encode(changes, name, only_text=True)) for name in names]

    def _differences(self) -> list[tuple[str, str]]:
        found = []
        for column in self.route.table.columns:
            if not (theirs := self.columns.get(column.name)):
                spelled = self.route.columns[column.name].lower()
                alike = [each.name for each in self.target.columns if each.name.lower() == spelled]
                found.append((_describe(column), f"{alike[0]} (the case differs)" if alike else "-"))
            elif not (column.sink_type or self._dialect.takes(column, theirs)):
                found.append((_describe(column), f"{theirs.name} {theirs.declared}"))
        written = {column.name for column in self.columns.values()}
        if len(written) < len(self.columns):
            found.append(("columns that differ only in case", "one column"))
        found += [
            ("-", f"{column.name} {column.declared} NOT NULL, without a default")
            for column in self.target.columns
            if not (column.name in written or column.nullable or column.has_default)
        ]
        return found

    def _key_difference(self) -> list[tuple[str, str]]:
        key = {self.columns[name].name for name in self.route.key if name in self.columns}
        unique = self.target.unique_keys
        if self.route.key and key not in map(set, unique) and not only_appends(self.route, self._settings):
            theirs_keys = ", ".join(f"key ({', '.join(each)})" for each in unique)
            return [(f"key ({', '.join(self.route.key)})", theirs_keys or "no unique key")]
        return []

    def _encode(self, changes: Changes, name: str, *, only_text: bool = False) -> pa.Array:
        target = self.columns[name]
        try:
            values = _converted(plain(changes.rows.column(name)), target)
            _check_length(values, target.length)
            if only_text and family(values.type) is not Family.TEXT:
                return values
            encoded = self._dialect.encode(values, target)
            if name in changes.literals:
                encoded = pc.coalesce(changes.literals[name].cast(encoded.type), encoded)
            if self._dialect.stores_nul or family(values.type) in (Family.INTEGER, Family.TIMESTAMP):
                return encoded
            return self._without_nul(encoded, name)
        except MisfitError as error:
            raise BadRowError(
                f'{changes.describe_row(error.row)}: the value of "{name}" does not fit {target.declared} in '
                f"{self.route.name}: {error}.{describe_values(changes.rows, error.row, [name])}",
                error.fix or "Widen the target's column, and run the job again.",
                code="bad-value",
            ) from None

    def _without_nul(self, texts: pa.Array, name: str) -> pa.Array:
        mended, rows = replace_nul(texts, in_json=self.columns[name].declared == "jsonb")
        if len(rows) and name in self.route.key:
            fix = "Replacing it could make two keys one. Mend the row at the source, and run with --fresh."
            raise MisfitError(int(rows[0]), "it holds a NUL character", fix)
        if len(rows) and self._settings.nul_policy is NulPolicy.FAIL:
            fix = f'Set `{self._settings.nul_option} = "replace"` to write U+FFFD in its place.'
            raise MisfitError(int(rows[0]), "it holds a NUL character", fix)
        self.replaced[name] += len(rows)
        return mended


def _describe(column: Column) -> str:
    return f"{column.name} {column.postgres_type or describe_type(column)}"


def _converted(values: pa.Array, target: TargetColumn) -> pa.Array:
    try:
        return values if target.type is None else convert(values, target.type)
    except DOES_NOT_FIT:
        raise MisfitError(first_misfit(values, target.type), "it would not stay the same") from None


def _check_length(values: pa.Array, length: int | None) -> None:
    """Servers round times, and cut trailing spaces, without a word."""
    kind = family(values.type)
    if length is None:
        return
    if kind is Family.LIST:
        try:
            _check_length(values.flatten(), length)
        except MisfitError as error:
            ends = np.cumsum(pc.list_value_length(values).fill_null(0))
            raise MisfitError(int(np.searchsorted(ends, error.row, "right")), str(error)) from None
    if kind in (Family.TEXT, Family.BYTES):
        sizes = pc.utf8_length(values) if kind is Family.TEXT else pc.binary_length(values)
        misfits, reason = np.asarray(sizes.fill_null(0)) > length, f"it is longer than {length}"
    elif kind in (Family.TIME, Family.TIMESTAMP, Family.DURATION) and length < _DIGITS[values.type.unit]:
        ticks = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32()).fill_null(0)
        misfits = np.asarray(ticks) % 10 ** (_DIGITS[values.type.unit] - length) != 0
        reason = "its fraction of a second would be rounded"
    else:
        return
    if misfits.any():
        raise MisfitError(int(misfits.argmax()), reason)
