"""Binds Flink's expressions against the columns that are visible at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from rowtide.core.errors import JobError, did_you_mean
from rowtide.core.tables import Table
from rowtide.expressions.binder import TreeBinder
from rowtide.expressions.dialect import Dialect, refusal
from rowtide.expressions.dialects.flink import choices, containers
from rowtide.expressions.dialects.flink.casts import cast
from rowtide.expressions.dialects.flink.intervals import interval_literal
from rowtide.expressions.dialects.flink.literals import bytes_literal, moment_literal, unicode_literal
from rowtide.expressions.dialects.flink.parsing import locate
from rowtide.expressions.dialects.flink.type_text import parse_type
from rowtide.expressions.expr import Expr, column, literal

_OUT_OF_PLACE: dict[type[exp.Expr], str] = {
    exp.Subquery: "A subquery",
    exp.Select: "A subquery",
    exp.Exists: "EXISTS",
    exp.In: "IN with a subquery",
    exp.Window: "OVER",
    exp.Filter: "FILTER",
    exp.Distinct: "DISTINCT",
    exp.Star: "*",
    exp.Column: "*",
    exp.Kwarg: "A named argument",
}


@dataclass(frozen=True)
class Name:
    """A visible column."""

    qualifiers: tuple[str, ...]
    """Its table's alias, or full name. Any tail of these may be written before the name."""
    name: str
    value: Expr

    def is_at(self, path: Sequence[str]) -> bool:
        return (*self.qualifiers, self.name)[-len(path) :] == tuple(path)


def column_of(table: Table, name: str) -> Expr:
    length = next(each.length for each in table.columns if each.name == name)
    return replace(column(table.schema, name), length=length)


def names_of(table: Table, *qualifiers: str) -> list[Name]:
    return [Name(qualifiers, name, column_of(table, name)) for name in table.names]


def _fields(node: exp.Expr) -> list[exp.Expr]:
    is_row = isinstance(node, exp.Tuple) or (isinstance(node, exp.Anonymous) and node.name.upper() == "ROW")
    return node.expressions if is_row else []


class FlinkBinder(TreeBinder):
    """`known` is asked first at every node, and gives the values of aggregates, group keys and the like."""

    def __init__(
        self, dialect: Dialect, names: Sequence[Name], known: Callable[[exp.Expr], Expr | None] | None = None
    ) -> None:
        super().__init__(dialect)
        self.names, self._known = names, known

    def bind(self, node: exp.Expr) -> Expr:
        """An error names its place in the script."""
        try:
            return (self._known and self._known(node)) or self._bind(node)
        except JobError as error:
            error.location = error.location or locate(node)
            raise

    def condition(self, node: exp.Expr) -> Expr:
        try:
            return super().condition(node)
        except JobError as error:
            error.location = error.location or locate(node)
            raise

    def resolve(self, node: exp.Expr) -> Name | None:
        """The column that `node` is, if it is just that."""
        path = self._path(node.unnest())
        found = [each for each in self.names if path and each.is_at(path)]
        return found[0] if len(found) == 1 else None

    def name(self, path: Sequence[str]) -> Expr:
        for count in range(len(path), 0, -1):
            found = [each for each in self.names if each.is_at(path[:count])]
            if len(found) > 1:
                message = f'There is more than one column "{".".join(path[:count])}".'
                raise refusal(message, "Put its table's name or alias before it.")
            if found:
                value = found[0].value
                for step in path[count:]:
                    value = containers.member(self.dialect, value, step)
                return value
        if list(path) == ["PI"]:
            return self.dialect.call("PI")
        known = [".".join((*each.qualifiers[-1:], each.name)[-len(path) :]) for each in self.names]
        others = f"The columns are: {', '.join(known)}." if known else "No column is visible here."
        raise refusal(
            f'There is no column "{".".join(path)}".', did_you_mean(".".join(path), known) or others
        )

    def _path(self, node: exp.Expr) -> list[str] | None:
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            head = self._path(node.this)
            return head and [*head, node.expression.name]
        is_name = isinstance(node, exp.Column) and not node.is_star
        return [part.name for part in node.parts] if isinstance(node, exp.Column) and is_name else None

    def _bind(self, node: exp.Expr) -> Expr:
        match node:
            case exp.Interval():
                return interval_literal(node)
            case exp.Cast():
                return moment_literal(node.to.this.name, node.this.name)
            case exp.HexString():
                return bytes_literal(node.name)
            case exp.UnicodeString():
                return unicode_literal(node.name, node.text("escape") or "\\")
            case exp.Concat():  # strings that follow each other
                return literal("".join(each.name for each in node.expressions))
            case exp.Tuple():
                return self._call("ROW", *node.expressions)
            case exp.Dot(expression=exp.Identifier()) if not self._path(node):
                return containers.member(self.dialect, self.bind(node.this), node.expression.name)
            case exp.Bracket() if len(node.expressions) == 1:
                return containers.element(self.dialect, self.bind(node.this), self.bind(node.expressions[0]))
        if type(node) in _OUT_OF_PLACE and not self._path(node) and not self._is_list_test(node):
            raise refusal(
                f"{_OUT_OF_PLACE[type(node)]} is not supported here.", "Rewrite the query without it."
            )
        return super()._bind(node)

    @staticmethod
    def _is_list_test(node: exp.Expr) -> bool:
        return isinstance(node, exp.In) and bool(node.expressions)

    def _predicate(self, node: exp.Expr) -> Expr | None:
        match node:
            case exp.Between() if node.args.get("symmetric"):
                return self._call("BETWEEN_SYMMETRIC", node.this, node.args["low"], node.args["high"])
            case exp.Overlaps() if len(_fields(node.this)) == len(_fields(node.expression)) == 2:
                return self._call("OVERLAPS", *_fields(node.this), *_fields(node.expression))
            case exp.EQ() | exp.NEQ() | exp.In() if found := self._rows_compared(node):
                return self.dialect.call("NOT", found) if isinstance(node, exp.NEQ) else found
            case exp.SimilarTo():
                return self._call("SIMILAR_TO", node.this, node.expression)
            case exp.Escape(this=exp.SimilarTo()):
                return self._call("SIMILAR_TO", node.this.this, node.this.expression, node.expression)
        return super()._predicate(node)

    def _rows_compared(self, node: exp.Expr) -> Expr | None:
        """Rows that are written out are compared field by field, so that a null leaves the answer unknown."""
        left, *others = map(_fields, [node.this, *(node.expressions or filter(None, [node.expression]))])
        if not left or not others or any(len(each) != len(left) for each in others):
            return None
        tests = [[self._call("=", *pair) for pair in zip(left, each, strict=True)] for each in others]
        return self.dialect.call("OR", *(self.dialect.call("AND", *each) for each in tests))

    def _function(self, name: str, arguments: Sequence[exp.Expr]) -> Expr:
        if name in ("CAST", "TRY_CAST"):
            if len(arguments) != 2:
                raise refusal(f"{name} needs a value and a type.", f"Write {name}(value AS type).")
            target = parse_type(arguments[1].name)
            return cast(self.dialect, self.bind(arguments[0]), target, lenient=name == "TRY_CAST")
        return self._call(name, *arguments)

    def _case(self, node: exp.Case) -> Expr:
        parts = []
        for branch in node.args["ifs"]:
            parts += [self.condition(branch.this), self.bind(branch.args["true"])]
        return choices.choose(self.dialect, *parts, self.bind(node.args.get("default") or exp.Null()))
