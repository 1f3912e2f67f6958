"""The json, csv, text and raw formats, against Python's own readers and writers."""

import csv
import io
import json
import random
import struct
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError, JobError
from rowtide.core.events import Changes
from rowtide.core.tables import Column, Table, TableId
from rowtide.formats.json_batches import parse, tiers, to_column
from rowtide.formats.json_values import MisfitError, converter
from rowtide.formats.messages import WithFormats
from rowtide.formats.text_values import FEW_VALUES

INT, TEXT, MONEY, MOMENT = pa.int32(), pa.string(), pa.decimal128(10, 2), pa.timestamp("us")
NESTED = pa.struct([("a", INT), ("b", pa.list_(TEXT))])


def table_of(**types):
    return Table(TableId(None, None, "t"), tuple(Column(i, *item) for i, item in enumerate(types.items())))


PAIR = table_of(id=INT, name=TEXT)


def options_of(name, options=None):
    block, findings = {"format": name} | {f"{name}.{key}": v for key, v in (options or {}).items()}, []
    parsed = WithFormats.parse(block, "Kafka", findings)
    assert not findings
    return parsed.value_options


def decode(name, table, payloads, options=None):
    sliced = pa.array([b"before", *payloads], pa.binary())[1:]
    decoded = options_of(name, options).decoder(table).decode(sliced)
    decoded.rows.validate(full=True)
    assert decoded.rows.schema == table.schema
    return decoded


def read(name, table, payloads, options=None):
    """Each row after the index of its message, and the reasons by message."""
    decoded = decode(name, table, payloads, options)
    rows = [(at, *row.values()) for at, row in zip(decoded.messages, decoded.rows.to_pylist(), strict=True)]
    return rows, {bad.message: bad.reason for bad in decoded.bad}


def write(name, table, rows, options=None):
    batch = pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(table.schema)))
    encoded = options_of(name, options).encoder(table).encode(Changes.inserts(table, batch))
    assert list(encoded.rows) == list(range(len(rows)))
    return encoded.payloads.to_pylist()


def test_options_go_to_their_side_and_format():
    findings = []
    block = {
        "value.format": "JSON",
        "format_error_handle_way": "skip",
        "value.json.encode.ignore-null-fields": "true",
        "json.map-null-key.mode": "DROP",
        "key": {"format": "csv", "csv": {"field-delimiter": ";"}},
        "csv.null-literal": "x",
    }
    options = WithFormats.parse(block, "Kafka", findings)
    assert options.value_options.skips_bad
    assert options.value_options.ignore_null_fields
    assert (options.key_options.name, options.key_options.field_delimiter) == ("csv", ";")
    assert [finding.code for finding in findings] == ["inapplicable-option", "unknown-option"]
    with pytest.raises(JobError, match='Did you mean "json"'):
        WithFormats.parse({"format": "jsn"}, "Kafka")


@pytest.mark.parametrize("name", ["json", "csv", "text", "raw"])
@pytest.mark.parametrize("data_type", [INT, TEXT])
def test_tombstones_and_empty_batches_give_nothing(name, data_type):
    table = table_of(v=data_type)
    assert read(name, table, []) == read(name, table, [None, None]) == ([], {})
    assert write(name, table, []) == []


@pytest.fixture(params=["plain", "compiled"])
def each_tier(request, monkeypatch):
    monkeypatch.setattr(tiers, "_plain_bytes_left", 2**62 if request.param == "plain" else -1)


def test_json_messages_never_run_together(each_tier):
    payloads = [
        b'\xef\xbb\xbf{\r\n  "id": 1,\n  "n\\u0061me": "a\nb"\n}\n',
        b'{"id": 2, "name":',
        b'"x"}',
        b'{"id": 3}{"id": 4}',
        b'[{"id": 5}, {"id": "6", "other": [{}]}]',
        b'[{"id": 7}, {"id": "x"}]',
        b'{"name": "\xff"}',
        b"8",
        b"[" * 5000 + b"]" * 5000,
        *(b"", b" ", None, b"null", b"[]"),
        b"{}",
    ]
    rows, bad = read("json", PAIR, payloads)
    assert rows == [(0, 1, "a\nb"), (4, 5, None), (4, 6, None), (14, None, None)]
    assert list(bad) == [1, 2, 3, 5, 6, 7, 8]
    assert "More follows" in bad[3]
    assert bad[5] == 'Field "id": "x" does not fit int: it is not a number.'
    assert "UTF-8" in bad[6]
    assert "500 levels" in bad[8]


