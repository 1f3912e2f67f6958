"""UNION, INTERSECT, EXCEPT and VALUES."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Column, Table, TableId
from rowtide.expressions.dialects.flink import FlinkBinder, common_type, locate, type_of
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.grouping import aggregation
from rowtide.frontends.flinksql.planner.joins import join
from rowtide.frontends.flinksql.planner.relation import Relation, reference, widened
from rowtide.frontends.flinksql.planner.steps import Demand, Read, Step, Window, narrowed
from rowtide.operators.streaming.joins.kinds import JoinKind
from rowtide.operators.streaming.rowwise import Union
from rowtide.operators.streaming.values import Values


@dataclass(frozen=True, eq=False, kw_only=True)
class _Branch(Step):
    """Has only the columns of a union, under their names there."""

    names: dict[str, str]

    def build(self, demand: Demand, *tables: Table) -> PlannedOperator:
        return narrowed(tables[0], self.names, demand)

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        return replace(
            demand, columns=frozenset(each for name, each in self.names.items() if demand.wants(name))
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Union(Step):
    def build(self, demand: Demand, *tables: Table) -> PlannedOperator:
        return Union(*tables)


def set_operation(node: exp.SetOperation, context: Context) -> Relation:
    branches = [context.plan(each, context) for each in _operands(node)]
    if len({len(each.fields) for each in branches}) > 1:
        counts = " and ".join(str(len(each.fields)) for each in branches)
        raise refusal(
            node.right, f"The sides of {node.key.upper()} have {counts} columns.", "Select as many on each."
        )
    if isinstance(node, exp.Union):
        rows = _union(branches, node)
        return distinct(rows, node) if node.args.get("distinct") else rows
    if not node.args.get("distinct"):
        raise refusal(
            node.right, f"{node.key.upper()} ALL is not supported.", "Leave ALL out, or join two counts."
        )
    left, right = (distinct(each, node) for each in _as_one_type(branches, node))
    pairs = zip(left.fields, right.fields, strict=True)
    conditions = [
        exp.NullSafeEQ(this=reference(one.column), expression=reference(other.column)) for one, other in pairs
    ]
    kind = JoinKind.SEMI if isinstance(node, exp.Intersect) else JoinKind.ANTI
    return left.then(join(left, right, kind, conditions, node).step)


def distinct(rows: Relation, place: exp.Expr) -> Relation:
    return rows.then(aggregation(rows, [each.column for each in rows.fields], [], locate(place)))


def values(rows: Sequence[Sequence[exp.Expr]], context: Context, place: exp.Expr) -> Relation:
    if uneven := next((each for each in rows if len(each) != len(rows[0])), None):
        raise refusal(
            uneven[0],
            f"This row has {len(uneven)} values, and the first {len(rows[0])}.",
            "Give each as many.",
        )
    binder = FlinkBinder(context.dialect, [])
    cells = [[binder.bind(each) for each in row] for row in rows]
    with blamed(place):
        types = [common_type(list(map(type_of, each))) for each in zip(*cells, strict=True)]
    cells = [
        [widened(context.dialect, each, kind) for each, kind in zip(row, types, strict=True)] for row in cells
    ]
    columns = tuple(
        Column(at + 1, f"EXPR${at}", each.arrow, length=each.length) for at, each in enumerate(types)
    )
    table = Table(TableId(None, None, "VALUES"), columns)
    names = {context.columns.add(f"VALUES.{name}"): name for name in table.names}
    read = Read(origin=Values(table, cells), given=table, names=names, location=locate(place))
    return Relation.of(read, [(name, column) for column, name in names.items()], context)


def _operands(node: exp.SetOperation) -> list[exp.Expr]:
    """A chain of unions is one step, unless only a part of it is to be distinct."""
    operands, is_distinct = [node.right], node.args.get("distinct")
    while (
        isinstance(node, exp.Union)
        and isinstance(node.left, exp.Union)
        and (is_distinct or not node.left.args.get("distinct"))
    ):
        node = node.left
        operands.append(node.right)
    return [node.left, *reversed(operands)]


def _as_one_type(branches: Sequence[Relation], node: exp.SetOperation) -> list[Relation]:
    with blamed(node.right):
        types = [
            common_type([type_of(each.value) for each in column])
            for column in zip(*(each.fields for each in branches), strict=True)
        ]
    names = [each.name for each in branches[0].fields]
    cast_branches = (each.with_casts([field.column for field in each.fields], types) for each in branches)
    return [
        Relation.of(rows.step, zip(names, columns, strict=True), rows.context)
        for rows, columns in cast_branches
    ]


def _union(branches: Sequence[Relation], node: exp.SetOperation) -> Relation:
    branches, context = _as_one_type(branches, node), branches[0].context
    parts = list(zip(*([field.column for field in each.fields] for each in branches), strict=True))
    bounds = _window_columns(branches, parts)
    parts += [each for each in bounds if each not in parts]
    names = [context.columns.add(f"UNION({', '.join(each)})", each) for each in parts]
    times = {
        name: {branch.step.times.get(column) for branch, column in zip(branches, each, strict=True)}
        for name, each in zip(names, parts, strict=True)
    }
    inputs = tuple(
        _Branch(inputs=(each.step,), names=dict(zip(names, columns, strict=True)))
        for each, columns in zip(branches, zip(*parts, strict=True), strict=True)
    )
    own_times = {name: time for name, [time, *others] in times.items() if time and not others}
    window = None
    if bounds:
        start, end, time = (names[parts.index(each)] for each in bounds)
        has_ended = all(each.step.window and each.step.window.has_ended for each in branches)
        window = Window(start, end, time, "", has_ended)
    step = _Union(inputs=inputs, own_times=own_times, own_window=window, location=locate(node.right))
    return Relation.of(step, zip((each.name for each in branches[0].fields), names, strict=False), context)


def _window_columns(branches: Sequence[Relation], parts: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The branches' starts, ends and times of windows, if all select the first two in the same places."""
    windows = [each.step.window for each in branches if each.step.window]
    if len(windows) < len(branches):
        return []
    starts, ends, times = zip(*((each.start, each.end, each.time) for each in windows), strict=True)
    types = {each.step.table.column(time).type for each, time in zip(branches, times, strict=True)}
    return [starts, ends, times] if starts in parts and ends in parts and len(types) == 1 else []
