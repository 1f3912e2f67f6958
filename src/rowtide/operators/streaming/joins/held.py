"""The rows that a join keeps of one input."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.tables import Table
from rowtide.operators.streaming.joins.pairing import Pairing
from rowtide.state.keyed import State
from rowtide.state.memory import Array, Ints
from rowtide.state.table import StateTable, take

MATCHES = "$matches"
PAIRS_AT_ONCE = 1 << 17
"""So that a key with very many rows costs memory only for the pairs that are in the answer."""


class HeldRows:
    """An input's columns, led by the key, and the `numbers` that the join notes for each row."""

    def __init__(
        self,
        state: State,
        name: str,
        input: Table,
        key: Sequence[str],
        numbers: Sequence[str] = (),
        *,
        chained_by: Sequence[str] | None = (),
        timed: bool = False,
    ) -> None:
        """`chained_by` names the numbers that rows are found by, after the key. With None, they are not."""
        self._names = input.names
        # A column may be compared with two of the other side's.
        stored_key = [f"$key{n}" if each in key[:n] else each for n, each in enumerate(key)]
        self._sources = dict(zip(stored_key, key, strict=True)) | {each: each for each in input.names}
        fields = [input.schema.field(source).with_name(each) for each, source in self._sources.items()]
        fields += [pa.field(each, pa.int64(), nullable=False) for each in numbers]
        chain = None if chained_by is None else [*stored_key, *chained_by]
        self.table: StateTable = state.table(name, pa.schema(fields), chain=chain, timed=timed)

    def add(self, rows: pa.RecordBatch, numbers: Mapping[str, Array] = {}) -> Ints:
        columns = {name: rows.column(source) for name, source in self._sources.items()}
        return self.table.append(pa.record_batch({**columns, **numbers}))

    def read(self, slots: Ints) -> pa.RecordBatch:
        return self.table.read(slots, self._names)

    def candidates(self, keys: pa.RecordBatch, places: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Part by part, pairs of one of the `places` in `keys` and the slot of a row with that key."""
        if len(self.table) and len(places):
            is_all = len(places) == len(keys)
            for owners, slots in self.table.members_in_parts(
                keys if is_all else take(keys, places), PAIRS_AT_ONCE
            ):
                yield owners if is_all else places[owners], slots

    def meeting(self, pairing: Pairing, side: int, rows: pa.RecordBatch, places: Ints, slots: Ints) -> Ints:
        """Which of these candidates meet the condition. `rows` are of `side`, which is not this one."""
        ours = take(rows.select(pairing.tested[side]), places)
        return pairing.meeting(side, ours, self.table.read(slots, pairing.tested[1 - side]))

    def matches(self, pairing: Pairing, side: int, rows: pa.RecordBatch) -> Iterator[tuple[Ints, Ints]]:
        """Like `candidates`, for the pairs that meet all of ON."""
        keys = rows.select(pairing.spec.keys[side])
        for places, slots in self.candidates(keys, np.flatnonzero(pairing.can_match(side, rows))):
            if pairing.spec.condition:
                kept = self.meeting(pairing, side, rows, places, slots)
                places, slots = places[kept], slots[kept]
            yield places, slots

    def count_matches(self, slots: Ints, change: int = 1) -> Ints:
        """`slots` may repeat. Returns each once."""
        slots, counts = np.unique(slots, return_counts=True)
        self.table.numbers(MATCHES)[slots] += change * counts
        self.table.touch(slots)
        return slots
