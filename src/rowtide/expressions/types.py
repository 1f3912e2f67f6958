"""The Arrow types that expressions work in, and DuckDB's names for them."""

import pyarrow as pa

from rowtide.core.errors import JobError

MAX_PRECISION = 38

BOOLEAN, STRING, BYTES = pa.bool_(), pa.string(), pa.binary()
INT, BIGINT, FLOAT, DOUBLE = pa.int32(), pa.int64(), pa.float32(), pa.float64()
DATE, TIME, TIMESTAMP, INSTANT = pa.date32(), pa.time64("us"), pa.timestamp("us"), pa.timestamp("us", "UTC")
DAY_TIME, YEAR_MONTH = pa.duration("ms"), pa.month_day_nano_interval()
"""The two kinds of interval."""

_NAMES = {
    pa.null(): "INTEGER",
    BOOLEAN: "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    INT: "INTEGER",
    BIGINT: "BIGINT",
    FLOAT: "FLOAT",
    DOUBLE: "DOUBLE",
    STRING: "VARCHAR",
    BYTES: "BLOB",
    DATE: "DATE",
    TIME: "TIME",
    pa.time64("ns"): "TIME_NS",
    TIMESTAMP: "TIMESTAMP",
    pa.timestamp("ns"): "TIMESTAMP_NS",
    INSTANT: "TIMESTAMPTZ",
    DAY_TIME: "BIGINT",
    YEAR_MONTH: "INTERVAL",
}
_STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): INT,
    pa.uint32(): BIGINT,
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): FLOAT,
    pa.large_string(): STRING,
    pa.large_binary(): BYTES,
    pa.date64(): DATE,
    pa.time32("s"): TIME,
    pa.time32("ms"): TIME,
    pa.timestamp("s"): TIMESTAMP,
    pa.timestamp("ms"): TIMESTAMP,
    pa.duration("us"): TIME,
}
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 19}


def working_type(data_type: pa.DataType) -> pa.DataType:
    """What a column becomes within an expression. A value that this type cannot hold stops the job."""
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return INSTANT
    if pa.types.is_fixed_size_binary(data_type):
        return BYTES
    if pa.types.is_decimal(data_type) and data_type.precision > MAX_PRECISION:
        return pa.decimal128(MAX_PRECISION, min(data_type.scale, MAX_PRECISION))
    return _STAND_INS.get(data_type, data_type)


def sql_type(data_type: pa.DataType) -> str:
    data_type = working_type(data_type)
    if pa.types.is_decimal(data_type):
        return f"DECIMAL({data_type.precision}, {data_type.scale})"
    if pa.types.is_map(data_type):
        return f"MAP({sql_type(data_type.key_type)}, {sql_type(data_type.item_type)})"
    if pa.types.is_list(data_type):
        return f"{sql_type(data_type.value_type)}[]"
    if pa.types.is_struct(data_type):
        fields = (
            f'"{field.name.replace(chr(34), chr(34) * 2)}" {sql_type(field.type)}' for field in data_type
        )
        return f"STRUCT({', '.join(fields)})"
    if data_type not in _NAMES:
        message = f"A value of type {data_type} cannot be part of an expression."
        raise JobError(message, "Select the column as it is.", code="bad-sql")
    return _NAMES[data_type]


def is_number(data_type: pa.DataType) -> bool:
    return is_exact(data_type) or bool(pa.types.is_floating(data_type))


def is_exact(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_decimal(data_type))


def is_dated(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_date(data_type) or pa.types.is_timestamp(data_type))


def digits(exact: pa.DataType) -> tuple[int, int]:
    """How many an integer or decimal type has before its point, and after."""
    if pa.types.is_integer(exact):
        return _INTEGER_DIGITS[exact.bit_width], 0
    return exact.precision - exact.scale, exact.scale
