"""Date patterns, zones and date arithmetic, with java.time as the judge."""

import random
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from rowtide.expressions.engine import connect
from rowtide.expressions.java.date_parsing import parse_moment
from rowtide.expressions.java.dates import format_moment
from rowtide.expressions.java.moments import Moment
from rowtide.expressions.java.zones import UTC, machine_zone, zone_of
from rowtide.expressions.library import calendar
from tests.servers import install

FULL = "uuuu-MM-dd HH:mm:ss.SSSSSSSSS"
RANDOM = random.Random(7)
MOMENTS = [
    "1969-12-31T23:59:59.999999999",
    "1970-01-01T00:00:00.000000000",
    "1900-02-28T12:00:00.000000001",
    "2020-02-29T00:30:00.120000000",
    "2021-01-31T13:04:05.006007008",
    "2021-02-28T13:04:05.006007007",
    "2021-11-07T05:30:00.000000000",
    "2021-11-07T06:30:00.000000000",
    *(f"{year}-12-{day}T23:00:00.000000000" for year in range(2015, 2023) for day in (26, 28, 31)),
    *(f"{year}-01-0{day}T01:00:00.000000000" for year in range(2015, 2023) for day in (1, 3, 4)),
    *pc.strftime(
        pa.array([RANDOM.randrange(-(10**18), 17 * 10**17) for _ in range(40)], pa.timestamp("ns"))
    ).to_pylist(),
]


