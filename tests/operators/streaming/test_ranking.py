import math
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cmp_to_key
from random import Random

import pyarrow as pa
import pytest

from rowtide.core.errors import JobError
from rowtide.core.stateful import BEFORE_TIME, Tick
from rowtide.core.tables import Contents
from rowtide.operators.streaming.ranking.dedup import Deduplicate
from rowtide.operators.streaming.ranking.order import Ordering, SortKey
from rowtide.operators.streaming.ranking.time_sort import TimeSort
from rowtide.operators.streaming.ranking.top_n import TopN
from rowtide.operators.streaming.ranking.window_top_n import WindowTopN
from tests.operators.streaming.kit import Driver, changes, drive, random_changelog, rows_of, table

COLUMNS = {"id": pa.int64(), "k": pa.string(), "a": pa.int32(), "b": pa.string()}
SCORES = table({"k": pa.string(), "v": pa.int64()})
CHANGING_SCORES = table({"k": pa.string(), "v": pa.int64()}, changelog=True)
EVENTS = table({**COLUMNS, "ts": pa.timestamp("us")})
HIGHEST = [SortKey("v", descending=True)]
EPOCH, MS = datetime(1970, 1, 1), timedelta(milliseconds=1)


def values(chance):
    return (
        chance.choice(["x", "y", None]),
        chance.choice([None, *range(6)]),
        chance.choice(["", "é", "z", None]),
    )


def random_order(chance):
    names = chance.sample(["a", "b"], chance.choice([0, 1, 1, 2]))
    return [SortKey(name, chance.random() < 0.5, chance.random() < 0.5) for name in names]


def comparing(order):
    def compare(left, right):
        for key in order:
            ours, theirs = (row[EVENTS.names.index(key.column)] for row in (left, right))
            if ours != theirs and None in (ours, theirs):
                return -1 if (ours is None) == key.nulls_first else 1
            if ours != theirs:
                return -1 if (ours < theirs) != key.descending else 1
        return 0

    return cmp_to_key(compare)


def grouped(rows, partition):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[EVENTS.names.index(name)] for name in partition)].append(row)
    return groups.values()


def top(rows, partition, order, first, last, rank, shares_ranks=False):
    result, key = Counter(), comparing(order)
    for group in grouped(rows, partition):
        for place, row in enumerate(sorted(group, key=key), 1):
            number = 1 + sum(key(other) < key(row) for other in group) if shares_ranks else place
            if first <= number <= last:
                result[(*row, number) if rank else row] += 1
    return result


def standing(log):
    rows = []
    for kind, *row in log:
        if kind[0] == "+":
            rows.append(tuple(row))
        elif tuple(row) in rows:
            rows.remove(tuple(row))
    return rows


def at(ms):
    return EPOCH + ms * MS


def time_of(row):
    return (row[-1] - EPOCH) // MS


