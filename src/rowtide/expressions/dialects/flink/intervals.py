"""The values of interval literals."""

import re
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.expressions.dialects.flink.parsing import locate
from rowtide.expressions.expr import Expr
from rowtide.expressions.types import DAY_TIME, YEAR_MONTH

MONTHS_IN = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
MILLISECONDS_IN = {
    "WEEK": 604_800_000,
    "DAY": 86_400_000,
    "HOUR": 3_600_000,
    "MINUTE": 60_000,
    "SECOND": 1000,
}
_RANGES = (("YEAR", "MONTH"), ("DAY", "HOUR", "MINUTE", "SECOND"), ("QUARTER",), ("WEEK",))
_LATER_FIELDS = {
    "MONTH": "-(0?[0-9]|1[01])",
    "HOUR": " ([01]?[0-9]|2[0-3])",
    "MINUTE": ":([0-5]?[0-9])",
    "SECOND": ":([0-5]?[0-9])",
}
_QUALIFIER = re.compile(r"(\w+)(?:\((\d)(?:,\d)?\))?(?: TO (\w+)(?:\(\d\))?)?")


@dataclass(frozen=True)
class Interval:
    """At least one of the two is zero."""

    months: int
    milliseconds: int


def interval_of(node: exp.Expr) -> Interval:
    node = node.unnest()
    if isinstance(node, exp.Neg):
        found = interval_of(node.this)
        return Interval(-found.months, -found.milliseconds)
    if isinstance(node, exp.Mul) and node.this.is_int:
        found, count = interval_of(node.expression), node.this.to_py()
        return Interval(count * found.months, count * found.milliseconds)
    if not isinstance(node, exp.Interval):
        raise _refusal(node, "An interval is needed here.", "Write, for example, INTERVAL '5' SECOND.")
    value = interval_literal(node)
    return Interval(value.value, 0) if value.type == YEAR_MONTH else Interval(0, value.value)


def interval_literal(node: exp.Interval) -> Expr:
    """Its `value` is in months or milliseconds."""
    text, unit = node.this.name, node.text("unit")
    qualifier = _QUALIFIER.fullmatch(unit)
    fields = _fields(qualifier[1], qualifier[3] or qualifier[1]) if qualifier else ()
    if not qualifier or not fields:
        fix = "Write YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, or a range such as DAY TO SECOND."
        raise _refusal(node, f"An interval cannot be in {unit}.", fix)
    form = "([+-]?)([0-9]+)" + "".join(_LATER_FIELDS[each] for each in fields[1:])
    found = re.fullmatch(form + (r"(\.[0-9]*)?" if fields[-1] == "SECOND" else "()"), text.strip())
    if not found:
        raise _refusal(node, f"'{text}' is not an interval in {unit}.", "Correct it.")
    sign, *numbers, fraction = found.groups()
    room, needed = int(qualifier[2] or 2), len(numbers[0].lstrip("0"))
    if needed > room:
        fix = f"Write {fields[0]}({needed}), or use a larger unit." if needed < 10 else "Use a larger unit."
        raise _refusal(node, f"'{text}' has more than the {room} digits that {fields[0]} holds.", fix)
    sizes = MONTHS_IN if fields[0] in MONTHS_IN else MILLISECONDS_IN
    amount = sum(int(number) * sizes[field] for number, field in zip(numbers, fields, strict=True))
    amount = (amount + int(Decimal(f"0{fraction or ''}") * 1000)) * (-1 if sign == "-" else 1)
    if sizes is MONTHS_IN:
        return Expr(YEAR_MONTH, f"to_months({amount})", is_literal=True, value=amount)
    return Expr(DAY_TIME, f"CAST({amount} AS BIGINT)", is_literal=True, value=amount)


def _fields(first: str, last: str) -> tuple[str, ...]:
    units = next((each for each in _RANGES if first in each and last in each), None)
    return units[units.index(first) : units.index(last) + 1] if units else ()


def _refusal(node: exp.Expr, message: str, fix: str) -> JobError:
    return JobError(message, fix, location=locate(node), code="bad-sql")
