"""Times to and from text and epoch numbers. Patterns are Java's, and patterns and zones must be constants."""

from dataclasses import replace

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.arithmetic import plain
from rowtide.expressions.dialects.flink.casts import cast, cut
from rowtide.expressions.dialects.flink.types import FlinkType, type_of
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, convert, literal
from rowtide.expressions.java.date_parsing import Kind
from rowtide.expressions.java.zones import UTC, Zone
from rowtide.expressions.library import dates
from rowtide.expressions.types import BIGINT, DATE, INSTANT, STRING, TIMESTAMP, is_number
from rowtide.formats.java_dates import Field, parse_full_pattern

_PLAIN = literal("yyyy-MM-dd HH:mm:ss")
_FIRST_SECOND, _LAST_SECOND = -62167219200, 253402300799
"""Of the years 0 to 9999."""


def _read(text: Expr, pattern: Expr, kind: Kind, zone: Zone = UTC) -> Expr:
    """Null if the text does not fit. A pattern without a time of day gives midnight."""
    written = dates.known_text(pattern, "date pattern")
    if kind != "date" and not set(_letters(written)) & set("HhkK"):
        text, written = call(STRING, "{0} || ' 00'", text), f"{written} HH"
    return plain(dates.parsed(text, written, kind, lenient=True, zone=zone))


def _letters(pattern: str) -> str:
    try:
        return "".join(piece.letter for piece in parse_full_pattern(pattern) if isinstance(piece, Field))
    except ValueError:
        return "H"  # the fault is named when the pattern is used


def _read_start(text: Expr, pattern: Expr, zone: Zone) -> Expr:
    """As SimpleDateFormat, which stops reading where the pattern ends."""
    whole = _read(text, pattern, "instant", zone)
    head = call(
        STRING, "left({0}, {1})", text, len(pattern.value.replace("'", "")) if pattern.is_literal else 0
    )
    return call(INSTANT, "coalesce({0}, {1})", whole, _read(head, pattern, "instant", zone))


def _format(dialect: Dialect, value: Expr, pattern: Expr) -> Expr:
    if value.type in (STRING, DATE):
        value = cast(dialect, value, FlinkType(TIMESTAMP), lenient=True)
    if not pa.types.is_timestamp(value.type):
        raise refusal(f"DATE_FORMAT needs a timestamp or a string, not {type_of(value)}.", "CAST it.")
    return dates.formatted(dialect, value, pattern)


def _from_unixtime(dialect: Dialect, seconds: Expr, pattern: Expr = _PLAIN) -> Expr:
    return dates.formatted(dialect, dates.from_epoch_seconds(seconds, dates.named_zone(dialect)), pattern)


def _unix_timestamp(dialect: Dialect, text: Expr | None = None, pattern: Expr = _PLAIN) -> Expr:
    if text is None:
        return dates.part(dialect, dialect.call("NOW"), "EPOCH")
    seconds = dates.part(dialect, _read_start(text, pattern, dates.named_zone(dialect)), "EPOCH")
    return call(BIGINT, "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, {2}) END", text, seconds, -(2**63))


def _to_date(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    return _read(text, pattern, "date") if pattern else cast(dialect, text, FlinkType(DATE), lenient=True)


def _to_timestamp(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    found = cast(dialect, text, FlinkType(TIMESTAMP, 3), lenient=True)
    if pattern is None:
        return found
    by_pattern = cast(dialect, _read(text, pattern, "timestamp"), FlinkType(TIMESTAMP, 3))
    return replace(call(TIMESTAMP, "coalesce({0}, {1})", by_pattern, found), length=3)


def _to_instant(dialect: Dialect, value: Expr, form: Expr | None = None, zone: Expr | None = None) -> Expr:
    if value.type == STRING:
        found = cut(
            _read(value, form or _PLAIN, "instant", dates.named_zone(dialect, zone or literal("UTC"))), 3
        )
        return replace(found, length=3)
    precision = constant(form, "precision") if form else 3
    if not is_number(value.type) or zone or precision not in (0, 3):
        raise refusal(
            "TO_TIMESTAMP_LTZ needs a string, or a number and a precision.",
            "Give a precision of 0 for seconds, or 3 for milliseconds.",
        )
    unit = 10**precision
    number = convert(value, BIGINT) if pa.types.is_integer(value.type) else value
    in_range = f"{{0}} BETWEEN {_FIRST_SECOND * unit} AND {_LAST_SECOND * unit + unit - 1}"
    instant = f"make_timestamptz(CAST(trunc({{0}} * {1000 // unit}) AS BIGINT) * 1000)"
    return replace(call(INSTANT, f"CASE WHEN {in_range} THEN {instant} END", number), length=3)


def _convert_zone(dialect: Dialect, text: Expr, source: Expr, target: Expr) -> Expr:
    instant = _read_start(text, _PLAIN, dates.named_zone(dialect, source))
    return dates.formatted(dialect, dates.at_time_zone(dialect, instant, target), _PLAIN)


_READING = "text: string, pattern?: string"

FUNCTIONS = [
    Function(
        "CONVERT_TZ",
        "text: string, from: string, to: string",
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
        "An instant. Of a number, `form` is 0 for seconds since 1970 or 3 for milliseconds. "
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
