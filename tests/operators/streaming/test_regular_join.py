import random
from collections import Counter

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError
from rowtide.core.tables import Contents
from rowtide.operators.streaming.joins import held
from rowtide.operators.streaming.joins.kinds import JoinKind, JoinSpec
from rowtide.operators.streaming.joins.regular import RegularJoin
from tests.operators.streaming.join_model import (
    INT,
    PADDING,
    condition,
    held_rows,
    joined,
    on_key,
    random_spec,
    sides,
)
from tests.operators.streaming.kit import Driver, random_changelog, table

BOTH = (True, True)


def test_an_outer_join_pads_at_once_and_retracts_when_a_match_comes():
    driver = Driver(RegularJoin(*sides(changelogs=BOTH), on_key("LEFT")))
    a, b = (1, "x", 10), (2, "x", 20)
    assert driver.step([("+I", *a)], []) == [("+I", *a, *PADDING)]
    assert driver.step([], [("+I", *b)]) == [("-D", *a, *PADDING), ("+I", *a, *b)]
    assert driver.step([], [("-U", *b), ("+U", 2, "x", 21)]) == [("-D", *a, *b), ("+I", *a, 2, "x", 21)]
    assert driver.step([], [("-D", 2, "x", 21)]) == [("-D", *a, 2, "x", 21), ("+I", *a, *PADDING)]
    assert driver.step([("-D", *a)], []) == [("-D", *a, *PADDING)]
    assert held_rows(driver) == 0


def test_rows_that_meet_in_one_step_are_never_padded():
    driver = Driver(RegularJoin(*sides(), on_key("FULL")))
    assert driver.step([("+I", 1, "x", 1)], [("+I", 2, "x", 2)]) == [("+I", 1, "x", 1, 2, "x", 2)]


def test_an_inner_join_does_not_keep_null_keys():
    driver = Driver(RegularJoin(*sides(), on_key("INNER")))
    assert driver.step([("+I", 1, None, 1)], [("+I", 2, None, 2)]) == []
    assert held_rows(driver) == 0


@pytest.mark.parametrize(
    ("kind", "left", "right", "key"),
    [
        ("INNER", "a_id", "b_k", ("a_id",)),
        ("INNER", "a_k", "b_id", ("b_id",)),
        ("INNER", "a_id", "b_id", ("a_id", "b_id")),
        ("INNER", "", "b_k", ()),
        ("LEFT", "a_id", "b_k", ("a_id",)),
        ("LEFT", "a_k", "b_id", ()),
        ("RIGHT", "a_k", "b_k", ("b_k",)),
        ("FULL", "a_k", "b_k", ()),
        ("ANTI", "a_id", "", ("a_id",)),
    ],
)
def test_the_answer_has_a_key_where_one_is_provable(kind, left, right, key):
    assert RegularJoin(*sides(INT, left.split(), right.split()), on_key(kind)).table.primary_key == key


def test_only_inner_and_semi_joins_of_inserts_give_inserts():
    tables = {kind: RegularJoin(*sides(), on_key(kind)).table for kind in JoinKind}
    assert {kind for kind, each in tables.items() if each.contents is Contents.INSERTS} == {"INNER", "SEMI"}
    assert [column.id for column in tables[JoinKind.FULL].columns] == [1, 2, 3, 4, 5, 6]


def test_a_retraction_is_matched_by_the_unique_key_in_any_order():
    driver = Driver(RegularJoin(*sides(left=["a_id"], changelogs=BOTH), on_key("ANTI")))
    driver.step([("+I", 1, "x", 10)], [])
    answer = driver.step([("+I", 1, "x", 12), ("-D", 1, "x", 11)], [])
    assert answer == [("-D", 1, "x", 10), ("+I", 1, "x", 12)]
    assert driver.step([("+I", 1, "x", 13)], []) == [("-D", 1, "x", 12), ("+I", 1, "x", 13)]
    assert driver.step([("+I", 2, "x", 1), ("-D", 2, "x", 2)], []) == []


def test_one_column_may_be_compared_with_two():
    spec = JoinSpec(JoinKind.INNER, ("a_id", "a_id"), ("b_id", "b_v"))
    driver = Driver(RegularJoin(*sides(changelogs=BOTH), spec), 3)
    driver.step([("+I", n, "a", 0) for n in range(9)], [])
    driver.restart(2)
    driver.step([], [("+I", n, "b", n % 3) for n in range(9)])
    assert driver.result == Counter((n, "a", 0, n, "b", n) for n in range(3))


def test_nested_values_are_held_padded_and_retracted():
    nested = pa.struct([("tags", pa.list_(pa.string()))])
    driver = Driver(RegularJoin(*sides(nested, changelogs=BOTH), on_key("FULL")))
    driver.step([("+I", 1, "x", {"tags": ["p"]}), ("+I", 1, "x", {"tags": ["q"]})], [])
    driver.restart(2)
    answer = driver.step([("-D", 1, "x", {"tags": ["q"]})], [])
    assert answer == [("-D", 1, "x", {"tags": ["q"]}, *PADDING)]


def test_a_condition_that_fails_is_an_error_in_the_data():
    spec = on_key("INNER", condition=condition("CAST({0} AS TINYINT) > {1}", "a_v", "b_v"))
    with pytest.raises(DataError, match="cannot be worked out"):
        Driver(RegularJoin(*sides(), spec)).step([("+I", 1, "x", 1000)], [("+I", 1, "x", 1)])


