"""Takes a join's condition apart: into keys, bounds between two times, and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.expressions.dialects.flink import common_type, type_of
from rowtide.frontends.flinksql.planner.relation import Relation, shifted
from rowtide.frontends.flinksql.planner.steps import Read
from rowtide.operators.streaming.rowwise import extended

_COMPARISONS = (exp.EQ, exp.LT, exp.LTE, exp.GT, exp.GTE)


class Equality(NamedTuple):
    left: exp.Expr
    right: exp.Expr
    whole: exp.Expr


@dataclass
class TimeBounds:
    """lower <= left - right <= upper, in milliseconds."""

    left: exp.Expr
    right: exp.Expr
    lower: list[int] = field(default_factory=list)
    upper: list[int] = field(default_factory=list)
    conditions: list[exp.Expr] = field(default_factory=list)


class Sides:
    def __init__(self, left: Relation, right: Relation) -> None:
        self.left, self.right = left, right
        self.both = beside(left, right)

    def side(self, node: exp.Expr) -> int | None:
        """0 if it reads only the left, and 1 if only the right."""
        value = self.both.bind(node)
        if value.volatile or not value.columns:
            return None
        # Not by the columns of its value, among which is none that can only be NULL.
        return next((at for at, each in enumerate((self.left, self.right)) if each.try_bind(node)), None)

    def equalities(self, conditions: Sequence[exp.Expr]) -> list[Equality]:
        found = []
        for node in conditions:
            if isinstance(node, exp.EQ | exp.NullSafeEQ):
                operands = node.this, node.expression
            elif isinstance(node, exp.Not) and isinstance(node.this, exp.NullSafeNEQ):
                operands = node.this.this, node.this.expression
            else:
                continue
            self.both.condition([node])
            sides = {self.side(each): each for each in operands}
            if sides.keys() == {0, 1} and self._have_one_type(*operands):
                found.append(Equality(sides[0], sides[1], node))
        return found

    def time_bounds(self, conditions: Sequence[exp.Expr]) -> TimeBounds | None:
        """Those of the first two time attributes that are bounded both ways."""
        found: dict[tuple[str, ...], TimeBounds] = {}
        for node in conditions:
            parts = [self._bound(*each) for each in _comparisons(node)]
            pairs = {tuple(map(self.both.text, each[:2])) for each in parts if each}
            if not parts or not all(parts) or len(pairs) > 1:
                continue
            for left, right, lower, upper in filter(None, parts):
                bounds = found.setdefault(next(iter(pairs)), TimeBounds(left, right))
                bounds.lower += lower
                bounds.upper += upper
            bounds.conditions.append(node)
        return next((each for each in found.values() if each.lower and each.upper), None)

    def keyed(self, equalities: Sequence[Equality]) -> tuple[Relation, Relation, list[str], list[str]]:
        """Both sides, and their keys, which have the same types and no column twice."""
        left, left_key = self.left.with_columns([each.left for each in equalities])
        right, right_key = self.right.with_columns([each.right for each in equalities])
        values = [(self.left.bind(each.left), self.right.bind(each.right)) for each in equalities]
        types = [common_type([type_of(one), type_of(other)]) for one, other in values]
        left, left_key = left.with_casts(left_key, types, distinct=True)
        right, right_key = right.with_casts(right_key, types, distinct=True)
        return left, right, left_key, right_key

    def _have_one_type(self, *operands: exp.Expr) -> bool:
        try:
            common_type([type_of(self.both.bind(each)) for each in operands])
        except JobError:  # such as a date and a string, which can still be compared
            return False
        return True

    def _bound(
        self, kind: type, one: exp.Expr, other: exp.Expr
    ) -> tuple[exp.Expr, exp.Expr, list[int], list[int]] | None:
        (first, first_offset), (second, second_offset) = shifted(one), shifted(other)
        if {self.side(first), self.side(second)} != {0, 1}:
            return None
        gap = second_offset - first_offset
        lower = [gap + (kind is exp.GT)] if kind in (exp.EQ, exp.GT, exp.GTE) else []
        upper = [gap - (kind is exp.LT)] if kind in (exp.EQ, exp.LT, exp.LTE) else []
        if self.side(first) == 1:
            first, second, lower, upper = second, first, [-each for each in upper], [-each for each in lower]
        time, is_alike = self.left.time(first), self.left.bind(first).type == self.right.bind(second).type
        return (
            (first, second, lower, upper) if time and time is self.right.time(second) and is_alike else None
        )


def beside(left: Relation, right: Relation) -> Relation:
    """For binding against both."""
    table = extended(left.step.table, right.step.table.columns)
    step = Read(origin="", given=table, names={name: name for name in table.names})
    return replace(left, step=step, fields=left.fields + right.fields, known={**left.known, **right.known})


def _comparisons(node: exp.Expr) -> list[tuple[type, exp.Expr, exp.Expr]]:
    if isinstance(node, exp.Between) and not node.args.get("symmetric"):
        return [(exp.GTE, node.this, node.args["low"]), (exp.LTE, node.this, node.args["high"])]
    return [(type(node), node.this, node.expression)] if isinstance(node, _COMPARISONS) else []
