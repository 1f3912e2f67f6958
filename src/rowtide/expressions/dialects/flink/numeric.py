"""Numeric functions. Outside its domain a function gives NaN or an infinity, as Java's do."""

from functools import partial

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal, sql
from rowtide.expressions.dialects.flink import random_numbers
from rowtide.expressions.dialects.flink.arithmetic import arithmetic
from rowtide.expressions.dialects.flink.times import rounded_to_unit
from rowtide.expressions.dialects.flink.types import type_of
from rowtide.expressions.expr import Expr, call, literal
from rowtide.expressions.library.numbers import Rounding, rounded, wrapped
from rowtide.expressions.types import DOUBLE, MAX_PRECISION, STRING, digits, is_number

_NO_PLACES = literal(0)
_NAN = "'NaN'::DOUBLE"


def _abs(value: Expr) -> Expr:
    if pa.types.is_integer(value.type):
        return wrapped(value.type, "abs(CAST({0} AS HUGEINT))", value)
    return call(value.type, "abs({0})", value)


def _sign(value: Expr) -> Expr:
    is_float = pa.types.is_floating(value.type)
    return call(value.type, "if(isnan({0}) OR {0} = 0, {0}, sign({0}))" if is_float else "sign({0})", value)


def _whole(function: str, dialect: Dialect, value: Expr, unit: Expr | None = None) -> Expr:
    if unit:
        return rounded_to_unit(dialect, value, unit, is_up=function == "ceil")
    if not is_number(value.type):
        message = f"{function.upper()} needs a number, not {type_of(value)}."
        raise refusal(message, f"For a time, write {function.upper()}(x TO HOUR).")
    if pa.types.is_integer(value.type):
        return value
    result = pa.decimal128(value.type.precision, 0) if pa.types.is_decimal(value.type) else value.type
    return call(result, f"{function}({{0}})", value)


def _round(rounding: Rounding, dialect: Dialect, value: Expr, places: Expr = _NO_PLACES) -> Expr:
    if not pa.types.is_decimal(value.type) or places.value is None:
        return dialect.cast(rounded(value, places, rounding), value.type)
    whole, scale = digits(value.type)
    if places.value >= scale:
        return value
    kept = max(places.value, 0)
    result = pa.decimal128(min(whole + kept + 1, MAX_PRECISION), kept)
    if places.value < 0:
        return dialect.cast(rounded(value, places, rounding), result)
    return call(result, f"trunc({{0}}, {kept})" if rounding == "down" else "{0}", value)


def _logarithm(function: str, value: Expr) -> Expr:
    template = (
        f"CASE WHEN {{0}} < 0 THEN {_NAN} WHEN {{0}} = 0 THEN '-inf'::DOUBLE ELSE {function}({{0}}) END"
    )
    return call(DOUBLE, template, value)


def _log(first: Expr, second: Expr | None = None) -> Expr:
    if second is None:
        return _logarithm("ln", first)
    return call(DOUBLE, "{1} / {0}", _logarithm("ln", first), _logarithm("ln", second))


def _hex(value: Expr) -> Expr:
    if value.type != STRING and not pa.types.is_integer(value.type):
        raise refusal(f"HEX needs an integer or a string, not {type_of(value)}.", "CAST it.")
    return call(STRING, "hex({0})" if value.type == STRING else "hex(CAST({0} AS BIGINT))", value)


def _plain(name: str, doc: str, outside: str = "", template: str = "") -> Function:
    template = template or f"{name.lower()}({{0}})"
    guarded = f"CASE WHEN {outside} THEN {_NAN} ELSE {template} END" if outside else template
    return Function(name, "x: double", doc, sql(DOUBLE, guarded))


_ROUNDED, _TO_UNIT = "x: number, places?: integer", "x: any, unit?: string"
_ENDLESS, _BEYOND_ONE = "isinf({0})", "abs({0}) > 1"

FUNCTIONS = [
    Function("ABS", "x: number", "The absolute value.", _abs),
    _plain("ACOS", "The arc cosine.", _BEYOND_ONE),
    _plain("ASIN", "The arc sine.", _BEYOND_ONE),
    _plain("ATAN", "The arc tangent."),
    Function("ATAN2", "y: double, x: double", "The angle of a point.", sql(DOUBLE, "atan2({0}, {1})")),
    Function("BIN", "x: integer", "In binary digits.", sql(STRING, "bin({0})")),
    Function(
        "CEIL CEILING",
        _TO_UNIT,
        "Rounds up a number, or as `CEIL(x TO HOUR)` a time.",
        partial(_whole, "ceil"),
        True,
    ),
    _plain("COS", "The cosine.", _ENDLESS),
    _plain("COSH", "The hyperbolic cosine."),
    _plain("COT", "The cotangent.", _ENDLESS, "1 / tan({0})"),
    _plain("DEGREES", "Radians in degrees.", template="{0} * 57.29577951308232e0"),
    Function("E", "", "2.718281828459045.", sql(DOUBLE, "exp(1)")),
    _plain("EXP", "e to the power `x`."),
    Function(
        "FLOOR",
        _TO_UNIT,
        "Rounds down a number, or as `FLOOR(x TO HOUR)` a time.",
        partial(_whole, "floor"),
        True,
    ),
    Function("HEX", "x: any", "An integer, or a string's bytes, in hexadecimal.", _hex),
    Function("LN", "x: double", "The natural logarithm.", _log),
    Function(
        "LOG", "base: double, x?: double", "The logarithm to a base. Of one argument, the natural.", _log
    ),
    Function("LOG10", "x: double", "The logarithm to base 10.", partial(_logarithm, "log10")),
    Function("LOG2", "x: double", "The logarithm to base 2.", partial(_log, literal(2.0))),
    Function(
        "MOD", "x: number, y: number", "The remainder, with the sign of `x`.", partial(arithmetic, "%"), True
    ),
    Function("PI", "", "3.141592653589793.", sql(DOUBLE, "pi()")),
    Function("POWER", "x: double, y: double", "`x` to the power `y`.", sql(DOUBLE, "pow({0}, {1})")),
    _plain("RADIANS", "Degrees in radians.", template="{0} * 0.017453292519943295e0"),
    Function("RAND", "seed?: integer", "A double from 0 up to 1.", random_numbers.fraction),
    Function(
        "RAND_INTEGER",
        "seed: integer, end?: integer",
        "An INT from 0 up to `end`, which may be given alone.",
        random_numbers.integer,
    ),
    Function("ROUND", _ROUNDED, "Rounds half away from zero.", partial(_round, "half-up"), True),
    Function("SIGN", "x: number", "-1, 0 or 1, in the type of `x`.", _sign),
    _plain("SIN", "The sine.", _ENDLESS),
    _plain("SINH", "The hyperbolic sine."),
    _plain("SQRT", "The square root.", "{0} < 0"),
    _plain("TAN", "The tangent.", _ENDLESS),
    _plain("TANH", "The hyperbolic tangent."),
    Function("TRUNCATE", _ROUNDED, "Rounds toward zero.", partial(_round, "down"), True),
]
