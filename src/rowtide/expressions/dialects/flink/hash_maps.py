"""The order of Java's HashMap, in which Flink holds most maps, and so lists and prints their entries."""

import math
import struct
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.formats.java_text import as_lists

_WORD = 2**32


def java_hash(kind: pa.DataType, value: Any) -> int:
    """The `hashCode` of a value, as 32 bits without a sign. It is 0 for those that `is_hashed` denies."""
    match value:
        case str():
            return _polynomial(np.frombuffer(value.encode("utf-16-le"), "<u2").tolist())
        case bool():
            return 1231 if value else 1237
        case int() | float():
            bits = value if isinstance(value, int) else _bits(value, kind.bit_width)
            return (bits ^ bits >> 32 if kind.bit_width == 64 else bits) % _WORD
        case Decimal():
            digits = int("".join(map(str, value.as_tuple().digits)))
            code = _polynomial([digits >> shift & _WORD - 1 for shift in (96, 64, 32, 0)])
            return int(31 * (-code if value < 0 else code) + kind.scale) % _WORD
        case date() if pa.types.is_date(kind):
            return (value.year & ~0x7FF) ^ ((value.year << 11) + (value.month << 6) + value.day) % _WORD
    return 0


def is_hashed(kind: pa.DataType) -> bool:
    tests = (pa.types.is_string, pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)
    return any(test(kind) for test in (*tests, pa.types.is_decimal, pa.types.is_date))


def hash_order(entries: pa.Array, code_of: Callable[[pa.DataType, Any], int] = java_hash) -> np.ndarray:
    """Of the flattened lists of entries. A HashMap has 16 buckets, and doubles them when 3/4 are used."""
    keys, owners = entries.flatten().flatten()[0], pc.list_parent_indices(entries).to_numpy()
    if not is_hashed(keys.type):
        return np.arange(len(keys))
    encoded = keys.dictionary_encode()
    distinct = np.array(list(map(partial(code_of, keys.type), encoded.dictionary.to_pylist())), np.int64)
    codes, sizes = distinct[encoded.indices.to_numpy()], np.bincount(owners)[owners]
    buckets = 2 ** np.ceil(np.log2(np.maximum(sizes / 0.75, 16))).astype(np.int64)
    return np.lexsort(((codes ^ codes >> 16) % buckets, owners))


def bucket_of(key: str, expected: int) -> int:
    """In a HashMap that was made just large enough for so many entries."""
    code, buckets = java_hash(pa.string(), key), 1 << (math.ceil(expected / 0.75) - 1).bit_length()
    return (code ^ code >> 16) % buckets


def _has_map(kind: pa.DataType) -> bool:
    return pa.types.is_map(kind) or any(_has_map(kind.field(n).type) for n in range(kind.num_fields))


def as_held(values: pa.Array) -> pa.Array:
    """With the entries of all its maps in the order that they have in Flink, once a format has read them."""
    kind = values.type
    if not _has_map(kind):
        return values
    if pa.types.is_struct(kind):
        fields = list(map(as_held, values.flatten()))
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=values.is_null())
    lists = as_lists(values) if pa.types.is_map(kind) else values
    offsets = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0))).astype(np.int32)
    if not pa.types.is_map(kind):
        return pa.ListArray.from_arrays(offsets, as_held(lists.flatten()), kind, mask=values.is_null())
    keys, items = lists.flatten().take(hash_order(lists, _inner_hash)).flatten()
    return pa.MapArray.from_arrays(offsets, keys, as_held(items), kind, mask=values.is_null())


def _inner_hash(kind: pa.DataType, value: Any) -> int:
    return _murmur(value) if isinstance(value, str) else java_hash(kind, value)


@lru_cache(4096)
def _murmur(text: str) -> int:
    """MurmurHash3 as Flink's own strings have it: each byte after the last whole word counts as a word."""
    data, code = text.encode(), 42
    for word in struct.unpack(f"<{len(data) // 4}i{len(data) % 4}b", data):
        code = _rotated(code ^ _rotated(word * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    code = (code ^ len(data)) % _WORD
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        code = (code ^ code >> shift) * factor % _WORD
    return code


def _rotated(word: int, count: int) -> int:
    return (word % _WORD << count | word % _WORD >> 32 - count) % _WORD


def _polynomial(parts: list[int]) -> int:
    return reduce(lambda code, part: (code * 31 + part) % _WORD, parts, 0)


def _bits(value: float, width: int) -> int:
    return int.from_bytes(struct.pack(">d" if width == 64 else ">f", value))
