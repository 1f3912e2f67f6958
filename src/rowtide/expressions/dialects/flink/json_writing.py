"""Functions that make JSON text. Objects have their keys in order."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function
from rowtide.expressions.dialects.flink.json_paths import tidied
from rowtide.expressions.expr import Expr, call, convert, literal, per_row, slots
from rowtide.expressions.library import nested
from rowtide.expressions.library.dates import known_text
from rowtide.expressions.types import BOOLEAN, BYTES, DOUBLE, FLOAT, INSTANT, STRING


@dataclass(frozen=True)
class _Json(Expr):
    """Text that goes into other JSON as it is."""


def json_text(dialect: Dialect, value: Expr) -> Expr:
    """Null stays null."""
    kind = value.type
    if isinstance(value, _Json) or value.is_null:
        return dialect.cast(value, STRING)
    if pa.types.is_nested(kind):
        return _nested(dialect, value)
    if kind == BOOLEAN or pa.types.is_integer(kind):
        return call(STRING, "{0}", value)
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return _fraction(dialect, value)
    if kind == BYTES:
        value = call(STRING, "to_base64({0})", value)
    elif pa.types.is_timestamp(kind):
        text = replace(dialect, zone="UTC").cast(replace(value, length=9), STRING)
        template = "replace(rtrim(rtrim({0}, '0'), '.'), ' ', 'T') || {1}"
        value = call(STRING, template, text, "Z" * (kind == INSTANT))
    return call(STRING, "to_json({0})", dialect.cast(value, STRING))


def _fraction(dialect: Dialect, value: Expr) -> Expr:
    """As Java's BigDecimal prints, which Python's Decimal matches."""
    text = dialect.cast(convert(value, DOUBLE) if value.type == FLOAT else value, STRING)
    template = (
        "CASE WHEN regexp_matches({0}, 'E|^-?0[.](0{{6}}|0$)') THEN {1} "
        "WHEN regexp_matches({0}, '[NI]') THEN to_json({0}) ELSE {0} END"
    )
    return call(
        STRING, template, text, per_row(STRING, lambda each: str(Decimal(each) or abs(Decimal(each))), text)
    )


def _or_null(dialect: Dialect, value: Expr) -> Expr:
    return call(STRING, "coalesce({0}, 'null')", json_text(dialect, value))


def _nested(dialect: Dialect, value: Expr) -> Expr:
    def pair(entry: Expr) -> Expr:
        key, item = nested.field_at(entry, 0), nested.field_at(entry, 1)
        return call(STRING, "to_json({0}) || ':' || {1}", dialect.cast(key, STRING), _or_null(dialect, item))

    if pa.types.is_struct(value.type):
        fields = {field.name: nested.field_at(value, index) for index, field in enumerate(value.type)}
        return call(STRING, "CASE WHEN {0} IS NOT NULL THEN {1} END", value, _members(dialect, fields, True))
    if pa.types.is_map(value.type):
        entries = nested.entries(value)
        brackets, texts = "{}", nested.transformed(call(entries.type, "list_sort({0})", entries), pair)
    else:
        brackets, texts = "[]", nested.transformed(value, partial(_or_null, dialect))
    return call(STRING, "{1} || array_to_string({0}, ',') || {2}", texts, *brackets)


def _enclosed(brackets: str, parts: list[Expr]) -> Expr:
    template = f"{{0}} || concat_ws(',', {slots(len(parts) + 1, start=2)}) || {{1}}"
    return _Json(**vars(call(STRING, template, *brackets, *parts, literal(None, STRING))))


def _members(dialect: Dialect, values: dict[str, Expr], keeps_nulls: bool) -> Expr:
    written = _or_null if keeps_nulls else json_text
    pairs = [
        call(STRING, "{0} || {1}", json.dumps(key, ensure_ascii=False) + ":", written(dialect, values[key]))
        for key in sorted(values)
    ]
    return _enclosed("{}", pairs)


def _object(dialect: Dialect, on_null: Expr, *parts: Expr) -> Expr:
    keys = [known_text(each, "key of a JSON object") for each in parts[::2]]
    return _members(dialect, dict(zip(keys, parts[1::2], strict=True)), on_null.value == "NULL")


def _array(dialect: Dialect, on_null: Expr, *items: Expr) -> Expr:
    written = _or_null if on_null.value == "NULL" else json_text
    return _enclosed("[]", [written(dialect, each) for each in items])


def _embedded(text: Expr) -> Expr:
    return _Json(**vars(per_row(STRING, tidied, text)))


def _quoted(text: str) -> str:
    return json.dumps(text).replace("/", r"\/")


FUNCTIONS = [
    Function("JSON", "text: string", "JSON text, to go into JSON_OBJECT or JSON_ARRAY unquoted.", _embedded),
    Function(
        "JSON_ARRAY", "item...: any", "An array, without nulls unless `NULL ON NULL` follows.", _array, True
    ),
    Function(
        "JSON_OBJECT",
        "member...: any",
        "Written `JSON_OBJECT('a' VALUE 1, 'b' VALUE 2)`. Keeps nulls unless `ABSENT ON NULL` follows.",
        _object,
        True,
    ),
    Function("JSON_QUOTE", "text: string", "As a JSON string, in ASCII.", partial(per_row, STRING, _quoted)),
    Function("JSON_STRING", "value: any", "Any value as JSON.", json_text, True),
]
