"""A dialect: a table of functions, and the few rules that are not functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import sqlglot

from rowtide.core.errors import JobError
from rowtide.expressions import types
from rowtide.expressions.expr import Expr, call, convert, literal
from rowtide.formats.type_names import type_name


@dataclass(frozen=True)
class _Kind:
    description: str
    accepts: Callable[[pa.DataType], bool]
    type_of_null: pa.DataType
    converts: bool = False


def _is_vector(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_list(data_type)) and types.is_number(data_type.value_type)


_KINDS = {
    "any": _Kind("anything", lambda _: True, pa.null()),
    "text": _Kind("anything", lambda _: True, types.STRING),
    "string": _Kind("a string", pa.types.is_string, types.STRING),
    "bytes": _Kind("bytes", pa.types.is_binary, types.BYTES),
    "data": _Kind("a string or bytes", lambda each: each in (types.STRING, types.BYTES), types.STRING),
    "boolean": _Kind("a boolean", pa.types.is_boolean, types.BOOLEAN),
    "number": _Kind("a number", types.is_number, types.INT),
    "integer": _Kind("a number", types.is_number, types.BIGINT, converts=True),
    "double": _Kind("a number", types.is_number, types.DOUBLE, converts=True),
    "temporal": _Kind("a date, a time or a timestamp", pa.types.is_temporal, types.TIMESTAMP),
    "dated": _Kind("a date or a timestamp", types.is_dated, types.TIMESTAMP),
    "array": _Kind("an array", pa.types.is_list, pa.list_(types.STRING)),
    "map": _Kind("a map", pa.types.is_map, pa.map_(types.STRING, types.STRING)),
    "vector": _Kind("a vector", _is_vector, pa.list_(types.FLOAT)),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    optional: bool
    repeats: bool


@dataclass(frozen=True)
class Function:
    """One entry of a dialect's table. Operators are entries too, under their symbols."""

    names: str
    """In upper case, with spaces between."""
    signature: str
    """Such as `text: string, length?: integer, rest...: any`. The kinds are the keys of `_KINDS`.

    Arguments are checked by it. An `integer` arrives as a bigint, without any fraction, a `double` as a
    double, `text` is any value cast to a string, and NULL takes the kind's type.
    """
    doc: str
    build: Callable[..., Expr]
    """Gets the arguments that were written, and raises `JobError` at those it cannot take."""
    takes_dialect: bool = False
    """Whether `build` gets the dialect first, for its zone, casts or other functions."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        declared = (part.split(": ") for part in self.signature.split(", ") if part)
        return [
            Parameter(name.rstrip("?."), kind, name.endswith(("?", "...")), name.endswith("..."))
            for name, kind in declared
        ]

    def usage(self, name: str) -> str:
        shown = ""
        for each in self.parameters:
            part = (", " if shown else "") + each.name + ("..." if each.repeats else "")
            shown += f"[{part}]" if each.optional else part
        return f"{name}({shown})"


def sql(result: pa.DataType, template: str, *, volatile: bool = False) -> Callable[..., Expr]:
    """The `build` of a function that is one piece of DuckDB SQL."""
    return lambda *arguments: call(result, template, *arguments, volatile=volatile)


def table_of(*groups: Iterable[Function]) -> dict[str, Function]:
    return {name: function for group in groups for function in group for name in function.names.split()}


def refusal(message: str, fix: str) -> JobError:
    return JobError(message, fix, code="bad-sql")


@dataclass(frozen=True)
class Dialect:
    syntax: type[sqlglot.Dialect]
    functions: Mapping[str, Function]
    number: Callable[[str], Expr]
    """The literal that a number's text stands for."""
    named_type: Callable[[str], pa.DataType]
    """The type that CAST names."""
    caster: Callable[[Dialect, Expr, pa.DataType, bool], Expr]
    common_type: Callable[[Sequence[Expr]], pa.DataType]
    """The type of a choice between values, as in CASE."""
    zone: str | None
    """A Java zone id, or None for the machine's: where the clock is read, and instants become dates."""
    type_name: Callable[[pa.DataType], str] = type_name

    def cast(self, value: Expr, target: pa.DataType, *, lenient: bool = False) -> Expr:
        """A value that cannot be cast stops the job, or if `lenient` becomes null."""
        if value.is_null or value.type == target:
            return convert(value, target)
        return self.caster(self, value, target, lenient)

    def as_number(self, value: Expr) -> Expr:
        return self.cast(value, pa.decimal128(38, 18)) if value.is_numeral else value

    def call(self, name: str, *arguments: Expr) -> Expr:
        function = self.functions[name]
        parameters = function.parameters
        repeats = bool(parameters) and parameters[-1].repeats
        least = sum(not each.optional for each in parameters)
        if len(arguments) < least or (len(arguments) > len(parameters) and not repeats):
            count = f"{len(arguments)} argument{'s' * (len(arguments) != 1)}"
            raise refusal(f"{name} cannot take {count}.", f"Write {function.usage(name)}.")
        checked = [
            self._fit(name, parameters[min(index, len(parameters) - 1)], argument)
            for index, argument in enumerate(arguments)
        ]
        return function.build(self, *checked) if function.takes_dialect else function.build(*checked)

    def _fit(self, name: str, parameter: Parameter, argument: Expr) -> Expr:
        kind = _KINDS[parameter.kind]
        if parameter.kind == "text":
            return self.cast(argument, types.STRING)
        if pa.types.is_null(argument.type):
            return convert(argument, kind.type_of_null)
        if not kind.accepts(argument.type):
            argument = self.as_number(argument)
        if not kind.accepts(argument.type):
            raise refusal(
                f'{name} needs {kind.description} for "{parameter.name}", '
                f"not {self.type_name(argument.type)}.",
                "CAST it.",
            )
        if parameter.kind == "integer" and not pa.types.is_integer(argument.type):
            return self.cast(call(argument.type, "trunc({0})", argument), types.BIGINT)
        if parameter.kind == "integer" and argument.is_literal:
            return literal(argument.value, types.BIGINT)
        return convert(argument, kind.type_of_null) if kind.converts else argument
