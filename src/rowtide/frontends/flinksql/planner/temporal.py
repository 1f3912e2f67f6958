"""FOR SYSTEM_TIME AS OF: a join with a table's versions by event time, or a look-up by processing time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from rowtide.core.options import Block
from rowtide.core.tables import Column, Table, TableId
from rowtide.expressions.dialects.flink import FlinkType, locate
from rowtide.expressions.expr import Expr
from rowtide.frontends.flinksql.planner.context import blamed, refusal
from rowtide.frontends.flinksql.planner.join_conditions import Sides
from rowtide.frontends.flinksql.planner.joins import joining
from rowtide.frontends.flinksql.planner.ranking import Latest
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.scans import declared_columns, with_computed
from rowtide.frontends.flinksql.planner.steps import Apply, Compute, Demand, Read, Time
from rowtide.frontends.flinksql.script import TableDefinition
from rowtide.operators.streaming.joins.kinds import JoinKind, JoinSpec
from rowtide.operators.streaming.joins.lookup import LookupJoin
from rowtide.operators.streaming.joins.temporal import TemporalJoin
from rowtide.operators.streaming.ranking.versions import Versions


@dataclass(frozen=True, eq=False, kw_only=True)
class _ByVersion(Apply):
    def asks(self, demand: Demand, side: int = 0) -> Demand:
        """Rebuilding old rows would fold the versions within a step into one."""
        return replace(super().asks(demand, side), old_rows=side == 0)


def temporal_join(
    left: Relation, right: Relation, kind: JoinKind, conditions: Sequence[exp.Expr], as_of: exp.Expr
) -> Relation:
    if isinstance(latest := right.step.base, Latest):
        versions = partial(Versions, key=latest.partition, time=latest.time)
        right = right.then(right.step.rebased(replace(latest, make=versions)))
    key = right.step.table.primary_key
    right_time = next((name for name, time in right.step.times.items() if time is Time.EVENT), None)
    if not (key and right_time):
        fix = "Give it a PRIMARY KEY and a WATERMARK, or join a view of each key's last row by event time."
        raise refusal(
            as_of,
            "The table that is joined has no versions.",
            fix,
            "primary-key" if right_time else "watermark",
        )
    sides, left_time = Sides(left, right), left.column(as_of)
    assert left_time
    equalities = [each for each in sides.equalities(conditions) if right.column(each.right) in key]
    if {right.column(each.right) for each in equalities} != set(key):
        fix = f"Compare each of {', '.join(key)} with = in ON."
        raise refusal(as_of, "A temporal join needs the whole primary key of its table.", fix, "primary-key")
    step, spec = joining(sides, kind, conditions, as_of, equalities)
    step = replace(
        step,
        make=partial(_temporal, spec=spec, left_time=left_time, right_time=right_time),
        uses=step.uses | {left_time, right_time},
        meaning={**step.meaning, "time": left_time},
        is_timed=True,
        own_times=left.step.times,
    )
    return sides.both.then(step.as_kind(_ByVersion))


def _temporal(left: Table, right: Table, spec: JoinSpec, left_time: str, right_time: str) -> TemporalJoin:
    return TemporalJoin(left, replace(right, primary_key=spec.right_key), spec, left_time, right_time)


def looked_in(table: TableDefinition, left: Relation) -> Relation:
    """Its columns, for binding. It is never read."""
    columns = (
        Column(at, each.name, each.type.arrow, length=each.type.length)
        for at, each in enumerate(table.stored, 1)
    )
    given = Table(TableId(None, None, table.path.name), tuple(columns), table.primary_key)
    return with_computed(
        Read(origin="", given=given, names=declared_columns(table, left.context)), table, left.context
    )


def lookup_join(
    left: Relation,
    right: Relation,
    table: TableDefinition,
    hints: Block,
    kind: JoinKind,
    conditions: Sequence[exp.Expr],
    place: exp.Expr,
) -> Relation:
    sides, context, read = Sides(left, right), left.context, right.step.base
    assert isinstance(read, Read)
    usable = (each for each in sides.equalities(conditions) if isinstance(each.whole, exp.EQ))
    keys = {column: each for each in usable if (column := right.column(each.right)) and column in read.names}
    if not keys:
        raise refusal(
            place, f"A look-up in {table.path} needs a key.", "Compare one of its columns with = in ON."
        )
    # A value that its cast to the key's type changes is kept out by the condition.
    exact = [each.whole for each in keys.values() if left.bind(each.left).type == right.bind(each.right).type]
    rest = [each for each in conditions if not any(each is whole for whole in exact)]
    left, left_key = left.with_columns([each.left for each in keys.values()])
    types = [FlinkType(each.type, each.length) for each in map(read.table.column, keys)]
    left, left_key = left.with_casts(left_key, types, distinct=True)
    spec = JoinSpec(kind, tuple(left_key), tuple(keys), sides.both.condition(rest) if rest else None)
    with blamed(place):
        _, open_lookup = context.connectors.lookup(
            table, hints, context.config, [read.names[each] for each in keys]
        )
    formulas = right.step.computed if isinstance(right.step, Compute) else {}
    computed = {name: each for name, each in formulas.items() if isinstance(each, Expr)}
    step = Apply(
        inputs=(left.step,),
        make=partial(
            LookupJoin, looked_in=right.step.table, spec=spec, open_lookup=open_lookup, computed=computed
        ),
        uses=frozenset([*left_key, *(spec.condition.columns if spec.condition else ())]),
        meaning={"look-up": f"{kind.name} {table.path} ON {' AND '.join(map(sides.both.text, conditions))}"},
        is_rowwise=True,
        location=locate(place),
    )
    return sides.both.then(step)
