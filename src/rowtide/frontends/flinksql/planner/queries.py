"""Whole queries, clause by clause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from rowtide.frontends.flinksql.planner.calls import aggregate_calls
from rowtide.frontends.flinksql.planner.conditions import prepared, restricted
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.from_clause import joined_tables
from rowtide.frontends.flinksql.planner.grouping import grouped
from rowtide.frontends.flinksql.planner.hints import late_table, read_hints
from rowtide.frontends.flinksql.planner.over import with_over
from rowtide.frontends.flinksql.planner.ranking import ordered, sorted_by
from rowtide.frontends.flinksql.planner.relation import Relation, conjuncts, reference
from rowtide.frontends.flinksql.planner.set_operations import distinct, set_operation, values
from rowtide.frontends.flinksql.planner.steps import Divert

_CLAUSES = {"with_", "order", "limit", "offset", "this", "expression", "expressions", "distinct", "hint"}
_CLAUSES |= {"from_", "joins", "where", "group", "having", "qualify", "windows"}


def plan_query(node: exp.Expr, context: Context) -> Relation:
    if other := next((part for part, value in node.args.items() if value and part not in _CLAUSES), None):
        raise refusal(
            node, f"This query has a clause that is not supported: {other.upper()}.", "Rewrite it without."
        )
    if isinstance(node, exp.Select):
        _refuse_other_dialects(node)
    context = _with_named_queries(node, context)
    with blamed(node):
        if isinstance(node, exp.Select):
            return _select(node, context)
        if isinstance(node, exp.SetOperation):
            rows = set_operation(node, context)
        elif isinstance(node, exp.Values):
            rows = values([row.expressions for row in node.expressions], context, node)
        elif isinstance(node.this, exp.Expr):
            rows = plan_query(node.this, context)
        else:
            raise refusal(node, "A query is expected here.", "Write SELECT or VALUES.")
        rows, order = sorted_by(
            rows, _order(node, [(each.name, reference(each.column)) for each in rows.fields])
        )
        return rows.then(ordered(rows.step, order, node))


def _refuse_other_dialects(select: exp.Select) -> None:
    """The parser takes these, and they would change the rows."""
    if (unique := select.args.get("distinct")) and unique.args.get("on"):
        raise refusal(unique, "Flink SQL has no DISTINCT ON.", "Keep the rows whose ROW_NUMBER is 1.")
    for node in select.expressions:
        if isinstance(node, exp.Star) and any(node.args.values()):
            raise refusal(node, "In Flink SQL, * takes no list of exceptions.", "Name the columns.")


def _with_named_queries(node: exp.Expr, context: Context) -> Context:
    clause = node.args.get("with_")
    if clause and clause.args.get("recursive"):
        raise refusal(clause, "WITH RECURSIVE is not supported.", "Write a join for each level.")
    for each in clause.expressions if clause else ():
        context = replace(context, named={**context.named, each.alias: (each, context)})
    return context


def _select(select: exp.Select, context: Context) -> Relation:
    hints, where = read_hints(select, context), conjuncts(select.args.get("where"))
    if source := select.args.get("from_"):
        rows = joined_tables(source.this, select.args.get("joins") or (), where, hints, context)
    else:
        rows = replace(values([[exp.true()]], context, select), fields=())
    read = rows = restricted(rows, where)
    if not select.expressions:  # as a subquery asks for, which applies its own WHERE
        return rows
    items = list(_items(rows, select))
    having, qualify = (conjuncts(select.args.get(part)) for part in ("having", "qualify"))
    qualify, order = [_with_aliases(each, items, rows) for each in qualify], _order(select, items)
    outputs = [*(node for _, node in items), *qualify, *order]
    calls = aggregate_calls([*outputs, *having, *(select.args.get("windows") or ())])
    if calls or having or select.args.get("group"):
        rows = prepared(rows, [*calls, *filter(None, [select.args.get("group")])])
        rows = grouped(rows, select, calls, [*outputs, *having], hints.ttl_of(read))
        rows = restricted(rows, having)
    rows = with_over(prepared(rows, outputs), select, outputs)
    rows, columns = restricted(rows, qualify).with_columns([node for _, node in items])
    rows, keys = sorted_by(rows, order)
    rows = Relation.of(rows.step, zip((name for name, _ in items), columns, strict=True), context)
    if select.args.get("distinct"):
        rows = distinct(rows, select)
        if not {each.column for each in keys} <= set(columns):
            raise refusal(order[0], "With DISTINCT, ORDER BY takes only selected columns.", "Select it.")
    rows = rows.then(ordered(rows.step, keys, select))
    if hints.late_rows:
        rows = rows.then(Divert(inputs=(rows.step,), late=late_table(hints.late_rows, read)))
    return rows


def _items(rows: Relation, select: exp.Select) -> Iterator[tuple[str, exp.Expr]]:
    """The selected expressions with their names, and with each * written out."""
    for at, node in enumerate(select.expressions):
        if isinstance(node, exp.Star):
            yield from (
                (each.name, reference(each.column)) for each in rows.fields if not each.needs_qualifier
            )
        elif isinstance(node, exp.Column | exp.Dot) and node.is_star:
            yield from _starred(rows, node)
        else:
            is_named = isinstance(node, exp.Alias | exp.Column | exp.Dot)
            yield node.alias_or_name if is_named else f"EXPR${at}", node.unalias()


def _starred(rows: Relation, node: exp.Column | exp.Dot) -> list[tuple[str, exp.Expr]]:
    """Of a table, or else of a ROW."""
    owner = node.this
    if isinstance(node, exp.Column):
        path = [part.name for part in node.parts[:-1]]
        if found := [each for each in rows.fields if list(each.qualifiers[-len(path) :]) == path]:
            return [(each.name, reference(each.column)) for each in found]
        owner = exp.column(*reversed(path))
    with blamed(node):
        kind = rows.bind(owner).type
    if not pa.types.is_struct(kind):
        raise refusal(node, f"{owner.sql()} is neither a table nor a ROW.", "Leave .* out.")
    return [(each.name, exp.Dot(this=owner.copy(), expression=exp.to_identifier(each.name))) for each in kind]


def _order(query: exp.Expr, items: Sequence[tuple[str, exp.Expr]]) -> list[exp.Ordered]:
    """With the selected expressions in place of their names and numbers."""
    named, order = dict(reversed(items)), []
    for each in query.args["order"].expressions if query.args.get("order") else ():
        key, copy = each.this, each.copy()
        if key.is_int and not 1 <= key.to_py() <= len(items):
            raise refusal(
                key, f"There is no column number {key.to_py()} to order by.", f"There are {len(items)}."
            )
        if key.is_int or (isinstance(key, exp.Column) and not key.table and key.name in named):
            copy.set("this", (items[key.to_py() - 1][1] if key.is_int else named[key.name]).copy())
        order.append(copy)
    return order


def _with_aliases(node: exp.Expr, items: Sequence[tuple[str, exp.Expr]], rows: Relation) -> exp.Expr:
    named = dict(items)

    def selected(part: exp.Expr) -> exp.Expr:
        is_alias = isinstance(part, exp.Column) and not part.table and part.name in named
        return named[part.name].copy() if is_alias and not rows.try_bind(part) else part

    return node.transform(selected)