def events(chance, count=120):
    return [("+I", n, *values(chance), at(n // 3 + chance.randrange(8))) for n in range(count)]


def split_late(log, is_late, delay, time=time_of):
    on_time, late, watermark = [], [], BEFORE_TIME
    for row in log:
        (late if is_late(time_of(row), watermark) else on_time).append(row)
        watermark = max(watermark, time(row) - delay)
    return [row[1:] for row in on_time], Counter(late)


@pytest.mark.parametrize("seed", range(24))
def test_top_n_is_that_of_the_rows_that_stand(seed):
    chance, shape = Random(seed), ("inserts", "keyed", "repeating")[seed % 3]
    if shape == "keyed":
        log, _ = random_changelog(chance, 200, lambda: values(chance), ids=50)
    else:
        kinds = ["+I"] if shape == "inserts" else ["+I", "+U", "-D"]
        pool = [(n, *values(chance)) for n in range(25)]
        log = [(chance.choice(kinds), *chance.choice(pool)) for _ in range(150)]
        log += [("-D", *chance.choice(pool)) for _ in range(60 * (shape == "repeating"))]
    first = chance.choice([1, 1, 3])
    query = chance.choice([[], ["k"]]), random_order(chance), first, first + chance.choice([0, 2, 5])
    query += (chance.choice([None, "rn"]),)
    input = table(COLUMNS, ["id"] * (shape == "keyed"), changelog=shape != "inserts")
    assert drive(TopN(input, *query), log, chance).result == top(standing(log), *query)


def test_top_n_updates_ranks_in_pairs():
    driver = Driver(TopN(SCORES, ["k"], HIGHEST, 1, 2, "rn"))
    assert driver.operator.table.primary_key == ("k", "rn")
    driver.step([("+I", "a", 9), ("+I", "a", 5), ("+I", "a", 1)])
    assert driver.step([("+I", "a", 7)]) == [("-U", "a", 5, 2), ("+U", "a", 7, 2)]
    assert driver.step([("+I", "a", 7), ("+I", "a", 2)]) == []
    assert driver.instances.save().counts["rows"] == 2


def test_limit_over_inserts_only_inserts():
    driver = Driver(TopN(SCORES, [], [], 2, 3, None))
    assert driver.operator.table.contents is Contents.INSERTS
    assert driver.step([("+I", "a", 1), ("+I", "b", 2)]) == [("+I", "b", 2)]
    assert driver.step([("+I", "c", 3), ("+I", "d", 4)]) == [("+I", "c", 3)]


@pytest.mark.parametrize("input", [SCORES, CHANGING_SCORES])
def test_limit_zero_gives_nothing(input):
    assert Driver(TopN(input, [], HIGHEST, 1, 0, None)).step([("+I", "a", 1)]) == []


def test_a_large_partition_is_sorted_only_when_its_front_runs_out(monkeypatch):
    driver = Driver(TopN(CHANGING_SCORES, [], HIGHEST, 1, 1, None))
    driver.step([("+I", "a", v) for v in range(2500)])
    sizes, sort = [], Ordering.sort
    monkeypatch.setattr(Ordering, "sort", lambda *given: sizes.append(len(given[1])) or sort(*given))
    assert driver.step([("-D", "a", 0), ("+I", "a", 7)]) == []
    assert driver.step([("-U", "a", 2499), ("+U", "a", 3000)]) == [("-D", "a", 2499), ("+I", "a", 3000)]
    assert max(sizes) < 10
    for v in [3000, *range(2498, 2450, -1)]:
        driver.step([("-D", "a", v)])
    assert driver.result == {("a", 2450): 1}
    assert sum(size > 100 for size in sizes) == 1


def test_top_n_forgets_quiet_partitions_and_old_hidden_rows():
    operator = TopN(CHANGING_SCORES, ["k"], HIGHEST, 1, 1, None)
    operator.ttl = 100
    driver = Driver(operator)
    driver.step([("+I", k, v) for k in "ab" for v in range(20)], now=0)
    driver.step([("+I", "a", -1)], now=60)
    driver.restart(2)
    assert driver.step([("-D", "b", 19), ("+I", "b", 0), ("-D", "a", 3)], now=100) == [("+I", "b", 0)]
    assert driver.step([("-D", "a", v) for v in range(15, 20)], now=110) == [("-U", "a", 19), ("+U", "a", -1)]
    driver.step(now=210)
    assert driver.instances.save().counts["rows"] == 0


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    ("kind", "ascending"),
    [
        (pa.float64(), [-math.inf, 0.5, math.inf, math.nan]),
        (pa.decimal128(20, 2), [Decimal("-10.00"), Decimal("2.50"), Decimal("10.00")]),
        (pa.bool_(), [False, True]),
        (pa.binary(), [b"", b"\x01", b"\xff"]),
        (pa.duration("us"), [MS, 2 * MS]),
        (pa.null(), []),
    ],
)
def test_values_of_each_type_are_ordered(kind, ascending, descending):
    driver = Driver(TopN(table({"v": kind}), [], [SortKey("v", descending, nulls_first=False)], 1, 9, "rn"))
    given = driver.step([("+I", value) for value in [None, *ascending[1:], *ascending[:1]]])
    expected = [*(ascending[::-1] if descending else ascending), None]
    assert [str(row[1]) for row in sorted(given, key=lambda row: row[2])] == list(map(str, expected))


def test_what_cannot_be_ranked_is_refused():
    with pytest.raises(JobError, match="cannot be ordered"):
        TopN(table({"v": pa.list_(pa.int64())}), [], HIGHEST, 1, 1, None)
    with pytest.raises(JobError, match="cannot take updates"):
        Deduplicate(CHANGING_SCORES, ["k"], None, keeps_last=False)


@pytest.mark.parametrize("seed", range(12))
def test_window_top_n_ranks_the_rows_that_came_before_the_end(seed):
    chance = Random(seed)
    log = [(*row[:-1], at(time_of(row) // 10 * 10 + 9)) for row in events(chance)]
    first, shares_ranks, later_wins = chance.choice([1, 2]), seed % 3 == 0, seed % 2 == 0
    query = chance.choice([["ts"], ["k", "ts"]]), random_order(chance), first, first + chance.choice([0, 3])
    query += (chance.choice([None, "rn"]),)
    operator = WindowTopN(
        EVENTS, *query, "ts", "RANK" if shares_ranks else "ROW_NUMBER", later_wins=later_wins
    )
    driver = drive(operator, log, chance, time=lambda row: row[1] // 3, delay=-2)
    rows, late = split_late(log, lambda time, met: time <= met, -2, lambda row: row[1] // 3)
    assert driver.result == top(rows[::-1] if later_wins else rows, *query, shares_ranks)
    assert Counter(driver.late) == late
    assert driver.instances.save().counts["rows"] == 0


def test_a_window_is_ranked_when_the_watermark_reaches_its_time():
    driver = Driver(WindowTopN(EVENTS, ["ts"], [SortKey("a")], 1, 1, None, "ts"))
    assert driver.step([("+I", n, "x", 5 - n, "", at(9)) for n in range(3)], watermark=8) == []
    assert driver.instances.save().counts["rows"] == 1
    assert driver.step(watermark=9) == [("+I", 2, "x", 3, "", at(9))]


@pytest.mark.parametrize("keeps_last", [False, True])
@pytest.mark.parametrize("time", [None, "ts"])
@pytest.mark.parametrize("partition", [[], ["k"], ["k", "a", "b"]])
def test_deduplication_keeps_one_row_of_each_key(partition, time, keeps_last):
    chance = Random(f"{partition}{time}{keeps_last}")
    log = events(chance)
    driver = drive(Deduplicate(EVENTS, partition, time, keeps_last), log, chance, time=time_of, delay=2)
    rows, late = split_late(log, lambda ours, met: time and not keeps_last and ours < met, 2)
    groups = grouped(sorted(rows, key=time_of) if time else rows, partition)
    assert driver.result == Counter(group[-keeps_last] for group in groups)
    assert Counter(driver.late) == late


def test_the_first_row_by_time_waits_for_the_watermark():
    input = table({"k": pa.string(), "ts": pa.timestamp("us")})
    driver = Driver(Deduplicate(input, ["k"], "ts", keeps_last=False))
    assert driver.step([("+I", "a", at(7))], watermark=4) == []
    assert driver.step([("+I", "a", at(5)), ("+I", "b", at(3))], watermark=5) == [("+I", "a", at(5))]
    assert driver.step([("+I", "a", at(5)), ("+I", "b", at(5))]) == [("+I", "b", at(5))]
    assert driver.late == [("+I", "b", at(3))]


@pytest.mark.parametrize("keeps_last", [False, True])
def test_deduplicated_rows_keep_the_watermark_that_they_met(keeps_last):
    driver = Driver(Deduplicate(SCORES, ["k"], None, keeps_last))
    driver.step([("+I", "a", 0)])
    [answer] = driver.instances.step(
        [changes(SCORES, [("+I", "a", 1), ("+I", "b", 2)], [10, 20])], Tick(30, 0)
    )
    met = dict(zip(rows_of(answer), answer.watermarks, strict=True))
    assert met == {("+I", "b", 2): 20} | ({("-U", "a", 0): 10, ("+U", "a", 1): 10} if keeps_last else {})


@pytest.mark.parametrize(
    ("keeps_last", "at_100"), [(False, [("+I", "a", 3)]), (True, [("-U", "a", 2), ("+U", "a", 3)])]
)
def test_a_key_lives_from_the_last_row_that_was_given(keeps_last, at_100):
    operator = Deduplicate(SCORES, ["k"], None, keeps_last)
    operator.ttl = 100
    driver = Driver(operator)
    driver.step([("+I", "a", 1)], now=0)
    driver.step([("+I", "a", 2)], now=99)
    driver.restart(2)
    assert driver.step([("+I", "a", 3)], now=100) == at_100
    assert driver.step([("+I", "a", 4)], now=200) == [("+I", "a", 4)]


@pytest.mark.parametrize("seed", range(4))
def test_rows_are_sorted_by_time(seed, monkeypatch):
    chance, given, step = Random(seed), [], Driver.step
    monkeypatch.setattr(Driver, "step", lambda *inputs, **tick: given.extend(step(*inputs, **tick)))
    log, then = events(chance), random_order(chance)
    driver = drive(TimeSort(EVENTS, "ts", then), log, chance, time=time_of, delay=4)
    rows, late = split_late(log, lambda time, met: time <= met, 4)
    assert [row[1:] for row in given] == sorted(rows, key=comparing([SortKey("ts"), *then]))
    assert Counter(driver.late) == late != {}
