"""Flink's types: how they are written, and which one holds the values of several."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.expressions.dialect import refusal
from rowtide.expressions.expr import Expr
from rowtide.expressions.types import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DATE,
    DAY_TIME,
    DOUBLE,
    FLOAT,
    INSTANT,
    INT,
    MAX_PRECISION,
    STRING,
    YEAR_MONTH,
    digits,
    is_dated,
    is_number,
    working_type,
)

PLAIN_NAMES = {
    pa.null(): "NULL",
    BOOLEAN: "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    INT: "INT",
    BIGINT: "BIGINT",
    FLOAT: "FLOAT",
    DOUBLE: "DOUBLE",
    STRING: "STRING",
    BYTES: "BYTES",
    DATE: "DATE",
    DAY_TIME: "INTERVAL DAY TO SECOND",
    YEAR_MONTH: "INTERVAL YEAR TO MONTH",
}
_LENGTH = b"length"


@dataclass(frozen=True)
class FlinkType:
    arrow: pa.DataType
    length: int | None = None
    """Characters, bytes, or digits of a second."""
    nullable: bool = True
    is_fixed: bool = False
    """Whether it is CHAR or BINARY, to which a cast pads."""

    @staticmethod
    def of_field(field: pa.Field) -> FlinkType:
        length = (field.metadata or {}).get(_LENGTH)
        return FlinkType(working_type(field.type), int(length) if length else None)

    def field(self, name: str) -> pa.Field:
        """As a part of a nested type, where only a field's metadata can keep its length."""
        is_kept = self.length is not None
        return pa.field(name, self.arrow, metadata={_LENGTH: str(self.length)} if is_kept else None)

    @property
    def precision(self) -> int:
        """The digits of a second, of a time or a timestamp."""
        if self.length is not None:
            return self.length
        return 0 if pa.types.is_time(self.arrow) else 9 if self.arrow == pa.timestamp("ns") else 6

    @property
    def parts(self) -> list[FlinkType]:
        """An array's item, a map's key and value, or a row's fields."""
        if pa.types.is_map(self.arrow):
            fields = [self.arrow.key_field, self.arrow.item_field]
        else:
            fields = [self.arrow.field(index) for index in range(self.arrow.num_fields)]
        return [FlinkType.of_field(each) for each in fields]

    def with_parts(self, parts: Sequence[FlinkType]) -> FlinkType:
        if pa.types.is_struct(self.arrow):
            return row_type([field.name for field in self.arrow], parts)
        return map_type(*parts) if pa.types.is_map(self.arrow) else array_type(*parts)

    def is_shaped_as(self, other: FlinkType) -> bool:
        """Whether both are arrays, maps, or rows of as many fields."""
        is_alike = pa.types.is_nested(self.arrow) and self.arrow.id == other.arrow.id
        return bool(is_alike and len(self.parts) == len(other.parts))

    def __str__(self) -> str:
        return self._name() + ("" if self.nullable else " NOT NULL")

    def _name(self) -> str:
        arrow = working_type(self.arrow)
        if arrow in (STRING, BYTES) and self.length is not None:
            return f"{'' if self.is_fixed else 'VAR'}{'CHAR' if arrow == STRING else 'BINARY'}({self.length})"
        if pa.types.is_decimal(arrow):
            return f"DECIMAL({arrow.precision}, {arrow.scale})"
        if has_clock(arrow):
            name = "TIME" if pa.types.is_time(arrow) else "TIMESTAMP_LTZ" if arrow == INSTANT else "TIMESTAMP"
            return f"{name}({self.precision})"
        if pa.types.is_struct(arrow):
            return f"ROW<{', '.join(f'`{each.name}` {FlinkType.of_field(each)}' for each in arrow)}>"
        if pa.types.is_nested(arrow):
            return f"{'MAP' if pa.types.is_map(arrow) else 'ARRAY'}<{', '.join(map(str, self.parts))}>"
        return PLAIN_NAMES.get(arrow, str(arrow))


def array_type(item: FlinkType) -> FlinkType:
    return FlinkType(pa.list_(item.field("item")))


def map_type(key: FlinkType, value: FlinkType) -> FlinkType:
    return FlinkType(pa.map_(key.field("key").with_nullable(False), value.field("value")))


def row_type(names: Sequence[str], fields: Sequence[FlinkType]) -> FlinkType:
    return FlinkType(pa.struct([each.field(name) for name, each in zip(names, fields, strict=True)]))


def has_clock(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(data_type) or pa.types.is_time(data_type))


def type_of(value: Expr) -> FlinkType:
    return FlinkType(value.type, value.length)


def typed(value: Expr, as_type: FlinkType) -> Expr:
    """`value`, whose Arrow type is already that one but for metadata."""
    return replace(value, type=as_type.arrow, length=as_type.length)


def type_name(data_type: pa.DataType) -> str:
    """Without the digits of a second, which Arrow does not know."""
    return re.sub(r"^(TIME\w*)\(\d\)$", r"\1", str(FlinkType(data_type)))


def common_type(types: Sequence[FlinkType]) -> FlinkType:
    """The least that holds them all."""
    found = reduce(_common, types, FlinkType(pa.null()))
    return replace(found, nullable=any(each.nullable for each in types))


def _common(left: FlinkType, right: FlinkType) -> FlinkType:
    if pa.types.is_null(left.arrow) or pa.types.is_null(right.arrow):
        return right if pa.types.is_null(left.arrow) else left
    both = working_type(left.arrow), working_type(right.arrow)
    if left.is_shaped_as(right):
        return left.with_parts(list(map(_common, left.parts, right.parts)))
    if all(map(is_number, both)):
        return FlinkType(_common_number(*both))
    if all(map(pa.types.is_time, both)) or (all(map(is_dated, both)) and any(map(has_clock, both))):
        finest = max((each for each in (left, right) if has_clock(each.arrow)), key=lambda it: it.precision)
        return FlinkType(INSTANT if INSTANT in both else working_type(finest.arrow), finest.precision)
    if both[0] != both[1]:
        raise no_common_type(left, right)
    return FlinkType(both[0], max(left.length, right.length) if left.length and right.length else None)


def no_common_type(left: FlinkType, right: FlinkType) -> JobError:
    return refusal(f"There is no one type for {left} and {right}.", "CAST one of them.")


def _common_number(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    both = left, right
    if any(map(pa.types.is_floating, both)):
        # Flink takes FLOAT and DOUBLE for equally precise, and keeps the first.
        return DOUBLE if any(map(pa.types.is_decimal, both)) else next(filter(pa.types.is_floating, both))
    if all(map(pa.types.is_integer, both)):
        return max(both, key=lambda each: each.bit_width)
    whole, scale = map(max, digits(left), digits(right))
    scale = min(scale, MAX_PRECISION - whole)
    return pa.decimal128(whole + scale, scale)
