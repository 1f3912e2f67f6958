"""Gives a source's values the type that a table declares, as Flink's connectors do."""

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import DOES_NOT_FIT, Family, convert, family, first_failure, may_fit, plain
from rowtide.expressions.java.zones import machine_zone, offset_text, zone_of
from rowtide.formats.text_values import BadValueError, TextValues
from rowtide.formats.writers.values import as_text

_NUMBERS = (Family.INTEGER, Family.FLOAT, Family.DECIMAL)
_SPELLING = TextValues(null_text="\0", nested_delimiters=",", coerces=True)
_MILLISECONDS = pa.timestamp("ms", "UTC")


class UnfitValueError(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def can_fit(given: pa.DataType, wanted: pa.DataType) -> bool:
    families = {family(given), family(wanted)}
    return may_fit(given, wanted) or Family.TEXT in families or families == {Family.TIMESTAMP, Family.INTEGER}


def fit(values: pa.Array, wanted: pa.DataType, zone: str | None) -> pa.Array:
    """`zone` relates wall clocks to instants. Raises `UnfitValueError`."""
    if values.type == wanted:
        return values
    faults = (*DOES_NOT_FIT, BadValueError)
    try:
        return _fit(plain(values), wanted, zone)
    except faults:
        row = first_failure(values, lambda part: _fit(plain(part), wanted, zone), faults)
        raise UnfitValueError(row) from None


def _fit(values: pa.Array, wanted: pa.DataType, zone: str | None) -> pa.Array:
    given, target = family(values.type), family(wanted)
    if given is Family.TEXT and target not in (Family.TEXT, Family.BYTES):
        return _SPELLING.column(values, pa.field("", wanted))
    if target is Family.TEXT and not may_fit(values.type, wanted):
        return as_text(values)
    if given in _NUMBERS and target in (Family.FLOAT, Family.BOOLEAN):
        return values.cast(wanted, safe=False)
    if given in (Family.FLOAT, Family.DECIMAL) and target is Family.DECIMAL:
        values = values.cast(wanted) if given is Family.FLOAT else _rounded(values, wanted.scale)
    elif given is Family.INTEGER and target is Family.TIMESTAMP:
        values = _in_zone(values.cast(pa.int64()).view(_MILLISECONDS), wanted, zone)
    elif given is Family.TIMESTAMP and target is Family.INTEGER:
        values = _in_zone(values, _MILLISECONDS, zone).cast(_MILLISECONDS, safe=False).view(pa.int64())
    elif given is Family.TIMESTAMP and target is Family.TIMESTAMP:
        return _in_zone(values, wanted, zone).cast(wanted, safe=values.type.unit != "ns")
    return convert(values, wanted)


def _rounded(values: pa.Array, scale: int) -> pa.Array:
    return pc.round(values, scale, "half_towards_infinity") if scale < values.type.scale else values


def _in_zone(moments: pa.Array, wanted: pa.TimestampType, zone_name: str | None) -> pa.Array:
    if bool(moments.type.tz) == bool(wanted.tz):
        return moments
    zone = zone_of(zone_name) if zone_name else machine_zone()
    name = zone.id if zone.offset is None else offset_text(zone.offset)
    if wanted.tz:
        return pc.assume_timezone(moments, name, ambiguous="earliest", nonexistent="latest")
    return pc.local_timestamp(moments.cast(pa.timestamp(moments.type.unit, name)))
