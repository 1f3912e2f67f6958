"""Decides which rows of two sides belong together, and lays them side by side."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask
from rowtide.core.tables import Table
from rowtide.expressions.evaluator import POSITIONS
from rowtide.operators.base.computed import Computed
from rowtide.operators.streaming.joins.kinds import LEFT, JoinKind, JoinSpec
from rowtide.state.memory import Ints


class Pairing:
    """For one thread at a time."""

    def __init__(self, inputs: Sequence[Table], spec: JoinSpec, output: Table) -> None:
        self.spec, self._output = spec, output
        used = spec.condition.columns if spec.condition else frozenset()
        self.tested = [[name for name in table.names if name in used] for table in inputs]
        """By side, the columns that the condition reads."""
        columns = (
            table.column(name) for table, names in zip(inputs, self.tested, strict=True) for name in names
        )
        self._tested = Table(output.id, tuple(columns))
        self._test = Computed(self._tested, {}, spec.condition) if spec.condition else None

    def can_match(self, side: int, rows: pa.RecordBatch) -> Mask:
        """Which rows have no NULL in the key, other than where NULL equals NULL."""
        key, can = self.spec.keys[side], np.ones(len(rows), bool)
        for name, is_safe in zip(key, self.spec.null_safe or [False] * len(key), strict=True):
            if not is_safe and rows.column(name).null_count:
                can &= np.asarray(rows.column(name).is_valid())
        return can

    def meeting(self, side: int, ours: pa.RecordBatch, theirs: pa.RecordBatch) -> Ints:
        """The places of the pairs that meet the condition. `ours` are the rows of `side`."""
        if self._test is None or not len(ours):
            return np.arange(len(ours))
        left, right = (ours, theirs) if side == LEFT else (theirs, ours)
        rows = left.select(self.tested[0])
        for name in self.tested[1]:
            rows = rows.append_column(name, right.column(name))
        return np.asarray(self._test(Changes.inserts(self._tested, rows))[POSITIONS])

    def pairs(self, side: int, ours: pa.RecordBatch, theirs: pa.RecordBatch) -> pa.RecordBatch:
        left, right = (ours, theirs) if side == LEFT else (theirs, ours)
        return pa.record_batch([*left.columns, *right.columns], self._output.schema)

    def stand_alone(self, matches: Ints) -> Mask:
        """Of a side that the join gives alone: which rows it gives, by how many matches they have."""
        return matches > 0 if self.spec.kind is JoinKind.SEMI else matches <= 0

    def alone(self, side: int, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Padded with NULL, if the answer has the other side's columns."""
        kinds, width = self._output.schema.types, rows.num_columns
        padding = [pa.nulls(len(rows), kind) for kind in (kinds[width:] if side == LEFT else kinds[:-width])]
        columns = [*rows.columns, *padding] if side == LEFT else [*padding, *rows.columns]
        return pa.record_batch(columns, self._output.schema)

    def each_left(
        self, left: pa.RecordBatch, places: Ints, right: pa.RecordBatch
    ) -> tuple[Ints, pa.RecordBatch]:
        """An INNER or LEFT join, where row i of `right` has the key of row `places[i]` of `left`.

        Returns the answer, in the order of `left`, and which row of `left` each of its rows has.
        """
        picks = np.arange(len(places))
        if self._test is not None and len(places):
            picks = self.meeting(LEFT, left.take(places), right)
            places = places[picks]
        if self.spec.kind is JoinKind.LEFT:
            unmatched = np.flatnonzero(np.bincount(places, minlength=len(left)) == 0)
            at = np.searchsorted(places, unmatched)
            places, picks = np.insert(places, at, unmatched), np.insert(picks, at, -1)
        return places, self.pairs(LEFT, left.take(places), right.take(pa.array(picks, mask=picks < 0)))