def test_json_is_well_formed_exactly_when_python_says_so(each_tier):
    chance = random.Random(1)
    whole = '{"id": -10.5e+3, "name": ["a\\n\\u00e9", true, false, null, {"k": [], "l": {}}, 0], "z": "é"}'
    texts = []
    for _ in range(3000):
        at = chance.randrange(len(whole))
        texts.append(whole[:at] + chance.choice([*'{}[]",:\\ 0-.eu', ""]) + whole[at + chance.randrange(4) :])
    values, problems = parse(pa.array(texts).cast(pa.binary()), ["id", "z"])
    (last,) = values.members(["z"])
    for index, text in enumerate(texts):
        try:
            expected = json.loads(text)
        except ValueError:
            assert index in problems, text
        else:
            assert index not in problems, text
            assert json.loads(last.written(index)) == expected.get("z")


def test_json_strings_and_names_of_every_length(each_tier):
    """Kernels take several bytes at a time, so each mark is tried at each place."""
    for size in range(35):
        name, near = "n" * size + "a", "n" * size + "b"
        texts = ["x" * size + mark + "y" * rest for mark in ("", '"', "\\", "é", "😀") for rest in (0, 17, 1)]
        documents = [json.dumps({near: "other", name: text}) for text in texts]
        values, problems = parse(pa.array([*documents, '"' + "x" * size]).cast(pa.binary()), [name])
        assert list(problems) == [len(texts)]
        assert to_column(values.members([name])[0], TEXT)[0].to_pylist() == [*texts, None]


@pytest.mark.parametrize("names", [["a", "ab", ""], ["ab", "a"], ['a":1,"b', "b"], ["a\\", 'a"']], ids=str)
def test_json_keys_that_resemble_the_expected_name(names, each_tier):
    documents = [r'{"a":1,"b":2}', r'{"ab":1,"a":2,"":3}', r'{"a\"":1,"a\\":2}', r'{"\u0061":1,"ab":2,"a":3}']
    values, problems = parse(pa.array([*documents, '{"a', '":1}']).cast(pa.binary()), names)
    assert list(problems) == [4, 5]
    for name, found in zip(names, values.members(names), strict=True):
        expected = [json.loads(document).get(name) for document in documents]
        assert to_column(found, pa.int64())[0].to_pylist() == [*expected, None, None]


@pytest.mark.parametrize("data_type", [MOMENT, pa.timestamp("ms", "UTC"), pa.timestamp("s")], ids=str)
def test_json_moments_in_bulk_agree_with_one_at_a_time(data_type, each_tier):
    chance, convert, texts = random.Random(2), converter(data_type), []
    for _ in range(400):
        year, day = chance.choice([1, 1900, 1969, 2000, 2023, 2024, 9999]), chance.choice([1, 28, 29, 30, 31])
        text = f"{year:04}-{chance.randint(1, 12):02}-{day:02}{chance.choice('T ')}23:59:59"
        text += chance.choice(["", ".5", ".012", ".000001"]) + ("Z" if data_type.tz else "")
        at = chance.randrange(2 * len(text))
        texts.append(text[:at] + chance.choice([*"0469:/-.Zé", ""]) + text[at + 1 :])
    values, _ = parse(pa.array(f'"{text}"' for text in texts).cast(pa.binary()))
    for start in range(0, len(texts), FEW_VALUES):  # so few are never handed to Arrow
        part = texts[start : start + FEW_VALUES]
        column, misfits = to_column(values.take(list(range(start, start + len(part)))), data_type)
        for row, text in enumerate(part):
            try:
                assert column[row] == pa.scalar(convert(text), data_type), text
            except MisfitError:
                assert row in misfits, text


