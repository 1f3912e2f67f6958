"""Values in a form that DuckDB hashes and joins exactly, whatever their type."""

from __future__ import annotations

import pyarrow as pa

from rowtide.core.conversion import Family, family, may_fit, plain, plain_type
from rowtide.formats.writers.json_lines import as_json
from rowtide.formats.writers.values import as_text


def common_type(written: pa.DataType, held: pa.DataType) -> pa.DataType | None:
    """That in which a column's two sides are compared, if there is one."""
    if family(written) is Family.TIME and family(held) is Family.DURATION:  # MySQL's TIME
        return pa.time64("us")
    return held if may_fit(written, held) else None


def flattened(values: pa.Array) -> pa.Array:
    """DuckDB lacks some temporals and wide decimals, and gives 0 and -1 of a long decimal the same hash."""
    values = plain(values)
    if pa.types.is_null(values.type):
        return values.cast(pa.int8())
    return as_json(values) if pa.types.is_nested(values.type) else values.view(_flat_type(values.type))


def restored(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Undoes `flattened`, for keys that have been through DuckDB."""
    kind = plain_type(kind)
    return values if pa.types.is_nested(kind) else values.cast(_flat_type(kind)).view(kind)


def shown(values: pa.Array) -> list[object]:
    """As JSON has them."""
    kind = family(values.type)
    if kind is Family.BYTES:
        return [each if each is None else f"0x{each.hex()}" for each in values.to_pylist()]
    return list((values if kind in (Family.INTEGER, Family.BOOLEAN) else as_text(values)).to_pylist())


def _flat_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(kind):
        return pa.binary(kind.byte_width)
    if pa.types.is_temporal(kind):
        return pa.int64() if kind.bit_width == 64 else pa.int32()
    return kind
