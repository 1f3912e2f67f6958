"""The rows that Flink was asked about: five with plain and awkward values, and one of nulls."""

import pyarrow as pa

from rowtide.core.tables import Column, Table, TableId
from rowtide.expressions.dialects.flink import as_held, parse_type

DOCUMENTS = [
    '{"name":"elm","n":4,"r":1.50,"ok":true,"no":null,"a b":1,"tags":["a", "b"],'
    '"o":{"z":1,"a":[{"k":1},{"k":2}]}}',
    '{"name":"a\\"é\\n","n":-7,"r":1e3,"ok":false,"tags":[],"o":{}}',
    '[1, "two", null, {"name": 3}, [4.0]]',
    "{broken",
    '{"name":12345678901,"n":"5","r":2,"ok":"true","tags":"x","o":null}',
]
URLS = [
    "https://ann@example.com:8080/a/b.html?k=1&q=x%20y#top",
    "http://example.com",
    "ftp://example.com/a b?q=",
    "example.com/a?q=1",
    "http://example.com?qq=1&q=2+3&q=4",
]
SECONDS = ["2024-01-31 23:59:58", "2024-02-29 00:00:00", "1969-12-31 12:30:00", "2021-01-03 08:05:09"]
SECONDS += ["2024-03-31 01:30:00"]


def _moments(*endings):
    return [second + ending for second, ending in zip(SECONDS, endings, strict=True)]


