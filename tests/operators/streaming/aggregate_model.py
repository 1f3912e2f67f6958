"""Flink's aggregate functions in plain Python, over the rows that stand, and random rows to try them on."""

import json
import math
import statistics
from collections import Counter
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pyarrow as pa

from rowtide.operators.streaming.aggregates.calls import Aggregate

COLUMNS = {
    "id": pa.int64(),
    "k": pa.string(),
    "v": pa.int32(),
    "x": pa.float64(),
    "d": pa.decimal128(38, 2),
    "s": pa.string(),
    "ok": pa.bool_(),
    "ts": pa.timestamp("us"),
}
EPOCH = datetime(1970, 1, 1)


def call(function, *arguments, **others):
    return Aggregate(f"{function}{arguments}{others}", function, arguments, **others)


UNORDERED = [
    call("COUNT"),
    call("COUNT", "v", "s", distinct=True),
    call("COUNT", "s", filter="ok"),
    *(call(function, name) for function in ("SUM", "AVG") for name in "vxd"),
    call("SUM0", "v", filter="ok"),
    call("SUM", "v", distinct=True, filter="ok"),
    *(call("MIN", name) for name in "vs"),
    *(call("MAX", name) for name in "xd"),
    call("VAR_SAMP", "x"),
    call("COLLECT", "s"),
]
ORDERED = [
    call("FIRST_VALUE", "s"),
    call("LAST_VALUE", "v", filter="ok"),
    call("LISTAGG", "s", constants=("+",)),
    call("ARRAY_AGG", "v"),
    call("JSON_ARRAYAGG", "s"),
]


def random_values(chance, time=0):
    """All columns but `id`. The floats add up exactly, in any order."""
    choices = [
        ["a", "a", "b", None],
        [1, 2, -7, 2**31 - 1, None],
        [0.5, -2.25, 8.0, None],
        [Decimal("0.01"), Decimal("-7.35"), Decimal("9" * 28 + ".99"), None],
        ["", "p", "q", "é", None],
        [True, True, False, None],
    ]
    return (*map(chance.choice, choices), moment(time))


def moment(milliseconds):
    return EPOCH + timedelta(milliseconds=milliseconds)


def time_of(row):
    return (row[-1] - EPOCH) // timedelta(milliseconds=1)


def results(calls, rows):
    """`rows` are tuples of `COLUMNS`, in their order of arrival."""
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    with localcontext(prec=80):
        return tuple(_result(each, rows) for each in calls)


def comparable(rows):
    """Counts rows, whose variances may differ in their last digits."""
    return Counter(tuple(map(_comparable, row)) for row in rows)


def _comparable(value):
    if isinstance(value, list | tuple) and value and all(isinstance(each, tuple) for each in value):
        return tuple(sorted(value))  # a multiset
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    return round(value + 1e-9, 6) if isinstance(value, float) else value


def _result(call, rows):
    function = call.function
    given = [
        tuple(row[name] for name in call.arguments) for row in rows if not call.filter or row[call.filter]
    ]
    given = [each for each in given if None not in each or function == "ARRAY_AGG"]
    given = list(dict.fromkeys(given)) if call.distinct else given
    if function == "COUNT":
        return len(given)
    values = [value for (value,) in given]
    if function == "COLLECT":
        return sorted(Counter(values).items())
    if function == "JSON_ARRAYAGG":
        return json.dumps(values, ensure_ascii=False, separators=(",", ":"))
    if len(values) < 1 + (function == "VAR_SAMP"):
        return 0 if function == "SUM0" else None
    return {
        "SUM": _sum,
        "SUM0": _sum,
        "AVG": _average,
        "MIN": min,
        "MAX": max,
        "VAR_SAMP": statistics.variance,
        "FIRST_VALUE": lambda values: values[0],
        "LAST_VALUE": lambda values: values[-1],
        "LISTAGG": lambda values: (*call.constants, ",")[0].join(values),
        "ARRAY_AGG": list,
    }[function](values)


def _sum(values):
    return (sum(values) + 2**31) % 2**32 - 2**31 if isinstance(values[0], int) else sum(values)


def _average(values):
    mean = sum(values) / len(values)
    if isinstance(mean, Decimal):
        return mean.quantize(Decimal("1e-6"), ROUND_HALF_UP)
    return math.trunc(mean) if isinstance(values[0], int) else mean
