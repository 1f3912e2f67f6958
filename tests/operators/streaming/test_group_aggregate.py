import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError, JobError
from rowtide.operators.streaming.aggregates import extremes
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.operators.streaming.aggregates.group import GroupAggregate
from rowtide.state.table import StateTable
from tests.operators.streaming.aggregate_model import (
    COLUMNS,
    ORDERED,
    UNORDERED,
    call,
    comparable,
    random_values,
    results,
)
from tests.operators.streaming.kit import Driver, drive, random_changelog, table


def by_key(kind, *calls, changelog=True):
    return Driver(GroupAggregate(table({"k": pa.string(), "v": kind}, changelog=changelog), ["k"], calls))


def aggregated(kind, values, *calls, changelog=False):
    [row] = by_key(kind, *calls, changelog=changelog).step([("+I", "a", value) for value in values])
    return row[2:]


@pytest.mark.parametrize("key", [["k"], []])
@pytest.mark.parametrize("changelog", [False, True])
def test_random_rows_give_what_a_query_of_the_final_table_does(key, changelog):
    chance = random.Random(f"{key}{changelog}")
    rows, final = random_changelog(chance, 120, lambda: random_values(chance), ids=14)
    calls = UNORDERED
    if not changelog:
        final, calls = [row[1:] for row in rows], [*calls, *ORDERED, call("LISTAGG", "s", distinct=True)]
        rows = [("+I", *row) for row in final]
    driver = drive(GroupAggregate(table(COLUMNS, changelog=changelog), key, calls), rows, chance)
    groups = {}
    for row in final:
        groups.setdefault(row[1 : 1 + len(key)], []).append(row)
    assert comparable(driver.result) == comparable((*k, *results(calls, rows)) for k, rows in groups.items())


@pytest.mark.parametrize("seed", range(3))
def test_a_retraction_takes_the_oldest_copy_of_a_value(seed):
    chance, standing = random.Random(seed), []
    rows, _ = random_changelog(chance, 80, lambda: (chance.choice("pqr"),), ids=9)
    for kind, _, value in rows:
        standing.append(value) if kind[0] == "+" else standing.remove(value)
    calls = [call(function, "s") for function in ("FIRST_VALUE", "LAST_VALUE", "LISTAGG")]
    operator = GroupAggregate(table({"id": pa.int64(), "s": pa.string()}, changelog=True), [], calls)
    assert list(drive(operator, rows, chance).result) == [(standing[0], standing[-1], ",".join(standing))]


def test_only_changes_are_given_and_the_last_retraction_deletes():
    driver = by_key(pa.int32(), call("MAX", "v"))
    assert driver.step([("-D", "a", 9), ("+I", "a", 5)]) == [("+I", "a", 5)]
    assert driver.step([("+I", "a", 3), ("+I", "b", 1), ("-D", "b", 1)]) == []
    assert driver.step([("-D", "a", 5)]) == [("-U", "a", 5), ("+U", "a", 3)]
    assert driver.step([("-D", "a", 3), ("-D", "a", 3)]) == [("-D", "a", 3)]
    assert driver.instances.save().counts["rows"] == 0


def test_without_aggregates_it_is_distinct():
    driver = by_key(pa.int32(), changelog=False)
    assert driver.operator.table.contents == "inserts"
    assert driver.step([("+I", "a", 1), ("+I", None, 2), ("+I", "a", 3)]) == [("+I", "a"), ("+I", None)]
    assert driver.step([("+I", None, 1)]) == []


