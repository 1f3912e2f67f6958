"""Values as PostgreSQL reads them, a whole column at a time. Null stays null."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import Family, family
from rowtide.databases.writing.statements import bytes_and_offsets, hexadecimal, joined
from rowtide.formats.writers.json_lines import as_json
from rowtide.formats.writers.values import as_text, join_items

_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ARRAY_ESCAPES = {"\\": "\\\\", '"': '\\"', "'": "''"}
_DAYS_OF_YEARS_1_TO_9999 = (-719_162, 2_932_896)
_DAYS_IN_400_YEARS = 146_097
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def text_of(values: pa.Array, *, is_json: bool = False) -> pa.Array:
    kind = family(values.type)
    if kind in (Family.STRUCT, Family.MAP) or (kind is Family.LIST and is_json):
        return pc.if_else(values.is_valid(), as_json(values), None)
    if kind is Family.LIST:
        return joined("{", join_items(values, _elements, ","), "}")
    if kind is Family.BYTES:
        return joined("\\x", hexadecimal(values))
    if kind in (Family.DATE, Family.TIMESTAMP):
        return _moments(values)
    return values if kind is Family.TEXT else as_text(values)


def copy_lines(columns: Sequence[pa.Array]) -> pa.Array:
    fields = (_escaped(column).fill_null("\\N") for column in columns)
    return joined(joined(*fields, separator="\t"), "\n")


def array_literal(texts: pa.Array) -> str:
    items = joined('"', _escaped(texts, _ARRAY_ESCAPES), '",').fill_null("NULL,")
    return f"'{{{bytes_and_offsets(items)[0][:-1].tobytes().decode()}}}'"


def _escaped(texts: pa.Array, escapes: Mapping[str, str] = _COPY_ESCAPES) -> pa.Array:
    data, _ = bytes_and_offsets(texts := texts.cast(pa.large_string()))
    for character, escape in escapes.items():
        if (data == ord(character)).any():
            texts = pc.replace_substring(texts, character, escape)
    return texts


def _elements(items: pa.Array) -> pa.Array:
    escaped = pc.replace_substring(pc.replace_substring(text_of(items), "\\", "\\\\"), '"', '\\"')
    return joined('"', escaped, '"').fill_null("NULL").cast(pa.string())


def _moments(values: pa.Array) -> pa.Array:
    """The calendar repeats, so a far year is written as a near one, and its number then put right."""
    is_date = pa.types.is_date(values.type)
    values = values.cast(pa.date32()) if is_date else values
    integer, day = (pa.int32(), 1) if is_date else (pa.int64(), 86_400 * _TICKS_A_SECOND[values.type.unit])
    ticks = np.asarray(values.view(integer).fill_null(0))
    first, last = _DAYS_OF_YEARS_1_TO_9999
    if not len(ticks) or first <= int(ticks.min()) // day <= int(ticks.max()) // day <= last:
        return as_text(values)
    cycles, rest = np.divmod(ticks, _DAYS_IN_400_YEARS * day)
    near = pa.array(rest, integer, mask=np.asarray(values.is_null())).view(values.type)
    text = as_text(near)
    years = np.asarray(pc.binary_slice(text.view(pa.binary()), 0, 4).cast(pa.int64()).fill_null(0))
    years = years + 400 * cycles
    numbers = pc.ascii_lpad(pa.array(np.where(years > 0, years, 1 - years)).cast(pa.string()), 4, "0")
    return joined(numbers, pc.utf8_slice_codeunits(text, 4), pc.if_else(years > 0, "", " BC"))
