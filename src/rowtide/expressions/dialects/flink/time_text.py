"""Times to and from text and epoch numbers. Patterns are Java's."""

import re
from dataclasses import replace

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.arithmetic import plain
from rowtide.expressions.dialects.flink.casts import cast, cut
from rowtide.expressions.dialects.flink.loose_times import read_clock, read_instant
from rowtide.expressions.dialects.flink.types import FlinkType, type_of
from rowtide.expressions.dialects.flink.varying import varying
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, convert, literal, slots
from rowtide.expressions.java.moments import floor_div
from rowtide.expressions.library import dates
from rowtide.expressions.types import BIGINT, DATE, DOUBLE, INSTANT, STRING, TIMESTAMP, is_number

_PLAIN = literal("yyyy-MM-dd HH:mm:ss")
_DEFAULTS = {"yyyy": ("yuY", "1970"), "MM": ("MLD", "01"), "dd": ("dD", "01"), "HH": ("HhkK", "00")}
_FIRST_SECOND, _LAST_SECOND = -62167219200, 253402300799
"""Of the years 0 to 9999."""


def _read(dialect: Dialect, text: Expr, pattern: str, precision: int) -> Expr:
    """By the pattern, which may lack any field, or else as CAST does. Null if neither fits."""
    letters, filled = set(re.sub("'[^']*'", "", pattern)), text
    if "a" not in letters:  # hh alone does not tell the hour
        letters -= set("hK")
    for field, (others, first) in _DEFAULTS.items():
        if not letters & set(others):
            filled, pattern = call(STRING, "{0} || {1}", filled, f" {first}"), f"{pattern} {field}"
    kind = FlinkType(TIMESTAMP)  # Flink keeps the digits that `precision` has no room for
    by_pattern = cast(dialect, plain(dates.parsed(filled, pattern, "timestamp", lenient=True)), kind)
    by_cast = cast(dialect, call(STRING, "trim({0})", text), kind, lenient=True)
    return replace(call(TIMESTAMP, "coalesce({0}, {1})", by_pattern, by_cast), length=precision)


def _written(pattern: Expr) -> str:
    return dates.known_text(pattern, "date pattern")


def _format(dialect: Dialect, value: Expr, pattern: Expr) -> Expr:
    if value.type == STRING:
        value = read_clock(value, _PLAIN.value)
    if not pa.types.is_timestamp(value.type):
        raise refusal(f"DATE_FORMAT needs a timestamp or a string, not {type_of(value)}.", "CAST it.")
    return dates.formatted(dialect, value, pattern)


def _from_unixtime(dialect: Dialect, seconds: Expr, pattern: Expr = _PLAIN) -> Expr:
    """Here the pattern is SimpleDateFormat's, in which u is the day of the week."""
    instant = dates.from_epoch_seconds(seconds, dates.named_zone(dialect))
    parts = [
        dates.part(dialect, instant, "ISODOW", STRING)
        if piece == "u"
        else dates.formatted(dialect, instant, literal(piece))
        for piece in re.findall("u|(?:'[^']*'|[^u])+", _written(pattern)) or [""]
    ]
    return call(STRING, slots(len(parts), " || "), *parts)


def _unix_timestamp(dialect: Dialect, text: Expr | None = None, pattern: Expr = _PLAIN) -> Expr:
    if text is None:
        return dates.part(dialect, dialect.call("NOW"), "EPOCH")
    seconds = dates.part(dialect, read_instant(text, _written(pattern), dates.named_zone(dialect)), "EPOCH")
    return call(BIGINT, "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, {2}) END", text, seconds, -(2**63))


def _to_date(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    if pattern is None:
        return cast(dialect, text, FlinkType(DATE), lenient=True)
    return convert(read_clock(text, _written(pattern)), DATE)


def _to_timestamp(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    if pattern is None:
        return cast(dialect, text, FlinkType(TIMESTAMP, 3), lenient=True)
    return _read(dialect, text, _written(pattern), 3)


def _to_instant(dialect: Dialect, value: Expr, form: Expr | None = None, zone: Expr | None = None) -> Expr:
    if value.type == STRING:
        there = replace(dialect, zone=dates.named_zone(dialect, zone or literal("UTC")).id)
        if form is None:
            return plain(cast(there, value, FlinkType(INSTANT, 3)))
        clock = _read(dialect, value, _written(form), max(_written(form).count("S"), 3))
        return replace(plain(dates.to_instant(there, clock)), length=clock.length)
    precision = constant(form, "precision") if form else 3
    if not is_number(value.type) or zone or precision not in range(10):
        raise refusal(
            "TO_TIMESTAMP_LTZ needs a string, or a number and a precision from 0 to 9.",
            "Give 0 for seconds, or 3 for milliseconds.",
        )
    is_float, unit = pa.types.is_floating(value.type), 10**precision
    number = convert(value, DOUBLE) if is_float else dialect.cast(value, BIGINT)
    in_range = f"{{0}} BETWEEN {_FIRST_SECOND * unit} AND {(_LAST_SECOND + 1) * unit - 1}"
    ticks = f"{{0}} * {10**6 // unit}" if precision <= 6 else floor_div("{0}", unit // 10**6)
    instant = f"make_timestamptz({f'CAST({ticks} AS BIGINT)' if is_float else ticks})"
    found, digits = call(INSTANT, f"CASE WHEN {in_range} THEN {instant} END", number), max(precision, 3)
    return replace(cut(found, digits) if is_float else found, length=digits)


def _convert_zone(dialect: Dialect, text: Expr, source: Expr, target: Expr) -> Expr:
    instant = read_instant(text, _PLAIN.value, dates.named_zone(dialect, source))
    return dates.formatted(dialect, dates.at_time_zone(dialect, instant, target), _PLAIN)


_READING = "text: string, pattern?: string"

_FUNCTIONS = [
    Function(
        "CONVERT_TZ",
        "text: string, source: string, target: string",
        "Text of the form `yyyy-MM-dd HH:mm:ss`, moved between two zones.",
        _convert_zone,
        True,
    ),
    Function(
        "DATE_FORMAT", "x: any, pattern: string", "A timestamp, or its text, by a pattern.", _format, True
    ),
    Function(
        "FROM_UNIXTIME",
        "seconds: integer, pattern?: string",
        "Seconds since 1970 as text, by default `yyyy-MM-dd HH:mm:ss`.",
        _from_unixtime,
        True,
    ),
    Function("TO_DATE", _READING, "A date, or null if the text does not fit.", _to_date, True),
    Function(
        "TO_TIMESTAMP", _READING, "A TIMESTAMP(3), or null if the text does not fit.", _to_timestamp, True
    ),
    Function(
        "TO_TIMESTAMP_LTZ",
        "value: any, form?: any, zone?: string",
        "An instant. Of a number, `form` is 0 for seconds since 1970, 3 for milliseconds, and so on. "
        "Of a string, it is a pattern, and `zone` is by default UTC.",
        _to_instant,
        True,
    ),
    Function(
        "UNIX_TIMESTAMP",
        "text?: string, pattern?: string",
        "Seconds since 1970, now or of the text. Text that does not fit gives the least BIGINT.",
        _unix_timestamp,
        True,
    ),
]
FUNCTIONS = [
    varying(each, pattern=_PLAIN.value, source="UTC", target="UTC", zone="UTC") for each in _FUNCTIONS
]
