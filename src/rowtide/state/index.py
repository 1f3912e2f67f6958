"""A hash index from keys to slots, which are small integers that are used again once they are free."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.core.kernels import inlined, kernel, prefetch
from rowtide.state.keys import Keys, encode, hash_words
from rowtide.state.memory import Ints, Memory

# A bucket holds 24 bits of the hash above the place of an entry in the heap. An entry is a word of its
# length and slot, and then the key's words.
_EMPTY, _REMOVED, _FIRST_ENTRY = 0, 1, 2
_PLACE = (1 << 40) - 1
_SLOT = (1 << 32) - 1
_LOOK_AHEAD = 12


@dataclass(frozen=True)
class Located:
    """The distinct keys of a batch, in the order in which they first appear."""

    slots: Ints
    firsts: Ints
    """For each key, its first row."""
    is_new: Mask
    of_row: Ints
    """For each row, which of the keys it has."""

    @property
    def lasts(self) -> Ints:
        """For each key, its last row."""
        lasts = self.firsts.copy()
        np.maximum.at(lasts, self.of_row, np.arange(len(self.of_row)))
        return lasts


class Slots:
    """Hands out the slots of one table."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._free, self._free_count = memory.zeros(0, np.int64), 0
        self.limit = 0
        """No slot at or above it has been in use."""

    def __len__(self) -> int:
        return self.limit - self._free_count

    def peek(self, count: int) -> Ints:
        freed = self._free[max(self._free_count - count, 0) : self._free_count][::-1]
        return np.concatenate([freed, np.arange(self.limit, self.limit + count - len(freed))])

    def take(self, count: int) -> None:
        """The first `count` of those that `peek` gave."""
        reused = min(count, self._free_count)
        self._free_count -= reused
        self.limit += count - reused

    def release(self, slots: Ints) -> None:
        self._free = self._memory.grown(self._free, self._free_count + len(slots))
        self._free[self._free_count : self._free_count + len(slots)] = slots
        self._free_count += len(slots)


class KeyIndex:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._buckets, self._heap = memory.zeros(16, np.int64), memory.zeros(16, np.int64)
        self._bucket_of, self._seen_as = memory.zeros(0, np.int64), memory.zeros(0, np.int32)
        self._heap_end, self._filled, self._live = _FIRST_ENTRY, 0, 0

    def find(self, keys: Keys) -> Ints:
        """Each row's slot, or -1."""
        return self._probe(keys, np.empty(0, np.int64))

    def locate(self, keys: Keys, spare: Ints) -> Located:
        """New keys take the `spare` slots in turn, of which there is one for each row."""
        self._make_room(keys, int(spare.max(initial=0)) + 1)
        before, slot_of_row = self._live, self._probe(keys, spare)
        of_row, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        firsts = firsts[: _number_distinct(slot_of_row, self._seen_as, of_row, firsts)]
        slots, is_new = slot_of_row[firsts], np.zeros(len(firsts), bool)
        is_new[self._seen_as[spare[: self._live - before]]] = True
        return Located(slots, firsts, is_new, of_row)

    def remove(self, slots: Ints) -> None:
        buckets = self._bucket_of[slots]
        self._heap[self._buckets[buckets] & _PLACE] |= _SLOT
        self._buckets[buckets] = _REMOVED
        self._live -= len(slots)

    def _probe(self, keys: Keys, spare: Ints) -> Ints:
        slots = np.empty(len(keys), np.int64)
        table = (self._buckets, self._heap, self._bucket_of, self._heap_end)
        added, self._heap_end = _probe(keys.words, keys.bounds, keys.hashes, spare, slots, *table)
        self._filled += added
        self._live += added
        return slots

    def _make_room(self, keys: Keys, slot_limit: int) -> None:
        self._bucket_of = self._memory.grown(self._bucket_of, slot_limit)
        self._seen_as = self._memory.grown(self._seen_as, slot_limit)
        if 3 * (self._filled + len(keys)) > 2 * len(self._buckets):
            self._buckets = self._memory.zeros(
                1 << (5 * (self._live + len(keys)) // 2).bit_length(), np.int64
            )
            self._heap_end = _rebuild(self._buckets, self._heap, self._bucket_of, self._heap_end)
            self._filled = self._live
        self._heap = self._memory.grown(self._heap, self._heap_end + len(keys) + len(keys.words))


def distinct(rows: pa.RecordBatch) -> Located:
    """Groups the equal rows of one batch. Slots then count from 0."""
    return KeyIndex(Memory()).locate(encode(rows), np.arange(rows.num_rows))


@inlined
def _tag(hashed: int) -> int:
    return hashed >> 32 << 40


@kernel
def _probe(
    words: Ints,
    bounds: Ints,
    hashes: Ints,
    spare: Ints,
    slots: Ints,
    buckets: Ints,
    heap: Ints,
    bucket_of: Ints,
    heap_end: int,
) -> tuple[int, int]:
    """Adds the missing keys if there are `spare` slots. Returns how many, and where the heap now ends."""
    mask, added, count = len(buckets) - 1, 0, len(hashes)
    for row in range(count):
        if row + 2 * _LOOK_AHEAD < count:
            prefetch(buckets, hashes[row + 2 * _LOOK_AHEAD] & mask)
            prefetch(heap, buckets[hashes[row + _LOOK_AHEAD] & mask] & _PLACE)
        start, tag, at = bounds[row], _tag(hashes[row]), hashes[row] & mask
        length, slot = bounds[row + 1] - start, -1
        while buckets[at] != _EMPTY:
            place = buckets[at] & _PLACE
            if buckets[at] ^ place == tag and place != _REMOVED and heap[place] >> 32 == length:
                same = 0
                while same < length and heap[place + 1 + same] == words[start + same]:
                    same += 1
                if same == length:
                    slot = heap[place] & _SLOT
                    break
            at = (at + 1) & mask
        if slot < 0 and len(spare):
            slot, added = spare[added], added + 1
            buckets[at], bucket_of[slot], heap[heap_end] = tag | heap_end, at, length << 32 | slot
            for word in range(length):
                heap[heap_end + 1 + word] = words[start + word]
            heap_end += 1 + length
        slots[row] = slot
    return added, heap_end


@kernel
def _rebuild(buckets: Ints, heap: Ints, bucket_of: Ints, heap_end: int) -> int:
    """Fills empty buckets, and closes the gaps that removed keys left in the heap."""
    mask, read, written = len(buckets) - 1, _FIRST_ENTRY, _FIRST_ENTRY
    while read < heap_end:
        size, slot = 1 + (heap[read] >> 32), heap[read] & _SLOT
        if slot != _SLOT:
            hashed = hash_words(heap, read + 1, read + size)
            at = hashed & mask
            while buckets[at] != _EMPTY:
                at = (at + 1) & mask
            buckets[at], bucket_of[slot] = _tag(hashed) | written, at
            for word in range(size):
                heap[written + word] = heap[read + word]
            written += size
        read += size
    return written


@kernel
def _number_distinct(slots: Ints, seen_as: Ints, of_row: Ints, firsts: Ints) -> int:
    """`seen_as` is never cleared: an entry counts only if it points back at its slot."""
    count = 0
    for row in range(len(slots)):
        if row + _LOOK_AHEAD < len(slots):
            prefetch(seen_as, slots[row + _LOOK_AHEAD])
        number = seen_as[slots[row]]
        if number >= count or slots[firsts[number]] != slots[row]:
            number, count = count, count + 1
            seen_as[slots[row]], firsts[number] = number, row
        of_row[row] = number
    return count
