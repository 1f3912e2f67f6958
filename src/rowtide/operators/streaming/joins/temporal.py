"""The join of each row with the version of a table that stood at the row's time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rowtide.core.errors import JobError
from rowtide.core.events import Changes, RowKind
from rowtide.core.stateful import Tick
from rowtide.core.tables import Table
from rowtide.operators.streaming.changelog import signs
from rowtide.operators.streaming.joins.kinds import LEFT, RIGHT, JoinSpec, joined_table, require_inner_or_left
from rowtide.operators.streaming.joins.pairing import Pairing
from rowtide.operators.streaming.joins.versions import Versions
from rowtide.operators.streaming.joins.waiting import Waiting
from rowtide.state.index import distinct
from rowtide.state.keyed import State
from rowtide.state.keys import same_rows
from rowtide.state.operator import StatefulOperator


class TemporalJoin(StatefulOperator):
    """A left row waits until the watermark has reached its time, and then meets the newest version that is
    not after it. Of the versions behind the watermark only the newest is kept, so that is all that a late
    row can meet.

    Every row that the right side adds is a version, so it must come as it happened, and not netted.
    """

    keeps = "the newest version of each row, and what is ahead of the watermark"

    def __init__(self, left: Table, right: Table, spec: JoinSpec, left_time: str, right_time: str) -> None:
        require_inner_or_left("A temporal join", spec)
        if not right.primary_key or not set(right.primary_key) <= set(spec.right_key):
            raise JobError(
                f"A temporal join must compare the whole primary key of {right.id}.",
                "Declare a primary key, and give each of its columns an equality in ON.",
                code="bad-sql",
            )
        right = replace(right, primary_key=tuple(dict.fromkeys(right.primary_key)))
        left_key = [spec.left_key[spec.right_key.index(name)] for name in right.primary_key]
        table = joined_table(left, right, spec, left.contents)
        super().__init__([left, right], [left_key, right.primary_key], table)
        self._spec, self._times = spec, (left_time, right_time)

    def open(self, state: State) -> None:
        self._pairing = Pairing(self.inputs, self._spec, self.table)
        self._left, self._right = (
            Waiting(state, *each)
            for each in zip(("left", "right"), self.inputs, self.keys, self._times, strict=True)
        )
        self._versions = Versions(state, self.inputs[RIGHT], self.ttl)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        left, right = inputs
        self._versions.expire(tick.now)
        for waiting, changes, key in zip(
            (self._left, self._right), (left, self._as_versions(right)), self.keys, strict=True
        ):
            if changes:
                waiting.add(changes)
                self._versions.keep(changes.rows.select(key), tick.now)
        asking, news = self._left.due(tick.watermark), self._right.due(tick.watermark)
        if not (asking.changes or news.changes):
            return None
        rows = asking.changes.rows
        places, versions = self._versions.advance(news, asking, rows.select(self.keys[LEFT]), tick.now)
        is_equal = self._pairing.can_match(LEFT, rows)[places]
        if len(self._spec.left_key) > len(self.keys[LEFT]):
            is_equal &= same_rows(
                rows.select(self._spec.left_key).take(places), versions.select(self._spec.right_key)
            )
        places, joined = self._pairing.each_left(rows, places[is_equal], versions.filter(is_equal))
        return _net(replace(asking.changes.take(places), table=self.table, rows=joined))

    def _as_versions(self, changes: Changes) -> Changes:
        """The first half of an update is left out. Any other retraction ends a version, at its own time."""
        if changes.adds.all():
            return changes
        keys, kinds, is_half = (
            changes.rows.select(self.keys[RIGHT]),
            changes.kinds,
            np.zeros(len(changes), bool),
        )
        is_half[:-1] = (kinds[:-1] == RowKind.UPDATE_BEFORE) & (kinds[1:] == RowKind.UPDATE_AFTER)
        is_half[:-1] &= same_rows(keys[:-1], keys[1:])
        return changes.filter(~is_half)


def _net(changes: Changes) -> Changes:
    if changes.adds.all():
        return changes
    equals = distinct(changes.rows)
    weights = np.bincount(equals.of_row, signs(changes)).astype(np.int64)
    order = np.argsort(weights > 0, kind="stable")
    places = np.repeat(order, np.abs(weights[order]))
    kinds = np.where(weights[places] > 0, RowKind.INSERT, RowKind.DELETE).astype(np.uint8)
    return replace(changes.take(equals.firsts[places]), kinds=kinds)
