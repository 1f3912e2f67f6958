"""Values in the binary form of COPY, which the server reads in half the time of text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowtide.core.conversion import Family, family

HEADER, TRAILER = memoryview(b"PGCOPY\n\xff\r\n\0" + bytes(8)), memoryview(b"\xff\xff")

_NULL = pa.scalar(b"\xff\xff\xff\xff", pa.large_binary())
_NOTHING = pa.scalar(b"", pa.large_binary())
_DAYS_TO_2000 = 10_957
_NEGATIVE = 0x4000
_MOST_DIGITS, _MOST_SCALE = 18, 16
"""Of a decimal whose parts, in whole groups of four digits, fit 64 bits."""


def can_hold(held: pa.DataType | None) -> bool:
    """`held` is what `types.held_by` gives for a column."""
    if held is None or pa.types.is_list(held):
        return False
    if pa.types.is_decimal(held):
        return bool(held.precision <= _MOST_DIGITS and 0 <= held.scale <= min(held.precision, _MOST_SCALE))
    return True


def fields(values: pa.Array) -> pa.Array:
    """Each value after its length."""
    if family(values.type) in (Family.TEXT, Family.BYTES):
        lengths = np.asarray(pc.binary_length(values).fill_null(0)).astype(">i4")
        packed = pc.binary_join_element_wise(_each_row(lengths), values.cast(pa.large_binary()), _NOTHING)
        return packed.fill_null(_NULL)
    numbers = _numbers(values)
    table = np.empty(
        len(values), [("length", ">i4"), ("value", numbers.dtype.newbyteorder(">"), numbers.shape[1:])]
    )
    table["length"], table["value"] = table.itemsize - 4, numbers
    return pc.if_else(values.is_valid(), _each_row(table), _NULL) if values.null_count else _each_row(table)


def tuples(columns: Sequence[pa.Array]) -> pa.Array:
    count = pa.scalar(len(columns).to_bytes(2), pa.large_binary())
    return pc.binary_join_element_wise(count, *columns, _NOTHING)


def _each_row(table: NDArray[Any]) -> pa.Array:
    offsets = np.arange(len(table) + 1, dtype=np.int64) * table.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(table.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(table), buffers)


def _numbers(values: pa.Array) -> NDArray[Any]:
    match family(values.type):
        case Family.BOOLEAN:
            return np.asarray(values.fill_null(False))
        case Family.DECIMAL:
            return _numerics(values)
        case Family.DATE:
            return _since_2000(values.view(pa.int32()), _DAYS_TO_2000)
        case Family.TIMESTAMP:
            return _since_2000(values.view(pa.int64()), _DAYS_TO_2000 * 86_400 * 10**6)
        case Family.TIME:
            values = values.view(pa.int64())
    return np.asarray(values.fill_null(0))


def _since_2000(since_1970: pa.Array, difference: int) -> NDArray[Any]:
    """A value that would wrap around, or mean `-infinity`, becomes one that the server refuses."""
    ticks = np.asarray(since_1970.fill_null(0))
    return np.asarray(np.maximum(ticks, np.iinfo(ticks.dtype).min + difference + 1) - difference)


def _numerics(values: pa.Array) -> NDArray[np.int16]:
    """Count, weight, sign and scale, and then digits in base 10,000. The server strips the zeros."""
    precision, scale = values.type.precision, values.type.scale
    unscaled = np.asarray(values.view(pa.decimal128(precision, 0)).cast(pa.int64()).fill_null(0))
    before, after = -((scale - precision) // 4), -(-scale // 4)
    whole, fraction = np.divmod(np.abs(unscaled), 10**scale)
    words = np.empty((len(values), 4 + before + after), np.int16)
    words[:, :4] = before + after, before - 1, 0, scale
    words[unscaled < 0, 2] = _NEGATIVE
    for rest, first, count in ((whole, 4, before), (fraction * 10 ** (-scale % 4), 4 + before, after)):
        for place in reversed(range(first, first + count)):
            rest, words[:, place] = np.divmod(rest, 10_000)
    return words