def test_idle_groups_expire_with_their_side_tables():
    operator = by_key(
        pa.int32(), call("COUNT", "v", distinct=True), call("MIN", "v"), call("ARRAY_AGG", "v")
    ).operator
    operator.ttl = 100
    driver = Driver(operator)
    driver.step([("+I", "a", 1), ("+I", "b", 1)], now=0)
    driver.step([("+I", "b", 2)], now=60)
    driver.restart(2)
    answer = driver.step([("+I", "a", 3), ("-D", "b", 1)], now=100)
    assert sorted(row for row in answer if row[0][0] == "+") == [
        ("+I", "a", 1, 3, [3]),
        ("+U", "b", 1, 2, [2]),
    ]
    assert driver.step(now=200) == []
    assert driver.instances.save().counts["rows"] == 0


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
def test_the_extremes_of_a_large_group_follow_its_retractions(kind, monkeypatch):
    monkeypatch.setattr(extremes, "_SHORT_ENOUGH", 4)
    monkeypatch.setattr(extremes, "_NARROWING", 3)
    chance, driver, standing = random.Random(1), by_key(kind, call("MIN", "v"), call("MAX", "v")), []
    for turn in range(60):
        new = [
            chance.randrange(-turn * 20 - 99, 99) for _ in range(chance.choice([0, 0, 30]) if turn else 200)
        ]
        new = new if kind == pa.int64() else list(map(str, new))
        standing, cut = sorted(standing + new), chance.randrange(1, 6) * (turn > 0)
        gone, standing = standing[:cut] + standing[len(standing) - cut :], standing[cut : len(standing) - cut]
        driver.step([("+I", "a", value) for value in new] + [("-D", "a", value) for value in gone])
        assert list(driver.result) == [("a", standing[0], standing[-1])]
        if turn % 20 == 10:
            driver.restart(1 + turn // 20)


def test_retracting_from_a_hot_key_does_not_read_all_its_values(monkeypatch):
    driver = by_key(pa.int64(), call("MIN", "v"), call("FIRST_VALUE", "v"))
    driver.step([("+I", "a", value) for value in range(20_000)])
    driver.step([("-D", "a", 0)])
    read, original = [], StateTable.read
    monkeypatch.setattr(StateTable, "read", lambda *given: read.append(len(given[1])) or original(*given))
    for value in range(1, 12):
        assert driver.step([("-D", "a", value)])[1] == ("+U", "a", value + 1, value + 1)
    assert max(read) < 20_000 / 50  # a shortlist, at most


def test_decimals_are_exact_to_38_digits_and_null_beyond():
    large = Decimal("9" * 38)
    calls = call("SUM", "v"), call("AVG", "v")
    assert aggregated(pa.decimal128(38, 0), [large, large, large.copy_negate()], *calls) == (large, None)
    assert aggregated(pa.decimal128(38, 0), [large, 1], *calls) == (None, None)
    tiny = Decimal("-0.000001")
    assert aggregated(pa.decimal128(9, 6), [tiny, 0], *calls) == (tiny, tiny)


def test_spreads_have_the_values_and_types_that_flink_gave():
    calls = [call(function, "v") for function in ("STDDEV_POP", "STDDEV_SAMP", "VAR_POP", "VAR_SAMP")]
    assert aggregated(pa.int32(), [1, 4, None, 10, -3], *calls) == (4, 5, 22, 30)
    assert aggregated(pa.int32(), [1], *calls) == (0, None, 0, None)
    prices = map(Decimal, ["1.10", "2.25", "7.01", "0.01"])
    assert aggregated(pa.decimal128(10, 2), prices, *calls[1:3]) == (Decimal("3.083746"), Decimal("7.132119"))


@pytest.mark.parametrize("changelog", [False, True])
def test_extremes_of_other_types(changelog):
    calls = call("MIN", "v"), call("MAX", "v")
    for kind, low, high in [
        (pa.bool_(), False, True),
        (pa.int64(), -(2**63), 2**63 - 1),
        (pa.float32(), -math.inf, -0.5),
        (pa.decimal128(5, 2), Decimal("-1.50"), Decimal("0.25")),
        (pa.binary(), b"\x01", b"\xff"),
    ]:
        assert aggregated(kind, [high, None, low], *calls, changelog=changelog) == (low, high)
        assert aggregated(kind, [low], *calls, changelog=changelog) == (low, low)


def test_json_objects_have_sorted_keys_that_may_not_repeat():
    input = table({"k": pa.string(), "v": pa.int32()})
    calls = [call("JSON_OBJECTAGG", "k", "v"), call("JSON_OBJECTAGG", "k", "v", constants=(True,))]
    driver = Driver(GroupAggregate(input, [], calls))
    assert driver.step([("+I", "b", None), ("+I", 'a"', 1)]) == [("+I", r'{"a\"":1,"b":null}', r'{"a\"":1}')]
    with pytest.raises(DataError, match='key "b" twice'):
        driver.step([("+I", "b", 2)])


def test_a_single_value_may_be_replaced_but_not_joined():
    driver = by_key(pa.int32(), call("SINGLE_VALUE", "v"))
    driver.step([("+I", "a", 1)])
    assert driver.step([("+I", "a", None), ("-D", "a", 1)]) == [("-U", "a", 1), ("+U", "a", None)]
    with pytest.raises(DataError, match="gave 2 rows"):
        driver.step([("+I", "a", 3)])


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (call("SUM", "k"), "takes a number"),
        (call("LISTAGG", "v"), "takes a string"),
        (call("MIN"), "does not take 0 arguments"),
        (call("LAG", "v"), "needs an OVER clause"),
        (call("MEDIAN", "v"), "not an aggregate function"),
    ],
)
def test_calls_that_flink_refuses(refused, message):
    with pytest.raises(JobError, match=message):
        by_key(pa.int32(), refused)


def test_percentiles_lie_between_the_values_that_stand():
    median, ends = (
        Aggregate(name, "PERCENTILE", ("v",), (given,)) for name, given in (("m", 0.5), ("e", [0, 0.75]))
    )
    driver = by_key(pa.int64(), median, ends)
    driver.step([("+I", "a", value) for value in (9, 1, 100, 2, 4)] + [("+I", "b", None)])
    driver.step([("-D", "a", 100)])
    assert driver.step([("+I", "c", 7)]) == [("+I", "c", 7.0, [7.0, 7.0])]
    assert driver.step([("-D", "c", 7), ("+I", "c", None)])[1] == ("+U", "c", None, None)
    assert driver.step([("+I", "a", 3)]) == [("-U", "a", 3.0, [1.0, 5.25]), ("+U", "a", 3.0, [1.0, 4.0])]
    with pytest.raises(JobError, match="share from 0 to 1"):
        by_key(pa.int64(), call("PERCENTILE", "v", constants=(50,)))
