"""WHERE and its like: what a condition asks of the steps above it, subqueries included."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from rowtide.expressions.dialects.flink import locate
from rowtide.frontends.flinksql.planner.calls import aggregate_calls
from rowtide.frontends.flinksql.planner.context import refusal
from rowtide.frontends.flinksql.planner.grouping import aggregation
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
    for node in parts_of(nodes):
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
    inner = rows.context.plan(node.this, rows.context)
    if len(inner.fields) != 1:
        raise refusal(node, f"This subquery gives {len(inner.fields)} columns, for one value.", "Select one.")
    column = inner.fields[0].column
    if frozenset() not in inner.step.keys:
        only = Aggregate(rows.context.columns.add(f"SINGLE_VALUE({column})"), "SINGLE_VALUE", (column,))
        inner, column = inner.then(aggregation(inner, (), [only], locate(node))), only.name
    joined = join(rows, replace(inner, fields=()), JoinKind.LEFT, [], node)
    return rows.then(joined.step, {rows.text(node): column})


def _with_matches(rows: Relation, test: exp.Expr, is_negated: bool) -> Relation:
    """IN and EXISTS. The subquery's WHERE may name the outer rows, if it only selects from what it reads."""
    query = (test.this if isinstance(test, exp.Exists) else test.args["query"]).unnest()
    is_plain = isinstance(query, exp.Select) and not any(
        value for part, value in query.args.items() if part not in ("expressions", "from_", "joins", "where")
    )
    if is_plain and query.args.get("from_") and not any(map(_is_summary, query.expressions)):
        everything = query.copy()
        everything.set("expressions", [])
        everything.set("where", None)
        inner, conditions, values = (
            rows.context.plan(everything, rows.context),
            conjuncts(query.args.get("where")),
            query.expressions,
        )
    else:
        inner, conditions = rows.context.plan(query, rows.context), []
        values = [reference(each.column) for each in inner.fields]
    own = [each for each in conditions if inner.try_bind(each) or each.find(exp.Query)]
    inner = restricted(inner, own)
    conditions = [_by_column(each, inner, rows) for each in conditions if not any(each is it for it in own)]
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