@pytest.mark.parametrize("key", [(), ("a_id",)])
def test_rows_expire_side_by_side_and_their_retractions_are_ignored(key):
    join = RegularJoin(*sides(left=key, changelogs=BOTH), on_key("INNER"))
    join.ttls = (100, 0)
    assert join.watches_the_clock
    driver, a, renewed, b = Driver(join), (1, "x", 1), (2, "x", 1), (9, "x", 9)
    driver.step([("+I", *a), ("+I", *renewed)], [("+I", *b)], now=1000)
    assert driver.step([("-U", *renewed), ("+U", *renewed)], [], now=1050) == []
    driver.restart(2)
    assert driver.step([("-D", *a)], [], now=1100) == []
    assert driver.step([], [("+I", 8, "x", 8)], now=1149) == [("+I", *renewed, 8, "x", 8)]
    driver.step(now=1150)
    assert held_rows(driver) == 2
    answer = driver.step([("-U", *renewed), ("+U", *renewed)], [], now=5000)
    assert answer == [("+I", *renewed, *b), ("+I", *renewed, 8, "x", 8)]


def test_rows_saved_without_a_time_to_live_start_theirs_on_resuming():
    driver, edited = Driver(RegularJoin(*sides(), on_key("INNER"))), RegularJoin(*sides(), on_key("INNER"))
    driver.step([("+I", 1, "x", 1)], [])
    edited.ttl = 100
    driver.restart(operator=edited)
    for now, count in ((1000, 1), (1099, 1), (1100, 0)):
        driver.step(now=now)
        assert held_rows(driver) == count


def test_a_column_added_since_the_checkpoint_is_null_in_old_rows():
    left, right = sides()
    driver = Driver(RegularJoin(left, right, on_key("INNER")))
    driver.step([("+I", 1, "x", 1)], [])
    wider = table({"a_id": INT, "a_k": pa.string(), "a_v": INT, "a_new": INT})
    driver.restart(2, RegularJoin(wider, right, on_key("INNER")))
    assert driver.step([], [("+I", 2, "x", 2)]) == [("+I", 1, "x", 1, None, 2, "x", 2)]


def random_input(chance, shape):
    def make_row():
        return chance.choice(["x", "x", "y", "z", None]), chance.choice([1, 2, None])

    if shape == "inserts":
        return [("+I", chance.randrange(3), *make_row()) for _ in range(25)]
    rows, _ = random_changelog(chance, 50, make_row, ids=8)
    return rows if shape == "keyed" else [(kind, id % 2, *rest) for kind, id, *rest in rows]


@pytest.mark.parametrize("kind", JoinKind)
@pytest.mark.parametrize("seed", range(9))
def test_after_every_step_the_answer_is_the_join_of_what_stands(kind, seed, monkeypatch):
    chance = random.Random(f"{kind} {seed}")
    monkeypatch.setattr(held, "PAIRS_AT_ONCE", chance.choice([5, 1000]))
    shapes = [("inserts", "keyed", "duplicates")[n] for n in divmod(seed, 3)]
    keys = [[name] * (shape == "keyed") for name, shape in zip(("a_id", "b_id"), shapes, strict=True)]
    spec, on = random_spec(chance, kind)
    join = RegularJoin(*sides(INT, *keys, [shape != "inserts" for shape in shapes]), spec)
    waiting, standing = [random_input(chance, shape) for shape in shapes], [Counter(), Counter()]
    driver = Driver(join, chance.choice([1, 3]))
    while any(waiting):
        parts = [[rows.pop(0) for _ in rows[: chance.choice([0, 1, 3, 12, 30])]] for rows in waiting]
        for part, rows in zip(parts, standing, strict=True):
            for symbol, *row in part:
                rows[tuple(row)] += 1 if symbol[0] == "+" else -1
        answer = driver.step(*parts)
        assert driver.result == joined(kind, *(list(rows.elements()) for rows in standing), on)
        assert join.table.contents is Contents.CHANGELOG or all(row[0] == "+I" for row in answer)
        if chance.random() < 0.15:
            driver.restart(chance.choice([1, 2, 3]))


@pytest.mark.parametrize("seed", range(6))
def test_with_a_time_to_live_only_rows_that_are_held_match(seed):
    chance = random.Random(seed)
    join = RegularJoin(*sides(INT, ["a_id"] * (seed % 2), changelogs=BOTH), on_key("INNER"))
    join.ttl = 20
    driver, waiting, deadlines = Driver(join), [random_input(chance, "keyed") for _ in range(2)], [{}, {}]
    for now in range(1, 100):
        side = now % 2
        symbol, *row = waiting[side].pop(0)
        row, others = tuple(row), [each for each, due in deadlines[1 - side].items() if due > now]
        has_effect = symbol[0] == "+" or deadlines[side].pop(row, 0) > now
        if symbol[0] == "+":
            deadlines[side][row] = now + 20
        matches = [each for each in others if has_effect and each[1] == row[1] is not None]
        answer = driver.step(*[[(symbol, *row)] * (each == side) for each in range(2)], now=now)
        kind = "+I" if symbol[0] == "+" else "-D"
        assert Counter(answer) == Counter((kind, *(each + row if side else row + each)) for each in matches)
        if chance.random() < 0.05:
            driver.restart(chance.choice([1, 2]))