WRITTEN = r"""
0 -0 1 -1 127 128 -128 -129 2.0 2.9 1e2 1E+2 1e400 1e39
"7" "007" "+7" "0x10" "1." "." "-" "" "1.2.3" 0.005 1.500
9223372036854775807 9223372036854775808 -9223372036854775808 18446744073709551617 99999999.99 100000000
123456789012345678901234567890.12 NaN -Infinity "Infinity" "inf" true false "TRUE" null "aGk=" "\ud83d\ude00"
"\ud83d" "\u00e9\u4e2d\/\u0000" "2024-02-29" "2023-02-29" "0000-01-01" "2024/1/2" "2024-01-02T03" "24:00:00"
"2024-01-02T03:04:05.123456" "2024-01-02T03:04:05.1234567" "2024-01-02T03:04:05+08:00" "2024-01-02T03:04:05Z"
"9999-12-31T23:59:59" "03:04:05.5" "03" [] [1,null,"2"] [1,"x"] [1,["a"]] {} {"1":2,"3":null} {"1":2,"01":3}
{"1":2,"1":3} {"a":1,"b":["x",{"y":1.50}]} {"a":"x"}
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "data_type",
    [
        *(pa.int8(), pa.int64(), pa.float32(), pa.float64(), MONEY, pa.decimal128(38, 2), pa.bool_()),
        *(TEXT, pa.binary(), pa.date32(), pa.time64("us"), pa.null()),
        *(MOMENT, pa.timestamp("ns"), pa.timestamp("us", "UTC")),
        *(pa.list_(INT), pa.map_(INT, INT), NESTED),
    ],
    ids=str,
)
def test_json_in_bulk_agrees_with_a_value_at_a_time(data_type, each_tier):
    values, problems = parse(pa.array(WRITTEN).cast(pa.binary()))
    assert not problems
    together = to_column(values, data_type)
    for row, text in enumerate(WRITTEN):
        alone = to_column(values.take([row] * 40), data_type)
        try:
            expected = pa.array([converter(data_type)(values.value(row))], data_type)
        except MisfitError:
            assert (row in together[1], len(alone[1])) == (True, 40), text
        else:
            assert (row in together[1], len(alone[1])) == (False, 0), text
            if data_type == TEXT and text == '{"1":2,"1":3}':  # as text, both members are kept
                expected = pa.array([text])
            assert repr(together[0][row]) == repr(alone[0][0]) == repr(expected[0]), text


def test_json_error_options():
    table = table_of(id=INT, row=NESTED)
    payloads = [b'{"id": 2.9, "row": {"a": "x", "b": []}}', b"{", b'{"id": null, "row": {"a": 1}}']
    rows, bad = read("json", table, payloads, {"ignore-parse-errors": True})
    assert (rows, list(bad)) == ([(0, None, {"a": None, "b": []}), (2, None, {"a": 1, "b": None})], [1])
    assert read("json", table, payloads, {"fail-on-missing-field": True})[1][2] == 'It has no field "row.b".'
    strict = Table(table.id, (Column(1, "id", INT, nullable=False),))
    assert "not nullable" in read("json", strict, [b"{}"])[1][0]


def test_json_as_written():
    table = table_of(n=pa.float64(), d=MONEY, at=MOMENT, s=TEXT)
    rows = [(float("nan"), Decimal(100), datetime(2024, 1, 2), None), (None, None, None, "null")]
    assert write("json", table, rows)[0] == b'{"n":"NaN","d":100.00,"at":"2024-01-02 00:00:00","s":null}'
    options = {
        "timestamp-format.standard": "ISO-8601",
        "encode.decimal-as-plain-number": False,
        "encode.ignore-null-fields": True,
    }
    assert write("json", table, rows, options) == [
        b'{"n":"NaN","d":1E+2,"at":"2024-01-02T00:00:00"}',
        b'{"s":"null"}',
    ]


def test_scientific_decimals_are_those_of_the_decimal_standard():
    numbers = [Decimal(text) for text in ("0", "10", "-1200", "15", "1.5", "0.000001", "-0.00000012")]
    options = {"write-bigdecimal-in-scientific-notation": True}
    written = write("csv", table_of(d=pa.decimal128(20, 9)), [(number,) for number in numbers], options)
    assert written == [str(number.normalize()).encode() for number in numbers]


def random_rows(alphabet):
    chance = random.Random(6)

    def text():
        return "".join(chance.choices(alphabet, k=chance.randrange(1, 6)))

    def moment():
        return datetime.min + (datetime.max - datetime.min) * chance.random()

    makers = {
        TEXT: text,
        pa.int64(): lambda: chance.randrange(-(2**63), 2**63),
        pa.float64(): lambda: chance.choice([chance.random() * 10.0 ** chance.randrange(-300, 300), -1e999]),
        pa.decimal128(38, 10): lambda: Decimal(f"{chance.randrange(-(10**38) + 1, 10**38)}E-10"),
        MONEY: lambda: Decimal(chance.randrange(-(10**9), 10**9)) / 100,
        pa.bool_(): lambda: chance.random() < 0.5,
        pa.binary(): lambda: chance.randbytes(chance.randrange(1, 5)),
        pa.date32(): lambda: moment().date(),
        pa.time64("us"): lambda: moment().time(),
        MOMENT: moment,
        pa.timestamp("us", "UTC"): lambda: moment().replace(tzinfo=UTC),
        pa.map_(INT, TEXT): lambda: [(key, text()) for key in range(chance.randrange(1, 3))],
        NESTED: lambda: {"a": chance.randrange(9), "b": ["x", "é"]},
    }
    table = table_of(**{f"列{index}": data_type for index, data_type in enumerate(makers)})
    rows = [[make() if chance.random() < 0.9 else None for make in makers.values()] for _ in range(200)]
    return table, [tuple(row) for row in rows]


@pytest.mark.parametrize(
    ("name", "options", "alphabet"),
    [
        ("json", {}, 'a ,"\\\n\r\0é中😀{'),
        ("csv", {"null-literal": "NULL"}, 'a ,"\\\n\ré中😀'),
        ("csv", {"null-literal": "N", "escape-character": "\\", "field-delimiter": "\\t"}, 'a\t"\\\né'),
        ("text", {"field-delimiter": "||"}, 'a ,"\\\né中😀'),
    ],
)
def test_round_trip(name, options, alphabet):
    table, rows = random_rows(alphabet)
    payloads = write(name, table, rows, options)
    assert read(name, table, payloads, options) == ([(at, *row) for at, row in enumerate(rows)], {})


def test_python_reads_and_rewrites_our_json():
    table, rows = random_rows('a"\\\n\0é😀')
    records = [
        json.loads(text, parse_float=str, parse_constant=pytest.fail) for text in write("json", table, rows)
    ]
    assert [(record["列0"], record["列1"]) for record in records] == [row[:2] for row in rows]
    rewritten = [json.dumps(record, indent=2).encode() for record in records]
    assert read("json", table, rewritten) == ([(at, *row) for at, row in enumerate(rows)], {})


def test_python_reads_and_rewrites_our_csv():
    table, rows = random_rows('a,"\n\ré')
    records = [next(csv.reader([payload.decode()])) for payload in write("csv", table, rows)]
    assert [record[0] or None for record in records] == [row[0] for row in rows]
    rewritten = []
    for record in records:
        csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(record)
        rewritten.append(out.getvalue().encode())
    found = read("csv", table, rewritten, {"empty-string-as-null": True})
    assert found == ([(at, *row) for at, row in enumerate(rows)], {})


CSV = [b'1,"a', b'b",2', b'3,"c\nd"', b"4,e\n5,f", b"6", b"7,g,", b'8,"h",i', b"x,j", b"#,k", b", l ", b""]


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({}, {}),
        ({"allow-trailing-comma": False}, {5: "bad"}),
        ({"ignore-trailing-unmappable": True}, {6: (8, "h")}),
        ({"allow-comments": True}, {8: None}),
        ({"trim-spaces": True, "null-literal": "g"}, {5: (7, None), 9: (None, "l")}),
        ({"disable-quote-character": True}, {0: (1, '"a'), 2: "bad"}),
        (
            {"ignore-parse-errors": True},
            {1: (None, "2"), 4: (6, None), 7: (None, "j"), 8: (None, "k")},
        ),
        (
            {"ignore-parse-errors": True, "fail-on-missing-columns": True},
            {1: (None, "2"), 7: (None, "j"), 8: (None, "k")},
        ),
    ],
)
def test_csv_options(options, changed):
    expected = dict.fromkeys(range(10), "bad") | {2: (3, "c\nd"), 5: (7, "g"), 9: (None, " l ")} | changed
    rows, bad = read("csv", PAIR, CSV, options)
    assert {at: tuple(row) for at, *row in rows} | dict.fromkeys(bad, "bad") == {
        at: outcome for at, outcome in expected.items() if outcome
    }


def test_csv_as_written():
    table = table_of(items=pa.list_(INT), day=pa.date32(), clock=pa.time64("us"), name=TEXT)
    assert write("csv", table, [([1, 2], date(2024, 1, 2), time(3), None)]) == [b"1;2,2024-01-02,03:00:00,"]
    keyed = replace(PAIR, primary_key=("id",))
    with pytest.raises(DataError, match='Table t, key id=2: Column "name" holds a delimiter'):
        write("csv", keyed, [(1, "a"), (2, "a,b"), (3, "c")], {"disable-quote-character": True})
    with pytest.raises(JobError, match="one character"):
        write("csv", PAIR, [], {"field-delimiter": "||"})


def test_text():
    rows, bad = read(
        "text", table_of(id=INT, tags=pa.map_(TEXT, INT)), [b"1,a\x032\x02b\x033", b"2", b"3,,x"]
    )
    assert (rows, list(bad)) == ([(0, 1, [("a", 2), ("b", 3)]), (1, 2, None)], [2])
    content = table_of(content=TEXT)
    assert read("text", content, [b"a,b\n", b""]) == ([(0, "a,b\n"), (1, "")], {})
    assert write("text", content, [("a,b\n",)]) == [b"a,b\n"]


@pytest.mark.parametrize(("endianness", "order"), [("big-endian", ">"), ("little-endian", "<")])
@pytest.mark.parametrize(
    ("data_type", "code", "value"),
    [(pa.bool_(), "?", True), (pa.int16(), "h", -2), (pa.int64(), "q", 2**62 + 1), (pa.float32(), "f", 1.5)],
)
def test_raw_numbers(endianness, order, data_type, code, value):
    table, packed, options = (
        table_of(v=data_type),
        struct.pack(order + code, value),
        {"endianness": endianness},
    )
    assert write("raw", table, [(None,), (value,)], options) == [None, packed]
    rows, bad = read("raw", table, [packed + b"0", None, packed], options)
    assert (rows, list(bad)) == ([(2, value)], [0])


def test_raw_strings_and_bytes():
    table, gbk = table_of(v=TEXT), {"charset": "GBK"}
    assert write("raw", table, [("中",)], gbk) == [b"\xd6\xd0"]
    assert read("raw", table, [b"\xd6\xd0", b"\xd6"], gbk) == ([(0, "中")], {1: "It is not text in GBK."})
    assert read("raw", table_of(v=pa.binary()), [b"\xff", b""]) == ([(0, b"\xff"), (1, b"")], {})
    with pytest.raises(DataError, match="GBK lacks"):
        write("raw", table, [("😀",)], gbk)
    with pytest.raises(JobError, match="no charset"):
        write("raw", table, [], {"charset": "hex"})
    with pytest.raises(JobError, match="holds one"):
        write("raw", PAIR, [])
