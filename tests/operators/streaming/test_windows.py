import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from rowtide.core.errors import JobError
from rowtide.core.stateful import BEFORE_TIME
from rowtide.operators.streaming.windows.aggregate import WindowAggregate
from rowtide.operators.streaming.windows.assign import AssignWindows
from rowtide.operators.streaming.windows.sessions import SessionWindows
from rowtide.operators.streaming.windows.shapes import Cumulate, Hop, Tumble
from tests.operators.streaming.aggregate_model import (
    COLUMNS,
    ORDERED,
    UNORDERED,
    call,
    comparable,
    moment,
    random_values,
    results,
    time_of,
)
from tests.operators.streaming.kit import Driver, changes, drive, random_changelog, rows_of, table

SHAPES = [Tumble(10, -3), Hop(5, 15, 2), Hop(4, 10), Hop(10, 4), Cumulate(5, 20, 1)]
DELAY, HOUR = 6, 3_600_000


def windows_of(shape, time):
    step = getattr(shape, "slide", shape.size)
    starts = [start for start in range(time - shape.size + 1, time + 1) if (start - shape.offset) % step == 0]
    lengths = range(shape.step, shape.size + 1, shape.step) if isinstance(shape, Cumulate) else [shape.size]
    return [(start, start + length) for start in starts for length in lengths if start + length > time]


def window_columns(start, end):
    return moment(start), moment(end), moment(end - 1)


def disordered(chance, changelog, count=70, pace=1):
    times = (-30 + pace * n - chance.choice([0, 0, 3, 9, 25]) for n in range(count))
    if changelog:
        return random_changelog(chance, count, lambda: random_values(chance, next(times)), ids=6)[0]
    return [("+I", n, *random_values(chance, time)) for n, time in enumerate(times)]


def with_watermarks(rows):
    watermark = BEFORE_TIME
    for row in rows:
        yield row, watermark
        watermark = max(watermark, time_of(row) - DELAY)


def apply(row, standing):
    standing.append(row[1:]) if row[0][0] == "+" else standing.remove(row[1:])


