"""The first rows of each window, given once, when it ends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.stateful import Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.changelog import relabelled
from rowtide.operators.streaming.held_rows import key_first, numbered, places_in_runs
from rowtide.operators.streaming.ranking.order import Ordering, SortKey, ranked_table, require_inserts
from rowtide.operators.streaming.windows.arrivals import ORDER, Arrivals
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.index import distinct
from rowtide.state.keyed import State
from rowtide.state.keys import same_rows
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import take


class WindowTopN(StatefulOperator):
    """`partition` includes the window's bounds, and `time` is its last millisecond."""

    def __init__(
        self,
        input: Table,
        partition: Sequence[str],
        order: Sequence[SortKey],
        first: int,
        last: int,
        rank: str | None,
        time: str,
        function: str = "ROW_NUMBER",
        *,
        later_wins: bool = False,
    ) -> None:
        require_inserts(input, "A window top-N")
        partition, self._shares_ranks = list(dict.fromkeys(partition)), function == "RANK"
        table = ranked_table(input, partition, rank, Contents.INSERTS, is_single=first == last)
        table = replace(table, primary_key=input.primary_key) if self._shares_ranks else table
        super().__init__([input], [partition], table)
        self._ordering = Ordering(input, order, later_wins=later_wins)
        self._first, self._last, self._gives_rank, self._time = first, last, rank is not None, time
        self.keeps = f"the first {last} rows of each partition of the open windows"

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        self._rows = state.table("rows", key_first(input, key, ORDER), chain=key, timed=True)
        self._arrivals = Arrivals(self._rows)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes] = inputs
        changes = self.without_late(changes, milliseconds(changes.rows, self._time) <= changes.met_watermarks)
        if changes:
            self._add(numbered(changes.rows, self._arrivals))
        if not len(slots := self._rows.due(tick.watermark)):
            return None
        rows = self._rows.read(slots)
        self._rows.remove(slots)
        order, ranks = self._ranked(distinct(rows.select(list(self.keys[0]))).of_row, rows)
        is_given = ranks >= self._first
        columns = rows.select(self.inputs[0].names).take(order[is_given]).columns
        columns += [pa.array(ranks[is_given])] * self._gives_rank
        return Changes.inserts(self.table, relabelled(self.table, columns))

    def _add(self, rows: pa.RecordBatch) -> None:
        held, keys, columns = self._rows, rows.select(list(self.keys[0])), self._ordering.columns
        partitions = distinct(keys)
        owners, slots = held.members(take(keys, partitions.firsts))
        order, ranks = self._ranked(
            np.concatenate([owners, partitions.of_row]),
            pa.concat_batches([held.read(slots, columns), rows.select(columns)]),
        )
        stays = np.zeros(len(order), bool)
        stays[order] = ranks <= self._last
        held.remove(slots[~stays[: len(slots)]])
        if len(rows := rows.filter(stays[len(slots) :])):
            held.schedule(held.append(rows), milliseconds(rows, self._time))

    def _ranked(self, partitions: Ints, rows: pa.RecordBatch) -> tuple[Ints, Ints]:
        """The rows' positions in order, and the rank of each."""
        order = self._ordering.sort(partitions, rows)
        ranks = places_in_runs(partitions[order]) + 1
        if self._shares_ranks:
            values = rows.select(self._ordering.columns[:-1])
            leads = ranks == 1
            leads[1:] |= ~same_rows(take(values, order[1:]), take(values, order[:-1]))
            ranks -= places_in_runs(np.cumsum(leads))
        return order, ranks
