"""Values as the print connector shows them."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.formats.java_text import as_lists, as_text, join


def print_form(values: pa.Array) -> pa.Array:
    """Null is the text `null`."""
    return pc.if_else(values.is_valid(), _text(values), "null")


def print_rows(rows: pa.RecordBatch) -> pa.Array:
    """The values of each row, with commas between."""
    return pc.binary_join_element_wise(*map(print_form, rows.columns), ", ")


def _text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        return join("+I[", pc.binary_join_element_wise(*map(print_form, values.flatten()), ", "), "]")
    if pa.types.is_map(kind):
        entries = as_lists(values)
        keys, items = map(print_form, entries.flatten().flatten())
        return join("{", _joined(entries, join(keys, "=", items).take(_hash_order(entries))), "}")
    if pa.types.is_list(kind):
        return join("[", _joined(values, print_form(values.flatten())), "]")
    if pa.types.is_floating(kind):
        return _floats(values)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.replace_substring_regex(as_text(values), r"(T\d\d:\d\d)Z", r"\1:00Z")
    return as_text(values)


def java_hash(value: object) -> int:
    """The `hashCode` of a string or an integer, as 32 bits without a sign. Of anything else, 0."""
    if isinstance(value, str):
        units = np.frombuffer(value.encode("utf-16-le"), "<u2").tolist()
        return reduce(lambda code, unit: (code * 31 + unit) % 2**32, units, 0)
    if not isinstance(value, int):
        return 0
    return (value if -(2**31) <= value < 2**31 else value ^ value >> 32) % 2**32


def _hash_order(entries: pa.Array) -> np.ndarray:
    """Flink prints a map from a HashMap, which has 16 buckets and doubles them when 3/4 are used."""
    keys, owners = entries.flatten().flatten()[0], pc.list_parent_indices(entries).to_numpy()
    if pa.types.is_nested(keys.type):
        return np.arange(len(keys))
    encoded = keys.dictionary_encode()
    codes = np.array(list(map(java_hash, encoded.dictionary.to_pylist())), np.int64)[
        encoded.indices.to_numpy()
    ]
    sizes = np.bincount(owners)[owners]
    buckets = 2 ** np.ceil(np.log2(np.maximum(sizes / 0.75, 16))).astype(np.int64)
    return np.lexsort(((codes ^ codes >> 16) % buckets, owners))


def _joined(lists: pa.Array, texts: pa.Array) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(pc.list_value_length(lists).fill_null(0))]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), ", ")


def _floats(values: pa.Array) -> pa.Array:
    """Arrow writes the same digits as Java wherever neither uses an exponent."""
    size = pc.abs(values)
    is_plain = pc.or_(pc.equal(size, 0), pc.and_(pc.greater_equal(size, 1e-3), pc.less(size, 1e7)))
    is_other = pc.invert(is_plain.fill_null(True))
    plain = pc.replace_substring_regex(values.cast(pa.string()), r"^-?\d+$", r"\0.0")
    return pc.replace_with_mask(plain, is_other, as_text(values.filter(is_other)))
