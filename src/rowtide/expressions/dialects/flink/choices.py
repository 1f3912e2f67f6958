"""Comparisons, and choices between values."""

import re
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.casts import cast
from rowtide.expressions.dialects.flink.types import FlinkType, common_type, type_of, typed
from rowtide.expressions.dialects.flink.varying import varying
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, convert, literal, slots
from rowtide.expressions.library import logic
from rowtide.expressions.types import (
    BIGINT,
    BOOLEAN,
    DAY_TIME,
    DOUBLE,
    FLOAT,
    STRING,
    YEAR_MONTH,
    is_exact,
    is_number,
)

_LARGER_SIDE = {">": 0, ">=": 0, "<": 1, "<=": 1}


def unified(dialect: Dialect, values: Sequence[Expr]) -> list[Expr]:
    """Each in the type that holds them all."""
    common = common_type([type_of(each) for each in values])
    wide = FlinkType(STRING) if common.arrow == STRING else common
    return [typed(cast(dialect, each, wide), common) for each in values]


def _over(dialect: Dialect, template: str, values: Sequence[Expr], *others: Expr) -> Expr:
    """A template that gives one of `values`, which come first among its arguments."""
    alike = unified(dialect, values)
    return typed(call(alike[0].type, template, *alike, *others), type_of(alike[0]))


def choose(dialect: Dialect, *parts: Expr) -> Expr:
    """Pairs of a condition and a value, then the value for when none holds."""
    values = [*parts[1::2], parts[-1]]
    branches = " ".join(f"WHEN {{{len(values) + n}}} THEN {{{n}}}" for n in range(len(values) - 1))
    return _over(dialect, f"CASE {branches} ELSE {{{len(values) - 1}}} END", values, *parts[:-1:2])


def _comparable(dialect: Dialect, values: Sequence[Expr], *, is_equality: bool = False) -> list[Expr]:
    """A string is cast to the type beside it, except that it cannot equal a number."""
    other = next((each for each in values if each.type not in (STRING, pa.null())), None)
    if other and not pa.types.is_nested(other.type) and not (is_equality and is_number(other.type)):
        values = [_read_as(dialect, each, other) if each.type == STRING else each for each in values]
    if all(is_exact(each.type) for each in values):
        return list(values)  # their common type might round them
    if all(is_number(each.type) for each in values) and any(each.type == DOUBLE for each in values):
        return [convert(each, DOUBLE) for each in values]
    try:
        return unified(dialect, values)
    except JobError:
        names = dict.fromkeys(str(type_of(each)) for each in values if not pa.types.is_null(each.type))
        raise refusal(f"{' and '.join(names)} cannot be compared.", "CAST one of them.") from None


def _read_as(dialect: Dialect, text: Expr, other: Expr) -> Expr:
    value = cast(dialect, text, FlinkType(BIGINT) if pa.types.is_integer(other.type) else type_of(other))
    if text.is_literal:
        constant(value, f"text '{text.value}'")  # so that bad text is refused now
    return value


def compare(operator: str, dialect: Dialect, left: Expr, right: Expr) -> Expr:
    if right.is_null and "DISTINCT" in operator:
        return logic.compare(operator, dialect, left, right)
    both = _comparable(dialect, [left, right], is_equality=operator not in _LARGER_SIDE)
    template, larger = f"{{0}} {operator} {{1}}", _LARGER_SIDE.get(operator)
    if (
        larger is not None
        and pa.types.is_floating((side := (left, right)[larger]).type)
        and not side.is_literal
    ):
        template += f" AND (NOT isnan({{{larger}}}) OR {{{1 - larger}}} IS NULL)"  # DuckDB puts NaN above all
    return call(BOOLEAN, template, *both)


def _is_in(dialect: Dialect, *values: Expr) -> Expr:
    if len(values) == 2:
        return compare("=", dialect, *values)
    return call(BOOLEAN, f"{{0}} IN ({slots(len(values) - 1, start=1)})", *_comparable(dialect, values))


def _between_either_way(dialect: Dialect, *values: Expr) -> Expr:
    return call(BOOLEAN, "{0} BETWEEN {1} AND {2} OR {0} BETWEEN {2} AND {1}", *_comparable(dialect, values))


