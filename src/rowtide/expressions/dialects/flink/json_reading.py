"""Functions that look into JSON text. A path is strict unless it begins with `lax`."""

from dataclasses import dataclass

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.json_paths import JsonPath, kind_of
from rowtide.expressions.dialects.flink.varying import varying
from rowtide.expressions.expr import Expr, call, fail, literal, per_row
from rowtide.expressions.library.dates import known_text
from rowtide.expressions.types import BOOLEAN, DOUBLE, INT, STRING

_DOUBTFUL = r"(?i),\s*[\]}]|(^|[:,\[])\s*-?(nan|inf)"
"""DuckDB takes a comma at the end, NaN and Infinity for JSON."""
_INEXACT = r'^(\{|\[.*[{.e]|[^"]*\d[.e])'
_RETURNED = (STRING, BOOLEAN, INT, DOUBLE)


@dataclass(frozen=True)
class _Found:
    json: Expr
    """Null where the text is no JSON, or has nothing or null at the path."""
    is_lax: bool


def _find(document: Expr, written: Expr, *, is_text_used: bool = True) -> _Found:
    """DuckDB keeps neither the zeros of 1.50 nor keys in order, so such values are looked up again."""
    path = JsonPath.parse(known_text(written, "path"))
    exact = per_row(STRING, path.find, document)
    if path.for_duckdb is None:
        return _Found(exact, path.is_lax)
    template = "CASE WHEN {2} THEN nullif(CAST(json_extract({0}, {1}) AS VARCHAR), 'null') ELSE {3} END"
    found = call(STRING, template, document, path.for_duckdb, _is_surely_json(document), exact)
    if is_text_used:
        found = call(
            STRING, "CASE WHEN regexp_matches({0}, {1}) THEN {2} ELSE {0} END", found, _INEXACT, exact
        )
    return _Found(found, path.is_lax)


def _is_surely_json(text: Expr) -> Expr:
    return call(BOOLEAN, "json_valid({0}) AND NOT regexp_matches({0}, {1})", text, _DOUBTFUL)


def _is_json(text: Expr, kind: Expr) -> Expr:
    template = "CASE WHEN {1} THEN json_type({0}) ELSE {2} END"
    found = call(STRING, template, text, _is_surely_json(text), per_row(STRING, kind_of, text))
    test = {"VALUE": "IS NOT NULL", "SCALAR": "NOT IN ('ARRAY', 'OBJECT')"}.get(kind.value, "= {1}")
    return call(BOOLEAN, f"coalesce({{0}} {test}, false)", found, kind)


def _otherwise(document: Expr, found: Expr, fallback: Expr) -> Expr:
    if fallback.is_null:
        return found
    return call(
        found.type, "coalesce({0}, CASE WHEN {1} IS NOT NULL THEN {2} END)", found, document, fallback
    )


def _exists(document: Expr, path: Expr, on_error: Expr) -> Expr:
    found = _find(document, path, is_text_used=False)
    outcomes = {"TRUE": literal(True), "FALSE": literal(False), "UNKNOWN": literal(None, BOOLEAN)}
    missing = outcomes.get("FALSE" if found.is_lax else on_error.value) or _nothing_at(BOOLEAN, path)
    return _otherwise(document, call(BOOLEAN, "CASE WHEN {0} IS NOT NULL THEN true END", found.json), missing)


def _nothing_at(result: pa.DataType, path: Expr) -> Expr:
    return fail(result, "the JSON has no fitting value at ", path)


def _value(dialect: Dialect, document: Expr, path: Expr, returned: Expr, *behaviours: Expr) -> Expr:
    if returned.type not in _RETURNED:
        raise refusal(
            "JSON_VALUE cannot return that type.", "Return STRING, BOOLEAN, INT or DOUBLE, and CAST it."
        )
    found = _find(document, path, is_text_used=returned.type == STRING)
    action, default = behaviours[:2] if found.is_lax else behaviours[2:]
    template = (
        "CASE left({0}, 1) WHEN '\"' THEN json_extract_string({0}, '$') "
        "WHEN '[' THEN NULL WHEN '{{' THEN NULL ELSE {0} END"
    )
    scalar = dialect.cast(call(STRING, template, found.json), returned.type)
    missing = (
        _nothing_at(returned.type, path) if action.value == "ERROR" else dialect.cast(default, returned.type)
    )
    return _otherwise(document, scalar, missing)


def _query(document: Expr, path: Expr, returned: Expr, wrapper: Expr, on_empty: Expr, on_error: Expr) -> Expr:
    if returned.type not in (STRING, pa.list_(STRING)):
        raise refusal("JSON_QUERY cannot return that type.", "Return STRING or ARRAY<STRING>.")
    found = _find(document, path)
    template = {
        "WITHOUT": "CASE WHEN left({0}, 1) IN ('[', '{{') THEN {0} END",
        "WITH CONDITIONAL": "if(prefix({0}, '['), {0}, '[' || {0} || ']')",
    }.get(wrapper.value, "'[' || {0} || ']'")
    outcomes = {"NULL": literal(None, STRING), "EMPTY ARRAY": literal("[]"), "EMPTY OBJECT": literal("{}")}
    missing = outcomes.get((on_empty if found.is_lax else on_error).value) or _nothing_at(STRING, path)
    text = _otherwise(document, call(STRING, template, found.json), missing)
    items = "CASE WHEN prefix({0}, '[') THEN json_extract_string({0}, '$[*]') END"
    return text if returned.type == STRING else call(returned.type, items, text)


def _unquote(text: Expr) -> Expr:
    is_quoted = "prefix({0}, '\"') AND suffix({0}, '\"') AND json_valid({0})"
    return call(STRING, f"CASE WHEN {is_quoted} THEN json_extract_string({{0}}, '$') ELSE {{0}} END", text)


_AT = "json: string, path: string"

OPERATORS = [Function("IS_JSON", "text: string, kind: string", "", _is_json)]

_FUNCTIONS = [
    Function(
        "JSON_EXISTS",
        f"{_AT}, clause...: any",
        "Whether the path finds a value. Takes `TRUE`, `FALSE`, `UNKNOWN` or `ERROR ON ERROR`.",
        _exists,
    ),
    Function(
        "JSON_QUERY",
        f"{_AT}, clause...: any",
        "The object or array at the path. Takes `RETURNING ARRAY<STRING>`, "
        "`WITH [CONDITIONAL] ARRAY WRAPPER`, and "
        "`NULL`, `EMPTY ARRAY`, `EMPTY OBJECT` or `ERROR`, `ON EMPTY` or `ON ERROR`.",
        _query,
    ),
    Function(
        "JSON_UNQUOTE", "text: string", "The text of a JSON string. Any other stays as it is.", _unquote
    ),
    Function(
        "JSON_VALUE",
        f"{_AT}, clause...: any",
        "The scalar at the path. Takes `RETURNING type`, and `NULL`, `ERROR` or `DEFAULT value`, "
        "`ON EMPTY` (for a `lax` path) or `ON ERROR`.",
        _value,
        True,
    ),
]
FUNCTIONS = [varying(each, path="$") for each in _FUNCTIONS]
