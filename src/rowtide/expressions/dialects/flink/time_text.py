"""Times to and from text and epoch numbers. Patterns are Java's, and patterns and zones must be constants."""

import re
from dataclasses import replace

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.arithmetic import plain
from rowtide.expressions.dialects.flink.casts import cast, cut
from rowtide.expressions.dialects.flink.types import FlinkType, type_of
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, convert, literal
from rowtide.expressions.java.date_parsing import Kind
from rowtide.expressions.java.moments import floor_div
from rowtide.expressions.java.zones import UTC, Zone
from rowtide.expressions.library import dates
from rowtide.expressions.types import BIGINT, DATE, DOUBLE, INSTANT, STRING, TIMESTAMP, is_number

_PLAIN = literal("yyyy-MM-dd HH:mm:ss")
_DEFAULTS = {"MM": ("MLD", "01"), "dd": ("dD", "01"), "HH": ("HhkK", "00")}
_FIRST_SECOND, _LAST_SECOND = -62167219200, 253402300799
"""Of the years 0 to 9999."""


def _read(text: Expr, pattern: str, kind: Kind, zone: Zone = UTC) -> Expr:
    """Null if the text does not fit. A month, a day or an hour that the pattern lacks is the first."""
    letters = set(re.sub("'[^']*'", "", pattern))
    for field, (others, first) in _DEFAULTS.items():
        if not letters & set(others) and (kind, field) != ("date", "HH"):
            text, pattern = call(STRING, "{0} || {1}", text, f" {first}"), f"{pattern} {field}"
    return plain(dates.parsed(text, pattern, kind, lenient=True, zone=zone))


def _read_loosely(text: Expr, pattern: Expr, kind: Kind, zone: Zone = UTC) -> Expr:
    """As SimpleDateFormat, which needs no leading zeros, and stops reading where the pattern ends."""
    written = _written(pattern)
    head = call(STRING, "left({0}, {1})", text, len(written.replace("'", "")))
    unpadded = re.sub(r"(?<![A-Za-z])([MdHhms])\1(?![A-Za-z])", r"\1", written)
    attempts = [_read(*each, kind, zone) for each in ((text, written), (head, written), (text, unpadded))]
    return call(attempts[0].type, "coalesce({0}, {1}, {2})", *attempts)


def _written(pattern: Expr) -> str:
    return dates.known_text(pattern, "date pattern")


def _format(dialect: Dialect, value: Expr, pattern: Expr) -> Expr:
    if value.type == STRING:
        value = cast(dialect, value, FlinkType(TIMESTAMP), lenient=True)
    if not pa.types.is_timestamp(value.type):
        raise refusal(f"DATE_FORMAT needs a timestamp or a string, not {type_of(value)}.", "CAST it.")
    return dates.formatted(dialect, value, pattern)


def _from_unixtime(dialect: Dialect, seconds: Expr, pattern: Expr = _PLAIN) -> Expr:
    return dates.formatted(dialect, dates.from_epoch_seconds(seconds, dates.named_zone(dialect)), pattern)


def _unix_timestamp(dialect: Dialect, text: Expr | None = None, pattern: Expr = _PLAIN) -> Expr:
    if text is None:
        return dates.part(dialect, dialect.call("NOW"), "EPOCH")
    seconds = dates.part(dialect, _read_loosely(text, pattern, "instant", dates.named_zone(dialect)), "EPOCH")
    return call(BIGINT, "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, {2}) END", text, seconds, -(2**63))


def _to_date(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    return (
        _read_loosely(text, pattern, "date")
        if pattern
        else cast(dialect, text, FlinkType(DATE), lenient=True)
    )


def _to_timestamp(dialect: Dialect, text: Expr, pattern: Expr | None = None) -> Expr:
    found = cast(dialect, text, FlinkType(TIMESTAMP, 3), lenient=True)
    if pattern is None:
        return found
    by_pattern = cast(dialect, _read(text, _written(pattern), "timestamp"), FlinkType(TIMESTAMP, 3))
    return replace(call(TIMESTAMP, "coalesce({0}, {1})", by_pattern, found), length=3)


def _to_instant(dialect: Dialect, value: Expr, form: Expr | None = None, zone: Expr | None = None) -> Expr:
    if value.type == STRING:
        pattern = _written(form) if form else "yyyy-MM-dd HH:mm:ss[.SSS]"
        found = _read(value, pattern, "instant", dates.named_zone(dialect, zone or literal("UTC")))
        return replace(found, length=max(pattern.count("S"), 3))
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
    instant = _read_loosely(text, _PLAIN, "instant", dates.named_zone(dialect, source))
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
