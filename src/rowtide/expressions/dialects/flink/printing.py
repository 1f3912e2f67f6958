"""Values as the print connector shows them."""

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
        return join("{", _joined(entries, join(keys, "=", items)), "}")
    if pa.types.is_list(kind):
        return join("[", _joined(values, print_form(values.flatten())), "]")
    if pa.types.is_floating(kind):
        return _floats(values)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.replace_substring_regex(as_text(values), r"(T\d\d:\d\d)Z", r"\1:00Z")
    return as_text(values)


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
