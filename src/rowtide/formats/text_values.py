"""Columns of text as columns of a type. Arrow casts the usual forms; others are parsed once per value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core import json_text
from rowtide.core.errors import DataError, Location
from rowtide.formats.json_values import Converter, MisfitError, converter
from rowtide.formats.spellings import AMBIGUOUS_NUMBER, standard_moment, standard_number

LEADING_ZERO = r"\s*(?:\+|-?0\d)"
"""Begins a code or a telephone number, which is no longer the same as a number."""
BEYOND_DOUBLE = r".*[1-9](?:[.,]?\d){17}"
"""Begins text that has a number with more digits than a double keeps."""
NESTED_DELIMITERS = "\x02\x03\x04\x05\x06\x07\x08"
"""What SeaTunnel puts between nested values, by depth."""
FEW_VALUES = 32
"""So few that converting them one by one costs no more than looking for the odd one."""

_BOOLEANS = dict.fromkeys(("yes", "y", "t", "on", "是"), "true") | dict.fromkeys(
    ("no", "n", "f", "off", "否"), "false"
)
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_DATE = r"[1-9]\d{3}-\d\d-\d\d"


class BadValueError(Exception):
    """A value of a batch. Whoever knows its place in the file reports it."""

    def __init__(self, row: int, column: str, problem: str, fix: str = "") -> None:
        super().__init__(f'Column "{column}": {problem}.')
        self.row, self.column, self.fix = row, column, fix

    def at(self, location: Location, is_inferred: bool) -> DataError:
        if is_inferred:
            fix = "The type was inferred. Mend the value, or declare the schema that `rowtide check` shows."
        else:
            fix = "Mend the value, or change the column in schema. null_format names the text for null."
        return DataError(str(self), self.fix or fix, location=location, code="bad-row")


def all_match(texts: pa.Array, form: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, f"^(?:{form})$"), min_count=0).as_py())


def any_begins(texts: pa.Array, form: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, f"^(?:{form})"), min_count=0).as_py())


def is_number(data_type: pa.DataType) -> bool:
    return any(test(data_type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def require_values(values: pa.Array, field: pa.Field) -> pa.Array:
    if values.null_count and not field.nullable:
        row = pc.index(values.is_null(), True).as_py()
        raise BadValueError(row, field.name, "it has no value, and is not nullable")
    return values


@dataclass(frozen=True)
class TextValues:
    """How a file spells its values."""

    null_text: str | None = None
    """If there is none, empty text is null."""
    date_patterns: tuple[str, ...] = ()
    time_patterns: tuple[str, ...] = ()
    decimal_mark: str | None = "."
    mark_is_stated: bool = False
    is_inferred: bool = False
    """Whether nobody asked for the types, so that `007` must not become 7."""
    nested_delimiters: Sequence[str] = NESTED_DELIMITERS
    coerces: bool = False
    """As `converter` takes it."""

    def with_nulls(self, texts: pa.Array, data_type: pa.DataType) -> pa.Array:
        if self.null_text is not None:
            texts = _null_where(pc.equal(texts, self.null_text), texts)
            if pa.types.is_string(data_type):
                return texts
        if not (pa.types.is_string(data_type) or pa.types.is_nested(data_type)):
            texts = pc.utf8_trim_whitespace(texts)
        return _null_where(pc.equal(texts, ""), texts)

    def column(self, texts: pa.Array, field: pa.Field) -> pa.Array:
        """Raises `BadValueError`."""
        texts = require_values(self.with_nulls(texts, field.type), field)
        if pa.types.is_string(field.type):
            return texts
        if (values := self.cast(texts, field.type)) is not None:
            return values
        distinct, convert, converted = pc.dictionary_encode(texts), self.converter(field.type), []
        for text in distinct.dictionary.to_pylist():
            try:
                converted.append(convert(text))
            except MisfitError as error:
                row = pc.index(texts, text).as_py()
                raise BadValueError(row, field.name, str(error), error.fix) from None
        return pa.array(converted, field.type).take(distinct.indices)

    def converter(self, data_type: pa.DataType) -> Converter:
        """From text, or any JSON value, to what `pa.array` takes. It raises `MisfitError`."""
        respell, convert = self._respeller(data_type, 0), converter(data_type, self.coerces)
        is_rounded = self.is_inferred and pa.types.is_floating(data_type)

        def convert_text(value: Any) -> Any:
            try:
                if is_rounded and re.match(BEYOND_DOUBLE, str(value)):
                    raise ValueError("it has more digits than a double keeps")
                return convert(respell(value) if type(value) is str else value)
            except (ValueError, RecursionError) as error:
                raise MisfitError(value, data_type, str(error), getattr(error, "fix", "")) from None

        return convert_text

    def cast(self, texts: pa.Array, data_type: pa.DataType) -> pa.Array | None:
        """The values, if every text has a form that Arrow reads exactly."""
        if is_number(data_type) and not pa.types.is_integer(data_type) and self.decimal_mark != ".":
            if self.decimal_mark == "," and not any_begins(texts, r".*\."):
                texts = pc.replace_substring(texts, ",", ".")
            elif self.mark_is_stated or any_begins(texts, AMBIGUOUS_NUMBER + "$"):
                return None
        if self.is_inferred and pa.types.is_floating(data_type) and any_begins(texts, BEYOND_DOUBLE):
            return None
        if not (form := self._exact_form(data_type)) or not all_match(texts, form):
            return None
        try:
            return texts.cast(data_type)
        except pa.ArrowInvalid:
            return None

    def _exact_form(self, data_type: pa.DataType) -> str | None:
        """Arrow's casts take more than these forms, but read hexadecimal, and let long decimals wrap."""
        if pa.types.is_integer(data_type):
            return r"-?(0|[1-9]\d*)"
        if pa.types.is_floating(data_type):
            exponent = r"([eE][+-]?\d\d?)?" if data_type.bit_width == 64 else ""
            return rf"-?(0|[1-9]\d{{0,30}})(\.\d+)?{exponent}"
        if pa.types.is_decimal(data_type):
            digits = data_type.precision - data_type.scale
            whole = rf"0|[1-9]\d{{0,{digits - 1}}}" if digits else "0"
            return rf"-?({whole})(\.\d{{0,{data_type.scale}}})?"
        if pa.types.is_boolean(data_type):
            return "(?i)true|false" + ("" if self.is_inferred else "|0|1")
        if pa.types.is_date(data_type) and not self.date_patterns:
            return _DATE
        if pa.types.is_timestamp(data_type) and data_type.unit == "us" and not self.date_patterns:
            return _DATE + r"[T ]\d\d:\d\d:\d\d(\.\d{1,6})?" + (r"(Z|[+-]\d\d:\d\d)" if data_type.tz else "")
        return None

    def _respeller(self, data_type: pa.DataType, depth: int) -> Callable[[str], Any]:
        """From text to the JSON value that means the same."""
        if pa.types.is_nested(data_type):
            return partial(_nested, self._splitter(data_type, depth))
        if is_number(data_type):
            return self._number
        if pa.types.is_temporal(data_type):
            patterns = self.time_patterns if pa.types.is_time(data_type) else self.date_patterns
            return lambda text: standard_moment(text.strip(), patterns)
        return self._boolean if pa.types.is_boolean(data_type) else str

    def _boolean(self, text: str) -> str:
        if (word := text.strip().lower()) not in ("true", "false") and self.is_inferred:
            raise ValueError("it is neither true nor false")
        return _BOOLEANS.get(word, text)

    def _number(self, text: str) -> str:
        if self.is_inferred and re.match(LEADING_ZERO, text):
            raise ValueError("a number would lose its leading zero or plus sign")
        text = text.strip().replace("\u2212", "-")
        standard = standard_number(text, self.decimal_mark, is_stated=self.mark_is_stated)
        return _NOT_FINITE.get(text.lower(), standard)

    def _splitter(self, data_type: pa.DataType, depth: int) -> Callable[[str], Any]:
        separator, within_entry = (
            self.nested_delimiters[level] if level < len(self.nested_delimiters) else chr(2 + level)
            for level in (depth, depth + 1)
        )

        def inner(inner_type: pa.DataType) -> Callable[[str], Any]:
            respell = self._respeller(inner_type, depth + 1)
            return lambda text: None if text == (self.null_text or "") else respell(text)

        if pa.types.is_list(data_type):
            item = inner(data_type.value_type)
            return lambda text: [item(piece) for piece in text.split(separator)]
        if pa.types.is_map(data_type):
            key, item = self._respeller(data_type.key_type, depth + 1), inner(data_type.item_type)
            return lambda text: {
                key(name): item(value)
                for name, _, value in (entry.partition(within_entry) for entry in text.split(separator))
            }
        fields = [inner(field.type) for field in data_type]
        return lambda text: [
            fields[index](piece) if index < len(fields) else piece
            for index, piece in enumerate(text.split(separator))
        ]


