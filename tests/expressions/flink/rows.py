"""The two rows that Flink was asked about: one with a value in each column, and one of nulls."""

from datetime import date, time
from decimal import Decimal

import pyarrow as pa

from rowtide.core.tables import Column, Table, TableId
from rowtide.expressions.dialects.flink import (
    FlinkBinder,
    flink_dialect,
    names_of,
    parse_expression,
    parse_type,
    print_form,
    type_of,
)
from rowtide.expressions.evaluator import Evaluator

DOCUMENT = (
    '{"name":"elm","n":4,"r":1.50,"ok":true,"no":null,"a b":1,"tags":["a", "b"],'
    '"o":{"z":1,"a":[{"k":1},{"k":2}]}}'
)
COLUMNS = {
    "i": ("INT", 7),
    "neg": ("INT", -2),
    "zero": ("INT", 0),
    "top": ("INT", 2**31 - 1),
    "big": ("BIGINT", 2**63 - 1),
    "tiny": ("TINYINT", 100),
    "ms": ("BIGINT", 1709251199123),
    "d": ("DOUBLE", -2.675),
    "f": ("FLOAT", 1.1),
    "price": ("DECIMAL(10, 2)", Decimal("10.25")),
    "rate": ("DECIMAL(6, 4)", Decimal("0.075")),
    "wide": ("DECIMAL(38, 18)", Decimal("12345678901.123456789012345678")),
    "yes": ("BOOLEAN", True),
    "s": ("STRING", "red maple-tree"),
    "padded": ("STRING", "  17 "),
    "blank": ("STRING", ""),
    "han": ("STRING", "银杏 café"),
    "csv": ("STRING", "a,b,,c=1,"),
    "url": ("STRING", "https://ann@example.com:8080/a/b.html?k=1&q=x%20y#top"),
    "num": ("STRING", "3.99"),
    "stamp": ("STRING", "2024-02-29 20:05:09.1234"),
    "doc": ("STRING", DOCUMENT),
    "bad": ("STRING", "{broken"),
    "nothing": ("STRING", None),
    "noint": ("INT", None),
    "dt": ("DATE", date(2024, 1, 31)),
    "tm": ("TIME", time(23, 4, 5)),
    "ts": ("TIMESTAMP(3)", "2024-01-31 23:59:58.567"),
    "ts6": ("TIMESTAMP(6)", "2023-01-01 08:05:09.123456"),
    "ts9": ("TIMESTAMP(9)", "2023-01-01 08:05:09.123456789"),
    "ltz": ("TIMESTAMP_LTZ(3)", "2024-03-30 23:30:00.5Z"),
    "raw_bytes": ("BYTES", b"ab"),
    "xs": ("ARRAY<INT>", [5, 2, None, 2]),
    "words": ("ARRAY<STRING>", ["b", None, "a"]),
    "attrs": ("MAP<STRING, INT>", [("k", 1)]),
    "owner": ("ROW<name STRING, seen TIMESTAMP(3)>", {"name": "ada", "seen": 1704067200 * 10**6}),
}
TYPES = {name: parse_type(text) for name, (text, _) in COLUMNS.items()}
TABLE = Table(
    TableId(None, None, "t"),
    tuple(Column(n, name, it.arrow, length=it.length) for n, (name, it) in enumerate(TYPES.items(), 1)),
)
ROWS = pa.record_batch(
    [
        pa.array([value, None], None if isinstance(value, str) else TYPES[name].arrow).cast(TYPES[name].arrow)
        for name, (_, value) in COLUMNS.items()
    ],
    TABLE.schema,
)


def bind(sql, zone="UTC"):
    return FlinkBinder(flink_dialect(zone), names_of(TABLE, "t")).bind(parse_expression(sql))


def printed(value):
    values = Evaluator(TABLE.schema, {"result": value})(ROWS)["result"]
    assert values.type == value.type
    return print_form(values).to_pylist()


def answer(sql, zone="UTC"):
    """The type, and the print form for each row."""
    value = bind(sql, zone)
    return [str(type_of(value)), *printed(value)]
