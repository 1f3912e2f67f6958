"""Top-N and deduplication, which are a rank and a condition on it; ORDER BY and LIMIT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Column, Table
from rowtide.expressions.dialects.flink import locate
from rowtide.expressions.expr import literal
from rowtide.expressions.types import BIGINT
from rowtide.frontends.flinksql.planner.context import refusal
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.steps import Apply, Compute, Demand, Step, Time
from rowtide.operators.streaming.ranking.dedup import Deduplicate
from rowtide.operators.streaming.ranking.order import SortKey
from rowtide.operators.streaming.ranking.time_sort import TimeSort
from rowtide.operators.streaming.ranking.top_n import TopN
from rowtide.operators.streaming.ranking.window_top_n import WindowTopN
from rowtide.operators.streaming.rowwise import extended

_MIRRORED: dict[type, type] = {
    exp.LT: exp.GT,
    exp.LTE: exp.GTE,
    exp.GT: exp.LT,
    exp.GTE: exp.LTE,
    exp.EQ: exp.EQ,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(Step):
    """A rank that no condition has limited yet. Lowering takes `unlimited` in its place."""

    function: str
    column: str
    partition: tuple[str, ...]
    order: tuple[SortKey, ...]
    unlimited: Step | JobError

    def build(self, demand: Demand, *tables: Table) -> None:
        return None

    @cached_property
    def table(self) -> Table:
        source = self.inputs[0].table
        return replace(source, columns=extended(source, [Column(0, self.column, BIGINT)]).columns)

    def limited(self, first: int, last: int) -> Step:
        [source], window, leading = self.inputs, self.inputs[0].window, self.order[0]
        by_value, later_wins = (
            _by_arrival(source, self.order) if self.function == "ROW_NUMBER" else (self.order, False)
        )
        arguments: dict[str, Any] = {
            "partition": self.partition,
            "order": by_value,
            "first": first,
            "last": last,
        }
        common = Apply(
            inputs=(source,),
            make=partial(TopN, **arguments, later_wins=later_wins),
            uses=frozenset([*self.partition, *(each.column for each in by_value)]),
            meaning={
                "partition": ", ".join(self.partition),
                "order": _text(self.order),
                "ranks": f"{first} to {last}",
            },
            own_times={name: kind for name, kind in source.times.items() if kind is Time.PROCESSING},
            location=self.location,
        )
        if window and not source.updates and {window.start, window.end} <= set(self.partition):
            later_wins |= len(self.order) == 1 and leading.descending and leading.column == window.row_time
            make = partial(
                WindowTopN, **arguments, time=window.time, function=self.function, later_wins=later_wins
            )
            common = replace(
                common,
                make=make,
                uses=common.uses | {window.time},
                is_timed=True,
                drops_late=not window.has_ended,
                own_times={window.time: Time.EVENT},
                own_window=replace(window, has_ended=True),
            )
        elif self.function != "ROW_NUMBER":
            message = f"A stream has no top-N by {self.function}."
            raise JobError(message, "Use ROW_NUMBER.", location=self.location, code="bad-sql")
        elif (
            last == 1 == first
            and len(self.order) == 1
            and leading.column in source.times
            and not source.updates
        ):
            return self._deduplication(common)
        return common.as_kind(Top, column=self.column)

    def _deduplication(self, common: Apply) -> Step:
        [source], [leading] = self.inputs, self.order
        time = leading.column if source.times[leading.column] is Time.EVENT else None
        waits = time is not None and not leading.descending
        step = replace(
            common,
            make=partial(Deduplicate, partition=self.partition, time=time, keeps_last=leading.descending),
            uses=frozenset([*self.partition, *filter(None, [time])]),
            is_timed=waits,
            drops_late=waits,
            own_times=source.times,
        )
        if time and leading.descending:
            step = step.as_kind(Latest, partition=self.partition, time=time)
        return Compute(inputs=(step,), computed={self.column: literal(1, BIGINT)})


@dataclass(frozen=True, eq=False, kw_only=True)
class Top(Apply):
    """Gives the rank only if it is wanted, since one new row may change every rank."""

    column: str

    def build(self, demand: Demand, *tables: Table) -> PlannedOperator:
        return self.make(*tables, rank=self.column if demand.wants(self.column) else None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Latest(Apply):
    """Keeps each key's last row by event time. A temporal join may read it as a table with versions."""

    partition: tuple[str, ...]
    time: str


