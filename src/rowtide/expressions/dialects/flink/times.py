"""The clock, parts of dates and times, and counting in their units."""

from dataclasses import replace

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.arithmetic import plain, shifted
from rowtide.expressions.dialects.flink.casts import cast, cut
from rowtide.expressions.dialects.flink.intervals import MILLISECONDS_IN, MONTHS_IN
from rowtide.expressions.dialects.flink.text_casts import MONTHS
from rowtide.expressions.dialects.flink.types import FlinkType, type_of
from rowtide.expressions.expr import Expr, call, convert, literal
from rowtide.expressions.library import calendar, dates
from rowtide.expressions.types import BIGINT, DATE, DAY_TIME, INSTANT, INT, TIME, TIMESTAMP, YEAR_MONTH

_MILLISECONDS_IN = {**MILLISECONDS_IN, "MILLISECOND": 1}
_UNITS = (*MONTHS_IN, *_MILLISECONDS_IN)
_FIELDS = (*calendar.DATE_PARTS, *calendar.TIME_PARTS, "EPOCH")
_OWN_PARTS = {"WEEK": "week({0})", "DOW": "dayofweek({0}) + 1"}
_INTERVAL_PARTS = {
    YEAR_MONTH: {"YEAR": f"{MONTHS} // 12", "MONTH": f"{MONTHS} % 12"},
    DAY_TIME: {
        "DAY": "{0} // 86400000",
        "HOUR": "{0} // 3600000 % 24",
        "MINUTE": "{0} // 60000 % 60",
        "SECOND": "{0} // 1000 % 60",
    },
}


def _extract(dialect: Dialect, field: Expr, value: Expr) -> Expr:
    name = dates.known_word(field, "field", _INTERVAL_PARTS.get(value.type, _FIELDS))
    if value.type in _INTERVAL_PARTS:
        return call(BIGINT, _INTERVAL_PARTS[value.type][name], value)
    if value.type == DATE and name in calendar.TIME_PARTS:
        value = convert(value, TIMESTAMP)
    if name == "EPOCH":  # Flink counts on the session's clock, also for an instant
        value = dates.wall_clock(dialect, value)
    found = dates.part(dialect, value, name)
    if name in _OWN_PARTS:
        return call(BIGINT, _OWN_PARTS[name].format(dates.moment_of(dialect, value).clock), value)
    return found


def _added(dialect: Dialect, value: Expr, amount: Expr, unit: str) -> Expr:
    size, base = (MONTHS_IN[unit], "MONTH") if unit in MONTHS_IN else (_MILLISECONDS_IN[unit], "MILLISECOND")
    return shifted(dialect, value, call(BIGINT, "{0} * {1}", amount, size), base)


def _add(dialect: Dialect, unit: Expr, amount: Expr, value: Expr) -> Expr:
    name = dates.known_word(unit, "unit", _UNITS)
    if value.type == DATE and name in calendar.TIME_PARTS:
        value = convert(value, TIMESTAMP)
    return _added(dialect, value, amount, name)


def _difference(dialect: Dialect, unit: Expr, start: Expr, end: Expr) -> Expr:
    name, in_utc = dates.known_word(unit, "unit", _UNITS), replace(dialect, zone="UTC")
    if (start.type == INSTANT) != (end.type == INSTANT):
        raise refusal(
            f"TIMESTAMPDIFF cannot compare {type_of(start)} with {type_of(end)}.", "CAST one of them."
        )
    if name == "MILLISECOND":  # Flink counts whole seconds
        return dialect.call("*", _difference(dialect, literal("SECOND"), start, end), literal(1000))
    if name not in MONTHS_IN:
        return dialect.cast(dates.difference(in_utc, start, end, name, by_date=False), INT)
    start, end = (in_utc.cast(each, TIMESTAMP) for each in (start, end))

    def months(early: str, late: str) -> str:
        count = f"CAST(date_diff('month', {early}, {late}) AS INT)"
        return f"({count} - CAST({early} + to_months({count}) > {late} AS INT))"

    # Flink counts between the dates, and takes one off for an earlier time of day, also when going back.
    days = [convert(each, DATE) for each in (start, end)]
    count = call(INT, f"if({{0}} <= {{1}}, {months('{0}', '{1}')}, -{months('{1}', '{0}')})", *days)
    moved = call(TIMESTAMP, "{0} + to_months({1})", start, count)
    is_short = "CAST({1} AS DATE) = CAST({2} AS DATE) AND epoch_ms({1}) > epoch_ms({2})"
    return call(INT, f"({{0}} - CAST({is_short} AS INT)) // {MONTHS_IN[name]}", count, moved, end)


