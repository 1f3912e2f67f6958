"""Links the rows that share a key, oldest first, so that they are found and removed without a scan."""

from collections.abc import Iterator

import numpy as np

from rowtide.core.kernels import kernel, prefetch
from rowtide.state.index import KeyIndex, Slots
from rowtide.state.keys import Keys
from rowtide.state.memory import Array, Ints, Memory

_CHAIN = np.dtype([("first", np.int32), ("last", np.int32), ("size", np.int32)])
_LINK = np.dtype([("chain", np.int32), ("previous", np.int32), ("next", np.int32)])
_LOOK_AHEAD = 12


class Chains:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._index, self._ids = KeyIndex(memory), Slots(memory)
        self._chains, self._links = memory.zeros(1, _CHAIN), memory.zeros(0, _LINK)

    def add(self, slots: Ints, keys: Keys) -> None:
        located = self._index.locate(keys, self._ids.peek(len(keys)))
        self._ids.take(int(located.is_new.sum()))
        self._chains = self._memory.grown(self._chains, self._ids.limit)
        self._links = self._memory.grown(self._links, int(slots.max(initial=0)) + 1)
        _link(slots, located.slots[located.of_row], self._chains, self._links)

    def remove(self, slots: Ints) -> None:
        emptied = np.empty(len(slots), np.int64)
        emptied = emptied[: _unlink(slots, self._chains, self._links, emptied)]
        self._index.remove(emptied)
        self._ids.release(emptied)

    def sizes(self, keys: Keys) -> Ints:
        return self._sizes(self._index.find(keys))

    def members(self, keys: Keys, *, newest: int | None = None) -> tuple[Ints, Ints]:
        ids = self._index.find(keys)
        sizes = self._sizes(ids) if newest is None else np.minimum(self._sizes(ids), newest)
        slots = np.empty(sizes.sum(), np.int64)
        _walk(ids, sizes, self._chains, self._links, slots)
        return np.repeat(np.arange(len(ids)), sizes), slots

    def members_in_parts(self, keys: Keys, limit: int) -> Iterator[tuple[Ints, Ints]]:
        ids = self._index.find(keys)
        owners = np.flatnonzero(ids >= 0)
        ids = ids[owners]
        sizes, start = self._sizes(ids), 0
        ends = np.cumsum(sizes)
        while start < len(ids):
            before = ends[start] - sizes[start]
            end = max(int(np.searchsorted(ends, before + limit, side="right")), start + 1)
            slots = np.empty(ends[end - 1] - before, np.int64)
            _walk_forwards(ids[start:end], sizes[start:end], self._chains, self._links, slots)
            yield np.repeat(owners[start:end], sizes[start:end]), slots
            start = end

    def oldest(self, keys: Keys, counts: Ints | int) -> tuple[Ints, Ints]:
        ids = self._index.find(keys)
        sizes = np.minimum(self._sizes(ids), counts)
        slots = np.empty(sizes.sum(), np.int64)
        _walk_forwards(ids, sizes, self._chains, self._links, slots)
        return np.repeat(np.arange(len(ids)), sizes), slots

    def _sizes(self, ids: Ints) -> Ints:
        return np.where(ids < 0, 0, self._chains["size"][ids]).astype(np.int64)


@kernel
def _link(slots: Ints, ids: Ints, chains: Array, links: Array) -> None:
    for row in range(len(slots)):
        if row + 2 * _LOOK_AHEAD < len(slots):
            prefetch(chains, ids[row + 2 * _LOOK_AHEAD])
            prefetch(links, chains[ids[row + _LOOK_AHEAD]]["last"])
        chain, link = chains[ids[row]], links[slots[row]]
        link["chain"], link["previous"], link["next"] = ids[row], chain["last"] if chain["size"] else -1, -1
        if chain["size"]:
            links[chain["last"]]["next"] = slots[row]
        else:
            chain["first"] = slots[row]
        chain["last"] = slots[row]
        chain["size"] += 1


@kernel
def _unlink(slots: Ints, chains: Array, links: Array, emptied: Ints) -> int:
    count = 0
    for row in range(len(slots)):
        link = links[slots[row]]
        chain = chains[link["chain"]]
        if link["previous"] >= 0:
            links[link["previous"]]["next"] = link["next"]
        else:
            chain["first"] = link["next"]
        if link["next"] >= 0:
            links[link["next"]]["previous"] = link["previous"]
        else:
            chain["last"] = link["previous"]
        chain["size"] -= 1
        if not chain["size"]:
            emptied[count], count = link["chain"], count + 1
    return count


@kernel
def _walk(ids: Ints, sizes: Ints, chains: Array, links: Array, slots: Ints) -> None:
    """From each chain's newest row backwards."""
    end = 0
    for row in range(len(ids)):
        end += sizes[row]
        slot = chains[ids[row]]["last"]
        for back in range(sizes[row]):
            if back:
                slot = links[slot]["previous"]
            slots[end - 1 - back] = slot


@kernel
def _walk_forwards(ids: Ints, sizes: Ints, chains: Array, links: Array, slots: Ints) -> None:
    at = 0
    for row in range(len(ids)):
        if row + _LOOK_AHEAD < len(ids):
            prefetch(chains, ids[row + _LOOK_AHEAD])
        slot = chains[ids[row]]["first"]
        for ahead in range(sizes[row]):
            if ahead:
                slot = links[slot]["next"]
            slots[at], at = slot, at + 1
