"""Arithmetic and rounding with Java's results."""

from typing import Literal

import pyarrow as pa

from rowtide.expressions.expr import Expr, call, convert, fail
from rowtide.expressions.types import BIGINT, DOUBLE, MAX_PRECISION, digits

Rounding = Literal["half-up", "down", "ceiling", "floor"]


def wrapped(result: pa.DataType, template: str, *arguments: Expr) -> Expr:
    """The low bits of a wider integer, as Java's overflow leaves them."""
    half = 1 << (result.bit_width - 1)
    return call(result, f"(({template} + {half}) & {2 * half - 1}) - {half}", *arguments)


def integer_arithmetic(operator: str, result: pa.DataType, left: Expr, right: Expr) -> Expr:
    wide = "HUGEINT" if result == BIGINT else "BIGINT"
    if operator in "/%" and right.is_literal and (right.value or 0) > 0:  # cannot overflow
        return call(result, f"{{0}} {operator.replace('/', '//')} {{1}}", left, right)
    if operator in "/%":
        return wrapped(
            result, f"(CAST({{0}} AS {wide}) {operator.replace('/', '//')} {{1}})", left, divisor(right)
        )
    return wrapped(result, f"(CAST({{0}} AS {wide}) {operator} {{1}})", left, right)


def float_arithmetic(operator: str, result: pa.DataType, left: Expr, right: Expr) -> Expr:
    return call(result, f"{{0}} {operator} {{1}}", convert(left, result), convert(right, result))


def divisor(value: Expr) -> Expr:
    if value.is_literal and value.value:
        return value
    return call(
        value.type, "CASE WHEN {0} = 0 THEN {1} ELSE {0} END", value, fail(value.type, "division by zero")
    )


def negated(value: Expr) -> Expr:
    if pa.types.is_integer(value.type):
        return wrapped(value.type, "-CAST({0} AS HUGEINT)", value)
    return call(value.type, "-{0}", value)


def positive(function: str, value: Expr) -> Expr:
    refused = fail(DOUBLE, f"{function} needs a positive number, not ", value)
    return call(DOUBLE, "CASE WHEN {0} <= 0 THEN {1} ELSE {0} END", value, refused)


def rounded(value: Expr, places: Expr, rounding: Rounding) -> Expr:
    """To `places` digits after the point, in the value's own type, or a decimal with one more digit."""
    if pa.types.is_floating(value.type):
        return convert(_rounded_double(convert(value, DOUBLE), places, rounding), value.type)
    whole, scale = digits(value.type)
    result = pa.decimal128(min(whole + scale + 1, MAX_PRECISION), scale)
    wide = convert(value, result)
    # The step is 10 to the -places. One that the type cannot hold is beyond every value.
    step = call(result, f"'1e' || least(greatest(-{{0}}, {-scale}), {result.precision - scale - 1})", places)
    away = {
        "half-up": "abs({0} % {1}) >= {1} - abs({0} % {1})",
        "down": "false",
        "ceiling": "{0} % {1} > 0",
        "floor": "{0} % {1} < 0",
    }[rounding]
    template = (
        f"{{0}} - {{0}} % {{1}} + CASE WHEN NOT ({away}) THEN 0 WHEN {{0}} < 0 THEN -{{1}} ELSE {{1}} END"
    )
    exact = call(result, f"CASE WHEN {{2}} IS NOT NULL THEN {template} END", wide, step, places)
    return convert(exact, value.type) if pa.types.is_integer(value.type) else exact


def _rounded_double(value: Expr, places: Expr, rounding: Rounding) -> Expr:
    """Rounds the digits that the double prints as, so 1.005 gives 1.01.

    A quotient of two whole doubles is the double nearest that decimal, so comparing with it is exact.
    """
    up, down = (call(DOUBLE, f"pow(10, least(greatest({sign}{{0}}, 0), 300))", places) for sign in "+-")
    scaled = "abs({0}) * {1} / {2}"
    near = f"round({scaled})"
    toward_zero = f"{near} - CAST({near} * {{2}} / {{1}} > abs({{0}}) AS INTEGER)"
    from_zero = f"{near} + CAST({near} * {{2}} / {{1}} < abs({{0}}) AS INTEGER)"
    below = f"floor({scaled})"
    steps = {
        "half-up": f"{below} + CAST(abs({{0}}) >= ({below} + 0.5) * {{2}} / {{1}} AS INTEGER)",
        "down": toward_zero,
        "ceiling": f"CASE WHEN {{0}} < 0 THEN {toward_zero} ELSE {from_zero} END",
        "floor": f"CASE WHEN {{0}} < 0 THEN {from_zero} ELSE {toward_zero} END",
    }[rounding]
    return call(
        DOUBLE,
        f"CASE WHEN {{3}} IS NULL THEN NULL WHEN {scaled} < {2**52} "
        f"THEN sign({{0}}) * ({steps}) * {{2}} / {{1}} + 0.0 ELSE {{0}} END",
        *(value, up, down, places),
    )
