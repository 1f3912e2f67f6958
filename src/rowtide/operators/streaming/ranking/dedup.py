"""The first or the last row of each key."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask
from rowtide.core.stateful import BEFORE_TIME, Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.changelog import one_by_one, replacements
from rowtide.operators.streaming.held_rows import key_first
from rowtide.operators.streaming.ranking.order import require_inserts
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.index import Located
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import StateTable

_TIME, _MET = "$time", "$met"


class Deduplicate(StatefulOperator):
    """By `time` and then by arrival, or without a time by arrival alone.

    The first row by time is given once the watermark shows that none can come before it.
    """

    def __init__(self, input: Table, partition: Sequence[str], time: str | None, keeps_last: bool) -> None:
        require_inserts(input, "Deduplication")
        key = tuple(dict.fromkeys(partition))
        contents = Contents.CHANGELOG if keeps_last else Contents.INSERTS
        super().__init__([input], [key], Table(input.id, input.columns, key, contents=contents))
        self._time, self._keeps_last = time, keeps_last
        self.keeps = "the last row of each key" if keeps_last else "each key"
        if time and not keeps_last:
            self.keeps += ", and its first row until the watermark reaches that"

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        if self._keeps_last:
            schema = key_first(input, key, *[_TIME] * bool(self._time))
        else:
            schema = pa.schema(map(input.schema.field, key))
        self._given = state.table("given", schema, key=key, timed=True)
        if self._time and not self._keeps_last:
            self._waiting = state.table("waiting", key_first(input, key, _TIME, _MET), key=key, timed=True)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes] = inputs
        if self.ttl:
            self._given.remove(self._given.due(tick.now))
        if self._time and not self._keeps_last:
            self._hold_earliest(changes, milliseconds(changes.rows, self._time))
            return self._release(tick)
        if not changes:
            return None
        located = self._given.locate(changes.rows)
        if self._keeps_last:
            each = self._each_replacement(changes, located) if self.is_timed_below else None
            net = self._replace(changes, located, tick)
            return net if each is None else each
        self._renew(located.slots[located.is_new], tick)
        return replace(changes.take(located.firsts[located.is_new]), table=self.table)

    def _replace(self, changes: Changes, located: Located, tick: Tick) -> Changes:
        slots, had = located.slots, ~located.is_new
        if self._time:
            times = milliseconds(changes.rows, self._time)
            wins, rows = _contest(self._given, located, times, keeps_last=True)
            slots, had = slots[wins], had[wins]
        else:
            rows = located.lasts
        old, new = self._given.read(slots, self.table.names), changes.rows.take(rows)
        self._given.write(slots, new)
        self._renew(slots, tick)
        met = None if changes.watermarks is None else changes.watermarks[rows]
        return replacements(self.table, old, had, new, np.ones(len(slots), bool), met)

    def _each_replacement(self, changes: Changes, located: Located) -> Changes:
        held, of_row = self._given.read(located.slots, self.table.names), located.of_row
        if self._time:
            before = np.where(located.is_new, BEFORE_TIME, self._given.numbers(_TIME)[located.slots])
            wins = _are_latest_so_far(before, milliseconds(changes.rows, self._time), of_row)
            changes, of_row = changes.filter(wins), of_row[wins]
        return one_by_one(self.table, held, ~located.is_new, changes, of_row)

    def _hold_earliest(self, changes: Changes, times: Ints) -> None:
        is_late = times < changes.met_watermarks
        changes, times, waiting = self.without_late(changes, is_late), times[~is_late], self._waiting
        is_open = self._given.find(changes.rows.select(list(self.keys[0]))) < 0
        if not is_open.any():
            return
        changes, times = changes.filter(is_open), times[is_open]
        located = waiting.locate(changes.rows)
        wins, rows = _contest(waiting, located, times, keeps_last=False)
        slots = located.slots[wins]
        waiting.write(slots, changes.rows.take(rows))
        waiting.numbers(_MET)[slots] = changes.met_watermarks[rows]
        waiting.schedule(slots, times[rows])

    def _release(self, tick: Tick) -> Changes | None:
        if not len(slots := self._waiting.due(tick.watermark)):
            return None
        rows, met = self._waiting.read(slots, self.table.names), self._waiting.numbers(_MET)[slots]
        self._waiting.remove(slots)
        self._renew(self._given.locate(rows).slots, tick)
        return replace(Changes.inserts(self.table, rows), watermarks=met)

    def _renew(self, slots: Ints, tick: Tick) -> None:
        if self.ttl:
            self._given.schedule(slots, tick.now + self.ttl)


def _are_latest_so_far(before: Ints, times: Ints, of_row: Ints) -> Mask:
    """Whether no earlier row of its key has a later time. `before` has each key's time until now."""
    ranks = np.unique(times, return_inverse=True)[1] + of_row.astype(np.int64) * len(times)
    order, highest = np.argsort(of_row, kind="stable"), np.empty_like(ranks)
    highest[order] = np.maximum.accumulate(ranks[order])
    are_latest: Mask = (ranks == highest) & (times >= before[of_row])
    return are_latest


def _contest(held: StateTable, located: Located, times: Ints, *, keeps_last: bool) -> tuple[Ints, Ints]:
    """Which keys have a row that beats the one held, and those rows. Their times are stored."""
    best, stored = np.maximum if keeps_last else np.minimum, held.numbers(_TIME)
    bests, rows = times[located.firsts], located.firsts
    if len(rows) < len(times):
        best.at(bests, located.of_row, times)
        tied = np.flatnonzero(times == bests[located.of_row])
        rows = np.full(len(bests), -1 if keeps_last else len(times))
        best.at(rows, located.of_row[tied], tied)
    is_later = bests >= stored[located.slots]
    wins = np.flatnonzero(located.is_new | (is_later == keeps_last))
    stored[located.slots[wins]] = bests[wins]
    return wins, rows[wins]
