"""FROM: tables, views, subqueries and table functions, joined from left to right."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
from sqlglot import exp

from rowtide.core.tables import Column
from rowtide.expressions.dialects.flink import FlinkType, locate, type_of
from rowtide.expressions.syntax import call_node
from rowtide.frontends.flinksql.planner.conditions import restricted
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.hints import Hints, note_idle_hint
from rowtide.frontends.flinksql.planner.join_conditions import Sides, beside
from rowtide.frontends.flinksql.planner.joins import PADS_LEFT, PADS_RIGHT, join
from rowtide.frontends.flinksql.planner.relation import Relation, conjuncts, reference
from rowtide.frontends.flinksql.planner.scans import scan
from rowtide.frontends.flinksql.planner.steps import Apply, Time
from rowtide.frontends.flinksql.planner.temporal import looked_in, lookup_join, temporal_join
from rowtide.frontends.flinksql.planner.windows import SHAPES, window_function
from rowtide.frontends.flinksql.script import TableDefinition, View, hint_options
from rowtide.operators.streaming.joins.kinds import JoinKind
from rowtide.operators.streaming.unnest import Unnest


def joined_tables(
    first: exp.Expr, joins: Sequence[exp.Join], where: list[exp.Expr], hints: Hints, context: Context
) -> Relation:
    """Takes out of `where` the conditions that it applies early, so that joins hold fewer rows."""
    rows = _table(first, context)
    for at, clause in enumerate(joins):
        may_push = not any(_kind(each) in PADS_LEFT for each in joins[at:])
        early = where if may_push else []
        rows = restricted(rows, _take(early, partial(_is_within, rows)))
        rows = _joined(rows, clause, early if _kind(clause) is JoinKind.INNER else [], hints)
    return rows


def _joined(left: Relation, clause: exp.Join, where: list[exp.Expr], hints: Hints) -> Relation:
    node, kind, context = clause.this, _kind(clause), left.context
    conditions = [each for each in conjuncts(clause.args.get("on")) if each != exp.true()]
    is_by_name = clause.args.get("using") or clause.method == "NATURAL"
    if is_by_name and (isinstance(node, exp.Unnest) or node.args.get("version")):
        raise refusal(node, "This join cannot match columns by their names.", "Write its condition in ON.")
    if isinstance(node, exp.Unnest):
        return _unnested(left, node, kind, conditions)
    if node.args.get("version"):
        return _as_of(left, node, kind, conditions, where)
    right = _table(node, context)
    if is_by_name:
        return _using(left, right, clause)
    sides = Sides(left, right)
    conditions += _take(where, partial(_is_within, sides.both))
    if kind not in PADS_RIGHT:
        left = restricted(left, _take(conditions, lambda each: sides.side(each) == 0))
    if kind not in PADS_LEFT:
        right = restricted(right, _take(conditions, lambda each: sides.side(each) == 1))
    hinted, usual = (hints.ttl_of(left), hints.ttl_of(right)), round(context.config.state_ttl * 1000)
    one, other = (usual if each is None else each for each in hinted)
    return join(left, right, kind, conditions, node, (one, other) if hinted != (None, None) else None)


def _kind(clause: exp.Join) -> JoinKind:
    return JoinKind[clause.side or "INNER"]


def _is_within(rows: Relation, condition: exp.Expr) -> bool:
    value = rows.try_bind(condition)
    return value is not None and not value.volatile


def _take(conditions: list[exp.Expr], is_taken: Callable[[exp.Expr], bool]) -> list[exp.Expr]:
    marks = [(each, is_taken(each)) for each in conditions]
    conditions[:] = [each for each, mark in marks if not mark]
    return [each for each, mark in marks if mark]


def _table(node: exp.Expr, context: Context) -> Relation:
    if node.args.get("version"):
        raise refusal(node, "FOR SYSTEM_TIME AS OF belongs on the right side of a join.", "Swap the tables.")
    if isinstance(node, exp.Lateral):
        return _table(node.this, context)
    if isinstance(node, exp.Unnest):
        return _unnested(context.plan(exp.Select(), context), node, JoinKind.INNER, [])
    if isinstance(node, exp.Subquery) and not isinstance(
        node.this, exp.Select | exp.SetOperation | exp.Values
    ):
        inner = node.this
        return _aliased(joined_tables(inner, inner.args.get("joins") or (), [], Hints(), context), node)
    return _aliased(replace(_source(node, context), context=context), node)


def _source(node: exp.Expr, context: Context) -> Relation:
    if isinstance(node, exp.Subquery):
        return context.plan(node.this, context)
    if isinstance(node.this, exp.Anonymous):
        if node.this.name.upper() not in SHAPES:
            raise refusal(
                node, f"There is no table function {node.this.name}.", f"Use {', '.join(SHAPES)} or UNNEST."
            )
        return window_function(node.this, partial(_table, context=context))
    if not isinstance(node, exp.Table):
        raise refusal(node, "A table is needed here.", "Write TABLE before its name.")
    if not node.db and node.name in context.named:
        definition, outer = context.named[node.name]
        return (
            outer.plan(definition.this, outer)
            .renamed(definition.alias_column_names, definition)
            .named(node.name)
        )
    found = _find(node, context)
    with blamed(node):
        if isinstance(found, TableDefinition):
            return scan(found, hint_options(node.args.get("hints")), context).named(*found.path)
        if node.args.get("hints"):
            raise refusal(
                node, f"{found.path} is a view, and takes no options.", "Put the hint on its table."
            )
        rows = context.plan(found.query.tree, replace(context, scope=found.query.scope, named={}))
        return rows.renamed(found.column_names, found.query.tree).named(*found.path)


def _find(node: exp.Table, context: Context) -> TableDefinition | View:
    for hint in node.args.get("hints") or ():
        if hint.name.upper() != "OPTIONS":
            note_idle_hint(hint, ("OPTIONS",), context)
    return context.scope.find([part.name for part in node.parts], locate(node))


def _aliased(rows: Relation, node: exp.Expr) -> Relation:
    return rows.renamed(node.alias_column_names, node).named(node.alias) if node.alias else rows


def _as_of(
    left: Relation, node: exp.Expr, kind: JoinKind, conditions: list[exp.Expr], where: list[exp.Expr]
) -> Relation:
    as_of, plain = node.args["version"].expression, node.copy()
    plain.set("version", None)
    left.bind(as_of)
    if kind in PADS_LEFT:
        raise refusal(
            node, f"FOR SYSTEM_TIME AS OF cannot be in a {kind.name} join.", "Use JOIN or LEFT JOIN."
        )
    if left.time(as_of) is Time.EVENT:
        right = _table(plain, left.context)
        conditions += _take(where, partial(_is_within, beside(left, right)))
        return temporal_join(left, right, kind, conditions, as_of)
    if left.time(as_of) is None:
        fix = "Give the left table's WATERMARK column, or for a look-up, one that is PROCTIME()."
        raise refusal(as_of, f"{as_of.sql()} is not a time attribute.", fix, "watermark")
    table = _find(node, left.context) if isinstance(node, exp.Table) else None
    if not isinstance(table, TableDefinition):
        raise refusal(node, "Only a table can be looked in by processing time.", "Name the table itself.")
    right = _aliased(looked_in(table, left).named(*table.path), node)
    conditions += _take(where, partial(_is_within, beside(left, right)))
    return lookup_join(left, right, table, hint_options(node.args.get("hints")), kind, conditions, node)


def _using(left: Relation, right: Relation, clause: exp.Join) -> Relation:
    """The shared columns come first, and once."""
    listed = [each.name for each in clause.args.get("using") or ()]
    names = listed or [each.name for each in left.fields if any(it.is_at([each.name]) for it in right.fields)]
    with blamed(clause.this):
        pairs = {
            name: [side.column(exp.column(name)) or side.bind(exp.column(name)).sql for side in (left, right)]
            for name in names
        }
    operands = {name: [reference(each) for each in pair] for name, pair in pairs.items()}
    conditions = [exp.EQ(this=one.copy(), expression=other.copy()) for one, other in operands.values()]
    kind = _kind(clause)
    rows = join(left, right, kind, conditions, clause.this)
    shared = [
        call_node("COALESCE", *each) if kind is JoinKind.FULL else each[kind is JoinKind.RIGHT]
        for each in operands.values()
    ]
    rows, columns = rows.with_columns(shared)
    first = Relation.of(rows.step, zip(pairs, columns, strict=True), rows.context).fields
    others = (
        replace(each, needs_qualifier=each.needs_qualifier or each.name in pairs)
        for each in left.fields + right.fields
    )
    return replace(rows, fields=(*first, *others))


def _unnested(left: Relation, node: exp.Unnest, kind: JoinKind, conditions: Sequence[exp.Expr]) -> Relation:
    if kind in PADS_LEFT or (kind is JoinKind.LEFT and conditions) or len(node.expressions) != 1:
        fix = "Write CROSS JOIN UNNEST(value), or LEFT JOIN UNNEST(value) ON TRUE."
        raise refusal(node, "UNNEST cannot be joined like this.", fix)
    given = type_of(left.bind(node.expressions[0]))
    if not (pa.types.is_list(given.arrow) or pa.types.is_map(given.arrow)):
        raise refusal(
            node, f"UNNEST takes an array or a map, not {given}.", "SPLIT makes an array of a string."
        )
    parts, names = given.parts, ["KEY", "VALUE"] if pa.types.is_map(given.arrow) else ["EXPR$0"]
    if len(parts) == 1 and pa.types.is_struct(parts[0].arrow):
        parts, names = parts[0].parts, [each.name for each in parts[0].arrow]
    if is_numbered := bool(node.args.get("offset")):
        parts, names = [*parts, FlinkType(pa.int32())], [*names, "ORDINALITY"]
    left, [column] = left.with_columns(node.expressions)
    columns = [left.context.columns.add(f"UNNEST({column}).{name}") for name in names]
    added = [
        Column(0, name, part.arrow, length=part.length) for name, part in zip(columns, parts, strict=True)
    ]
    step = Apply(
        inputs=(left.step,),
        make=partial(
            Unnest, collection=column, added=added, is_numbered=is_numbered, is_outer=kind is JoinKind.LEFT
        ),
        uses=frozenset([column]),
        meaning={"unnest": f"{kind.name} {column}"},
        is_rowwise=True,
        location=locate(node),
    )
    items = _aliased(Relation.of(step, zip(names, columns, strict=True), left.context), node)
    return restricted(replace(left.then(step), fields=left.fields + items.fields), conditions)
