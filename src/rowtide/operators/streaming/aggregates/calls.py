"""Calls of aggregate functions, and the types that Flink gives their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.core.tables import Column, Table

SPREADS = frozenset({"STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE", "VAR_POP", "VAR_SAMP"})
RANKS = frozenset({"ROW_NUMBER", "RANK", "DENSE_RANK"})
ONLY_WITH_OVER = RANKS | {"LAG"}
_OF_NUMBERS = SPREADS | {"SUM", "SUM0", "AVG", "PERCENTILE"}
_PICKS = frozenset({"MIN", "MAX", "FIRST_VALUE", "LAST_VALUE", "SINGLE_VALUE", "LAG"})
_LISTS = frozenset({"LISTAGG", "COLLECT", "ARRAY_AGG", "JSON_ARRAYAGG", "JSON_OBJECTAGG"})
FUNCTIONS = _OF_NUMBERS | _PICKS | _LISTS | RANKS | {"COUNT"}
_MOST_CONSTANTS = {"LAG": 2, "PERCENTILE": 1, **dict.fromkeys(_LISTS - {"COLLECT"}, 1)}

MAX_DIGITS = 38
_MIN_AVERAGE_SCALE = 6


@dataclass(frozen=True)
class Aggregate:
    name: str
    """Of its column, and of its state in a checkpoint."""
    function: str
    arguments: tuple[str, ...]
    """Columns. `COUNT(*)` has none."""
    constants: tuple[Any, ...] = ()
    """LISTAGG's separator. LAG's offset and default. PERCENTILE's share, or list of them. For ARRAY_AGG,
    JSON_ARRAYAGG and JSON_OBJECTAGG, whether NULL is left out (`IGNORE NULLS`, `ABSENT ON NULL`), which by
    default only JSON_ARRAYAGG does."""
    distinct: bool = False
    filter: str | None = None
    """A boolean column."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.arguments if self.filter is None else (*self.arguments, self.filter)


def split_arguments(function: str) -> int:
    """How many leading arguments are columns, at most. The rest are constants."""
    return {"COUNT": 1 << 16, "JSON_OBJECTAGG": 2}.get(function, 0 if function in RANKS else 1)


def result_columns(table: Table, calls: Sequence[Aggregate], *, is_over: bool = False) -> list[Column]:
    """Refuses the calls that Flink does."""
    for call in calls:
        _check(table, call, is_over)
    return [_result(table, call, table.next_column_id + index) for index, call in enumerate(calls)]


def _check(table: Table, call: Aggregate, is_over: bool) -> None:
    function, types = call.function, [table.column(name).type for name in call.arguments]
    if function not in FUNCTIONS:
        raise JobError(f"{function} is not an aggregate function.", f"Use {', '.join(sorted(FUNCTIONS))}.")
    if function in ONLY_WITH_OVER and not is_over:
        raise JobError(f"{function} needs an OVER clause.", "Add OVER (PARTITION BY ... ORDER BY ...).")
    if function in ONLY_WITH_OVER and (call.distinct or call.filter):
        raise JobError(f"{function} takes neither DISTINCT nor FILTER.", "Filter the rows in a subquery.")
    most = _MOST_CONSTANTS.get(function, 0)
    if (function != "COUNT" and len(types) != split_arguments(function)) or len(call.constants) > most:
        raise JobError(f"{function} does not take {len(types) + len(call.constants)} arguments.")
    if function in _OF_NUMBERS and not _is_number(types[0]):
        raise JobError(f"{function} takes a number, not {types[0]}.", "CAST the argument.")
    if function in ("MIN", "MAX") and pa.types.is_nested(types[0]):
        raise JobError(f"{function} cannot compare values of type {types[0]}.", "Take a part of the value.")
    if function in ("LISTAGG", "JSON_OBJECTAGG") and not pa.types.is_string(types[0]):
        raise JobError(f"{function} takes a string, not {types[0]}.", "CAST the argument AS STRING.")
    if function == "LISTAGG" and not all(isinstance(each, str) for each in call.constants):
        raise JobError("The separator of LISTAGG must be a string.", "Write it in quotes, as in ','.")
    if function == "LAG" and not all(isinstance(each, int) and each >= 0 for each in call.constants[:1]):
        raise JobError("The offset of LAG must be a whole number, 0 or more.", "A stream cannot look ahead.")
    if function == "PERCENTILE" and not _are_shares(call.constants[0] if call.constants else None):
        raise JobError(
            "PERCENTILE needs a share from 0 to 1, or an array of them.", "For the median, give 0.5."
        )


def _are_shares(given: Any) -> bool:
    shares = given if isinstance(given, list) else [given]
    return all(isinstance(each, int | float | Decimal) and 0 <= each <= 1 for each in shares)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _result(table: Table, call: Aggregate, id: int) -> Column:
    function = call.function
    if function == "COUNT" or function in RANKS:
        return Column(id, call.name, pa.int64(), nullable=False)
    argument = table.column(call.arguments[0])
    kind = argument.type
    if function in _PICKS:
        return Column(id, call.name, kind, length=argument.length)
    if function == "PERCENTILE":
        return Column(
            id, call.name, pa.list_(pa.float64()) if isinstance(call.constants[0], list) else pa.float64()
        )
    if function == "COLLECT":
        return Column(id, call.name, pa.map_(kind, pa.int32()))
    if function in _LISTS:
        return Column(id, call.name, pa.list_(kind) if function == "ARRAY_AGG" else pa.string())
    if pa.types.is_decimal(kind):
        least_scale = 0 if function in ("SUM", "SUM0") else _MIN_AVERAGE_SCALE
        kind = pa.decimal128(MAX_DIGITS, max(kind.scale, least_scale))
    return Column(id, call.name, kind, nullable=function != "SUM0")
