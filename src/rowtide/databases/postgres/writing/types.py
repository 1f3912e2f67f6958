"""Types to create columns with, and what existing ones hold. All are spelled as `format_type` has them."""

import re

import pyarrow as pa

from rowtide.core.conversion import Family, family, plain_type
from rowtide.core.tables import Column

_LONGEST_VARCHAR = 10_485_760
_INTEGERS = ((16, "smallint"), (32, "integer"), (64, "bigint"), (65, "numeric(20,0)"))
_PLAIN = {
    Family.BOOLEAN: "boolean",
    Family.BYTES: "bytea",
    Family.DATE: "date",
    Family.DURATION: "interval",
    Family.STRUCT: "jsonb",
    Family.MAP: "jsonb",
}
_HELD = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
    "text": pa.string(),
    "character": pa.string(),
    "character varying": pa.string(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}
_MODIFIER = re.compile(r"\((\d+)(?:,(-?\d+))?\)")


def type_for(column: Column) -> str:
    return column.postgres_type or _type_of(plain_type(column.type), column.length)


def _type_of(kind: pa.DataType, length: int | None) -> str:
    digits = f"({length})" if length is not None and length < 6 else ""
    match family(kind):
        case Family.INTEGER:
            needed = kind.bit_width + pa.types.is_unsigned_integer(kind)
            return next(name for bits, name in _INTEGERS if needed <= bits)
        case Family.FLOAT:
            return "double precision" if kind.bit_width == 64 else "real"
        case Family.DECIMAL:
            return (
                f"numeric({kind.precision},{kind.scale})" if 0 <= kind.scale <= kind.precision else "numeric"
            )
        case Family.TEXT if length and length <= _LONGEST_VARCHAR:
            return f"character varying({length})"
        case Family.TIME:
            return f"time{digits} without time zone"
        case Family.TIMESTAMP:
            return f"timestamp{digits} {'with' if kind.tz else 'without'} time zone"
        case Family.LIST:
            return "jsonb" if kind.value_type.num_fields else f"{_type_of(kind.value_type, None)}[]"
    return _PLAIN.get(family(kind), "text")


def array_type(declared: str) -> str | None:
    """For values on their way into such a column. It has no length, to which a cast would cut them."""
    name = _MODIFIER.sub("", declared)
    if name.startswith("character") and name in _HELD:
        return "text[]"
    return f"{name}[]" if name in _HELD or name in ("numeric", "uuid", "json", "jsonb", "inet") else None


def held_by(declared: str) -> tuple[pa.DataType | None, int | None]:
    """The Arrow type and the length. A type that only the server can read has neither."""
    if declared.endswith("[]"):
        element, length = held_by(declared.removesuffix("[]"))
        return (None, None) if element is None else (pa.list_(element), length)
    name, modifier = _MODIFIER.sub("", declared), _MODIFIER.search(declared)
    if name == "numeric" and modifier and int(modifier[1]) <= 76:
        decimal = pa.decimal128 if int(modifier[1]) <= 38 else pa.decimal256
        return decimal(int(modifier[1]), int(modifier[2] or 0)), None
    has_length = modifier and (name in _HELD or name == "interval")
    return _HELD.get(name), int(modifier[1]) if modifier and has_length else None
