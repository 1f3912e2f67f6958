"""SeaTunnel's rules for taking a JSON or HOCON value as a value of a column. Nothing is rounded to fit."""

import base64
import math
import re
from collections.abc import Callable, Mapping
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import partial
from typing import Any

import pyarrow as pa

from rowtide.core import json_text
from rowtide.formats.temporal import parse_temporal
from rowtide.formats.type_names import type_name

Converter = Callable[[Any], Any]

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_FLOAT_LIMITS = {32: 2.0**128 - 2.0**103, 64: math.inf}
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_SURROGATE = re.compile("[\ud800-\udfff]")
_SHOWN_CHARACTERS = 40


class MisfitError(Exception):
    """A value that its type cannot hold. Whoever knows the file and the line reports it."""

    def __init__(self, value: Any, data_type: pa.DataType, reason: str, fix: str = "") -> None:
        shown = json_text.dumps(value).encode(errors="backslashreplace").decode()
        shown = shown if len(shown) <= _SHOWN_CHARACTERS else shown[:_SHOWN_CHARACTERS] + "..."
        super().__init__(f"{shown} does not fit {type_name(data_type).lower()}: {reason}")
        self.path: list[str] = []
        self.fix = fix

    def describe(self) -> str:
        return f'Field "{".".join(self.path)}": {self}.' if self.path else f"The value {self}."


def converter(data_type: pa.DataType, coerces: bool = False) -> Converter:
    """A function from a JSON value to what `pa.array` takes for `data_type`. It raises `MisfitError`.

    If it `coerces`, it does as Flink: see `_coercion`.
    """
    return checked((coerces and _coercion(data_type)) or _rule(data_type, coerces), data_type)


def checked(rule: Converter, data_type: pa.DataType) -> Converter:
    """Makes a converter of a rule, which never sees null and raises `ValueError` with the reason."""

    def convert(value: Any) -> Any:
        try:
            return None if value is None else rule(value)
        except ValueError as error:
            raise MisfitError(value, data_type, str(error)) from None

    return convert


def row_converter(fields: Mapping[str, Converter]) -> Converter:
    """Takes an object, or a list in the order of `fields`, and gives a tuple. A missing field is null."""

    def convert(row: Any) -> tuple[Any, ...]:
        if isinstance(row, list):
            if len(row) > len(fields):
                raise ValueError(f"it has {len(row)} values for {len(fields)} fields")
            row = dict(zip(fields, row, strict=False))
        if not isinstance(row, Mapping):
            raise ValueError("it is neither an object nor a list")
        values = []
        for name, convert_field in fields.items():
            try:
                values.append(convert_field(row.get(name)))
            except MisfitError as error:
                error.path.insert(0, name)
                raise
        return tuple(values)

    return convert


def to_batch(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.RecordBatch:
    """Assembles what a `row_converter` gave."""
    return pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(schema)))


def _coercion(data_type: pa.DataType) -> Converter | None:
    """A number's fraction is cut off for an integer, a decimal is rounded, and any odd word is false."""
    if pa.types.is_integer(data_type):
        exact = _rule(data_type)
        return lambda value: exact(value if type(value) is str else str(_whole(value)))
    if pa.types.is_decimal(data_type):
        rounding = Context(prec=data_type.precision, rounding=ROUND_HALF_UP, traps=[])
        return partial(_rounded, rounding, Decimal(1).scaleb(-data_type.scale))
    if pa.types.is_boolean(data_type):
        return lambda value: _BOOLEANS.get(_text(value).strip().lower(), False)
    return None


def _whole(value: Any) -> Decimal:
    return _number(value).to_integral(ROUND_DOWN)


def _rounded(rounding: Context, step: Decimal, value: Any) -> Decimal | None:
    number = _number(value).quantize(step, context=rounding)
    return None if number.is_nan() else number


def _rule(data_type: pa.DataType, coerces: bool = False) -> Converter:
    if pa.types.is_struct(data_type):
        return row_converter({field.name: converter(field.type, coerces) for field in data_type})
    if pa.types.is_map(data_type):
        return partial(_map, converter(data_type.key_type), converter(data_type.item_type, coerces))
    if pa.types.is_list(data_type):
        return partial(_list, converter(data_type.value_type, coerces))
    if pa.types.is_integer(data_type):
        return partial(_integer, 1 << data_type.bit_width - 1)
    if pa.types.is_floating(data_type):
        return partial(_float, _FLOAT_LIMITS[data_type.bit_width])
    if pa.types.is_decimal(data_type):
        exact = Context(prec=data_type.precision, traps=[Inexact, InvalidOperation])
        return partial(_decimal, exact, Decimal(1).scaleb(-data_type.scale))
    if pa.types.is_temporal(data_type):
        return lambda value: parse_temporal(_text(value), data_type)
    return {pa.string(): _text, pa.bool_(): _boolean, pa.binary(): _bytes, pa.null(): _null}[data_type]


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json_text.dumps(value)
    if not text.isascii() and _SURROGATE.search(text):
        raise ValueError("it holds half of a Unicode character")
    return text


def _number(value: Any) -> Decimal:
    text = _text(value).strip()
    if not _NUMBER.fullmatch(text):
        raise ValueError("it is not a number")
    return Decimal(text)


def _integer(limit: int, value: Any) -> int:
    number = value if type(value) is int else _number(value)
    if not -limit <= number < limit:
        raise ValueError("it is out of range")
    if number != int(number):
        raise ValueError("it has a fraction")
    return int(number)


def _float(limit: float, value: Any) -> float:
    if value in _NOT_FINITE:
        return float(value)
    if abs(number := float(_number(value))) >= limit:
        raise ValueError("it is out of range")
    return number


def _decimal(exact: Context, step: Decimal, value: Any) -> Decimal:
    try:
        return _number(value).quantize(step, context=exact)
    except DecimalException:
        raise ValueError("it has too many digits") from None


def _boolean(value: Any) -> bool:
    if (found := _BOOLEANS.get(_text(value).strip().lower())) is None:
        raise ValueError("it is neither true nor false")
    return found


def _bytes(value: Any) -> bytes:
    text = _text(value)
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


def _null(value: Any) -> None:
    raise ValueError("it is not null")


def _list(convert_item: Converter, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("it is not a list")
    return [convert_item(item) for item in value]


def _map(convert_key: Converter, convert_item: Converter, value: Any) -> list[tuple[Any, Any]]:
    if not isinstance(value, Mapping):
        raise ValueError("it is not an object")
    entries = {convert_key(key): convert_item(item) for key, item in value.items()}
    if len(entries) < len(value):
        raise ValueError("two of its keys are the same value")
    return list(entries.items())
