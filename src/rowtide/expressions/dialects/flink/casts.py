"""CAST and TRY_CAST, and the casts that INSERT makes by itself."""

from dataclasses import replace

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, refusal
from rowtide.expressions.dialects.flink.text_casts import from_text, to_text
from rowtide.expressions.dialects.flink.types import FlinkType, has_clock, type_of, typed
from rowtide.expressions.expr import Expr, call, convert, fail, literal, slots
from rowtide.expressions.java.moments import floor_mod
from rowtide.expressions.library import nested
from rowtide.expressions.library.dates import moment_of, to_instant, wall_clock
from rowtide.expressions.library.numbers import wrapped
from rowtide.expressions.types import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DATE,
    DOUBLE,
    FLOAT,
    INSTANT,
    INT,
    STRING,
    TIME,
    TIMESTAMP,
    digits,
    is_dated,
    is_exact,
    is_number,
    sql_type,
)


def cast(dialect: Dialect, value: Expr, target: FlinkType, lenient: bool = False) -> Expr:
    """Text that is no such value stops the job, or if `lenient` becomes null."""
    source = type_of(value)
    if value.is_null:
        return typed(literal(None, target.arrow), target)
    made: Expr | None
    if source.is_shaped_as(target):
        made = value if _is_same(source, target) else _cast_parts(dialect, value, target, lenient)
        if lenient and made is not value and _has_text(source):  # bad text in one part makes the whole null
            made = call(
                made.type, "CASE WHEN {1} = {2} THEN {0} END", made, _nulls_in(made), _nulls_in(value)
            )
    elif target.arrow in (STRING, BYTES):
        made = _to_data(dialect, value, target)
    elif value.type == STRING:
        made = _parsed(dialect, value, target, lenient)
    else:
        made = _converted(dialect, value, target)
    if made is None:
        is_epoch = any(map(is_number, both := (value.type, target.arrow))) and any(map(has_clock, both))
        fix = "Use UNIX_TIMESTAMP or TO_TIMESTAMP_LTZ." if is_epoch else "Use a function."
        raise refusal(f"{source} cannot be cast to {target}.", fix)
    return typed(made, target)


def assign(dialect: Dialect, value: Expr, target: FlinkType, column: str) -> Expr:
    """For a sink's column."""
    if not _is_assignable(type_of(value), target):
        message = f'The column "{column}" is {target}, but the query gives {type_of(value)}.'
        raise refusal(message, f"Write CAST(... AS {replace(target, nullable=True)}), or change the column.")
    is_data = target.arrow in (STRING, BYTES)
    return cast(dialect, value, FlinkType(target.arrow) if is_data else target)


def _is_assignable(source: FlinkType, target: FlinkType) -> bool:
    old, new = source.arrow, target.arrow
    if source.is_shaped_as(target):
        return all(map(_is_assignable, source.parts, target.parts))
    if pa.types.is_integer(old) and pa.types.is_integer(new):
        return bool(old.bit_width <= new.bit_width)
    if is_number(old) and is_number(new):
        return not pa.types.is_integer(new) and (old, new) != (DOUBLE, FLOAT)
    if pa.types.is_timestamp(old):
        return bool(pa.types.is_timestamp(new) or (old != INSTANT and new in (DATE, TIME)))
    return old in (new, pa.null())


def _is_same(source: FlinkType, target: FlinkType) -> bool:
    if source.arrow != target.arrow or (has_clock(source.arrow) and source.precision > target.precision):
        return False
    if target.arrow in (STRING, BYTES) and target.length not in (None, source.length):
        return False
    return all(map(_is_same, source.parts, target.parts))


def _cast_parts(dialect: Dialect, value: Expr, target: FlinkType, lenient: bool) -> Expr:
    sources, targets = type_of(value).parts, target.parts

    def each_of(items: Expr, index: int) -> Expr:
        return nested.transformed(
            items, lambda item: cast(dialect, typed(item, sources[index]), targets[index], lenient)
        )

    if pa.types.is_list(value.type):
        return each_of(value, 0)
    if pa.types.is_map(value.type):
        return nested.map_of(each_of(nested.keys(value), 0), each_of(nested.values(value), 1))
    fields = [
        cast(dialect, typed(nested.field_at(value, index), source), targets[index], lenient)
        for index, source in enumerate(sources)
    ]
    template = f"CASE WHEN {{0}} IS NOT NULL THEN row({slots(len(fields), start=1)}) END"
    return call(target.arrow, template, value, *fields)


def _has_text(kind: FlinkType) -> bool:
    return kind.arrow == STRING or any(map(_has_text, kind.parts))


def _nulls_in(value: Expr) -> Expr:
    """How many of it and its parts are null."""
    if pa.types.is_struct(value.type):
        fields = [_nulls_in(nested.field_at(value, index)) for index in range(value.type.num_fields)]
        return call(BIGINT, slots(len(fields), " + "), *fields)
    if not pa.types.is_nested(value.type):
        return call(BIGINT, "{0} IS NULL", value)
    items = nested.entries(value) if pa.types.is_map(value.type) else value
    return call(BIGINT, "coalesce(list_sum({0}), 0)", nested.transformed(items, _nulls_in))


