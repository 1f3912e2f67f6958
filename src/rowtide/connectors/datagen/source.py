"""The source, and its one reader."""

import time
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from rowtide.connectors.datagen.fields import Fields
from rowtide.core.errors import StateError
from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.options import Block, option
from rowtide.core.source import Reader, ReaderState, Source, SourceContext, SourceOptions
from rowtide.core.tables import Table

_VERSION = 1
_BATCH_ROWS = 1 << 15
_PAUSE_S = 0.05


class DatagenOptions(SourceOptions):
    rate: int = option("rows-per-second", default=10_000, ge=1, doc="How fast rows are made.")
    count: int | None = option("number-of-rows", default=None, ge=0, doc="After how many rows it ends.")


class DatagenSource(Source[DatagenOptions]):
    """It ends at `number-of-rows`, or with its shortest sequence."""

    options_model = DatagenOptions

    def __init__(self, options: DatagenOptions, table: Table, rules: Block) -> None:
        """`rules` are the options that begin with `fields.`."""
        super().__init__(options)
        self.table, self.fields = table, Fields(table, rules)
        limits = [*self.fields.sequence_lengths, options.count]
        self.count = min((limit for limit in limits if limit is not None), default=None)

    def renewed(self) -> Self:
        return self

    @property
    def endless(self) -> bool:
        return self.count is None

    def tables(self, *, connect: bool) -> Sequence[Table]:
        return [self.table]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        if state and state.position["version"] > _VERSION:
            raise StateError("The state of datagen was written by a newer release.", "Upgrade Rowtide.")
        return DatagenReader(self, state.position["rows"] if state else 0)


class DatagenReader(Reader):
    def __init__(self, source: DatagenSource, done: int) -> None:
        self._source, self._done, self._first = source, done, done
        self._began: float | None = None

    def read(self) -> Iterable[Event]:
        source = self._source
        if self._began is None:
            self._began = time.monotonic()
            return [TableAdded(source.table)]
        due = self._first + 1 + int((time.monotonic() - self._began + _PAUSE_S) * source.options.rate)
        end = min(due, self._done + _BATCH_ROWS, due if source.count is None else source.count)
        numbers = np.arange(self._done, end)
        self._done += len(numbers)
        self.finished = source.count is not None and self._done >= source.count
        self.caught_up = self.finished or source.count is None
        if end == due and not self.finished:
            time.sleep(_PAUSE_S)
        if not len(numbers):
            return ()
        rows = pa.record_batch([make(numbers) for make in source.fields.makers], source.table.schema)
        return [Changes.inserts(source.table, rows)]

    def state(self) -> ReaderState:
        return ReaderState({"version": _VERSION, "rows": self._done})
