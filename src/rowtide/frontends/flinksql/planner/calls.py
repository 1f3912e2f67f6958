"""Finds the calls of aggregate functions in a query, and gives their arguments columns."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from rowtide.expressions.evaluator import constant
from rowtide.frontends.flinksql.planner.context import blamed, refusal
from rowtide.frontends.flinksql.planner.relation import Relation, is_call, parts_of
from rowtide.operators.streaming.aggregates.calls import FUNCTIONS, Aggregate, result_columns, split_arguments

_WRAPPERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
_COUNT_NULLS = ("ARRAY_AGG", "JSON_ARRAYAGG", "JSON_OBJECTAGG")


def aggregate_calls(nodes: Iterable[exp.Expr]) -> list[exp.Expr]:
    """Each with its FILTER. Not those that have an OVER clause."""
    found: list[exp.Expr] = []
    for node in parts_of(nodes):
        if isinstance(node, exp.Anonymous) and is_call(node, *FUNCTIONS):
            while isinstance(node.parent, _WRAPPERS):
                node = node.parent
            if not (isinstance(node.parent, exp.Window) and node.arg_key == "this"):
                found.append(node)
    return found


def with_arguments(
    rows: Relation, calls: Sequence[exp.Expr], texts: Sequence[str], *, is_over: bool = False
) -> tuple[Relation, list[Aggregate]]:
    written = [_Call(rows, node) for node in calls]
    rows, names = rows.with_columns([node for call in written for node in call.inputs])
    columns, aggregates = iter(names), []
    for node, call, text in zip(calls, written, texts, strict=True):
        arguments = tuple(next(columns) for _ in call.arguments)
        name = rows.context.columns.add(text, () if call.function in _COUNT_NULLS else arguments[:1])
        condition = next(columns) if call.filter else None
        aggregates.append(
            Aggregate(name, call.function, arguments, call.constants, call.is_distinct, condition)
        )
        with blamed(node):
            result_columns(rows.step.table, aggregates[-1:], is_over=is_over)
    return rows, aggregates


class _Call:
    def __init__(self, rows: Relation, node: exp.Expr) -> None:
        self.filter: exp.Expr | None = None
        ignores_nulls = False
        while isinstance(node, _WRAPPERS):
            if isinstance(node, exp.Filter):
                self.filter = node.expression.this
                rows.condition([node.expression.this])
            ignores_nulls |= isinstance(node, exp.IgnoreNulls)
            node = node.this
        self.function, given = node.name.upper(), list(node.expressions)
        if self.function == "LEAD":
            raise refusal(node, "A stream cannot look ahead, as LEAD does.", "Use LAG, from the later row.")
        self.is_distinct = bool(given) and isinstance(given[0], exp.Distinct)
        given = given[0].expressions if self.is_distinct else given
        if inner := [each for each in aggregate_calls(given) if rows.text(each) not in rows.known]:
            raise refusal(inner[0], "An aggregate stands within another.", "Work it out in a subquery.")
        flags: tuple[bool, ...] = ()
        if self.function.startswith("JSON_"):
            flags, given = (given[0].name == "ABSENT",), given[1:]
        elif self.function == "ARRAY_AGG":
            flags = (ignores_nulls,)
        if self.function == "COUNT" and not self.is_distinct:
            given = [each for each in given if not isinstance(each, exp.Star | exp.Literal)]
        count = split_arguments(self.function)
        self.arguments = given[:count]
        with blamed(node):
            values = (constant(rows.bind(each), f"argument of {self.function}") for each in given[count:])
            self.constants = (*values, *flags)

    @property
    def inputs(self) -> list[exp.Expr]:
        return [*self.arguments, *filter(None, [self.filter])]
