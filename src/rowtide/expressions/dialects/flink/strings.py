"""Functions on strings. A null argument gives null, unless a function says otherwise."""

import re
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.expressions.dialect import Dialect, Function, refusal, sql
from rowtide.expressions.dialects.flink.choices import choose
from rowtide.expressions.dialects.flink.formatter import printf
from rowtide.expressions.dialects.flink.text_casts import FLOAT_FORM
from rowtide.expressions.dialects.flink.types import type_of
from rowtide.expressions.dialects.flink.varying import varying
from rowtide.expressions.expr import Expr, call, kernel, literal, per_row, slots
from rowtide.expressions.library import strings
from rowtide.expressions.types import BIGINT, BOOLEAN, INT, STRING, is_number

_SPACE, _FIRST = literal(" "), literal(1)


def _concat(*parts: Expr) -> Expr:
    if len({each.type for each in parts}) > 1:
        raise refusal("A string and bytes cannot be joined.", "CAST one of them.")
    return call(parts[0].type, slots(len(parts), " || "), *parts)


def _concat_with(*parts: Expr) -> Expr:
    return call(STRING, f"concat_ws({slots(len(parts))})", *parts)


def _substring(text: Expr, start: Expr, length: Expr | None = None) -> Expr:
    part = strings.substring(text, start, length)
    if (start.value or 0) <= 0:
        part = call(STRING, "CASE WHEN {1} < -length({0}) THEN '' ELSE {2} END", text, start, part)
    if length is None or (length.value or 0) > 0:
        return part
    return call(STRING, "CASE WHEN {0} >= 0 THEN {1} END", length, part)


def _pad(function: str, text: Expr, length: Expr, padding: Expr) -> Expr:
    padded = strings.padded(function, text, length, padding)
    return call(STRING, "CASE WHEN {0} >= 0 AND {1} <> '' THEN {2} END", length, padding, padded)


def _trim(function: str, text: Expr, characters: Expr = _SPACE) -> Expr:
    return call(STRING, f"{function}({{0}}, {{1}})", text, characters)


def _replace(text: Expr, old: Expr, new: Expr) -> Expr:
    if old.value:
        return call(STRING, "replace({0}, {1}, {2})", text, old, new)
    around_each = per_row(STRING, str.replace, text, old, new)
    return call(
        STRING, "CASE WHEN {1} = '' THEN {3} ELSE replace({0}, {1}, {2}) END", text, old, new, around_each
    )


def _locate(needle: Expr, text: Expr, start: Expr | None = None) -> Expr:
    if start is None:
        return strings.position(needle, text)
    found = strings.position(needle, text, call(BIGINT, "if({0} < 1, 1, {0})", start))
    return call(INT, "if({0} = '' AND {1} IS NOT NULL, 1, {1})", needle, found)


def _instr(text: Expr, needle: Expr, start: Expr | None = None, nth: Expr = _FIRST) -> Expr:
    return per_row(INT, _nth_position, text, needle, start, nth) if start else strings.position(needle, text)


def _nth_position(text: str, needle: str, start: int, nth: int) -> int:
    if nth < 1:
        raise ValueError("INSTR counts occurrences from 1")
    places = [found.start() + 1 for found in re.finditer(f"(?={re.escape(needle)})", text)]
    if start < 0:
        places = [each for each in reversed(places) if each + len(needle) - 2 <= len(text) + start]
    return [*(each for each in places if each >= start != 0), 0][:nth][-1]


def _overlay(text: Expr, new: Expr, start: Expr, length: Expr | None = None) -> Expr:
    length = length or call(BIGINT, "length({0})", new)
    template = (
        "CASE WHEN {1} IS NULL OR {2} + {3} IS NULL THEN NULL WHEN {2} < 1 OR {2} > length({0}) THEN {0} "
        "ELSE left({0}, {2} - 1) || {1} || if({3} > 0, substring({0}, {2} + {3}), '') END"
    )
    return call(STRING, template, text, new, strings.bounded(start), strings.bounded(length))


def _initial_capitals(text: str) -> str:
    return re.sub("[A-Za-z0-9]+", lambda word: word[0].capitalize(), text)


def _split(text: Expr, separator: Expr) -> Expr:
    template = "CASE WHEN {1} IS NOT NULL THEN string_split({0}, {1}) END"
    return call(pa.list_(STRING), template, text, separator)


def _split_index(text: Expr, separator: Expr, index: Expr) -> Expr:
    if pa.types.is_integer(separator.type):
        separator = call(STRING, "chr(CAST({0} AS INT))", separator)
    parts = _split(text, separator)
    if not separator.value:
        parts = call(
            parts.type, r"if({1} = '', regexp_split_to_array({0}, '\s'), {2})", text, separator, parts
        )
    template = "CASE WHEN {0} <> '' AND {2} >= 0 THEN {1}[{2} + 1] END"
    return call(STRING, template, text, parts, strings.bounded(index))


def _pick(dialect: Dialect, index: Expr, *values: Expr) -> Expr:
    pairs = [(call(BOOLEAN, "{0} = {1}", index, number), each) for number, each in enumerate(values, 1)]
    return choose(dialect, *(part for pair in pairs for part in pair), literal(None))


