"""Turns a syntax tree into a typed expression: resolves its names, and looks its operators up."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from rowtide.core.errors import JobError, Location, did_you_mean
from rowtide.core.secrets import scrub
from rowtide.core.tables import Table
from rowtide.expressions.dialect import Dialect, refusal
from rowtide.expressions.expr import Expr, column, literal
from rowtide.expressions.library import logic, nested
from rowtide.expressions.library.dates import at_time_zone
from rowtide.expressions.types import BOOLEAN, DATE, INSTANT, TIME, TIMESTAMP

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.DPipe: "||",
    exp.Neg: "-",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS_NOT_DISTINCT",
    exp.NullSafeNEQ: "IS_DISTINCT",
    exp.Not: "NOT",
    exp.AtTimeZone: "AT_TIME_ZONE",
    exp.CurrentDate: "CURRENT_DATE",
    exp.CurrentTime: "CURRENT_TIME",
    exp.CurrentTimestamp: "CURRENT_TIMESTAMP",
}
_TYPED_LITERALS = {
    exp.DType.DATE: DATE,
    exp.DType.TIME: TIME,
    exp.DType.TIMESTAMP: TIMESTAMP,
    exp.DType.TIMESTAMPTZ: INSTANT,
}


class TreeBinder(ABC):
    """Binds operators and calls, and leaves names to a subclass."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def bind(self, node: exp.Expr) -> Expr:
        """An error's location is within the parsed text, and names no file."""
        try:
            return self._bind(node)
        except JobError as error:
            placed = next((each for each in node.walk() if "line" in each.meta), None)
            if placed and not error.location:
                error.location = Location("", placed.meta["line"], placed.meta["col"])
            raise

    def condition(self, node: exp.Expr) -> Expr:
        value = self.bind(node)
        if value.type not in (BOOLEAN, pa.null()):
            message = f"A condition needs a boolean, not {self.dialect.type_name(value.type)}."
            raise refusal(message, "Write a comparison.")
        return self.dialect.call("AND", value)

    @abstractmethod
    def name(self, path: Sequence[str]) -> Expr:
        """The value that a dotted name stands for."""

    @abstractmethod
    def _path(self, node: exp.Expr) -> list[str] | None:
        """The parts of the name that `node` is, if it is one."""

    def _bind(self, node: exp.Expr) -> Expr:
        if path := self._path(node):
            return self.name(path)
        match node:
            case exp.Paren():
                return self.bind(node.this)
            case exp.Null():
                return literal(None)
            case exp.Boolean():
                return literal(bool(node.this))
            case exp.Literal():
                return literal(node.name) if node.is_string else self.dialect.number(node.name)
            case exp.Neg(this=exp.Literal(is_string=False)):
                return self.dialect.number(f"-{node.this.name}")
            case exp.Cast(this=exp.Literal(is_string=True)) if node.to.this in _TYPED_LITERALS:
                return self._moment(node.this.name, _TYPED_LITERALS[node.to.this])
            case exp.Anonymous():
                return self._function(node.name.upper(), node.expressions)
            case exp.And() | exp.Or():
                return self._call(node.key.upper(), *node.flatten(unnest=False))
            case exp.Case():
                return self._case(node)
            case exp.Dot(expression=exp.Identifier()):
                return nested.member(self.dialect, self.bind(node.this), node.expression.name)
            case exp.Bracket() if len(node.expressions) == 1:
                return nested.element(self.dialect, self.bind(node.this), self.bind(node.expressions[0]))
        if predicate := self._predicate(node):
            is_negated = node.args.get("negate") or (
                isinstance(node, exp.Escape) and node.this.args.get("negate")
            )
            return self.dialect.call("NOT", predicate) if is_negated else predicate
        if type(node) in _OPERATORS:
            return self._call(_OPERATORS[type(node)], *node.iter_expressions())
        raise refusal(
            f"This SQL is not supported here: {scrub(node.sql())[:80]}", "Rewrite it with plain functions."
        )

    def _moment(self, text: str, data_type: pa.DataType) -> Expr:
        """One that is written with an offset is read at that offset."""
        value, offset = self.dialect.cast(literal(text), data_type), re.search(r"(Z|[+-]\d\d:\d\d)$", text)
        return (
            at_time_zone(self.dialect, value, literal(offset[0]))
            if offset and data_type == INSTANT
            else value
        )

    def _predicate(self, node: exp.Expr) -> Expr | None:
        match node:
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                return self._call("IS_NOT_DISTINCT", node.this, node.expression)
            case exp.In() if node.expressions:
                return self._call("IN", node.this, *node.expressions)
            case exp.Between() if not node.args.get("symmetric"):
                low, high = node.args["low"], node.args["high"]
                return self.dialect.call(
                    "AND", self._call(">=", node.this, low), self._call("<=", node.this, high)
                )
            case exp.Like():
                return self._call("LIKE", node.this, node.expression)
            case exp.Escape(this=exp.Like()):
                return self._call("LIKE", node.this.this, node.this.expression, node.expression)
        return None

    def _call(self, name: str, *operands: exp.Expr) -> Expr:
        if name not in self.dialect.functions:
            known = [each for each in self.dialect.functions if each[0].isalpha()]
            raise refusal(
                f"There is no function {name}.", did_you_mean(name, known) or "See the list of functions."
            )
        return self.dialect.call(name, *map(self.bind, operands))

    def _function(self, name: str, arguments: Sequence[exp.Expr]) -> Expr:
        if name in ("CAST", "TRY_CAST"):
            if len(arguments) != 2:
                raise refusal(f"{name} needs a value and a type.", f"Write {name}(value AS type).")
            target = self.dialect.named_type(arguments[1].name)
            return self.dialect.cast(self.bind(arguments[0]), target, lenient=name == "TRY_CAST")
        return self._call(name, *arguments)

    def _case(self, node: exp.Case) -> Expr:
        parts = []
        for branch in node.args["ifs"]:
            parts += [self._when(node.this, branch.this), self.bind(branch.args["true"])]
        return logic.choose(self.dialect, *parts, self.bind(node.args.get("default") or exp.Null()))

    def _when(self, subject: exp.Expr | None, when: exp.Expr) -> Expr:
        if subject is None:
            return self.condition(when)
        left, right = self.bind(subject), self.bind(when)
        # Jobs written for SeaTunnel mix the two forms, as in CASE x WHEN x > 1 THEN.
        is_condition = pa.types.is_boolean(right.type) and not pa.types.is_boolean(left.type)
        return right if is_condition else self.dialect.call("=", left, right)


