"""VALUES, as a source."""

from collections.abc import Iterable, Sequence
from typing import Self

import pyarrow as pa

from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.source import Reader, ReaderState, Source, SourceContext, SourceOptions
from rowtide.core.tables import Table
from rowtide.expressions.expr import Expr
from rowtide.operators.base.computed import Computed


class Values(Source[SourceOptions]):
    options_model = SourceOptions

    def __init__(self, table: Table, rows: Sequence[Sequence[Expr]]) -> None:
        super().__init__(SourceOptions())
        self._table, self._rows = table, rows

    def renewed(self) -> Self:
        return self

    def tables(self, *, connect: bool) -> Sequence[Table]:
        return [self._table]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        return _Reader(self._table, self._rows, bool(state and state.position))


class _Reader(Reader):
    def __init__(self, table: Table, rows: Sequence[Sequence[Expr]], finished: bool) -> None:
        self._table, self._rows = table, rows
        self.finished = self.caught_up = finished

    def read(self) -> Iterable[Event]:
        rows = pa.record_batch(list(map(self._column, zip(*self._rows, strict=True))), self._table.schema)
        events = [] if self.finished else [Changes.inserts(self._table, rows)]
        self.finished = self.caught_up = True
        return [TableAdded(self._table), *events]

    def state(self) -> ReaderState:
        return ReaderState(self.finished)

    def _column(self, cells: Sequence[Expr]) -> pa.Array:
        one_row = Changes.inserts(self._table, pa.RecordBatch.from_pylist([{}], self._table.schema))
        computed = Computed(self._table, {f"row {at}": cell for at, cell in enumerate(cells, 1)})
        return pa.concat_arrays(list(computed(one_row).values()))