def _to_data(dialect: Dialect, value: Expr, target: FlinkType) -> Expr | None:
    size = target.length
    if target.arrow == STRING:
        text = to_text(dialect, value)
        template = "rpad({0}, {1}, ' ')" if target.is_fixed else "left({0}, {1})"
        return text if size is None else call(STRING, template, text, size)
    if value.type not in (STRING, BYTES):
        return None
    data = value if value.type == BYTES else call(BYTES, "encode({0})", value)
    padded = "({0} || repeat(unhex('00'), {1}))" if target.is_fixed else "{0}"
    return data if size is None else call(BYTES, f"{padded}[1:{{1}}]", data, size)


def _parsed(dialect: Dialect, text: Expr, target: FlinkType, lenient: bool) -> Expr | None:
    found = from_text(text, TIMESTAMP if target.arrow == INSTANT else target.arrow)
    if found and has_clock(target.arrow):
        found = _to_temporal(dialect, replace(found, length=9), target)
    if found is None or lenient:
        return found
    refused = fail(found.type, "'", text, f"' cannot be cast to {replace(target, nullable=True)}")
    return call(found.type, "coalesce({0}, CASE WHEN {1} IS NOT NULL THEN {2} END)", found, text, refused)


def _converted(dialect: Dialect, value: Expr, target: FlinkType) -> Expr | None:
    old, new = value.type, target.arrow
    if all(is_dated(each) or has_clock(each) for each in (old, new)):
        return _to_temporal(dialect, value, target)
    if old == new:
        return value
    if new == BOOLEAN:
        return call(BOOLEAN, "{0} <> 0", value) if is_number(old) else None
    if not is_number(new) or not (is_number(old) or old == BOOLEAN):
        return None
    if pa.types.is_integer(new) and old != BOOLEAN:
        return _to_integer(value, new)
    if pa.types.is_decimal(new):
        if is_exact(old) and all(map(int.__le__, digits(old), digits(new))):
            return convert(value, new)
        # A float goes through its text, so that 1.005 rounds as it reads.
        exact = convert(convert(value, DOUBLE), STRING) if pa.types.is_floating(old) else value
        return call(new, f"TRY_CAST({{0}} AS {sql_type(new)})", exact)
    if (old, new) == (DOUBLE, FLOAT):
        return call(new, "coalesce(TRY_CAST({0} AS FLOAT), CAST({0} * 'inf'::DOUBLE AS FLOAT))", value)
    return convert(value, new)


def _to_integer(value: Expr, target: pa.DataType) -> Expr:
    """As Java narrows: a float stops at the ends of a long or an int, and the rest keep their low bits."""
    if pa.types.is_floating(value.type):
        wide = BIGINT if target == BIGINT else INT
        end = 1 << (wide.bit_width - 1)
        beyond = f"CASE WHEN isnan({{0}}) THEN 0 WHEN {{0}} > 0 THEN {end - 1} WHEN {{0}} < 0 THEN {-end} END"
        value = call(wide, f"coalesce(TRY_CAST(trunc({{0}}) AS {sql_type(wide)}), {beyond})", value)
    if pa.types.is_decimal(value.type):
        wide_name = "BIGINT" if digits(value.type)[0] < 18 and target != BIGINT else "HUGEINT"
        return wrapped(target, f"CAST(trunc({{0}}) AS {wide_name})", value)
    if value.type.bit_width <= target.bit_width:
        return literal(value.value, target) if value.is_literal else convert(value, target)
    return wrapped(target, f"(CAST({{0}} AS BIGINT) & {(1 << target.bit_width) - 1})", value)


def _to_temporal(dialect: Dialect, value: Expr, target: FlinkType) -> Expr | None:
    old, new, precision = value.type, target.arrow, type_of(value).precision
    if DATE in (old, new) and any(map(pa.types.is_time, (old, new))):
        return None
    if old != new:
        value = wall_clock(dialect, value)
        if value.type != new and value.type == pa.timestamp("ns"):  # DuckDB would round
            value = call(TIMESTAMP, moment_of(dialect, value).clock, value)
        value = to_instant(dialect, value) if new == INSTANT else convert(value, new)
    return value if DATE in (old, new) or precision <= target.precision else cut(value, target.precision)


def cut(value: Expr, precision: int) -> Expr:
    """A time or a timestamp without the later digits of its second."""
    unit, step = ("ns", 9 - precision) if value.type == pa.timestamp("ns") else ("us", 6 - precision)
    if step <= 0:
        return value
    if pa.types.is_time(value.type):
        return call(value.type, f"{{0}} - to_microseconds(epoch_us({{0}}) % {10**step})", value)
    make = "make_timestamp_ns" if unit == "ns" else "make_timestamp" + "tz" * (value.type == INSTANT)
    ticks = f"epoch_{unit}({{0}})"
    return call(value.type, f"{make}({ticks} - {floor_mod(ticks, 10**step)})", value)
