"""Rows as a query sees them: a step, and the names by which its columns are known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse

from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.expressions.dialect import Dialect
from rowtide.expressions.dialects.flink import (
    FlinkBinder,
    FlinkType,
    Name,
    cast,
    column_of,
    interval_of,
    locate,
    names_of,
)
from rowtide.expressions.expr import Expr, literal
from rowtide.expressions.syntax import call_node
from rowtide.expressions.types import BYTES, STRING
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.steps import Compute, Step, Time
from rowtide.operators.streaming.aggregates.calls import FUNCTIONS as AGGREGATES

_AMONG_STEPS = "\0"


@dataclass(frozen=True)
class Field(Name):
    column: str
    """Its name among the steps."""
    needs_qualifier: bool = False
    """Whether USING has made one column of it and another."""

    def is_at(self, path: Sequence[str]) -> bool:
        return super().is_at(path) and not (self.needs_qualifier and len(path) == 1)


@dataclass(frozen=True)
class Relation:
    step: Step
    fields: tuple[Field, ...]
    context: Context
    known: Mapping[str, Expr] = field(default_factory=dict)
    """By their text, the expressions that steps have worked out: aggregates, group keys and the like."""

    @staticmethod
    def of(step: Step, columns: Iterable[tuple[str, str]], context: Context) -> Relation:
        """`columns` pairs the names that a query uses with those among the steps."""
        fields = (Field((), name, column_of(step.table, column), column) for name, column in columns)
        return Relation(step, tuple(fields), context)

    def named(self, *qualifiers: str) -> Relation:
        return replace(self, fields=tuple(replace(each, qualifiers=qualifiers) for each in self.fields))

    def renamed(self, names: Sequence[str], place: exp.Expr) -> Relation:
        if not names:
            return self
        if len(names) != len(self.fields):
            message = f"There are {len(names)} names for {len(self.fields)} columns."
            raise refusal(place, message, "Give a name to each column.")
        pairs = zip(self.fields, names, strict=True)
        return replace(self, fields=tuple(replace(each, name=name) for each, name in pairs))

    def then(self, step: Step, known: Mapping[str, str] = {}) -> Relation:
        """`known` has the new step's columns, by the text of what they stand for."""
        with blamed(step.location):
            table = step.table
        values = {text: column_of(table, column) for text, column in known.items()}
        return replace(self, step=step, known={**self.known, **values})

    @cached_property
    def _binder(self) -> FlinkBinder:
        return FlinkBinder(self.context.dialect, self.fields, self._recall)

    @cached_property
    def _values(self) -> dict[str, Expr]:
        return {each.name: each.value for each in names_of(self.step.table)}

    def bind(self, node: exp.Expr) -> Expr:
        return self._present(self._binder.bind(node), node)

    def condition(self, nodes: Sequence[exp.Expr]) -> Expr:
        return self.context.dialect.call(
            "AND", *(self._present(self._binder.condition(each), each) for each in nodes)
        )

    def try_bind(self, node: exp.Expr) -> Expr | None:
        try:
            return self.bind(node)
        except JobError:
            return None

    def text(self, node: exp.Expr) -> str:
        """The same however its columns are spelled, and never the same for two that differ."""
        tree = node.unnest().transform(self._spelled)
        for negation in list(tree.find_all(exp.Not)):
            if isinstance(negation.parent, exp.Predicate):  # NOT is written first, as in NOT a IN (1) IS NULL
                negation.replace(enclosed := exp.Paren())
                enclosed.set("this", negation)
        return tree.sql(normalize_functions="upper")

    def unknown_parts(self, nodes: Iterable[exp.Expr]) -> Iterator[exp.Expr]:
        """Like `parts_of`, without those that steps have worked out."""

        def is_known(part: exp.Expr) -> bool:
            return bool(self.known) and self.text(part) in self.known

        for node in nodes:
            parts = node.walk(bfs=False, prune=lambda part: isinstance(part, exp.Query) or is_known(part))
            yield from filterfalse(is_known, parts)

    def column(self, node: exp.Expr) -> str | None:
        """The column that `node` is, if it is just that."""
        value = self._recall(node.unnest())
        name = next(iter(value.columns), None) if value else None
        return name if value and name and self._values[name].sql == value.sql else None

    def time(self, node: exp.Expr) -> Time | None:
        return Time.PROCESSING if is_call(node, "PROCTIME") else self.step.times.get(self.column(node) or "")

    def with_columns(self, nodes: Sequence[exp.Expr]) -> tuple[Relation, list[str]]:
        """Has a column for each of `nodes`, and gives their names."""
        names, made, computed, times = [], dict[str, str](), {}, {}
        for node in nodes:
            if not (name := self.column(node)):
                text, value = self.text(node), self.bind(node)
                is_new = text not in made or value.volatile
                name = made[text] = self.context.columns.add(text) if is_new else made[text]
                computed[name] = value
                if is_call(node, "PROCTIME"):
                    times[name] = Time.PROCESSING
            names.append(name)
        if not computed:
            return self, names
        step = Compute(inputs=(self.step,), computed=computed, own_times=times, location=locate(nodes[0]))
        return self.then(step), names

    def with_casts(
        self, columns: Sequence[str | None], types: Sequence[FlinkType], *, distinct: bool = False
    ) -> tuple[Relation, list[str]]:
        """Like `with_columns`, for columns as types that hold all their values. None gives NULL."""
        names, computed = list[str](), dict[str, Expr | str]()
        for column, kind in zip(columns, types, strict=True):
            value = column_of(self.step.table, column) if column else literal(None)
            made = widened(self.context.dialect, value, kind)
            is_same = (
                column is not None
                and made.sql == value.sql
                and self.step.table.column(column).type == made.type
            )
            if column and is_same and not (distinct and column in names):
                names.append(column)
            else:
                names.append(
                    self.context.columns.add(f"CAST({column or 'NULL'})", [column] if column else [])
                )
                computed[names[-1]] = column if column and is_same else made
        step = Compute(inputs=(self.step,), computed=computed, location=self.step.location)
        return self.then(step) if computed else self, names

    def filtered(self, conditions: Sequence[exp.Expr]) -> Relation:
        if not conditions:
            return self
        where, meaning = self.condition(conditions), {"filter": " AND ".join(map(self.text, conditions))}
        return self.then(
            Compute(
                inputs=(self.step,),
                where=where,
                uses=where.columns,
                meaning=meaning,
                location=locate(conditions[0]),
            )
        )

    def _spelled(self, part: exp.Expr) -> exp.Expr:
        if isinstance(part, exp.HexString):  # which would be written as a number
            return exp.Var(this=f"x'{part.name}'")
        if isinstance(part, exp.UnicodeString):
            return call_node("UNICODE", *map(exp.Literal.string, (part.name, part.text("escape"))))
        path = part.parts if isinstance(part, exp.Column) and not part.is_star else []
        for count in range(len(path), 0, -1):  # the rest names fields of a ROW
            if column := self._named(exp.column(*reversed([each.name for each in path[:count]]))):
                names = [self.context.columns.spelled(column), *(f"`{each.name}`" for each in path[count:])]
                return exp.Var(this=".".join(names))
        return part

    def _recall(self, node: exp.Expr) -> Expr | None:
        if self.known and not isinstance(node, exp.Literal) and (value := self.known.get(self.text(node))):
            return value
        if isinstance(node, exp.Anonymous) and is_call(node, *AGGREGATES):
            message = f"{node.name.upper()} is an aggregate, and cannot stand here."
            raise refusal(node, message, "Put it in SELECT or HAVING.")
        if not (column := self._named(node)):
            return None
        self._require(column, node)
        return self._values[column]

    def _present(self, value: Expr, node: exp.Expr) -> Expr:
        for column in sorted(value.columns):
            self._require(column, node)
        return value

    def _require(self, column: str, node: exp.Expr) -> None:
        if column not in self._values:
            name = next((each.name for each in self.fields if each.column == column), column)
            message = f'The column "{name}" is neither grouped by nor aggregated.'
            raise refusal(node, message, "Add it to GROUP BY, or put it in an aggregate such as MAX.")

    def _named(self, node: exp.Expr) -> str | None:
        if not isinstance(node, exp.Column):
            return None
        found = None if node.table == _AMONG_STEPS else self._binder.resolve(node)
        return found.column if isinstance(found, Field) else node.name if node.table == _AMONG_STEPS else None