def with_limited_rank(rows: Relation, conditions: Sequence[exp.Expr]) -> tuple[Relation, list[exp.Expr]]:
    """Applies the conditions that bound a rank, and gives the others back."""
    ranking = rows.step.base
    if not isinstance(ranking, Ranking):
        return rows, list(conditions)
    bounds = [_bounds(rows, each, ranking.column) for each in conditions]
    if not (lasts := [each[1] for each in bounds if each and each[1] is not None]):
        return rows, list(conditions)
    first = max(1, *(each[0] for each in bounds if each))
    if first > min(lasts):
        raise refusal(conditions[0], "No rank meets this condition.", "Ranks begin at 1.")
    limited = rows.then(rows.step.rebased(ranking.limited(first, min(lasts))))
    return limited, [each for each, bound in zip(conditions, bounds, strict=True) if bound is None]


def _bounds(rows: Relation, node: exp.Expr, rank: str) -> tuple[int, int | None] | None:
    if isinstance(node, exp.Between) and _is_rank(rows, node.this, rank):
        low, high = node.args["low"], node.args["high"]
        return (int(low.name), int(high.name)) if low.is_int and high.is_int else None
    if (kind := type(node)) not in _MIRRORED:
        return None
    value, limit = node.this, node.expression
    if value.is_int:
        kind, value, limit = _MIRRORED[kind], limit, value
    if not (limit.is_int and _is_rank(rows, value, rank)):
        return None
    n = limit.to_py()
    bounds: dict[type, tuple[int, int | None]] = {
        exp.LT: (1, n - 1),
        exp.LTE: (1, n),
        exp.EQ: (n, n),
        exp.GTE: (n, None),
        exp.GT: (n + 1, None),
    }
    return bounds[kind]


def _is_rank(rows: Relation, node: exp.Expr, rank: str) -> bool:
    return rows.try_bind(node) is not None and rows.column(node) == rank


def sorted_by(rows: Relation, order: Sequence[exp.Ordered]) -> tuple[Relation, tuple[SortKey, ...]]:
    rows, columns = rows.with_columns([each.this for each in order])
    keys = zip(columns, order, strict=True)
    return rows, tuple(
        SortKey(name, bool(each.args.get("desc")), bool(each.args.get("nulls_first"))) for name, each in keys
    )


def ordered(source: Step, order: tuple[SortKey, ...], query: exp.Expr) -> Step:
    """Under the query's ORDER BY, OFFSET and LIMIT."""
    limit, offset, uses = (
        query.args.get("limit"),
        query.args.get("offset"),
        frozenset(each.column for each in order),
    )
    if limit:
        skipped = whole_number(offset.expression, "OFFSET") if offset else 0
        count = limit.args.get("count") if isinstance(limit, exp.Fetch) else limit.expression
        first, last = skipped + 1, skipped + (whole_number(count, "LIMIT") if count else 1)
        if last < first:
            return Compute(inputs=(source,), where=literal(False))
        by_value, later_wins = _by_arrival(source, order)
        return Apply(
            inputs=(source,),
            make=partial(
                TopN, partition=(), order=by_value, first=first, last=last, rank=None, later_wins=later_wins
            ),
            uses=frozenset(each.column for each in by_value),
            meaning={"order": _text(order), "ranks": f"{first} to {last}"},
            location=locate(limit),
        )
    if offset:
        raise refusal(offset, "A stream has no OFFSET without a LIMIT.", "Add one.")
    if not order or (
        len(order) == 1 and source.times.get(order[0].column) is Time.PROCESSING and not order[0].descending
    ):
        return source
    if source.times.get(order[0].column) is not Time.EVENT or order[0].descending or source.updates:
        message = "A stream can be sorted only by a time attribute, ascending, and only if it has no updates."
        raise refusal(query.args["order"], message, "Add a LIMIT, or remove ORDER BY.")
    return Apply(
        inputs=(source,),
        make=partial(TimeSort, time=order[0].column, then=order[1:]),
        uses=uses,
        meaning={"order": _text(order)},
        is_timed=True,
        drops_late=True,
        own_times=source.times,
        location=locate(query.args["order"]),
    )


def _by_arrival(source: Step, order: Sequence[SortKey]) -> tuple[Sequence[SortKey], bool]:
    """The keys before any processing time, and whether that descends.

    All rows of a batch have the same processing time, so the order of arrival stands in for it.
    """
    for at, key in enumerate(order):
        if source.times.get(key.column) is Time.PROCESSING:
            return order[:at], key.descending
    return order, False


def whole_number(node: exp.Expr, what: str) -> int:
    if not (isinstance(node, exp.Literal) and node.is_int):
        raise refusal(node, f"{what} takes a whole number, 0 or more.", "Write it out.")
    return int(node.name)


def _text(order: Sequence[SortKey]) -> str:
    def text(key: SortKey) -> str:
        nulls = (
            f" NULLS {'FIRST' if key.nulls_first else 'LAST'}" if key.nulls_first == key.descending else ""
        )
        return key.column + " DESC" * key.descending + nulls

    return ", ".join(map(text, order))
