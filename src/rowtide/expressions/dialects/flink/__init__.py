"""The expressions, types and query grammar of Flink SQL."""

from collections.abc import Sequence

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, table_of
from rowtide.expressions.dialects.flink import (
    arithmetic,
    choices,
    containers,
    encodings,
    json_reading,
    json_writing,
    numeric,
    regexes,
    strings,
    time_text,
    times,
)
from rowtide.expressions.dialects.flink.binder import FlinkBinder, Name, column_of, names_of
from rowtide.expressions.dialects.flink.casts import assign, cast
from rowtide.expressions.dialects.flink.hash_maps import as_held
from rowtide.expressions.dialects.flink.intervals import Interval, interval_of
from rowtide.expressions.dialects.flink.literals import number
from rowtide.expressions.dialects.flink.parsing import locate, parse_expression, parse_query
from rowtide.expressions.dialects.flink.printing import print_form, print_rows
from rowtide.expressions.dialects.flink.queries import FlinkSyntax, TableArgument
from rowtide.expressions.dialects.flink.type_text import parse_type
from rowtide.expressions.dialects.flink.types import FlinkType, common_type, type_name, type_of
from rowtide.expressions.expr import Expr

__all__ = [
    "FLINK",
    "GROUPS",
    "FlinkBinder",
    "FlinkSyntax",
    "FlinkType",
    "Interval",
    "Name",
    "TableArgument",
    "as_held",
    "assign",
    "cast",
    "column_of",
    "common_type",
    "flink_dialect",
    "interval_of",
    "locate",
    "names_of",
    "parse_expression",
    "parse_query",
    "parse_type",
    "print_form",
    "print_rows",
    "type_name",
    "type_of",
]

GROUPS = {
    "Choices": choices.FUNCTIONS,
    "Numbers": numeric.FUNCTIONS,
    "Strings": strings.FUNCTIONS,
    "Regular expressions": regexes.FUNCTIONS,
    "Digests, encodings and URLs": encodings.FUNCTIONS,
    "Dates and times": times.FUNCTIONS,
    "Times as text and as numbers": time_text.FUNCTIONS,
    "JSON": [*json_reading.FUNCTIONS, *json_writing.FUNCTIONS],
    "Rows, arrays and maps": containers.FUNCTIONS,
}
"""The functions, under their headings in the reference."""


def flink_dialect(zone: str | None = None) -> Dialect:
    """`zone` is that of `table.local-time-zone`, by default the machine's."""
    return Dialect(
        syntax=FlinkSyntax,
        functions=table_of(
            choices.OPERATORS,
            arithmetic.OPERATORS,
            strings.OPERATORS,
            json_reading.OPERATORS,
            *GROUPS.values(),
        ),
        number=number,
        named_type=lambda text: parse_type(text).arrow,
        caster=lambda dialect, value, target, lenient: cast(dialect, value, FlinkType(target), lenient),
        common_type=_common_arrow_type,
        zone=zone,
        type_name=type_name,
    )


def _common_arrow_type(values: Sequence[Expr]) -> pa.DataType:
    return common_type([type_of(each) for each in values]).arrow


FLINK = flink_dialect()