@pytest.mark.parametrize("changelog", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_row_counts_in_each_window_that_had_not_ended_when_it_came(shape, changelog):
    chance = random.Random(f"{shape}{changelog}")
    rows, windows, late = disordered(chance, changelog), {}, []
    for row, watermark in with_watermarks(rows):
        all_windows = windows_of(shape, time_of(row))
        in_time = [window for window in all_windows if window[1] - 1 > watermark]
        late += [row[1:]] * (bool(all_windows) and not in_time)
        for window in in_time:
            apply(row, windows.setdefault((row[2], window), []))
    calls = UNORDERED + ORDERED * (isinstance(shape, Tumble) and not changelog)
    operator = WindowAggregate(table(COLUMNS, changelog=changelog), ["k"], calls, "ts", shape, None)
    driver = drive(operator, rows, chance, time=time_of, delay=DELAY)
    assert comparable(driver.result.elements()) == comparable(
        (key, *results(calls, rows), *window_columns(*window))
        for (key, window), rows in windows.items()
        if rows
    )
    assert Counter(row[1:] for row in driver.late) == Counter(late)
    assert driver.instances.save().counts["rows"] == 0


@pytest.mark.parametrize("shape", [Hop(5, 10), Cumulate(5, 10)], ids=str)
def test_slices_are_merged_in_order_and_windows_given_in_order(shape):
    input = table({"s": pa.string(), "ts": pa.timestamp("us")}, changelog=True)
    calls = [call("LISTAGG", "s"), call("LAST_VALUE", "s")]
    driver = Driver(WindowAggregate(input, [], calls, "ts", shape, None))
    rows = [("+I", "c", 7), ("+I", "a", 1), ("+I", "x", 1), ("+I", "b", 2), ("-D", "x", 1)]
    assert driver.step([(*row[:2], moment(row[2])) for row in rows], watermark=3) == []
    answer = [(*row[1:3], row[4]) for row in driver.step(watermark=9)]
    assert answer == [("a,b", "b", moment(5)), ("a,b,c", "c", moment(10))]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_assigned_windows_aggregate_to_the_same(shape):
    input, calls = table(COLUMNS), [call("SUM", "v")]
    rows, met = zip(*with_watermarks(disordered(random.Random(1), False)), strict=True)
    assign, given = AssignWindows(input, "ts", shape, None), changes(input, rows, met)
    [assigned] = assign.process(given)
    assert rows_of(assigned) == [
        (*row, *window_columns(*window)) for row in rows for window in windows_of(shape, time_of(row))
    ]
    direct = Driver(WindowAggregate(input, [], calls, "ts", shape, None))
    staged = Driver(WindowAggregate(assign.table, assign.table.names[-3:], calls, "window_time", None, None))
    direct.step(given)
    staged.step(assigned)
    assert [(row[0], row[4], *row[1:4]) for row in staged.finish()] == direct.finish()


def test_rows_that_were_just_released_are_on_time():
    input = table({"window_time": pa.timestamp("us")})
    driver = Driver(WindowAggregate(input, ["window_time"], [call("COUNT")], "window_time", None, None))
    assert driver.step(changes(input, [("+I", moment(9))] * 2), watermark=50) == [("+I", moment(9), 2)]


def local_windows(shape, zone, start, minutes):
    """Each window's bounds and count, with the minute of the row that ended it."""
    input = table({"ts": pa.timestamp("us", "UTC")})
    driver, seen = Driver(WindowAggregate(input, [], [call("COUNT")], "ts", shape, zone)), []
    for minute in minutes:
        instant = start.replace(tzinfo=UTC) + timedelta(minutes=minute)
        answer = driver.step([("+I", instant)], watermark=int(instant.timestamp()) * 1000)
        seen += [(f"{row[2]:%d %H:%M}", f"{row[3]:%d %H:%M}", row[1], minute) for row in answer]
    assert not driver.late
    return seen


def test_days_are_those_of_the_zone():
    day, hours = Tumble(24 * HOUR), range(0, 27 * 60, 60)
    for zone in ("Asia/Shanghai", "GMT+08:00"):
        assert local_windows(day, zone, datetime(2024, 1, 1, 15), [59, 60]) == [
            ("01 00:00", "02 00:00", 1, 60)
        ]
    short = local_windows(day, "Europe/Berlin", datetime(2024, 3, 30, 23), hours)
    long = local_windows(day, "Europe/Berlin", datetime(2024, 10, 26, 22), hours)
    assert short + long == [("31 00:00", "01 00:00", 23, 23 * 60), ("27 00:00", "28 00:00", 25, 25 * 60)]


def test_a_window_in_the_hour_that_comes_twice_waits_for_both():
    minutes = [-10, 10, 40, 15, 70, 100, 130]  # from the first 02:00
    assert local_windows(Hop(HOUR // 2, HOUR), "Europe/Berlin", datetime(2024, 10, 27), minutes) == [
        ("27 01:00", "27 02:00", 1, 10),
        ("27 01:30", "27 02:30", 4, 100),
        ("27 02:00", "27 03:00", 5, 130),
    ]


def test_windows_that_end_in_the_hour_that_is_skipped_end_with_the_jump():
    shape, start = Cumulate(HOUR // 2, 4 * HOUR), datetime(2024, 3, 31, 1)
    ends = [row[1:] for row in local_windows(shape, "Europe/Berlin", start, [-10, 0, 30])]
    assert ends == [("31 02:00", 1, 0), ("31 02:30", 1, 0), ("31 03:00", 1, 0), ("31 03:30", 2, 30)]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("changelog", [False, True])
def test_sessions_merge_as_if_the_watermark_moved_after_every_row(seed, changelog):
    chance, gap, partition = random.Random(seed), 2 + seed, ["k"] * (seed % 3 > 0)
    rows, sessions, late = disordered(chance, changelog, 100, pace=2 - changelog), [], []
    for row, watermark in with_watermarks(rows):
        key, start, end = partition and row[2], time_of(row), time_of(row) + gap
        met = [s for s in sessions if s[0] == key and s[2] - 1 > watermark and s[1] <= end and start <= s[2]]
        start, end = min([start, *(s[1] for s in met)]), max([end, *(s[2] for s in met)])
        if end - 1 <= watermark:
            late.append(row[1:])
        else:
            sessions = [s for s in sessions if s not in met]
            sessions.append((key, start, end, [each for s in met for each in s[3]] + [row]))
    expected = Counter()
    for _, start, end, members in sessions:
        for row in members:
            expected[(*row[1:], *window_columns(start, end))] += 1 if row[0][0] == "+" else -1
    operator = SessionWindows(table(COLUMNS, changelog=changelog), partition, "ts", gap, None)
    driver = drive(operator, rows, chance, time=time_of, delay=DELAY)
    assert driver.result == +expected
    assert Counter(row[1:] for row in driver.late) == Counter(late)
    assert driver.instances.save().counts["rows"] == 0


def test_a_row_bridges_sessions_whose_rows_keep_their_order():
    driver = Driver(SessionWindows(table({"ts": pa.timestamp("us")}), [], "ts", 5, None))
    for time in (10, 0, 21, 11, 5):
        driver.step([("+I", moment(time))])
    bridged = [("+I", moment(time), *window_columns(0, 16)) for time in (10, 0, 11, 5)]
    assert driver.finish() == [*bridged, ("+I", moment(21), *window_columns(21, 26))]


def test_what_is_refused():
    with pytest.raises(JobError, match="not a multiple of its step"):
        Cumulate(7, 20)
    with pytest.raises(JobError, match="size of TUMBLE is 0 ms"):
        replace(Tumble(1), size=0)
    with pytest.raises(JobError, match="not a time attribute"):
        AssignWindows(table(COLUMNS), "v", Tumble(5), None)
    with pytest.raises(JobError, match="not a time zone"):
        AssignWindows(table({"ts": pa.timestamp("us", "UTC")}), "ts", Tumble(5), "Mars/Olympus")
