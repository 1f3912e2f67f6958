import random
from collections import Counter

import pyarrow as pa
import pytest

from rowtide.core.errors import JobError
from rowtide.core.stateful import BEFORE_TIME
from rowtide.operators.streaming.over import Frame, OverAggregate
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
from tests.operators.streaming.kit import Driver, drive, table

CALLS = [*UNORDERED, *ORDERED, call("LISTAGG", "s", distinct=True), call("COLLECT", "v", distinct=True)]
POSITIONS = [
    call("LAG", "s"),
    call("LAG", "v", constants=(2, -1)),
    *map(call, ("ROW_NUMBER", "RANK", "DENSE_RANK")),
]
SMALL = table({"k": pa.string(), "v": pa.float64(), "ts": pa.timestamp("us")})
DELAY = 5


def expected_row(line, at, times, frame):
    by_rows = frame.by_rows or frame.rows is not None
    end = at + 1 if by_rows else sum(time <= times[at] for time in times)
    start = 0 if frame.rows is None else max(at - frame.rows, 0)
    if frame.range_ms is not None:
        start = sum(time < times[at] - frame.range_ms for time in times)
    lags = line[end - 2][5] if end > 1 else None, line[end - 3][2] if end > 2 else -1
    ranks = at + 1, times.index(times[at]) + 1, len(set(times[: at + 1]))
    return (*line[at], *results(CALLS, line[start:end]), *lags, *ranks)


@pytest.mark.parametrize(
    ("time", "partition", "frame"),
    [
        ("ts", ["k"], Frame()),
        ("ts", [], Frame(by_rows=True)),
        ("ts", ["k"], Frame(rows=3)),
        ("ts", ["k"], Frame(rows=0)),
        ("ts", ["k"], Frame(range_ms=7)),
        ("ts", [], Frame(range_ms=0)),
        (None, ["k"], Frame()),
        (None, [], Frame(rows=9)),
    ],
    ids=str,
)
def test_each_row_gets_the_aggregates_of_its_frame(time, partition, frame):
    chance = random.Random(f"{time}{partition}{frame}")
    rows = [("+I", n, *random_values(chance, n // 2 - chance.choice([0, 0, 2, 5, 8]))) for n in range(90)]
    lines, late, watermark, expected = {}, [], BEFORE_TIME, []
    for row in rows:
        is_late = time and time_of(row) <= watermark
        (late if is_late else lines.setdefault(row[2 : 2 + len(partition)], [])).append(row[1:])
        watermark = max(watermark, time_of(row) - DELAY)
    for line in lines.values():
        line = sorted(line, key=time_of) if time else line
        times = list(map(time_of, line) if time else range(len(line)))
        expected += [expected_row(line, at, times, frame) for at in range(len(line))]
    operator = OverAggregate(table(COLUMNS), partition, time, frame, CALLS + POSITIONS)
    driver = drive(operator, rows, chance, time=time_of, delay=DELAY)
    assert comparable(driver.result.elements()) == comparable(expected)
    assert Counter(row[1:] for row in driver.late) == Counter(late)


def test_rows_wait_for_the_watermark_and_only_running_values_stay():
    driver = Driver(OverAggregate(SMALL, ["k"], "ts", Frame(), [call("SUM", "v"), call("MAX", "v")]))
    rows = [("+I", "a", 4.0, moment(3)), ("+I", "b", 2.0, moment(2)), ("+I", "a", 1.0, moment(1))]
    assert driver.step(rows, watermark=0) == []
    assert driver.step(watermark=3) == [(*rows[2], 1, 1), (*rows[1], 2, 2), (*rows[0], 5, 4)]
    assert driver.instances.save().counts["rows"] == 2


def test_the_watermark_clears_a_range_and_its_rounding_errors():
    operator = OverAggregate(SMALL, ["k"], "ts", Frame(range_ms=5), [call("SUM", "v"), call("MIN", "v")])
    driver = Driver(operator)
    rows = [("+I", "a", value, moment(time)) for value, time in [(1e17, 0), (9.0, 1), (1.0, 10)]]
    assert driver.step(rows, watermark=10)[2][4:] == (1.0, 1.0)
    assert driver.step(watermark=15) == []
    assert driver.instances.save().counts["rows"] == 0


@pytest.mark.parametrize("frame", [Frame(), Frame(rows=5)], ids=str)
def test_idle_partitions_expire(frame):
    operator = OverAggregate(SMALL, ["k"], None, frame, [call("COUNT"), call("LAG", "v")])
    operator.ttl = 100
    driver, row = Driver(operator), ("+I", "a", 1.0, None)
    assert [driver.step([row], now=now)[0][4:] for now in (0, 99, 199)] == [(1, None), (2, 1.0), (1, None)]
    driver.step(now=299)
    assert driver.instances.save().counts["rows"] == 0


def test_what_is_refused():
    with pytest.raises(JobError, match="updated or deleted"):
        OverAggregate(table(COLUMNS, changelog=True), [], "ts", Frame(), [call("COUNT")])
    with pytest.raises(JobError, match="needs a time attribute"):
        OverAggregate(SMALL, [], None, Frame(range_ms=5), [call("COUNT")])
    with pytest.raises(JobError, match="default of LAG"):
        OverAggregate(SMALL, [], None, Frame(), [call("LAG", "v", constants=(1, "none"))])
