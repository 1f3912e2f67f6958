"""PRINTF, with the conversions of Java's Formatter for text, integers and fixed-point numbers."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from typing import Any

import pyarrow as pa

from rowtide.expressions.dialect import refusal
from rowtide.expressions.dialects.flink.printing import print_form
from rowtide.expressions.expr import Expr, kernel
from rowtide.expressions.library.dates import known_text
from rowtide.expressions.types import STRING, is_number

_SPECIFIER = re.compile(r"%(?:([1-9]\d?)\$)?([-+ 0,]*)(\d{0,4})(?:\.(\d{1,3}))?(.?)", re.DOTALL)
_WITHOUT_VALUE = {"%": "%", "n": "\n"}


def printf(form: Expr, *values: Expr) -> Expr:
    text, unnumbered = known_text(form, "format"), iter(range(len(values) + 1))
    places = {
        found.start(): int(found[1]) - 1 if found[1] else next(unnumbered, len(values))
        for found in _SPECIFIER.finditer(text)
        if found[5] not in _WITHOUT_VALUE
    }
    for start, place in places.items():
        if (found := _SPECIFIER.match(text, start)) and not (
            place < len(values) and _fits(found[5], values[place].type)
        ):
            fix = "Give a value for each: %s or %b for any, %d, %x or %o for an integer, %f for a fraction."
            raise refusal(f"PRINTF has no value that fits {found[0]}.", fix)

    def line(row: tuple[tuple[Any, str], ...]) -> str:
        return _SPECIFIER.sub(
            lambda it: _WITHOUT_VALUE.get(it[5]) or _filled(it, *row[places[it.start()]]), text
        )

    def lines(*arrays: pa.Array) -> pa.Array:
        columns = [zip(each.to_pylist(), print_form(each).to_pylist(), strict=True) for each in arrays]
        return pa.array(map(line, zip(*columns, strict=True)), STRING)

    return kernel(STRING, lines, *values, form)


def _fits(letter: str, data_type: pa.DataType) -> bool:
    if letter in ("d", "x", "X", "o", "c"):
        return bool(pa.types.is_integer(data_type))
    return letter in ("s", "S", "b") or (letter in ("f", "e") and is_number(data_type))


def _filled(specifier: re.Match[str], value: Any, printed: str) -> str:
    _, flags, width, precision, letter = specifier.groups()
    if letter == "b":
        text = str(value is not None and value is not False).lower()
    elif value is None or letter in "sS":
        text = (printed.upper() if letter == "S" else printed)[: int(precision) if precision else None]
    elif letter == "c":
        text = chr(value)
    else:
        sign = "+" if "+" in flags else " " * (" " in flags)
        form = f"{sign}{f'0{width}' * ('0' in flags)}{',' * (',' in flags)}"
        if letter == "e":
            text = format(float(printed), f"{form}.{precision or 6}e")
        elif letter == "f":
            with localcontext(Context(rounding=ROUND_HALF_UP)):
                text = format(Decimal(printed), f"{form}.{precision or 6}f")
        else:
            text = format(
                value if letter == "d" else value % 2 ** (32 if -(2**31) <= value < 0 else 64), form + letter
            )
    return text.ljust(int(width or 0)) if "-" in flags else text.rjust(int(width or 0))
