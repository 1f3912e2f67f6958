"""Numbers, dates and bytes as they are written."""

import math
import re
from dataclasses import replace
from datetime import datetime
from decimal import Decimal, InvalidOperation

import pyarrow as pa

from rowtide.expressions.dialect import refusal
from rowtide.expressions.dialects.flink.type_text import parse_type
from rowtide.expressions.expr import Expr, literal
from rowtide.expressions.types import BYTES, MAX_PRECISION

_FORMS = {"DATE": "%Y-%m-%d", "TIME": "%H:%M:%S", "TIMESTAMP": "%Y-%m-%d %H:%M:%S"}


def number(text: str) -> Expr:
    """An INT if it fits, else a BIGINT. With a point a DECIMAL, and with an exponent a DOUBLE."""
    try:
        value = Decimal(text)
    except InvalidOperation:
        value = Decimal("NaN")
    if not value.is_finite() or not math.isfinite(value):
        raise refusal(f"{text[:40]} is not a number.", "Correct it.")
    if "e" in text.lower():
        return literal(float(value))
    whole, _, fraction = text.lstrip("+-").partition(".")
    if not fraction and -(2**63) <= value < 2**63:
        return literal(int(value))
    precision = len(whole.lstrip("0") or whole[:1]) + len(fraction)
    if precision > MAX_PRECISION:
        raise refusal(f"{text[:40]} has more than {MAX_PRECISION} digits.", "Write it with an exponent.")
    return replace(literal(f"{value:f}", pa.decimal128(precision, len(fraction))), value=value)


def moment_literal(kind: str, text: str) -> Expr:
    """It has as many digits of a second as are written."""
    whole, _, fraction = text.strip().partition(".")
    is_date_alone = kind == "TIMESTAMP" and " " not in whole
    try:
        moment = datetime.strptime(whole, _FORMS["DATE" if is_date_alone else kind])
        if not re.fullmatch("" if kind == "DATE" else "[0-9]{0,9}", fraction):
            raise ValueError(fraction)
    except ValueError:
        example = datetime(2024, 1, 31, 23, 59).strftime(_FORMS[kind])
        raise refusal(f"'{text}' is not a {kind}.", f"Write, for example, {kind} '{example}'.") from None
    if kind == "DATE":
        return literal(moment.date(), pa.date32())
    found = parse_type(f"{kind}({len(fraction)})")
    shown = f"{moment.time() if kind == 'TIME' else moment}.{fraction[: found.length] or 0}"
    return replace(literal(shown, found.arrow), length=found.length)


def bytes_literal(digits: str) -> Expr:
    if len(digits) % 2:
        raise refusal("Bytes need two hexadecimal digits each.", "Add the one that is missing.")
    return literal(bytes.fromhex(digits), BYTES)


def unicode_literal(text: str, escape: str) -> Expr:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else escape

    units = re.sub(f"{re.escape(escape)}(?:([0-9a-fA-F]{{4}})|{re.escape(escape)})", character, text)
    return literal(units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
