"""Values as the print connector shows them."""

import math
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.expressions.dialects.flink.hash_maps import hash_order
from rowtide.expressions.types import DAY_TIME, YEAR_MONTH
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
        return join("{", _joined(entries, join(keys, "=", items).take(hash_order(entries))), "}")
    if pa.types.is_list(kind):
        return join("[", _joined(values, print_form(values.flatten())), "]")
    if kind in (DAY_TIME, YEAR_MONTH):
        return pa.array(
            [None if each is None else _interval(each) for each in values.to_pylist()], pa.string()
        )
    if pa.types.is_floating(kind):
        return _floats(values)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.replace_substring_regex(as_text(values), r"(T\d\d:\d\d)Z", r"\1:00Z")
    return as_text(values)


def _interval(value: timedelta | pa.MonthDayNano) -> str:
    """As Java's Period or Duration."""
    if not isinstance(value, timedelta):
        return f"P{value.months}M" if value.months else "P0D"
    hours, rest = divmod(abs(value) // timedelta(milliseconds=1), 3_600_000)
    parts = {"H": hours, "M": rest // 60_000, "S": rest % 60_000 / 1000}
    sign = "-" * (value < timedelta())
    return "PT" + ("".join(f"{sign}{amount:.12g}{unit}" for unit, amount in parts.items() if amount) or "0S")


def _joined(lists: pa.Array, texts: pa.Array) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(pc.list_value_length(lists).fill_null(0))]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), ", ")


def _floats(values: pa.Array) -> pa.Array:
    """Arrow writes the same digits as Java wherever neither uses an exponent."""
    size = pc.abs(values)
    is_plain = pc.or_(pc.equal(size, 0), pc.and_(pc.greater_equal(size, 1e-3), pc.less(size, 1e7)))
    is_other = pc.invert(is_plain.fill_null(True))
    plain = pc.replace_substring_regex(values.cast(pa.string()), r"^-?\d+$", r"\0.0")
    texts = pc.replace_with_mask(plain, is_other, as_text(values.filter(is_other)))
    bits = 53 if values.type == pa.float64() else 24
    is_long = pc.and_(pc.greater_equal(size, 2.0**bits), pc.less(size, 2.0**63)).fill_null(False)
    longs = [_whole_float(int(each), bits) for each in values.filter(is_long).to_pylist()]
    return pc.replace_with_mask(texts, is_long, pa.array(longs, pa.string()))


def _whole_float(value: int, bits: int) -> str:
    """Java 17 writes it as a long, less the digits that surely mean nothing. That may be more than needed."""
    dropped = int(max(abs(value).bit_length() - bits - 2, 0) * math.log10(2))
    digits = str((abs(value) + 10**dropped // 2) // 10**dropped)
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:].rstrip('0') or 0}E{len(digits) - 1 + dropped}"
