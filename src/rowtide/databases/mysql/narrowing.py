"""`int_type_narrowing`: TINYINT(1) as a boolean. Only 0 and 1 are one, so any other value stops the job."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rowtide.core.conversion import DOES_NOT_FIT, convert, first_misfit
from rowtide.core.errors import DataError
from rowtide.core.events import Changes, Event, SchemaChange
from rowtide.core.options import Options, option
from rowtide.core.requests import Request, offer
from rowtide.core.source import Reader, ReaderState
from rowtide.core.tables import Table
from rowtide.databases.mysql.types import FLAG

NARROWING = "int_type_narrowing"


class NarrowingOptions(Options):
    narrows_flags: bool = option(
        NARROWING,
        default=False,
        doc="Whether MySQL's `TINYINT(1)` is a boolean. If so, a value other than 0 or 1 stops the job.",
    )

    def narrowed(self, table: Table) -> Table:
        return _narrowed(table) if self.narrows_flags else table

    def narrowed_rows(self, changes: Changes) -> Changes:
        return _narrow_rows(changes) if self.narrows_flags else changes

    def narrowing(self, reader: Reader) -> Reader:
        return _NarrowingReader(reader) if self.narrows_flags else reader


class _NarrowingReader(Reader):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self) -> Iterator[Event]:
        reader = self._reader
        for event in reader.read():
            if isinstance(event, Changes):
                yield _narrow_rows(event)
            elif isinstance(event, SchemaChange):
                yield SchemaChange(_narrowed(event.table), _narrowed(event.previous))
            else:
                yield replace(event, table=_narrowed(event.table))
        self.finished, self.caught_up, self.lag = reader.finished, reader.caught_up, reader.lag

    def take(self, request: Request) -> None:
        offer(self._reader, request)

    def state(self) -> ReaderState:
        return self._reader.state()

    def confirm(self, position: Any) -> None:
        self._reader.confirm(position)

    def close(self) -> None:
        self._reader.close()


def _narrowed(table: Table) -> Table:
    if all(column.source_type != FLAG for column in table.columns):
        return table
    columns = (replace(c, type=pa.bool_()) if c.source_type == FLAG else c for c in table.columns)
    return replace(table, columns=tuple(columns))


def _narrow_rows(changes: Changes) -> Changes:
    if (table := _narrowed(changes.table)) is changes.table:
        return changes
    arrays = []
    for column, values in zip(table.columns, changes.rows.columns, strict=True):
        try:
            arrays.append(convert(values, column.type))
        except DOES_NOT_FIT:
            row = first_misfit(values, column.type)
            raise DataError(
                f'{changes.describe_row(row)}: column "{column.name}" is {values[row]}, which is no boolean.',
                f"Remove {NARROWING}, so that TINYINT(1) is a number.",
                option=NARROWING,
            ) from None
    return replace(changes, table=table, rows=pa.record_batch(arrays, schema=table.schema))
