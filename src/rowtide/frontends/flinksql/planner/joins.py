"""Joins of two streams: by window, by an interval of time, or without bound."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from rowtide.core.tables import Table
from rowtide.expressions.dialects.flink import locate
from rowtide.frontends.flinksql.planner.join_conditions import Equality, Sides, TimeBounds
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.steps import Apply, Time
from rowtide.frontends.flinksql.planner.windows import with_event_time
from rowtide.operators.streaming.joins.interval import IntervalJoin
from rowtide.operators.streaming.joins.kinds import JoinKind, JoinSpec
from rowtide.operators.streaming.joins.regular import RegularJoin
from rowtide.operators.streaming.joins.window import WindowJoin

PADS_LEFT = (JoinKind.RIGHT, JoinKind.FULL)
PADS_RIGHT = (JoinKind.LEFT, JoinKind.FULL)
_FILTERS = (JoinKind.SEMI, JoinKind.ANTI)


def join(
    left: Relation,
    right: Relation,
    kind: JoinKind,
    conditions: Sequence[exp.Expr],
    place: exp.Expr,
    ttls: tuple[int, int] | None = None,
) -> Relation:
    sides, only_inserts = Sides(left, right), not (left.step.updates or right.step.updates)
    is_by_window = only_inserts and _is_by_window(sides, conditions)
    bounds = (
        sides.time_bounds(conditions) if only_inserts and not is_by_window and kind not in _FILTERS else None
    )
    if bounds:
        step = _by_interval(sides, kind, conditions, place, bounds)
    else:
        step, spec = joining(sides, kind, conditions, place)
        step = (
            _by_window(step, spec)
            if is_by_window
            else replace(step, make=partial(_regular, spec=spec, ttls=ttls))
        )
    return (left if kind in _FILTERS else sides.both).then(step)


def joining(
    sides: Sides,
    kind: JoinKind,
    conditions: Sequence[exp.Expr],
    place: exp.Expr,
    equalities: Sequence[Equality] | None = None,
) -> tuple[Apply, JoinSpec]:
    """What all joins have in common."""
    equalities = sides.equalities(conditions) if equalities is None else equalities
    left, right, left_key, right_key = sides.keyed(equalities)
    rest = [each for each in conditions if not any(each is equality.whole for equality in equalities)]
    condition = sides.both.condition(rest) if rest else None
    null_safe = tuple(not isinstance(each.whole, exp.EQ) for each in equalities)
    spec = JoinSpec(kind, tuple(left_key), tuple(right_key), condition, null_safe)
    times = {**left.step.times, **({} if kind in _FILTERS else right.step.times)}
    step = Apply(
        inputs=(left.step, right.step),
        make=partial(RegularJoin, spec=spec),
        uses=frozenset([*left_key, *right_key, *(condition.columns if condition else ())]),
        meaning={"kind": kind.name, "condition": " AND ".join(map(sides.both.text, conditions))},
        own_times={name: time for name, time in times.items() if time is Time.PROCESSING},
        location=locate(place),
    )
    return step, spec


def _regular(left: Table, right: Table, spec: JoinSpec, ttls: tuple[int, int] | None) -> RegularJoin:
    operator = RegularJoin(left, right, spec)
    operator.ttls = ttls
    return operator


def _is_by_window(sides: Sides, conditions: Sequence[exp.Expr]) -> bool:
    left, right = sides.left.step.window, sides.right.step.window
    pairs = {
        (sides.left.column(each.left), sides.right.column(each.right))
        for each in sides.equalities(conditions)
    }
    return bool(left and right and {(left.start, right.start), (left.end, right.end)} <= pairs)


def _by_window(step: Apply, spec: JoinSpec) -> Apply:
    left, right = (each.window for each in step.inputs)
    assert left
    assert right
    kept = left if spec.kind not in PADS_LEFT else right if spec.kind not in PADS_RIGHT else None
    return replace(
        step,
        make=partial(WindowJoin, spec=spec, left_time=left.time, right_time=right.time),
        uses=step.uses | {left.time, right.time},
        is_timed=True,
        own_times={kept.time: Time.EVENT} if kept else {},
        own_window=kept and replace(kept, has_ended=True),
    )


def _by_interval(
    sides: Sides, kind: JoinKind, conditions: Sequence[exp.Expr], place: exp.Expr, bounds: TimeBounds
) -> Apply:
    left, left_time = with_event_time(sides.left, bounds.left, "An interval join")
    right, right_time = with_event_time(sides.right, bounds.right, "An interval join")
    rest = [each for each in conditions if not any(each is bound for bound in bounds.conditions)]
    step, spec = joining(Sides(left, right), kind, rest, place)
    lower, upper = max(bounds.lower), min(bounds.upper)
    whole = [each for each, pads in ((left, PADS_LEFT), (right, PADS_RIGHT)) if kind not in pads]
    return replace(
        step,
        make=partial(
            IntervalJoin, spec=spec, left_time=left_time, right_time=right_time, lower=lower, upper=upper
        ),
        uses=step.uses | {left_time, right_time},
        meaning={**step.meaning, "interval": f"{left_time} - {right_time} from {lower} to {upper} ms"},
        is_timed=True,
        own_times={name: time for each in whole for name, time in each.step.times.items()},
    )