def _similar(text: Expr, pattern: Expr, escape: Expr | None = None) -> Expr:
    def translated(found: re.Match[str]) -> str:
        piece = found[0]
        if mark and piece[0] == mark:
            return re.escape(piece[1:])
        return {"%": ".*", "_": ".", "\\": r"\\", "$": r"\$"}.get(piece, piece)

    mark, written = escape and constant(escape, "escape character"), constant(pattern, "pattern")
    if written is None:
        return literal(None, BOOLEAN)
    pieces = (f"{re.escape(mark)}.|" if mark else "") + r"\[(?:\[:\w+:\]|[^\]])*\]|."
    regex = re.sub(pieces, translated, written, flags=re.DOTALL)
    regex = re.sub(r"\[:\w+:\]", lambda name: name[0].lower().replace("whitespace", "space"), regex)
    return call(BOOLEAN, "regexp_full_match({0}, {1})", text, f"(?s){regex}")


def _coalesce(dialect: Dialect, *values: Expr) -> Expr:
    return _over(dialect, f"coalesce({slots(len(values))})", _widened(values))


def _null_if(dialect: Dialect, value: Expr, other: Expr) -> Expr:
    return choose(dialect, compare("=", dialect, value, other), literal(None), value)


def _extreme(function: str, dialect: Dialect, *values: Expr) -> Expr:
    all_present = " AND ".join(f"{{{index}}} IS NOT NULL" for index in range(len(values)))
    return _over(
        dialect, f"CASE WHEN {all_present} THEN {function}({slots(len(values))}) END", _widened(values)
    )


def _widened(values: Sequence[Expr]) -> list[Expr]:
    """In a function, unlike in CASE, a DOUBLE wins over a FLOAT that comes before it."""
    has_double = any(each.type == DOUBLE for each in values)
    return [convert(each, DOUBLE) if has_double and each.type == FLOAT else each for each in values]


def _overlaps(dialect: Dialect, *ends: Expr) -> Expr:
    """A period has its two ends in any order, or a start and a length."""
    bounds = []
    for start, end in (ends[:2], ends[2:]):
        last = dialect.call("+", start, end) if end.type in (DAY_TIME, YEAR_MONTH) else end
        is_forward = compare("<=", dialect, start, last)
        bounds += [choose(dialect, is_forward, start, last), choose(dialect, is_forward, last, start)]
    first, last, other_first, other_last = bounds
    return logic.joined(
        "AND", compare(">=", dialect, last, other_first), compare(">=", dialect, other_last, first)
    )


def _comparison(name: str, operator: str) -> Function:
    return Function(name, "left: any, right: any", "", partial(compare, operator), True)


_SEVERAL = "value: any, other...: any"

OPERATORS = [
    *logic.OPERATORS,
    *(_comparison(symbol, symbol) for symbol in ("=", "<>", "<", "<=", ">", ">=")),
    _comparison("IS_DISTINCT", "IS DISTINCT FROM"),
    _comparison("IS_NOT_DISTINCT", "IS NOT DISTINCT FROM"),
    Function("IN", "value: any, choice: any, more...: any", "", _is_in, True),
    Function("BETWEEN_SYMMETRIC", "value: any, one: any, other: any", "", _between_either_way, True),
    Function("LIKE", "text: string, pattern: string, escape?: string", "", logic.like),
    Function(
        "OVERLAPS",
        "start: temporal, end: temporal, other_start: temporal, other_end: temporal",
        "",
        _overlaps,
        True,
    ),
    varying(
        Function("SIMILAR_TO", "text: string, pattern: string, escape?: string", "", _similar), pattern=""
    ),
]

FUNCTIONS = [
    Function("COALESCE", _SEVERAL, "The first that is not null.", _coalesce, True),
    Function("GREATEST", _SEVERAL, "The largest, or null if any is.", partial(_extreme, "greatest"), True),
    Function(
        "IF", "condition: boolean, then: any, otherwise: any", "A null condition is false.", choose, True
    ),
    Function("IFNULL", "value: any, other: any", "`value`, or `other` if that is null.", _coalesce, True),
    Function("LEAST", _SEVERAL, "The smallest, or null if any is.", partial(_extreme, "least"), True),
    Function(
        "NULLIF", "value: any, other: any", "Null if the two are equal, or else `value`.", _null_if, True
    ),
]
