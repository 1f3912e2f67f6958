"""Columns of any type, whose values can be read and overwritten by slot."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa

from rowtide.core.errors import DataError
from rowtide.core.events import Mask
from rowtide.core.kernels import Bytes, kernel, prefetch
from rowtide.state import buffers
from rowtide.state.memory import Array, Ints, Memory

_GARBAGE_ALLOWED = 1 << 16
_LOOK_AHEAD = 16


class StoredColumn(ABC):
    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        self.type, self._memory = kind, memory
        self._valid = memory.zeros(0, bool)

    def reserve(self, size: int) -> None:
        self._valid = self._memory.grown(self._valid, size)

    def write(self, slots: Ints, values: pa.Array) -> None:
        """No slot is named twice."""
        valid = buffers.validity(values)
        self._valid[slots] = True if valid is None else valid

    def clear(self, slots: Ints) -> None:
        self._valid[slots] = False

    def read(self, slots: Ints, wanted: Mask | None = None) -> pa.Array:
        """Null where `wanted` is false."""
        valid = self._valid.take(slots)
        return self._assemble(slots, valid if wanted is None else valid & wanted)

    @abstractmethod
    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array: ...


def stored_column(field: pa.Field, memory: Memory) -> StoredColumn:
    kind = field.type
    if pa.types.is_null(kind):
        return _Nulls(kind, memory)
    if pa.types.is_struct(kind):
        return _Structs(kind, memory)
    if pa.types.is_nested(kind):
        return _Lists(kind, memory)
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return _Strings(kind, memory)
    return Fixed(kind, memory) if field.nullable else Numbers(kind, memory)


class _Nulls(StoredColumn):
    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array:
        return pa.nulls(len(slots))


class Fixed(StoredColumn):
    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        super().__init__(kind, memory)
        self.values = memory.zeros(0, buffers.dtype_of(kind))

    def reserve(self, size: int) -> None:
        super().reserve(size)
        self.values = self._memory.grown(self.values, size)

    def write(self, slots: Ints, values: pa.Array) -> None:
        super().write(slots, values)
        self.values[slots] = buffers.fixed_values(values)

    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array:
        return buffers.from_fixed(self.type, self.values.take(slots), valid)


class Numbers(Fixed):
    """Never null, and zero until written, so that `values` can be changed in place."""

    def reserve(self, size: int) -> None:
        self.values = self._memory.grown(self.values, size)

    def write(self, slots: Ints, values: pa.Array) -> None:
        self.values[slots] = buffers.fixed_values(values)

    def clear(self, slots: Ints) -> None:
        self.values[slots] = np.zeros(1, self.values.dtype)

    def read(self, slots: Ints, wanted: Mask | None = None) -> pa.Array:
        return buffers.from_fixed(self.type, self.values.take(slots), wanted)


class _Structs(StoredColumn):
    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        super().__init__(kind, memory)
        self._members = [stored_column(field.with_nullable(True), memory) for field in kind]

    def reserve(self, size: int) -> None:
        super().reserve(size)
        for member in self._members:
            member.reserve(size)

    def write(self, slots: Ints, values: pa.Array) -> None:
        super().write(slots, values)
        for member, part in zip(self._members, values.flatten(), strict=True):
            member.write(slots, part)

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        for member in self._members:
            member.clear(slots)

    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array:
        members = [member.read(slots, valid) for member in self._members]
        return pa.Array.from_buffers(self.type, len(slots), [buffers.bitmap(valid)], children=members)


class _Spans(StoredColumn):
    """Each value is a run of items in a heap, which is packed once half of it is garbage."""

    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        super().__init__(kind, memory)
        self._starts, self._lengths = memory.zeros(0, np.int64), memory.zeros(0, np.int32)
        self._end = self._garbage = 0

    def reserve(self, size: int) -> None:
        super().reserve(size)
        self._starts = self._memory.grown(self._starts, size)
        self._lengths = self._memory.grown(self._lengths, size)

    def clear(self, slots: Ints) -> None:
        super().clear(slots)
        self._garbage += int(self._lengths[slots].sum())
        self._lengths[slots] = 0

    def write(self, slots: Ints, values: pa.Array) -> None:
        self.clear(slots)
        if self._garbage > max(self._end // 2, len(self._starts), _GARBAGE_ALLOWED):
            kept = np.flatnonzero(self._lengths)
            starts, lengths = self._starts[kept], self._lengths[kept].astype(np.int64)
            self._pack(starts, lengths)
            self._end = self._garbage = 0
            self._place(kept, lengths)
        super().write(slots, values)
        self._place(slots, self._append(values))

    def _place(self, slots: Ints, lengths: Ints) -> None:
        self._starts[slots], self._lengths[slots] = self._end + np.cumsum(lengths) - lengths, lengths
        self._end += int(lengths.sum())

    def _spans(self, slots: Ints, valid: Mask) -> tuple[Ints, Ints, pa.Buffer]:
        """Starts, lengths, and Arrow's offsets."""
        lengths, offsets = (
            self._lengths.take(slots).astype(np.int64) * valid,
            np.zeros(len(slots) + 1, np.int64),
        )
        np.cumsum(lengths, out=offsets[1:])
        if offsets[-1] >= 1 << 31:
            raise DataError(
                "One step of a query gives more than 2 GiB in one column.",
                "Select fewer or smaller values, or join on a key that matches fewer rows.",
            )
        return self._starts.take(slots), lengths, pa.py_buffer(offsets.astype(np.int32))

    @abstractmethod
    def _append(self, values: pa.Array) -> Ints:
        """Puts their items at the end of the heap, and returns how many each has."""

    @abstractmethod
    def _pack(self, starts: Ints, lengths: Ints) -> None:
        """Replaces the heap by one that holds just these runs."""


