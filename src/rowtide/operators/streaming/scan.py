"""From what a source gives to the table that a script declares."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa

from rowtide.core.bad_rows import describe_values
from rowtide.core.errors import BadRowError, DataError, JobError, did_you_mean
from rowtide.core.events import (
    Changes,
    CopyBegin,
    CopyEnd,
    CopyReason,
    Event,
    SchemaChange,
    TableAdded,
    Truncate,
)
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Column, Contents, Table, TableId
from rowtide.expressions.dialects.flink import as_held
from rowtide.operators.streaming.fitting import UnfitValueError, can_fit, fit

log = logging.getLogger(__name__)

Fact = Callable[[Changes], pa.Array]
"""Works out a metadata column."""


@dataclass(frozen=True)
class Intake:
    """How a declared table is had from its source."""

    selects: Callable[[TableId], bool] | None = None
    """Which of the source's tables feed it, if not all."""
    has_shards: bool = False
    """Whether that may be several."""
    facts: Mapping[str, Fact] = field(default_factory=dict)
    """By column. Other columns are found by name."""
    varying: frozenset[str] = frozenset()
    """Those of `facts` that are about a change, and not about its row."""
    zone: str | None = None
    may_lack_columns: bool = False
    whole_rows_fix: str = ""
    """How to make the source send whole old rows."""


class Scan(PlannedOperator):
    """Its columns never change. A table declared as inserts takes every change as a new row.

    The rows of a first copy are plain inserts, since an INSERT leaves the other rows of its target alone.
    """

    def __init__(self, table: Table, intake: Intake) -> None:
        super().__init__(replace(table, varying=intake.varying))
        self._intake = intake
        self._names: dict[TableId, tuple[Table, dict[str, str]]] = {}
        self._copies: dict[TableId, CopyReason] = {}

    def for_worker(self) -> Self:
        own = super().for_worker()
        own._names, own._copies = {}, {}
        return own

    def process(self, event: Event) -> Iterable[Event]:
        if self._intake.selects and not self._intake.selects(event.table.id):
            return
        if isinstance(event, CopyBegin):
            self._copies[event.table.id] = event.reason
        match event:
            case Changes():
                # A backfill has the same rows again, for a change of schema.
                if not (event.copied and self._copies.get(event.table.id) is CopyReason.BACKFILL):
                    yield self._declared(event)
            case TableAdded() | SchemaChange():
                self._match(event.table)
                if isinstance(event, TableAdded):
                    yield TableAdded(self.table)
            case Truncate() | CopyBegin(reason=CopyReason.RESYNC) | CopyEnd(reason=CopyReason.RESYNC):
                if self.table.contents is Contents.CHANGELOG:
                    if self._intake.has_shards:
                        refuse_to_replace_part(event, self.table)
                    yield replace(event, table=self.table)

    def columns_of(self, source: Table, rows: pa.RecordBatch) -> pa.RecordBatch:
        """For rows that are looked up, and have no metadata."""
        return self._declared(Changes.inserts(source, rows)).rows

    def _declared(self, changes: Changes) -> Changes:
        names = self._match(changes.table)
        columns = [self._values(changes, column, names.get(column.name)) for column in self.table.columns]
        absent = {own: changes.absent[name] for own, name in names.items() if name in changes.absent}
        if not self.table.partial_rows:
            self._refuse_absent(changes, [name for name, mask in absent.items() if mask.any()])
        is_changelog = self.table.contents is Contents.CHANGELOG
        return replace(
            changes,
            table=self.table,
            rows=pa.record_batch(columns, self.table.schema),
            kinds=changes.kinds if is_changelog else np.zeros(len(changes), np.uint8),
            absent=absent,
            copied=changes.copied
            and is_changelog
            and self._copies.get(changes.table.id) is CopyReason.RESYNC,
        )

    def _values(self, changes: Changes, column: Column, name: str | None) -> pa.Array:
        if not (fact := self._intake.facts.get(column.name)) and name is None:
            return pa.nulls(len(changes), column.type)
        try:
            given = fact(changes) if fact else changes.rows.column(name)
            return as_held(fit(given, column.type, self._intake.zone))
        except UnfitValueError as error:
            message = f'{changes.describe_row(error.row)}: "{column.name}" does not fit its declared type.'
            message += describe_values(changes.rows, error.row, [name] if name and not fact else [])
            raise BadRowError(message, f"Declare a wider one in {self.table.id}.", code="bad-row") from None

    def _match(self, source: Table) -> dict[str, str]:
        """By column, its name in the source, where the case may differ."""
        matched, names = self._names.get(source.id, (None, {}))
        if matched is not source and matched != source:
            spelled = {name.lower(): name for name in source.names} | {name: name for name in source.names}
            names = {}
            for column in self.table.columns:
                if column.name in self._intake.facts:
                    continue
                if name := spelled.get(column.name) or spelled.get(column.name.lower()):
                    self._require_fit(source, source.column(name), column)
                    names[column.name] = name
                else:
                    self._go_without(source, column)
            self._names[source.id] = source, names
        return names

    def _require_fit(self, source: Table, given: Column, wanted: Column) -> None:
        if not can_fit(given.type, wanted.type):
            message = (
                f'Column "{given.name}" of {source.id} is {given.type}, and is declared as {wanted.type}.'
            )
            raise JobError(message, f"Correct its type in {self.table.id}.", code="type-mismatch")

    def _go_without(self, source: Table, column: Column) -> None:
        message = f'Table {source.id} has no column "{column.name}", which {self.table.id} declares.'
        fix = did_you_mean(column.name, source.names) or f"Its columns are: {', '.join(source.names)}."
        if not (self._intake.may_lack_columns and column.nullable):
            raise JobError(message, fix, code="unknown-column")
        log.warning("%s It is read as NULL. %s", message, fix)

    def _refuse_absent(self, changes: Changes, names: Collection[str]) -> None:
        if names:
            message = f'A change of {changes.table.id} lacks the value of "{min(names)}".'
            fix = f"{changes.table.partial_rows or ''} {self._intake.whole_rows_fix}".strip()
            raise DataError(message, fix or "Have the source send whole old rows.", code="partial-rows")


def refuse_to_replace_part(event: Truncate | CopyBegin | CopyEnd, whole: Table) -> NoReturn:
    """For a table in which rows from several places are mixed."""
    what = "was truncated" if isinstance(event, Truncate) else "is being copied again"
    message = f"A table that feeds {whole.id} {what}, and its rows cannot be told from the others there."
    raise DataError(message, "Empty the targets, and run with --fresh.", code="second-copy")