def reference(column: str) -> exp.Expr:
    """To a column by its name among the steps, which is never ambiguous."""
    return exp.column(column, _AMONG_STEPS)


def widened(dialect: Dialect, value: Expr, kind: FlinkType) -> Expr:
    """A cast that neither cuts nor pads a string."""
    return cast(dialect, value, FlinkType(kind.arrow) if kind.arrow in (STRING, BYTES) else kind)


def is_call(node: exp.Expr, *names: str) -> bool:
    node = node.unnest()
    return isinstance(node, exp.Anonymous) and node.name.upper() in names


def conjuncts(node: exp.Expr | None) -> list[exp.Expr]:
    """Of a condition, or of the clause that holds it."""
    if node is None:
        return []
    if isinstance(node, exp.Where | exp.Having | exp.Qualify | exp.Paren):
        return conjuncts(node.this)
    if not isinstance(node, exp.And):
        return [node]
    return [each for part in node.flatten(unnest=False) for each in conjuncts(part)]


def parts_of(nodes: Iterable[exp.Expr]) -> Iterator[exp.Expr]:
    """Every node within, but not within a subquery."""
    for node in nodes:
        yield from node.walk(bfs=False, prune=lambda part: isinstance(part, exp.Query))


def shifted(node: exp.Expr) -> tuple[exp.Expr, int]:
    """Without the intervals that are added to it, and their milliseconds."""
    node = node.unnest()
    if isinstance(node, exp.Add | exp.Sub):
        value, span = node.this, node.expression.unnest()
        if isinstance(node, exp.Add) and isinstance(value, exp.Interval):
            value, span = span, value
        if isinstance(span, exp.Interval) and not interval_of(span).months:
            inner, offset = shifted(value)
            return inner, offset + interval_of(span).milliseconds * (1 if isinstance(node, exp.Add) else -1)
    return node, 0
