"""Between changelogs that retract whole rows and those that replace them by key."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.core.errors import DataError
from rowtide.core.events import Changes, Event, Mask, RowKind
from rowtide.core.operator import PlannedOperator
from rowtide.core.stateful import Tick
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.changelog import one_by_one, paired, replacements, signs
from rowtide.operators.streaming.held_rows import Ledger, Shelf, key_first
from rowtide.state.index import Located, distinct
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator
from rowtide.state.table import take


class Normalize(StatefulOperator):
    """Turns upserts into a changelog with whole old rows, in which nothing comes twice.

    Only the key of a `-U` or `-D` counts. A `-U` does nothing unless its update changes the key.
    """

    keeps = "the last row of each key"

    def __init__(self, input: Table) -> None:
        table = replace(input, contents=Contents.CHANGELOG, partial_rows=None, partial_updates=False)
        super().__init__([input], [input.primary_key], table)

    def open(self, state: State) -> None:
        [key] = self.keys
        self._rows = state.table("rows", key_first(self.table, key), key=key, timed=True)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes], held = inputs, self._rows
        if self.ttl:
            held.remove(held.due(tick.now))
        if not changes:
            return None
        located = held.locate(changes.rows)
        slots, lasts = located.slots, located.lasts
        old, new, has = held.read(slots, self.table.names), changes.rows.take(lasts), changes.adds[lasts]
        for name in changes.absent:
            values = self._last_sent(changes, located, name, old.column(name), has)
            new = new.set_column(self.table.names.index(name), name, values)
        held.write(slots, new)
        if self.ttl:
            held.schedule(slots, tick.now + self.ttl)
        held.remove(slots[~has])
        if self.is_timed_below and not changes.absent:
            return one_by_one(self.table, old, ~located.is_new, changes, located.of_row)
        met = None if changes.watermarks is None else changes.watermarks[lasts]
        return replacements(self.table, old, ~located.is_new, new, has, met)

    def _last_sent(
        self, changes: Changes, located: Located, name: str, held: pa.Array, has: Mask
    ) -> pa.Array:
        """For each key, the last value of a column that updates may leave out."""
        of_row, count = located.of_row, len(located.slots)
        ends = ~changes.adds
        ends[:-1] &= (changes.kinds[:-1] != RowKind.UPDATE_BEFORE) | (of_row[:-1] != of_row[1:])
        sent = _last_marked(changes.adds & ~changes.absent[name], of_row, count)
        is_unknown = has & ((sent < _last_marked(ends, of_row, count)) | (located.is_new & (sent < 0)))
        if is_unknown.any():
            raise DataError(
                f"{changes.describe_row(int(located.firsts[is_unknown][0]))}: an update leaves out the value "
                f'of "{name}", and no earlier row with that key is known.',
                self.inputs[0].partial_rows or "Have the source send whole rows.",
                code="partial-rows",
            )
        values = pa.concat_arrays([held, changes.rows.column(name)])
        return values.take(np.where(sent < 0, np.arange(count), count + sent))


class Materialize(StatefulOperator):
    """Shows a keyed sink one of the rows that stand under each of its keys.

    `on_conflict` says which: the newest (DEDUPLICATE), the oldest (NOTHING), or the only one (ERROR).
    """

    def __init__(self, input: Table, key: Sequence[str], on_conflict: str) -> None:
        table = replace(input, primary_key=tuple(key), unique_keys=(), contents=Contents.CHANGELOG)
        super().__init__([input], [key], table)
        self._on_conflict, self._retracts = on_conflict, input.contents is Contents.CHANGELOG
        self.keeps = f"{'every row' if self._retracts else 'one row'} under each key of the sink"

    def open(self, state: State) -> None:
        [input], [key] = self.inputs, self.keys
        self._shelf = Shelf(state, "rows", input, key)
        self._ledger = Ledger(state, input, key, self._shelf)

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes], shelf, expiry = inputs, self._shelf, tick.now + self.ttl if self.ttl else None
        if self.ttl:
            self._ledger.expire(tick.now)
        if not changes:
            return None
        keys = changes.rows.select(list(self.keys[0]))
        firsts = distinct(keys).firsts
        keys = take(keys, firsts)
        before = self._shown(keys)
        old = shelf.table.read(before, self.table.names)
        settled = self._ledger.settle(changes)
        if self._retracts:
            shelf.table.remove(shelf.find(settled.gone))
        shelf.put(settled.added, expiry)
        if self._on_conflict == "ERROR" and (clashes := shelf.table.chain_sizes(keys) > 1).any():
            raise DataError(
                f"{replace(changes, table=self.table).describe_row(int(firsts[clashes][0]))}: "
                "the query gives several rows for this key of the sink.",
                "Give the sink a key that tells them apart, or choose one with ON CONFLICT DO DEDUPLICATE.",
                code="key-conflict",
            )
        after = self._shown(keys)
        shelf.keep_until(after[after >= 0], expiry)  # so that it outlasts the rows that it hides
        if not self._retracts:
            owners, slots = shelf.table.members(keys)
            shelf.table.remove(slots[slots != after[owners]])
        return replacements(
            self.table, old, before >= 0, shelf.table.read(after, self.table.names), after >= 0
        )

    def _shown(self, keys: pa.RecordBatch) -> Ints:
        """For each key, a slot or -1."""
        held, shown = self._shelf.table, np.full(len(keys), -1)
        owners, slots = (
            held.oldest(keys, 1) if self._on_conflict == "NOTHING" else held.members(keys, newest=1)
        )
        shown[owners] = slots
        return shown


class Pair(PlannedOperator):
    """For rows that are unique by `key`: gives each key's net change in a batch, as keyed sinks expect it."""

    def __init__(self, input: Table, key: Sequence[str]) -> None:
        super().__init__(replace(input, primary_key=tuple(key)))

    def process(self, event: Event) -> Iterable[Event]:
        event = replace(event, table=self.table)
        if not isinstance(event, Changes) or event.adds.all():
            return [event]
        changes = paired(self._net(event), self.table.primary_key)
        return [changes] if changes else []

    def _net(self, changes: Changes) -> Changes:
        """Leaves out the rows that came and went, if any key changes more than once."""
        keys = distinct(changes.rows.select(list(self.table.primary_key)))
        if np.bincount(2 * keys.of_row + changes.adds).max() == 1:
            return changes
        alike = distinct(changes.rows)
        balances = np.bincount(alike.of_row, signs(changes))
        kinds = np.where(balances > 0, RowKind.INSERT, RowKind.DELETE).astype(np.uint8)[alike.of_row]
        return replace(changes, kinds=kinds).take(np.sort(alike.lasts[balances != 0]))


def _last_marked(marks: Mask, of_row: Ints, count: int) -> Ints:
    """For each of `count` keys, its last row that is marked, or -1."""
    lasts = np.full(count, -1)
    np.maximum.at(lasts, of_row[marks], np.flatnonzero(marks))
    return lasts
