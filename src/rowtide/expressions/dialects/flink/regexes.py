"""Functions on Java's regular expressions. A bad constant is refused, where Flink gives null."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.expressions.dialect import Function
from rowtide.expressions.dialects.flink.hash_maps import bucket_of
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, literal, per_row
from rowtide.expressions.java.regex import JavaRegex, compiled
from rowtide.expressions.library import regexes
from rowtide.expressions.types import BIGINT, BOOLEAN, INT, STRING

_WHOLE, _ONE, _COMMA, _EQUALS = literal(0, BIGINT), literal(1, BIGINT), literal(","), literal("=")


def _replace(text: Expr, pattern: Expr, replacement: Expr) -> Expr:
    if replacement.value is not None:
        quoted = literal(replacement.value.replace("\\", "\\\\").replace("$", r"\$"))
    else:
        quoted = call(STRING, r"replace(replace({0}, '\', '\\'), '$', '\$')", replacement)
    return regexes.replaced(text, _usable(pattern), quoted)


def _usable(pattern: Expr, group: Expr = _WHOLE) -> Expr:
    """Null in the rows where it is no pattern, or lacks that group."""

    def checked(written: str, number: int) -> str | None:
        try:
            return written if 0 <= number <= compiled(written).group_count else None
        except JobError:
            return None

    if pattern.is_constant:
        compiled(constant(pattern, "pattern") or "")
    found = per_row(STRING, checked, pattern, group)
    return literal(constant(found, "pattern"), STRING) if found.is_constant else found


def _finds(text: Expr, pattern: Expr) -> Expr:
    if pattern.value:
        return regexes.finds(text, pattern)
    template = "CASE WHEN {0} || {1} IS NOT NULL THEN {1} <> '' AND coalesce({2}, false) END"
    return call(BOOLEAN, template, text, pattern, regexes.finds(text, _usable(pattern)))


def _extract(text: Expr, pattern: Expr, group: Expr = _WHOLE) -> Expr:
    return regexes.extracted(text, _usable(pattern, group), group, _ONE, _ONE)


def _by_row(
    result: pa.DataType, function: Callable[..., Any], text: Expr, pattern: Expr, *others: Expr
) -> Expr:
    def apply(each: str, written: str, *rest: Any) -> Any:
        return function(compiled(written), each, *rest)

    return per_row(result, apply, text, _usable(pattern), *others)


def _all_matches(regex: JavaRegex, text: str, group: int = 1) -> list[str | None] | None:
    return [match[group] for match in regex.matches(text)] if 0 <= group <= regex.group_count else None


def _count(regex: JavaRegex, text: str) -> int:
    return sum(1 for _ in regex.matches(text))


def _place(regex: JavaRegex, text: str) -> int:
    return match.start() + 1 if (match := regex.search(text)) else 0


def _to_map(text: Expr, between: Expr = _COMMA, within: Expr = _EQUALS) -> Expr:
    def pairs(entries: list[str], separator: str) -> list[tuple[str, str | None]]:
        found = ((entry, compiled(separator).search(entry)) for entry in entries)
        made = {it[: cut.start()] if cut else it: it[cut.end() :] if cut else None for it, cut in found}
        return sorted(made.items(), key=lambda pair: bucket_of(pair[0], len(entries)))

    entries = call(pa.list_(STRING), "if({0} = '', [], {1})", text, regexes.split(text, between))
    return per_row(pa.map_(STRING, STRING), pairs, entries, within)


_SEARCH = "text: string, pattern: string"

FUNCTIONS = [
    Function("REGEXP", _SEARCH, "Whether the pattern is found.", _finds),
    Function("REGEXP_COUNT", _SEARCH, "The number of matches.", partial(_by_row, INT, _count)),
    Function(
        "REGEXP_EXTRACT",
        f"{_SEARCH}, group?: integer",
        "The first match, or one of its groups, or null.",
        _extract,
    ),
    Function(
        "REGEXP_EXTRACT_ALL",
        f"{_SEARCH}, group?: integer",
        "The array of one group, by default the first, of every match.",
        partial(_by_row, pa.list_(STRING), _all_matches),
    ),
    Function(
        "REGEXP_INSTR",
        _SEARCH,
        "Where the first match is, counted from 1, or 0.",
        partial(_by_row, INT, _place),
    ),
    Function(
        "REGEXP_REPLACE",
        f"{_SEARCH}, replacement: string",
        "Replaces every match. `$1` is plain text.",
        _replace,
    ),
    Function("REGEXP_SUBSTR", _SEARCH, "The first match, or null.", _extract),
    Function(
        "STR_TO_MAP",
        "text: string, between?: string, within?: string",
        "The map of text such as `a=1,b=2`. The two separators are patterns.",
        _to_map,
    ),
]