class Binder(TreeBinder):
    """Binds against one table. A subclass may resolve further names, or take further syntax."""

    def __init__(self, dialect: Dialect, table: Table, qualifier: str | None = None) -> None:
        super().__init__(dialect)
        self.table, self._qualifier = table, qualifier

    def whole_column(self, node: exp.Expr) -> str | None:
        """The name of the column that `node` is, if it is just that."""
        path = self._path(node)
        return self.table.column(path[0]).name if path and len(path) == 1 else None

    def name(self, path: Sequence[str]) -> Expr:
        found = self.table.column(path[0])
        value = column(self.table.schema, found.name)
        if found.postgres_type == "numeric" and pa.types.is_string(found.type):
            value = replace(value, is_numeral=True)
        for step in path[1:]:
            value = nested.member(self.dialect, value, step)
        return value

    def _path(self, node: exp.Expr) -> list[str] | None:
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            head = self._path(node.this)
            return head and [*head, node.expression.name]
        if not isinstance(node, exp.Column) or node.is_star:
            return None
        parts = [part.name for part in node.parts]
        if parts[0] in self.table.names or len(parts) == 1:
            return parts
        if ".".join(parts) in self.table.names:
            return [".".join(parts)]
        qualifiers = {name.lower() for name in (self._qualifier, self.table.id.name) if name}
        return parts[1:] if parts[0].lower() in qualifiers else parts