class _Strings(_Spans):
    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        super().__init__(kind, memory)
        self._heap = memory.zeros(0, np.uint8)

    def _append(self, values: pa.Array) -> Ints:
        data, starts, lengths = buffers.byte_spans(values)
        size = int(lengths.sum())
        self._heap = self._memory.grown(self._heap, self._end + size)
        if size and not values.null_count:  # so the values lie end to end
            self._heap[self._end : self._end + size] = data[starts[0] : starts[0] + size]
        else:
            _gather(data, starts, lengths, self._heap[self._end :])
        return lengths

    def _pack(self, starts: Ints, lengths: Ints) -> None:
        self._heap = self._copied(starts, lengths, self._memory.zeros(int(lengths.sum()), np.uint8))

    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array:
        starts, lengths, offsets = self._spans(slots, valid)
        data = pa.py_buffer(self._copied(starts, lengths, np.empty(lengths.sum(), np.uint8)))
        return pa.Array.from_buffers(self.type, len(slots), [buffers.bitmap(valid), offsets, data])

    def _copied(self, starts: Ints, lengths: Ints, out: Array) -> Array:
        heap = self._heap.view()
        heap.flags.writeable = False
        _gather(heap, starts, lengths, out)
        return out


class _Lists(_Spans):
    """Maps too, as lists of entries."""

    def __init__(self, kind: pa.DataType, memory: Memory) -> None:
        super().__init__(kind, memory)
        self._item = kind.field(0).with_nullable(True)
        self._items = stored_column(self._item, memory)

    def _append(self, values: pa.Array) -> Ints:
        items, counts = buffers.items_of(values)
        self._put(items, self._end)
        return counts

    def _pack(self, starts: Ints, lengths: Ints) -> None:
        items = self._items.read(buffers.spread(starts, lengths))
        self._items = stored_column(self._item, self._memory)
        self._put(items, 0)

    def _put(self, items: pa.Array, start: int) -> None:
        self._items.reserve(start + len(items))
        self._items.write(np.arange(start, start + len(items)), items)

    def _assemble(self, slots: Ints, valid: Mask) -> pa.Array:
        starts, lengths, offsets = self._spans(slots, valid)
        items = self._items.read(buffers.spread(starts, lengths))
        return pa.Array.from_buffers(
            self.type, len(slots), [buffers.bitmap(valid), offsets], children=[items]
        )


@kernel
def _gather(data: Bytes, starts: Ints, lengths: Ints, out: Bytes) -> None:
    at = 0
    for run in range(len(starts)):
        if run + _LOOK_AHEAD < len(starts):
            prefetch(data, starts[run + _LOOK_AHEAD])
        start = starts[run]
        for offset in range(lengths[run]):
            out[at + offset] = data[start + offset]
        at += lengths[run]