def _test(name: str, doc: str, form: str, fits: Callable[[pa.DataType], bool]) -> Function:
    def build(value: Expr) -> Expr:
        if value.type != STRING:
            return call(BOOLEAN, "{0} IS NOT NULL" if fits(value.type) else "false", value)
        return call(BOOLEAN, "coalesce(regexp_full_match({0}, {1}), false)", value, form)

    return Function(name, "value: any", f"{doc} Null gives false.", build)


_TEXT, _SIDE = "text: string", "text: string, count: integer"
_PAD, _TRIM = "text: string, length: integer, padding: string", "text: string, characters?: string"
_FIRST_BYTE = "CASE WHEN {0} = '' THEN 0 ELSE xor(CAST('0x' || hex(left({0}, 1))[:2] AS INT), 128) - 128 END"
_CHARACTER = "CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} & 255 AS INT)) END"
_TRANSLATE = "translate({0}, coalesce({1}, ''), coalesce({2}, ''))"

OPERATORS = [Function("||", "left: data, right: data", "", _concat)]

FUNCTIONS = [
    Function("ASCII", _TEXT, "The first byte, or 0.", sql(INT, _FIRST_BYTE)),
    Function("CHAR_LENGTH CHARACTER_LENGTH", _TEXT, "The number of characters.", sql(INT, "length({0})")),
    Function("CHR", "code: integer", "The character of this code, modulo 256.", sql(STRING, _CHARACTER)),
    Function("CONCAT", "text: data, more...: data", "Joins them, as `||` does.", _concat),
    Function(
        "CONCAT_WS",
        "separator: string, text: string, more...: string",
        "Joins them, skipping nulls.",
        _concat_with,
    ),
    Function(
        "ELT", "index: integer, value: data, more...: data", "One of the values, counted from 1.", _pick, True
    ),
    Function(
        "ENDSWITH", "text: string, end: string", "Whether it ends so.", sql(BOOLEAN, "suffix({0}, {1})")
    ),
    Function(
        "INITCAP",
        _TEXT,
        "With a capital at the start of each word, and nowhere else.",
        partial(per_row, STRING, _initial_capitals),
    ),
    Function(
        "INSTR",
        "text: string, needle: string, start?: integer, occurrence?: integer",
        "Where `needle` is, counted from 1, or 0. A negative `start` searches backward.",
        _instr,
    ),
    _test("IS_ALPHA", "Whether it is letters alone.", r"\p{L}+", pa.types.is_string),
    _test(
        "IS_DECIMAL",
        "Whether it reads as a number.",
        FLOAT_FORM,
        is_number,
    ),
    _test("IS_DIGIT", "Whether it is digits alone.", r"\p{Nd}+", pa.types.is_integer),
    Function("LEFT", _SIDE, "The first characters.", partial(strings.side, "left")),
    Function(
        "LOCATE POSITION",
        "needle: string, text: string, start?: integer",
        "Where `needle` is, counted from 1, or 0. Also written `POSITION(needle IN text)`.",
        _locate,
    ),
    Function("LOWER", _TEXT, "In lower case.", strings.lower),
    Function("LPAD", _PAD, "Pads on the left, or cuts, to a length.", partial(_pad, "lpad")),
    Function("LTRIM", _TRIM, "Removes spaces, or `characters`, at the start.", partial(_trim, "ltrim")),
    Function(
        "OVERLAY",
        "text: string, new: string, start: integer, length?: integer",
        "Written `OVERLAY(text PLACING new FROM start FOR length)`. Replaces a part.",
        _overlay,
    ),
    varying(
        Function(
            "PRINTF", "format: string, value...: any", "Fills in `%s`, `%d`, `%.2f` and the like.", printf
        ),
        format="",
    ),
    Function("REPEAT", _SIDE, "The text, `count` times.", strings.repeated),
    Function("REPLACE", "text: string, old: string, new: string", "Replaces every `old`.", _replace),
    Function("REVERSE", _TEXT, "Last character first.", partial(kernel, STRING, pc.utf8_reverse)),
    Function("RIGHT", _SIDE, "The last characters.", partial(strings.side, "right")),
    Function("RPAD", _PAD, "Pads on the right, or cuts, to a length.", partial(_pad, "rpad")),
    Function("RTRIM", _TRIM, "Removes spaces, or `characters`, at the end.", partial(_trim, "rtrim")),
    Function("SPLIT", "text: string, separator: string", "The array of its parts, empty ones too.", _split),
    Function(
        "SPLIT_INDEX",
        "text: string, separator: any, index: integer",
        "One part, counted from 0, or null.",
        _split_index,
    ),
    Function(
        "STARTSWITH", "text: string, start: string", "Whether it begins so.", sql(BOOLEAN, "prefix({0}, {1})")
    ),
    Function(
        "SUBSTRING SUBSTR",
        "text: string, start: integer, length?: integer",
        "A part of the text. A negative `start` counts from the end. Also written with FROM and FOR.",
        _substring,
    ),
    Function(
        "TRANSLATE",
        "text: string, from: string, to: string",
        "Replaces each character of `from` with the one at its place in `to`, or removes it.",
        sql(STRING, _TRANSLATE),
    ),
    Function(
        "TRIM BTRIM",
        _TRIM,
        "Removes spaces, or `characters`, at both ends. Also written `TRIM(LEADING 'x' FROM text)`.",
        partial(_trim, "trim"),
    ),
    Function(
        "TYPEOF",
        "value: any",
        "The name of its type, without NOT NULL.",
        lambda value: literal(str(type_of(value))),
    ),
    Function("UPPER", _TEXT, "In upper case.", strings.upper),
]