@pytest.fixture(scope="module")
def java():
    source = Path(__file__).with_name("DateOracle.java")
    # Run as source, since it needs no library.
    command = [*install.java("date-oracle"), source]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:

        def ask(*words):
            print(*words, sep="\t", file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, "Java has stopped"
            return None if answer == "!\n" else answer[:-1]

        yield ask


@pytest.fixture(scope="module")
def run():
    with connect() as connection:

        def evaluate(sql, **columns):
            connection.register("given", pa.table(columns))
            return [value for (value,) in connection.execute(f"SELECT {sql.format()} FROM given").fetchall()]

        yield evaluate


def moments(unit, tz=None):
    texts = [text[: 29 if unit == "ns" else 26] for text in MOMENTS]
    return texts, pa.array(texts).cast(pa.timestamp(unit)).cast(pa.timestamp(unit, tz))


def in_full(moment):
    return format_moment(Moment(moment.utc, pa.timestamp(moment.unit)), FULL)


@pytest.mark.parametrize("unit", ["us", "ns"])
@pytest.mark.parametrize("zone", ["UTC", "UTC+8", "-03:30", "America/New_York", "Asia/Kolkata"])
def test_every_letter_is_formatted_as_in_java(java, run, unit, zone):
    pattern = (
        "G y yy yyy yyyy u uu uuuu Y YY YYYY M MM MMM MMMM L LLL d dd D DD DDD E EEEE e ee Q QQ QQQ "
        "QQQQ q w ww W a H HH h hh k kk K KK m mm s ss S SS SSS SSSS SSSSSS SSSSSSSSS n nnnnnn "
        "X XX XXX XXXX XXXXX x xx xxx xxxxx Z ZZZZZ VV '100% o''clock [{0}' 年[ HH[:mm]]"
    ) + " z" * ("/" not in zone)
    texts, values = moments(unit, "UTC")
    sql = format_moment(Moment("x", values.type).seen_from(zone_of(zone)), pattern)
    assert run(sql, x=values) == [java("format", text, pattern, zone) for text in texts]


@pytest.mark.parametrize(
    ("data_type", "ticks", "expected"),
    [
        (pa.date32(), -1, "1969-12-31"),
        (pa.time32("s"), 3661, "01:01:01.0000000"),
        (pa.time64("ns"), 86400 * 10**9 - 1, "23:59:59.9999999"),
        (pa.timestamp("s"), -1, "1969-12-3123:59:59.0000000"),
        (pa.timestamp("ms", "+08:00"), -1, "1970-01-0107:59:59.9990000+08"),
    ],
)
def test_a_section_is_left_out_if_the_value_lacks_its_fields(run, data_type, ticks, expected):
    sql = format_moment(Moment("x", data_type), "[yyyy-MM-dd][HH:mm:ss.SSSSSSS][X]")
    assert run(sql, x=pa.array([ticks, None], data_type)) == [expected, None]


def test_a_common_pattern_is_one_call():
    sql = format_moment(Moment("x", pa.timestamp("us")), "yyyy-MM-dd HH:mm:ss.SSS")
    assert sql == "(strftime(x, '%Y-%m-%d %H:%M:%S.%g'))"


TRICKY = [
    *(
        "",
        " ",
        "epoch",
        "infinity",
        "2021-4-8",
        "2021-02-30",
        "2021-02-32",
        "0000-01-01",
        "0001-01-01",
        "9999-12-31",
    ),
    *(
        "2021-04-08 ",
        " 2021-04-08",
        "2021-04-08\u00a0",
        "2021-04-31 24:00:00",
        "2021-04-08 24:00:01",
        "24:00:00",
    ),
    *("2021-04-08 23:59:60", "2021-04-08  1:00:00", "2021-04-08 10:00", "2021-04-08 10:00:00", "2021 366"),
    *("00:10 AM", "12:10 AM", "13:10 PM", "01:10 pm", "24:10", "00:10", "24:00", "2021/04/08", "2021-04-08"),
]


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        *(("date", pattern) for pattern in ("yyyy-MM-dd", "dd-MM-uu", "yyMMdd", "d/M/yyyy", "yyyy DDD")),
        *(("date", pattern) for pattern in ("EEE, d MMM yyyy", "EEEE MMMM dd yy QQQ", "yyyy年MM月dd日")),
        *(("date", pattern) for pattern in ("[yyyy-MM-dd][yyyy/MM/dd]", "yyyy-MM-dd HH:mm:ss")),
        *(("time", pattern) for pattern in ("HH:mm:ss", "hh:mm a", "K:mm a", "kk:mm", "Hmm", "HH:mm a")),
        ("time", "HH:mm:ss.SSSSSSSSS"),
        ("date", "dd MM yyyy"),
        ("timestamp", "MMM d, yyyy H:m:s"),
        ("timestamp", "yyyy年MM月dd日 HH时mm分"),
        ("timestamp", "yyyy-MM-dd HH:mm:ss"),
        ("timestamp", "yyyyMMddHHmmssSSS"),
        ("timestamp", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'"),
        ("timestamp", "yyyy-MM-dd HH:mm[:ss[.SS]]"),
        ("timestamp", "dd.MM.yyyy (HH:mm) XXX"),
        *(("instant", f"yyyy-MM-dd HH:mm{offset}") for offset in ("X", "XXX", "xx", "Z")),
    ],
)
def test_text_is_read_as_strictly_as_in_java(java, run, kind, pattern):
    chance = random.Random(pattern)
    good = [java("format", text, pattern, chance.choice(["Z", "+08:00", "-03:30"])) for text in MOMENTS]
    texts = good + TRICKY
    for text in good * 8:
        at = chance.randrange(len(text))
        texts.append(
            text[:at] + chance.choice(["", *" \v+-0123469"]) + text[at + chance.choice([0, 1, 1, 1]) :]
        )
        shorter = text[:at] + text[at + 1 :]
        texts.append(chance.choice([f" {shorter}", f"{shorter} ", shorter.replace(" ", "  ", 1)]))
    parsed = parse_moment("x", pattern, kind, is_lenient=True)
    ours = run(f"strftime({parsed.utc}, '%Y-%m-%d %H:%M:%S.%n')", x=texts)
    theirs = [java(kind, text, pattern) for text in texts]
    assert any(theirs)
    assert [row for row in zip(texts, ours, theirs, strict=True) if row[1] != row[2]] == []


def test_text_that_does_not_fit_is_named(run):
    sql = parse_moment("x", "yyyy-MM-dd", "date").sql
    assert run(f"{sql}::VARCHAR", x=["2021-02-30", None]) == ["2021-02-28", None]
    with pytest.raises(duckdb.Error, match="the text '2021-4-8' does not fit the pattern yyyy-MM-dd"):
        run(sql, x=["2021-04-08", "2021-4-8"])


