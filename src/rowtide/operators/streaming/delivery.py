"""The last step before a sink: gives rows the sink's columns, and enforces what those declare."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.bad_rows import describe_values
from rowtide.core.errors import BadRowError
from rowtide.core.events import Changes, Event, SchemaChange, TableAdded
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Column, Table
from rowtide.operators.streaming.fitting import UnfitValueError, fit
from rowtide.operators.streaming.scan import refuse_to_replace_part


@dataclass(frozen=True)
class Enforcement:
    drops_nulls: bool = False
    lengths: Literal["IGNORE", "TRIM_PAD", "ERROR"] = "IGNORE"
    fixed_lengths: Collection[str] = ()
    """The CHAR and BINARY columns."""
    zone: str | None = None


class Delivery(PlannedOperator):
    """Columns are matched by position. A sink that `is_shared` holds other rows too, which must stay."""

    def __init__(self, table: Table, enforcement: Enforcement, *, is_shared: bool) -> None:
        super().__init__(table)
        self._enforcement, self._is_shared = enforcement, is_shared

    def process(self, event: Event) -> Iterable[Event]:
        if isinstance(event, Changes):
            if len(changes := self._without_nulls(self._relabelled(event))):
                yield changes
        elif isinstance(event, TableAdded | SchemaChange):
            yield TableAdded(self.table)
        elif self._is_shared:
            refuse_to_replace_part(event, self.table)
        else:
            yield replace(event, table=self.table)

    def _relabelled(self, changes: Changes) -> Changes:
        pairs = list(zip(changes.table.names, self.table.columns, strict=True))
        columns = [self._values(changes, at, column) for at, (_, column) in enumerate(pairs)]
        return replace(
            changes,
            table=self.table,
            rows=pa.record_batch(columns, self.table.schema),
            absent={column.name: changes.absent[name] for name, column in pairs if name in changes.absent},
        )

    def _values(self, changes: Changes, at: int, column: Column) -> pa.Array:
        try:
            values = fit(changes.rows.column(at), column.type, self._enforcement.zone)
        except UnfitValueError as error:
            message = f'A value does not fit column "{column.name}" of {self.table.id}.'
            message += describe_values(changes.rows, error.row, [changes.table.names[at]])
            raise BadRowError(message, "CAST it in the query.", code="bad-row") from None
        is_sized = column.length and column.type in (pa.string(), pa.binary())
        return self._sized(values, column) if is_sized and self._enforcement.lengths != "IGNORE" else values

    def _sized(self, values: pa.Array, column: Column) -> pa.Array:
        is_text, length = column.type == pa.string(), column.length
        padded = values
        if column.name in self._enforcement.fixed_lengths:
            padding = (" " if is_text else b"\0") * (length or 0)
            padded = pc.binary_join_element_wise(values, padding, padding[:0])
        sized = (pc.utf8_slice_codeunits if is_text else pc.binary_slice)(padded, 0, length)
        if self._enforcement.lengths == "ERROR" and pc.not_equal(sized, values).true_count:
            message = (
                f'A value does not have the length of column "{column.name}" of {self.table.id}, {length}.'
            )
            fix = "CAST it, or SET 'table.exec.sink.type-length-enforcer' = 'TRIM_PAD'."
            raise BadRowError(message, fix, code="bad-row")
        return sized

    def _without_nulls(self, changes: Changes) -> Changes:
        for column in self.table.columns:
            if column.nullable or not (values := changes.rows.column(column.name)).null_count:
                continue
            is_kept = np.asarray(values.is_valid()) | changes.absent.get(column.name, False)
            if not (self._enforcement.drops_nulls or is_kept.all()):
                raise BadRowError(
                    f'{changes.describe_row(int(is_kept.argmin()))}: column "{column.name}" is NOT NULL, '
                    "and the query gives it NULL.",
                    "Filter such rows out, or SET 'table.exec.sink.not-null-enforcer' = 'DROP'.",
                    code="null-value",
                )
            changes = changes.filter(is_kept)
        return changes