def rounded_to_unit(dialect: Dialect, value: Expr, unit: Expr, *, is_up: bool) -> Expr:
    """Weeks begin on Sunday."""
    name, kind = dates.known_word(unit, "unit", _UNITS), type_of(value)
    if not pa.types.is_temporal(value.type) or value.type in _INTERVAL_PARTS:
        raise refusal(f"{kind} cannot be rounded to a {name}.", "CAST it to a TIMESTAMP.")
    clock = dates.wall_clock(dialect, value) if value.type in (DATE, INSTANT) else value
    if name in (*MONTHS_IN, "WEEK"):  # the time of day does not count
        clock = dates.truncate(dialect, clock, "DAY")
    if name == "WEEK":
        start = call(TIMESTAMP, "{0} - to_days(CAST(dayofweek({0}) AS INT))", clock)
    else:
        start = dates.truncate(dialect, clock, name)
    if is_up:
        start = _added(dialect, start, call(BIGINT, "{0} > {1}", clock, start), name)
    return cast(dialect, replace(start, length=0), kind)


def _now() -> Expr:
    return replace(cut(call(INSTANT, "now()", volatile=True), 3), length=3)


def _current(names: str, result: FlinkType, doc: str) -> Function:
    return Function(names, "", doc, lambda dialect: plain(cast(dialect, _now(), result)), True)


def _part(name: str, field: str, doc: str) -> Function:
    return Function(name, "x: temporal", doc, lambda dialect, x: _extract(dialect, literal(field), x), True)


FUNCTIONS = [
    _current("CURRENT_DATE", FlinkType(DATE), "Today."),
    _current("CURRENT_TIME LOCALTIME", FlinkType(TIME, 0), "The time of day."),
    _current(
        "CURRENT_TIMESTAMP NOW CURRENT_ROW_TIMESTAMP PROCTIME",
        FlinkType(INSTANT, 3),
        "The present instant, read once for a batch of rows.",
    ),
    _part("DAYOFMONTH", "DAY", "From 1 to 31."),
    _part("DAYOFWEEK", "DOW", "From 1 for Sunday to 7 for Saturday."),
    _part("DAYOFYEAR", "DOY", "From 1 to 366."),
    Function(
        "EXTRACT",
        "field: string, x: temporal",
        f"Written `EXTRACT(field FROM x)`, with one of {', '.join(_FIELDS)}.",
        _extract,
        True,
    ),
    _part("HOUR", "HOUR", "From 0 to 23."),
    _current("LOCALTIMESTAMP", FlinkType(TIMESTAMP, 3), "The present date and time of day."),
    _part("MINUTE", "MINUTE", "From 0 to 59."),
    _part("MONTH", "MONTH", "From 1 to 12."),
    _part("QUARTER", "QUARTER", "From 1 to 4."),
    _part("SECOND", "SECOND", "From 0 to 59."),
    Function(
        "TIMESTAMPADD",
        "unit: string, amount: integer, x: temporal",
        f"Adds one of {', '.join(_UNITS)}, written without quotes.",
        _add,
        True,
    ),
    Function(
        "TIMESTAMPDIFF",
        "unit: string, start: temporal, end: temporal",
        "`end` minus `start`, in whole units of TIMESTAMPADD.",
        _difference,
        True,
    ),
    _part("WEEK", "WEEK", "The ISO week, from 1 to 53."),
    _part("YEAR", "YEAR", "The year."),
]