COLUMNS = {
    "i": ("INT", [7, -7, 0, 2**31 - 1, -(2**31)]),
    "n": ("INT", [2, -2, 0, 5, 1]),
    "big": ("BIGINT", [10**10, -15, 0, 2**63 - 1, -(2**63)]),
    "tiny": ("TINYINT", [100, -5, 0, 127, -128]),
    "small": ("SMALLINT", [300, -25, 1, 32767, -32768]),
    "ms": ("BIGINT", [1709251199123, -1, 0, 1711848600000, 86399999]),
    "d": ("DOUBLE", [2.5, -2.675, 0.0, 1.2345678e10, 1e-4]),
    "odd": ("DOUBLE", ["NaN", "Infinity", "-Infinity", "-0.0", "1e300"]),
    "f": ("FLOAT", [1.1, -0.5, 0.0, 3e10, 1.005]),
    "p": ("DECIMAL(10, 2)", ["10.25", "-0.05", "0.00", "99999999.99", "-1234.50"]),
    "rate": ("DECIMAL(6, 4)", ["0.0750", "-3.0000", "1.0005", "99.9999", "0.0001"]),
    "wide": (
        "DECIMAL(38, 18)",
        ["12345678901.123456789012345678", "-1.5", "0", "9" * 20, "0." + "0" * 17 + "1"],
    ),
    "huge": ("DECIMAL(38, 0)", ["3", "-20", "0", "9" * 38, "1" + "0" * 20]),
    "b": ("BOOLEAN", [True, False, True, False, True]),
    "s": ("STRING", ["red maple-tree", "  Two  Words ", "", "银杏 café ß🌳", "a,b,,c=1,"]),
    "u": ("STRING", ["e", " ", "", "é", ","]),
    "num": ("STRING", ["3.99", " -17 ", "", "1e3", "2147483648"]),
    "num2": ("STRING", ["+5", ".5", "1.", "0x1F", "\t12\n"]),
    "word": ("STRING", ["TRUE", " yes", "0", "NaN", "abc"]),
    "stamp": ("STRING", _moments("", ".1234", ".5", ".123456789", "")),
    "loose": (
        "STRING",
        ["2024-02-30 10:00:00", "2024-1-5 3:4:5", "2024-03-05", "2024-03-05T10:20:30", "nope"],
    ),
    "loose2": (
        "STRING",
        ["2024-03-05 10:20", " 2024-03-05 10:20:30 ", "2024-13-01", "2024-03-05 24:00:00", ""],
    ),
    "other": ("STRING", ["20240305", "05/03/2024 10:20", "2024/3/5", "10:20:30", "2024-03-05T10:20:30.123Z"]),
    "pat": ("STRING", ["yyyy-MM-dd", "HH:mm", "yyyy-MM-dd HH:mm:ss", "yyyy", "dd/MM/yy"]),
    "tz": ("STRING", ["UTC", "Asia/Shanghai", "America/New_York", "GMT+05:30", "Europe/Berlin"]),
    "re": ("STRING", ["(\\w+) (\\w+)", "\\s+", "", "(", "[,=]"]),
    "url": ("STRING", URLS),
    "doc": ("STRING", DOCUMENTS),
    "doc2": ("STRING", ['"text"', "12", "null", "", '{"a":1,"a":2}']),
    "doc3": ("STRING", ["[1,]", '{"a":1} x', "{'a':1}", ' {"a":"x,]", "b":[]} ', '{"a":NaN}']),
    "doc4": ("STRING", ['{"a":01}', "{a:1}", '{"a":"\t"}', '{"a":1 /* c */}', '{"a":[1,{"b":1e-2},2.50]}']),
    "tags": (
        "MAP<STRING, STRING>",
        [
            {"size": "L", "color": "red", "brand": "elm", "é": ""},
            dict.fromkeys("zqaAQ1", "x"),
            {f"key{n}": "" for n in range(14)},
            {"env": "prod", "region": "eu", "tier": None},
            {},
        ],
    ),
    "dt": ("DATE", ["2024-01-31", "2024-02-29", "1969-12-31", "2021-01-03", "2000-12-01"]),
    "tm": ("TIME", ["23:04:05", "00:00:00", "12:30:00", "08:05:09", "23:59:59"]),
    "ts": ("TIMESTAMP(3)", _moments(".567", "", ".5", ".001", "")),
    "ts0": ("TIMESTAMP(0)", SECONDS[::-1]),
    "ts6": ("TIMESTAMP(6)", _moments(".123456", "", ".999999", ".00001", ".12")),
    "ts9": ("TIMESTAMP(9)", _moments(".123456789", "", ".999999999", ".00001", ".12")),
    "ltz": ("TIMESTAMP_LTZ(3)", _moments(".567Z", "Z", ".5Z", ".001Z", "Z")),
    "bin": ("BYTES", [b"ab", b"\x01\x7f", b"", "é".encode(), b"hello"]),
    "xs": ("ARRAY<INT>", [[5, 2, None, 2], [1], [], [None], [3, 1, 2]]),
    "ys": ("ARRAY<INT>", [[2, 9], [], [1], [None, 1], None]),
    "words": ("ARRAY<STRING>", [["b", None, "a"], ["x"], [], [""], ["a", "a", "B"]]),
    "m": ("MAP<STRING, INT>", [{"k": 1}, {"a": 1, "b": None}, {}, {"e": 5}, {"a": 3, "k": 2}]),
    "o": (
        "ROW<name STRING, age INT>",
        [{"name": "ada", "age": 31}, {"name": None, "age": 1}, {}, {"name": "", "age": 0}, None],
    ),
}
TYPES = {name: parse_type(text) for name, (text, _) in COLUMNS.items()}
TABLE = Table(
    TableId(None, None, "t"),
    tuple(Column(n, name, it.arrow, length=it.length) for n, (name, it) in enumerate(TYPES.items(), 1)),
)


def _array(values, kind):
    if pa.types.is_time(kind):
        return (
            pa.array([each and f"1970-01-01 {each}" for each in values]).cast(pa.timestamp("us")).cast(kind)
        )
    return as_held(pa.array(values, None if isinstance(values[0], str) else kind).cast(kind))


ROWS = pa.record_batch(
    [_array([*values, None], TYPES[name].arrow) for name, (_, values) in COLUMNS.items()], TABLE.schema
)
