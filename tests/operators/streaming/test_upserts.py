from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from rowtide.core.errors import DataError
from rowtide.core.events import TableAdded
from rowtide.operators.streaming.upserts import Materialize, Normalize, Pair
from tests.operators.streaming.kit import Driver, changes, drive, random_changelog, rows_of, table

COLUMNS = {"id": pa.int64(), "k": pa.string(), "v": pa.int64()}
KEYED = table(COLUMNS, ["id"], changelog=True)


def values(chance):
    return chance.choice(["x", "y", "z", None]), chance.choice([1, 2, None])


def without_k(rows):
    """Changes in which a `k` of None was not sent."""
    return replace(changes(KEYED, rows), absent={"k": np.array([row[2] is None for row in rows])})


@pytest.mark.parametrize("seed", range(5))
def test_upserts_become_a_changelog_of_the_last_rows(seed):
    chance, log, last = Random(seed), [], {}
    for _ in range(150):
        key, new_key, kind = (
            chance.randrange(10),
            chance.randrange(10),
            chance.choice(["+I", "+U", "-U", "-D"]),
        )
        if kind[0] == "-":
            log.append((kind, key, None, None))
            last.pop(key, None)
        if kind != "-D":
            last[new_key] = (new_key, *values(chance))
            log.append(("+U" if kind == "-U" else kind, *last[new_key]))
    assert drive(Normalize(KEYED), log, chance).result == Counter(last.values())


def test_old_rows_are_made_whole_and_repeats_dropped():
    driver = Driver(Normalize(KEYED))
    assert driver.step([("+U", 1, "a", 1), ("-D", 2, None, None)]) == [("+I", 1, "a", 1)]
    assert driver.step([("+I", 1, "a", 1)]) == []
    assert driver.step([("-U", 1, None, None), ("+U", 1, "b", 2)]) == [("-U", 1, "a", 1), ("+U", 1, "b", 2)]
    assert driver.step([("-D", 1, None, None)]) == [("-D", 1, "b", 2)]


def test_a_value_that_was_not_sent_stays_as_it_was():
    driver = Driver(Normalize(KEYED))
    driver.step([("+I", 1, "held", 1), ("+I", 2, "old", 1)])
    driver.step(
        without_k([("+U", 2, "new", 2), ("-U", 1, None, None), ("+U", 1, None, 5), ("+U", 2, None, 6)])
    )
    assert driver.result == {(1, "held", 5): 1, (2, "new", 6): 1}


@pytest.mark.parametrize(
    "rows", [[("+U", 2, None, 1)], [("-D", 1, None, None), ("-U", 3, None, None), ("+U", 1, None, 1)]]
)
def test_a_value_that_was_never_sent_is_not_made_up(rows):
    driver = Driver(Normalize(KEYED))
    driver.step([("+I", 1, "held", 1)])
    with pytest.raises(DataError, match='leaves out the value of "k"'):
        driver.step(without_k(rows))


@pytest.mark.parametrize("operator", [Normalize(KEYED), Materialize(KEYED, ["k"], "NOTHING")])
def test_keys_expire(operator):
    operator.ttl = 100
    driver = Driver(operator)
    driver.step([("+I", 1, "a", 1), ("+I", 2, "b", 1)], now=0)
    driver.step([("+I", 2, "b", 1)], now=50)
    driver.restart(2)
    assert driver.step([("-D", 1, "a", 1), *[("-D", 2, "b", 1)] * 2], now=100) == [("-D", 2, "b", 1)]
    assert driver.instances.save().counts["rows"] == 0


@pytest.mark.parametrize("on_conflict", ["DEDUPLICATE", "NOTHING"])
@pytest.mark.parametrize("shape", ["inserts", "keyed", "repeating"])
@pytest.mark.parametrize("seed", range(2))
def test_each_key_of_the_sink_shows_one_of_its_rows(seed, shape, on_conflict):
    chance, live = Random(seed), []
    if shape == "keyed":
        log, _ = random_changelog(chance, 120, lambda: values(chance))
    else:
        kinds = ["+I"] if shape == "inserts" else ["+I", "-D"]
        log = [(chance.choice(kinds), 0, *values(chance)) for _ in range(150)]
    for kind, *row in log:
        if kind[0] == "+":
            live.append(tuple(row))
        elif tuple(row) in live:
            live.remove(tuple(row))
    input = table(COLUMNS, ["id"] * (shape == "keyed"), changelog=shape != "inserts")
    driver = drive(Materialize(input, ["k"], on_conflict), log, chance)
    shown = {row[1]: row for row in (live if on_conflict == "DEDUPLICATE" else live[::-1])}
    assert driver.result == Counter(shown.values())
    assert shape != "inserts" or driver.instances.save().counts["rows"] == len(shown)


def test_a_retraction_is_matched_by_primary_key_and_uncovers_the_row_before():
    driver = Driver(Materialize(KEYED, ["k"], "DEDUPLICATE"))
    assert driver.step([("+I", 1, "a", 1), ("+I", 2, "a", 2)]) == [("+I", 2, "a", 2)]
    assert driver.step([("-D", 2, "a", 99)]) == [("-U", 2, "a", 2), ("+U", 1, "a", 1)]


def test_a_conflict_is_an_error_only_if_it_outlasts_the_step():
    driver = Driver(Materialize(KEYED, ["k"], "ERROR"))
    driver.step([("+I", 1, "a", 1)])
    assert driver.step([("+I", 2, "a", 2), ("-D", 1, "a", 1)]) == [("-U", 1, "a", 1), ("+U", 2, "a", 2)]
    with pytest.raises(DataError, match="key k=a: the query gives several rows"):
        driver.step([("+I", 3, "b", 3), ("+I", 4, "a", 4)])


def pairs_of(rows):
    input = table(COLUMNS, changelog=True)
    return [row for given in Pair(input, ["id"]).process(changes(input, rows)) for row in rows_of(given)]


def test_no_delete_follows_the_insert_of_its_key():
    given = pairs_of([("+I", 1, "new", 1), ("+U", 2, "a", 1), ("-U", 3, "a", 1), ("-D", 1, "old", 1)])
    assert given == [("-U", 1, "old", 1), ("+U", 1, "new", 1), ("+I", 2, "a", 1), ("-D", 3, "a", 1)]
    assert [*Pair(KEYED, ["id"]).process(TableAdded(KEYED))] == [TableAdded(KEYED)]


@pytest.mark.parametrize("seed", range(5))
def test_pairs_bring_a_keyed_sink_to_the_final_table(seed):
    chance, sink = Random(seed), {}
    log, final = random_changelog(chance, 200, lambda: values(chance), ids=6)
    for start in range(0, len(log), 9):
        part = log[start : start + 9]
        for kind, *row in pairs_of(chance.sample(part, len(part))):
            if kind[0] == "-":
                assert sink.pop(row[0]) == tuple(row)
            else:
                assert row[0] not in sink
                sink[row[0]] = tuple(row)
    assert Counter(sink.values()) == Counter(final)
