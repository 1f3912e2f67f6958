"""Exact arithmetic on decimals. Results are rounded, half away from zero, only to the type asked for."""

import decimal
import operator as python
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.expressions.expr import Expr, call, convert, kernel, literal
from rowtide.expressions.library.numbers import divisor
from rowtide.expressions.types import MAX_PRECISION, digits

_OPERATIONS: dict[str, tuple[str | None, Callable[[Any, Any], Any]]] = {
    "+": ("add", python.add),
    "-": ("subtract", python.sub),
    "*": ("multiply", python.mul),
    "/": ("divide", python.truediv),
    "%": (None, python.mod),
}
_WIDEST = 76


def decimal_literal(value: decimal.Decimal) -> Expr | None:
    """With as few digits as hold it, if a decimal can."""
    whole, _, fraction = f"{abs(value):f}".partition(".")
    precision = max(len(whole.lstrip("0")) + len(fraction), 1)
    return literal(value, pa.decimal128(precision, len(fraction))) if precision <= MAX_PRECISION else None


def exact_digits(operator: str, left: pa.DataType, right: pa.DataType) -> tuple[int, int]:
    """Before and after the point, to hold every result. For a quotient only the first is meaningful."""
    (left_whole, left_scale), (right_whole, right_scale) = digits(left), digits(right)
    if operator == "*":
        return left_whole + right_whole, left_scale + right_scale
    if operator == "/":
        return left_whole + right_scale + 1, max(left_scale, right_scale)
    return max(left_whole, right_whole) + (operator != "%"), max(left_scale, right_scale)


def decimal_arithmetic(
    operator: str, result: pa.DataType, left: Expr, right: Expr, *, lenient: bool = False
) -> Expr:
    """Operands are integers or decimals. A result too large stops the job, or if `lenient` is null."""
    if operator in "/%":
        right = divisor(right)
    whole, scale = exact_digits(operator, left.type, right.type)
    if operator == "/" or whole + scale > MAX_PRECISION:
        return kernel(result, partial(_wide_arithmetic, operator, result, lenient), left, right)
    # DuckDB works in 64 bits unless an operand is wider, and would overflow.
    own_scale = digits(left.type)[1] if operator == "*" else scale
    left = convert(left, pa.decimal128(max(whole + scale, 1), own_scale))
    right = convert(right, pa.decimal128(sum(digits(right.type)), digits(right.type)[1]))
    return call(result, f"{{0}} {operator} {{1}}", left, right)


def _wide_arithmetic(
    operator: str, result: pa.DataType, lenient: bool, left: pa.Array, right: pa.Array
) -> pa.Array:
    function, plain = _OPERATIONS[operator]
    if function:
        # Arrow cuts a quotient off, which is harmless with a digit to spare.
        spare = result.scale + 1 if operator == "/" else 0
        try:
            exact = pc.call_function(function, [_tight(left, spare), _tight(right, 0)])
            roomy = exact.cast(pa.decimal256(_WIDEST, exact.type.scale))
            return pc.round(roomy, result.scale, "half_towards_infinity").cast(result)
        except pa.ArrowInvalid:
            pass  # more than 76 digits, or a result that does not fit
    with decimal.localcontext(prec=4 * MAX_PRECISION, rounding=decimal.ROUND_HALF_UP):
        pairs = zip(left.to_pylist(), right.to_pylist(), strict=True)
        values = [
            None if None in pair else _fitted(plain(*map(decimal.Decimal, pair)), result, lenient)
            for pair in pairs
        ]
    return pa.array(values, result)


def _tight(values: pa.Array, least_scale: int) -> pa.Array:
    """In 256 bits, with only the digits that these values need."""
    extremes = [abs(each) for each in pc.min_max(values).as_py().values() if each is not None]
    scale = max(digits(values.type)[1], least_scale)
    wide = values.cast(pa.decimal256(_WIDEST, scale))
    return wide.cast(pa.decimal256(min(len(str(int(max(extremes, default=0)))) + scale + 1, _WIDEST), scale))


def _fitted(value: decimal.Decimal, result: pa.DataType, lenient: bool) -> decimal.Decimal | None:
    fitted = value.quantize(decimal.Decimal(1).scaleb(-result.scale))
    if abs(fitted) >= 10 ** (result.precision - result.scale):
        if lenient:
            return None
        raise ValueError(f"{fitted} does not fit DECIMAL({result.precision}, {result.scale})")
    return fitted
