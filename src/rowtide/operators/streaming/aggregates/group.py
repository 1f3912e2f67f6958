"""GROUP BY without a window."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.kernels import kernel
from rowtide.core.stateful import Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.aggregates.accumulator import beside
from rowtide.operators.streaming.aggregates.calls import Aggregate, result_columns
from rowtide.operators.streaming.aggregates.groups import Groups, accumulator_for
from rowtide.operators.streaming.changelog import replacements, signs
from rowtide.state.index import Located
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import take


class GroupAggregate(StatefulOperator):
    """Gives a group's key and then its aggregates, whenever a step has changed them."""

    def __init__(self, input: Table, key: Sequence[str], aggregates: Sequence[Aggregate]) -> None:
        self._retracts = input.contents is Contents.CHANGELOG
        columns = (*map(input.column, key), *result_columns(input, aggregates))
        contents = Contents.CHANGELOG if aggregates or self._retracts else Contents.INSERTS
        super().__init__([input], [key], Table(input.id, columns, tuple(key), contents=contents))
        self._aggregates = tuple(aggregates)
        self.keeps = "the aggregates of each group" if aggregates else "each distinct row"

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        accumulators = [accumulator_for(input, call, retracts=self._retracts) for call in self._aggregates]
        self._groups = Groups(state, pa.schema(map(input.schema.field, key)), accumulators)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes], groups = inputs, self._groups
        if self.ttl:
            groups.remove(groups.table.due(tick.now))
        if not len(changes):
            return None
        located = groups.table.locate(changes.rows)
        keys, had = groups.home.keys(located.slots), ~located.is_new
        old = beside(keys, groups.results(located.slots))
        slots = self._add(changes, located)
        has = groups.sizes[slots] > 0
        new = beside(keys, groups.results(slots))
        if self.ttl:
            groups.table.schedule(slots, tick.now + self.ttl)
        groups.remove(slots[~has])
        return replacements(self.table, old, had, new, has)

    def _add(self, changes: Changes, located: Located) -> Ints:
        """Returns where the groups are now."""
        groups, rows = self._groups, changes.rows
        if changes.adds.all():
            groups.add(located, rows, None)
            return located.slots
        weights, emptied_at = signs(changes), np.full(len(located.slots), -1)
        _find_emptyings(located.of_row, weights, groups.sizes[located.slots], emptied_at)
        if (emptied_at >= 0).any():  # those groups start afresh, with the rows that come after
            groups.remove(located.slots[emptied_at >= 0])
            slots = groups.table.locate(take(rows, located.firsts)).slots
            later = np.flatnonzero(np.arange(len(rows)) > emptied_at[located.of_row])
            located = Located(slots, located.firsts, located.is_new, located.of_row[later])
            rows, weights = take(rows, later), weights[later]
        groups.add(located, rows, weights)
        return located.slots


@kernel
def _find_emptyings(of_row: Ints, weights: Ints, sizes: Ints, emptied_at: Ints) -> None:
    """For each group, the last row that leaves it with none. A retraction from an empty one is such a row."""
    for row in range(len(of_row)):
        group = of_row[row]
        sizes[group] = max(sizes[group] + weights[row], 0)
        if sizes[group] == 0:
            emptied_at[group] = row
