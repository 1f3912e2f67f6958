"""Arithmetic on numbers, and on times and intervals."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.text_casts import MONTHS
from rowtide.expressions.dialects.flink.types import common_type, has_clock, type_name, type_of
from rowtide.expressions.expr import Expr, call, convert, literal
from rowtide.expressions.library import dates
from rowtide.expressions.library.decimals import decimal_arithmetic
from rowtide.expressions.library.numbers import float_arithmetic, integer_arithmetic, negated
from rowtide.expressions.types import (
    BIGINT,
    DATE,
    DAY_TIME,
    MAX_PRECISION,
    YEAR_MONTH,
    digits,
    is_number,
)

_INTERVALS = (DAY_TIME, YEAR_MONTH)
_LEAST_SCALE = 6


def decimal_result(operator: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    (left_whole, left_scale), (right_whole, right_scale) = digits(left), digits(right)
    if operator == "*":
        whole, scale = left_whole + right_whole + 1, left_scale + right_scale
    elif operator == "/":
        whole, scale = left_whole + right_scale, max(_LEAST_SCALE, left_scale + right_whole + right_scale + 1)
    elif operator == "%":
        if not left_scale and not right_scale:
            return right
        whole, scale = min(left_whole, right_whole), max(left_scale, right_scale)
    else:
        whole, scale = max(left_whole, right_whole) + 1, max(left_scale, right_scale)
    if whole + scale > MAX_PRECISION:
        return pa.decimal128(MAX_PRECISION, max(MAX_PRECISION - whole, min(scale, _LEAST_SCALE)))
    return pa.decimal128(whole + scale, scale)


def arithmetic(operator: str, dialect: Dialect, left: Expr, right: Expr | None = None) -> Expr:
    if right is None:
        if not is_number(left.type) and left.type not in _INTERVALS:
            raise refusal(f"{type_of(left)} cannot be negated.", "CAST it to a number.")
        return negated(left)
    if pa.types.is_null(left.type) or pa.types.is_null(right.type):
        return literal(None, right.type if pa.types.is_null(left.type) else left.type)
    if is_number(left.type) and is_number(right.type):
        return _on_numbers(operator, dialect, left, right)
    found = _with_interval(operator, dialect, left, right) if right.type in _INTERVALS else None
    if found is None and left.type in _INTERVALS:
        found = _scaled(operator, left, right) or (
            _with_interval(operator, dialect, right, left) if operator == "+" else None
        )
    if found is None:
        fix = "Use TIMESTAMPDIFF or an INTERVAL." if pa.types.is_temporal(left.type) else "CAST one of them."
        raise refusal(f"There is no {type_of(left)} {operator} {type_of(right)}.", fix)
    return found


def _on_numbers(operator: str, dialect: Dialect, left: Expr, right: Expr) -> Expr:
    result = common_type([type_of(left), type_of(right)]).arrow
    if pa.types.is_floating(result):
        if operator == "%":
            raise refusal(f"There is no remainder of a {type_name(result)}.", "CAST it to a DECIMAL.")
        return float_arithmetic(operator, result, dialect.cast(left, result), dialect.cast(right, result))
    if pa.types.is_integer(result):
        found = integer_arithmetic(operator, result, left, right)
        return convert(found, right.type) if operator == "%" else found
    result = decimal_result(operator, left.type, right.type)
    exact = pa.decimal128(sum(digits(result)), digits(result)[1])
    return dialect.cast(decimal_arithmetic(operator, exact, left, right, lenient=True), result)


def _amount(interval: Expr) -> Expr:
    """In months or milliseconds."""
    if interval.is_literal:
        return literal(interval.value, BIGINT)
    return call(BIGINT, MONTHS if interval.type == YEAR_MONTH else "{0}", interval)


def _interval(kind: pa.DataType, template: str, *arguments: Expr) -> Expr:
    return call(kind, f"to_months(CAST({template} AS INT))" if kind == YEAR_MONTH else template, *arguments)


def _scaled(operator: str, interval: Expr, factor: Expr) -> Expr | None:
    if operator not in "*/" or not is_number(factor.type):
        return None
    return _interval(interval.type, f"trunc({{0}} {operator} {{1}})", _amount(interval), factor)


def _with_interval(operator: str, dialect: Dialect, value: Expr, interval: Expr) -> Expr | None:
    if operator not in "+-":
        return _scaled(operator, interval, value) if operator == "*" else None
    if value.type == interval.type:
        return _interval(value.type, f"{{0}} {operator} {{1}}", _amount(value), _amount(interval))
    if value.type != DATE and not has_clock(value.type):
        return None
    amount = call(BIGINT, f"{operator}{{0}}", _amount(interval))
    return shifted(dialect, value, amount, "MONTH" if interval.type == YEAR_MONTH else "MILLISECOND")


def shifted(dialect: Dialect, value: Expr, amount: Expr, unit: str) -> Expr:
    """By months or milliseconds. An instant's months are those of UTC, and a date moves by whole days."""
    if value.type == DATE and unit != "MONTH":
        return call(DATE, "{0} + CAST({1} // 86400000 AS INT)", value, amount)
    if pa.types.is_time(value.type) and unit == "MONTH":
        return value
    moved = dates.add(replace(dialect, zone="UTC"), plain(value), amount, unit)
    return replace(plain(moved), length=value.length)


def plain(value: Expr) -> Expr:
    """Without a zone of its own, so that it is read in the session's."""
    return Expr(**{name: each for name, each in vars(value).items() if name != "zone"})


OPERATORS = [
    *(Function(symbol, "left: any, right: any", "", partial(arithmetic, symbol), True) for symbol in "+*/%"),
    Function("-", "left: any, right?: any", "", partial(arithmetic, "-"), True),
]