def test_an_instant_without_an_offset_is_read_in_the_given_zone(run):
    parsed = parse_moment("x", "yyyy-MM-dd[ HH:mmX]", "instant", zone=zone_of("Asia/Shanghai"))
    assert run(parsed.epoch_second, x=["1970-01-02", "1970-01-02 00:00Z"]) == [16 * 3600, 24 * 3600]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("yyyy-MM HH:mm", "needs yyyy, MM and dd"),
        ("yyyy-MM-dd hh:mm", "hh with a"),
        ("YYYY-MM-dd HH:mm", "the year is yyyy"),
        ("yyyy-MM-dd HH:MM:ss", "mm is the minute"),
        ("yyyyMd HH", "where M ends"),
        ("yyyy-MM-ddTHH", "T is not supported"),
        ("yyyy]", "has no \\["),
    ],
)
def test_a_pattern_that_no_text_could_fit_is_refused(pattern, message):
    with pytest.raises(ValueError, match=message):
        parse_moment("x", pattern, "timestamp")


def test_zone_ids_are_those_of_java(java):
    def ours(name):
        try:
            return zone_of(name).id
        except ValueError:
            return None

    names = "Z UTC GMT UT UTC+8 GMT+08:00 UT-0330 +8 -08 +08:00:30 +0800:30"
    names += " +8:00 UTC+0 -00:00 +18:00 +18:01 +08:60"
    for name in [
        *names.split(),
        "Asia/Shanghai",
        "asia/shanghai",
        "Etc/GMT-8",
        "CST",
        "CET",
        "utc",
        "Mars",
        "'",
    ]:
        assert ours(name) == java("zone", name), name


@pytest.mark.parametrize("unit", ["us", "ns"])
@pytest.mark.parametrize(
    ("zone", "days"),
    [
        ("America/New_York", ["2021-03-14", "2021-11-07", "2021-11-08", "1966-10-30"]),
        ("Australia/Lord_Howe", ["2021-04-04", "2021-10-03"]),
        ("Pacific/Apia", ["2011-12-30", "2011-12-31"]),
        ("GMT-05:30", ["1969-12-31"]),
    ],
)
def test_gaps_and_overlaps_resolve_as_in_java(java, run, unit, zone, days):
    texts = [
        f"{day}T0{hour}:{minute}:00" for day in days for hour in range(5) for minute in ("00", "15", "45")
    ]
    values = pa.array(texts).cast(pa.timestamp(unit))
    placed = Moment("x", values.type).placed_in(zone_of(zone))
    assert run(placed.epoch_second, x=values) == [int(java("place", text, zone)) for text in texts]


def test_the_machine_zone_follows_tz(monkeypatch, tmp_path):
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    assert machine_zone().id == "Asia/Shanghai"
    (tmp_path / "localtime").symlink_to(tmp_path / "zoneinfo/Etc/UTC")
    monkeypatch.setenv("TZ", f":{tmp_path}/localtime")
    assert machine_zone().offset == UTC.offset


def test_a_machine_zone_without_an_id_is_its_offset(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        zone = machine_zone()
    time.tzset()
    assert zone.id == "+08:00"


JAVA_UNITS = {unit: f"{unit}S" for unit in ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")}


@pytest.mark.parametrize("precision", ["us", "ns"])
@pytest.mark.parametrize(("unit", "java_unit"), [*JAVA_UNITS.items(), ("MILLISECOND", "MILLIS")])
def test_arithmetic_agrees_with_java(java, run, precision, unit, java_unit):
    texts, values = moments(precision)
    x, y = Moment("x", values.type), Moment("y", values.type)
    amounts = [(1, -1, 2, -13, 25)[index % 5] for index in range(len(texts))]
    added = run(in_full(calendar.add(x, "n", unit)), x=values, n=amounts)
    assert added == [
        java("add", text, amount, java_unit) for text, amount in zip(texts, amounts, strict=True)
    ]
    by_date = unit in ("YEAR", "MONTH", "DAY")
    sql = (calendar.calendar_difference if by_date else calendar.elapsed)(x, y, unit)
    ends = [text[:10] + "T00:00" if by_date else text for text in texts]
    expected = [int(java("between", *pair, java_unit)) for pair in pairwise(ends)]
    assert run(sql, x=values[:-1], y=values[1:]) == expected


def test_weeks_agree_with_java(java, run):
    texts, values = moments("ns")
    sql = calendar.part(Moment("x", values.type), "WEEK")
    assert run(sql, x=values) == [int(java("week", text)) for text in texts]
