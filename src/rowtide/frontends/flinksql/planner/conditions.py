"""WHERE and its like: what a condition asks of the steps above it, subqueries included."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from sqlglot import exp

from rowtide.expressions.dialects.flink import locate
from rowtide.expressions.syntax import call_node
from rowtide.frontends.flinksql.planner.calls import aggregate_calls, with_arguments
from rowtide.frontends.flinksql.planner.context import Columns, Context, refusal
from rowtide.frontends.flinksql.planner.grouping import aggregation
from rowtide.frontends.flinksql.planner.join_conditions import beside
from rowtide.frontends.flinksql.planner.joins import join
from rowtide.frontends.flinksql.planner.ranking import with_limited_rank
from rowtide.frontends.flinksql.planner.relation import Relation, conjuncts, parts_of, reference
from rowtide.frontends.flinksql.planner.scans import with_watermarks
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.operators.streaming.joins.kinds import JoinKind


def restricted(rows: Relation, conditions: Sequence[exp.Expr]) -> Relation:
    rows, conditions = with_limited_rank(rows, conditions)
    tests = [
        each
        for each in conditions
        if _tested(each)[0].args.get("query") or isinstance(_tested(each)[0], exp.Exists)
    ]
    plain = [each for each in conditions if not any(each is test for test in tests)]
    rows = prepared(rows, plain).filtered(plain)
    for test in tests:
        rows = _with_matches(rows, *_tested(test))
    return rows


def prepared(rows: Relation, nodes: Sequence[exp.Expr]) -> Relation:
    """Knows what in `nodes` takes a step of its own: watermarks, and subqueries that give one value."""
    rows = with_watermarks(rows, nodes)
    for node in rows.unknown_parts(nodes):
        if (
            isinstance(node, exp.Subquery)
            and not isinstance(node.parent, exp.Exists)
            and node.arg_key != "query"
        ):
            rows = _with_value(rows, node)
    return rows


def _tested(node: exp.Expr) -> tuple[exp.Expr, bool]:
    """Without any NOT, and whether there was one."""
    if not isinstance(node := node.unnest(), exp.Not):
        return node, False
    inner, is_negated = _tested(node.this)
    return inner, not is_negated


def _with_value(rows: Relation, node: exp.Subquery) -> Relation:
    query = node.unnest()
    if _is_plain(query) and len(query.expressions) == 1 and _names_outer_rows(rows, query):
        return _with_own_value(rows, node)
    inner = rows.context.plan(node.this, rows.context)
    if len(inner.fields) != 1:
        raise refusal(node, f"This subquery gives {len(inner.fields)} columns, for one value.", "Select one.")
    column = inner.fields[0].column
    if frozenset() not in inner.step.keys:
        only = _only(inner, column)
        inner, column = inner.then(aggregation(inner, (), [only], locate(node))), only.name
    joined = join(rows, replace(inner, fields=()), JoinKind.LEFT, [], node)
    return rows.then(joined.step, {rows.text(node): column})


def _with_own_value(rows: Relation, node: exp.Subquery) -> Relation:
    """The subquery is grouped by what it compares with the outer rows, and joined to them by that."""
    query = node.unnest()
    inner, conditions = _unselected(rows.context, query)
    operands = [_inner_and_outer(each, inner, rows) for each in conditions]
    inner, key = inner.with_columns([own for own, _ in operands])
    value = query.expressions[0].unalias().copy()
    if calls := {inner.text(each): each for each in aggregate_calls([value])}:
        inner, aggregates = with_arguments(inner, list(calls.values()), list(calls))
        results = dict(zip(calls, map(_result, aggregates), strict=True))
        value = value.transform(
            lambda part: results[text].copy() if (text := inner.text(part)) in results else part
        )
    else:
        inner, [column] = inner.with_columns([value])
        aggregates = [_only(inner, column)]
        value = _result(aggregates[0])
    groups = Relation(aggregation(inner, key, aggregates, locate(node)), (), rows.context)
    pairs = zip(operands, key, strict=True)
    equalities = [exp.EQ(this=outer.copy(), expression=reference(name)) for (_, outer), name in pairs]
    joined, [column] = join(rows, groups, JoinKind.LEFT, equalities, node).with_columns([value])
    return rows.then(joined.step, {rows.text(node): column})


def _only(rows: Relation, column: str) -> Aggregate:
    return Aggregate(rows.context.columns.add(f"SINGLE_VALUE({column})"), "SINGLE_VALUE", (column,))


def _result(aggregate: Aggregate) -> exp.Expr:
    """Also for an outer row that has no group."""
    column = reference(aggregate.name)
    return call_node("COALESCE", column, exp.Literal.number(0)) if aggregate.function == "COUNT" else column


def _inner_and_outer(condition: exp.Expr, inner: Relation, rows: Relation) -> tuple[exp.Expr, exp.Expr]:
    operands = (condition.left, condition.right) if isinstance(condition, exp.EQ) else ()
    for own, outer in permutations(operands, 2):
        if inner.try_bind(own) and rows.try_bind(outer):
            return own, outer
    beside(inner, rows).bind(_by_column(condition, inner, rows))  # a misspelt name is the likelier fault
    message = "A subquery that gives one value can compare its rows with the outer ones only by =."
    raise refusal(condition, message, "Write a join, and group its rows.")


def _is_plain(query: exp.Expr) -> bool:
    """Whether it only selects from what it reads. Then its WHERE may name the outer rows."""
    parts = {part for part, value in query.args.items() if value}
    return isinstance(query, exp.Select) and parts - {"joins", "where"} == {"expressions", "from_"}


def _names_outer_rows(rows: Relation, query: exp.Expr) -> bool:
    """By a plan that is then thrown away."""
    if not query.args.get("where") or any(
        isinstance(each, exp.Window) for each in parts_of(query.expressions)
    ):
        return False
    return bool(_unselected(replace(rows.context, columns=Columns()), query)[1])


def _unselected(context: Context, query: exp.Expr) -> tuple[Relation, list[exp.Expr]]:
    """The rows that a plain subquery selects from, and the conditions that do not make sense within it."""
    everything = query.copy()
    everything.set("expressions", [])
    everything.set("where", None)
    inner, conditions = context.plan(everything, context), conjuncts(query.args.get("where"))
    own = [each for each in conditions if inner.try_bind(each) or each.find(exp.Query)]
    return restricted(inner, own), [each for each in conditions if not any(each is it for it in own)]


def _with_matches(rows: Relation, test: exp.Expr, is_negated: bool) -> Relation:
    """IN and EXISTS."""
    query = (test.this if isinstance(test, exp.Exists) else test.args["query"]).unnest()
    needs_all = isinstance(test, exp.In) and query.is_star
    if _is_plain(query) and not needs_all and not any(map(_is_summary, query.expressions)):
        (inner, conditions), values = _unselected(rows.context, query), query.expressions
    else:
        inner, conditions = rows.context.plan(query, rows.context), []
        values = [reference(each.column) for each in inner.fields]
    conditions = [_by_column(each, inner, rows) for each in conditions]
    if isinstance(test, exp.In):
        conditions += _equalities(
            test, rows, [_by_column(each.unalias(), inner, rows) for each in values], is_negated
        )
    kind = JoinKind.ANTI if is_negated else JoinKind.SEMI
    joined = join(rows, inner, kind, conditions, test)
    return rows.then(joined.step)


def _is_summary(node: exp.Expr) -> bool:
    return bool(node.find(exp.Window) or aggregate_calls([node]))


def _equalities(test: exp.In, rows: Relation, values: Sequence[exp.Expr], is_negated: bool) -> list[exp.Expr]:
    sought = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
    if len(sought) != len(values):
        message = f"IN compares {len(sought)} values with a subquery of {len(values)} columns."
        raise refusal(test, message, "Select as many columns.")
    pairs = zip((_by_column(each, rows) for each in sought), values, strict=True)
    equalities = [exp.EQ(this=left, expression=right) for left, right in pairs]
    if not is_negated:
        return list(equalities)
    # NOT IN is also untrue where a NULL leaves the answer unknown.
    return [exp.Not(this=exp.Is(this=exp.Paren(this=each), expression=exp.false())) for each in equalities]


def _by_column(node: exp.Expr, *scopes: Relation) -> exp.Expr:
    """With each name made that of a column among the steps. The first scope that has a name gives it."""

    def spelled(part: exp.Expr) -> exp.Expr:
        for scope in scopes:
            if not isinstance(part, exp.Literal) and scope.try_bind(part) and (column := scope.column(part)):
                return reference(column)
        return part

    return node.transform(spelled)