def cast_exactly(texts: pa.Array, data_type: pa.DataType) -> pa.Array | None:
    """Like `TextValues.cast` with no options, but quicker. May raise `ArrowInvalid`, or leave some null."""
    if pa.types.is_floating(data_type):
        values = texts.cast(data_type)
        return _null_where(pc.invert(pc.is_finite(values)), values)
    if pa.types.is_time(data_type):
        moments = pc.binary_join_element_wise("1970-01-01", texts, " ")
        moments = cast_exactly(moments, pa.timestamp(data_type.unit))
        return None if moments is None else moments.cast(data_type)
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        # Arrow also takes the year 0, and an hour without minutes.
        is_odd = pc.or_(pc.less(texts, "0001"), pc.equal(pc.binary_length(texts), len("1970-01-01 00")))
        if getattr(data_type, "unit", "") == "ns":  # and lets years beyond the unit's range wrap round
            is_odd = pc.or_(is_odd, pc.or_(pc.less(texts, "1678"), pc.greater(texts, "2262")))
        return _null_where(is_odd, texts.cast(data_type))
    return TextValues().cast(texts, data_type)


def _nested(split: Callable[[str], Any], text: str) -> Any:
    """Other programs write a nested value as JSON."""
    if text.startswith(("[", "{")):
        try:
            return json_text.loads(text)
        except ValueError:
            pass
    return split(text)


def _null_where(mask: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(mask, None, texts) if mask.true_count else texts
