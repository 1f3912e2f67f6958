"""Arrow arrays as the NumPy arrays that kernels take, and back."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.state.memory import Array, Ints


@cache
def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    """Of a type of fixed width. Dates and times are their integers, and a decimal is opaque."""
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter if kind.byte_width <= 8 else 'V'}{kind.byte_width}")


def validity(values: pa.Array) -> Mask | None:
    """None if no value is null."""
    return np.asarray(values.is_valid()) if values.null_count else None


def fixed_values(values: pa.Array) -> Array:
    """Read-only. What stands in the place of a null is undefined."""
    dtype = dtype_of(values.type)
    if not len(values):
        return np.empty(0, dtype)
    if pa.types.is_boolean(values.type):
        return np.asarray(values.fill_null(False))
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)


def from_fixed(kind: pa.DataType, values: Array, valid: Mask | None = None) -> pa.Array:
    """The reverse of `fixed_values`."""
    data = np.packbits(values, bitorder="little") if pa.types.is_boolean(kind) else values
    data = np.ascontiguousarray(data).view(np.uint8)
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), pa.py_buffer(data)])


def bitmap(valid: Mask | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def byte_spans(values: pa.Array) -> tuple[Array, Ints, Ints]:
    """The bytes of strings, and each one's start and length. A null has no bytes."""
    _, offsets, data = values.buffers()
    bounds = np.zeros(1, np.int64)
    if len(values):
        bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset).astype(np.int64)
    lengths, valid = np.diff(bounds), validity(values)
    content = np.frombuffer(data or b"", np.uint8)
    content.flags.writeable = False  # or each kernel would be compiled for both kinds
    return content, bounds[:-1], lengths if valid is None else lengths * valid


def items_of(values: pa.Array) -> tuple[pa.Array, Ints]:
    """The items of lists, or the entries of maps, and how many each has."""
    if pa.types.is_map(values.type):
        values = values.view(pa.list_(values.type.field(0)))
    return values.flatten(), np.asarray(values.value_lengths().fill_null(0)).astype(np.int64)


def spread(starts: Ints, lengths: Ints) -> Ints:
    """The ranges that begin at `starts`, one after the other."""
    shifts: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return shifts + np.arange(len(shifts))
