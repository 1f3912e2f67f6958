"""The one kind of keyed state: a table of rows, each at a slot that it keeps until it is removed."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.state.chains import Chains
from rowtide.state.columns import Numbers, stored_column
from rowtide.state.index import KeyIndex, Located, Slots
from rowtide.state.keys import encode
from rowtide.state.memory import Array, Ints, Memory
from rowtide.state.timers import Timers

NEVER = (1 << 63) - 1
"""The time of a row that has no timer."""
ARRIVAL, DUE = "$arrival", "$due"


class StateTable:
    """Every call costs what the rows that it names cost, however many others there are.

    With `key`, rows are unique by those columns, and are made by `locate`; without, by `append`.
    With `chain`, the rows that agree in those columns can be listed. With `timed`, each row has a timer.
    A field of fixed width that is not nullable starts at zero and can be changed in place, through
    `numbers`. Other fields start as null. Arguments named `slots` never name one twice, except to `read`.
    """

    def __init__(
        self,
        schema: pa.Schema,
        memory: Memory,
        *,
        key: Sequence[str] | None = None,
        chain: Sequence[str] | None = None,
        timed: bool = False,
    ) -> None:
        self.schema, self._memory = schema, memory
        self._key, self._chain = list(key or ()), list(chain or ())
        own = [ARRIVAL] * (chain is not None) + [DUE] * timed
        self.stored_schema = pa.schema([*schema, *(pa.field(name, pa.int64(), False) for name in own)])
        self._columns = {field.name: stored_column(field, memory) for field in self.stored_schema}
        self._slots, self._arrivals = Slots(memory), 0
        self._index = None if key is None else KeyIndex(memory)
        self._chains = None if chain is None else Chains(memory)
        self._timers = Timers(memory) if timed else None
        self._is_live, self._is_changed = memory.zeros(0, bool), memory.zeros(0, bool)
        self._changed: list[Ints] = []
        self._reserve(1)

    def __len__(self) -> int:
        return len(self._slots)

    def locate(self, rows: pa.RecordBatch) -> Located:
        """Finds each row's key, and makes a row, with only its key and chain set, for each that is new."""
        assert self._index is not None
        located = self._index.locate(encode(rows.select(self._key)), self._slots.peek(len(rows)))
        if located.is_new.any():
            fixed = rows.select(list(dict.fromkeys([*self._key, *self._chain])))
            self._create(located.slots[located.is_new], take(fixed, located.firsts[located.is_new]))
        return located

    def append(self, rows: pa.RecordBatch) -> Ints:
        assert self._index is None
        slots = self._slots.peek(len(rows))
        self._create(slots, rows)
        return slots

    def find(self, keys: pa.RecordBatch) -> Ints:
        """Each key's slot, or -1. `keys` has just the key's columns, in their order, under any names."""
        assert self._index is not None
        return self._index.find(encode(keys))

    def members(self, keys: pa.RecordBatch, *, newest: int | None = None) -> tuple[Ints, Ints]:
        """For every row of each key's chain, oldest first: which of `keys` it belongs to, and its slot."""
        assert self._chains is not None
        return self._chains.members(encode(keys), newest=newest)

    def members_in_parts(self, keys: pa.RecordBatch, limit: int) -> Iterator[tuple[Ints, Ints]]:
        """Like `members`, about `limit` rows at a time. A chain is never split, and no part is empty."""
        assert self._chains is not None
        return self._chains.members_in_parts(encode(keys), limit)

    def oldest(self, keys: pa.RecordBatch, counts: Ints | int) -> tuple[Ints, Ints]:
        """Like `members`, for at most so many of each chain's oldest rows."""
        assert self._chains is not None
        return self._chains.oldest(encode(keys), counts)

    def chain_sizes(self, keys: pa.RecordBatch) -> Ints:
        assert self._chains is not None
        return self._chains.sizes(encode(keys))

    def read(self, slots: Ints, names: Iterable[str] | None = None) -> pa.RecordBatch:
        """The slot -1 gives a row of nulls."""
        wanted = slots >= 0 if slots.min(initial=0) < 0 else None
        names = self.schema.names if names is None else list(names)
        return batch({name: self._columns[name].read(slots, wanted) for name in names}, len(slots))

    def write(self, slots: Ints, rows: pa.RecordBatch) -> None:
        """Sets the columns that `rows` has. Those of the key and the chain stay as they are."""
        self._write(
            slots, rows.drop_columns([n for n in {*self._key, *self._chain} if n in rows.schema.names])
        )
        self.touch(slots)

    def numbers(self, name: str) -> Array:
        """By slot, and good until rows are next made. Whoever changes it calls `touch`."""
        column = self._columns[name]
        assert isinstance(column, Numbers)
        return column.values

    def touch(self, slots: Ints) -> None:
        """Puts rows into the next checkpoint."""
        if len(slots := slots[~self._is_changed[slots]]):
            self._is_changed[slots] = True
            self._changed.append(slots)

    def remove(self, slots: Ints) -> None:
        for part in (self._index, self._chains):
            if part is not None:
                part.remove(slots)
        for column in self._columns.values():
            column.clear(slots)
        self._is_live[slots] = False
        self._slots.release(slots)
        self.touch(slots)

    def schedule(self, slots: Ints, times: Ints | int) -> None:
        """Sets the rows' timers, in place of any that they had. `NEVER` cancels."""
        assert self._timers is not None
        due = self.numbers(DUE)
        due[slots] = times
        self.touch(slots)
        slots = slots[due[slots] != NEVER]
        self._timers.set(slots, due[slots])

    def due(self, now: int) -> Ints:
        """The rows whose timers are at or before `now`, soonest first. Those timers are then over."""
        assert self._timers is not None
        slots, due = self._timers.pop(now), self.numbers(DUE)
        slots = slots[self._is_live[slots] & (due[slots] != NEVER)]
        put_off = slots[due[slots] > now]
        self._timers.set(put_off, due[put_off])
        slots = slots[due[slots] <= now]
        ordered: Ints = slots[np.argsort(due[slots], kind="stable")]
        self.schedule(ordered, NEVER)
        return ordered

    def live(self) -> Ints:
        """Every row. This alone costs what the whole table does."""
        return np.flatnonzero(self._is_live)

    def are_live(self, slots: Ints) -> Mask:
        """A checkpoint may name removed slots beyond all that were loaded from it."""
        return self._is_live.take(slots, mode="clip") & (slots < len(self._is_live))

    def take_changed(self) -> Ints:
        """The slots that were touched or removed since the last call."""
        changed, self._changed = np.concatenate([np.empty(0, np.int64), *self._changed]), []
        self._is_changed[changed] = False
        return changed

    def load(self, parts: Iterable[tuple[Ints | None, pa.RecordBatch]]) -> None:
        """Fills an empty table with stored rows, at the given slots or else at new ones."""
        limit = 0
        for stored_slots, rows in parts:
            slots = np.arange(limit, limit + len(rows)) if stored_slots is None else stored_slots
            limit = max(limit, int(slots.max(initial=-1)) + 1)
            self._reserve(limit)
            self._is_live[slots] = True
            self._write(slots, rows)
            if self._index is not None:
                self._index.locate(encode(rows.select(self._key)), slots)
        self._slots.take(limit)
        self._slots.release(np.flatnonzero(~self._is_live[:limit]))
        slots = self.live()
        if self._timers is not None:
            self.schedule(slots, self.numbers(DUE)[slots])
        if self._chains is not None:
            arrivals = self.numbers(ARRIVAL)[slots]
            self._arrivals = int(arrivals.max(initial=-1)) + 1
            for part in np.array_split(slots[np.argsort(arrivals)], 1 + (len(slots) >> 18)):
                self._chains.add(part, encode(self.read(part, self._chain)))
        self.take_changed()

    def _create(self, slots: Ints, rows: pa.RecordBatch) -> None:
        self._slots.take(len(slots))
        self._reserve(self._slots.limit)
        self._is_live[slots] = True
        self._write(slots, rows)
        self.touch(slots)
        if self._timers is not None:
            self.numbers(DUE)[slots] = NEVER
        if self._chains is not None:
            self.numbers(ARRIVAL)[slots] = np.arange(self._arrivals, self._arrivals + len(slots))
            self._arrivals += len(slots)
            self._chains.add(slots, encode(rows.select(self._chain)))

    def _write(self, slots: Ints, rows: pa.RecordBatch) -> None:
        for name, values in zip(rows.schema.names, rows.columns, strict=True):
            column = self._columns[name]
            column.write(slots, values if values.type == column.type else values.cast(column.type))

    def _reserve(self, size: int) -> None:
        if size > len(self._is_live):
            self._is_live = self._memory.grown(self._is_live, size)
            self._is_changed = self._memory.grown(self._is_changed, size)
            for column in self._columns.values():
                column.reserve(len(self._is_live))


def batch(columns: dict[str, pa.Array], count: int) -> pa.RecordBatch:
    """Unlike Arrow's own, a batch without columns still has its number of rows."""
    return pa.record_batch(columns) if columns else pa.record_batch({"": pa.nulls(count)}).select([])


def take(rows: pa.RecordBatch, indices: Ints) -> pa.RecordBatch:
    return rows.take(indices) if rows.num_columns else batch({}, len(indices))
