import random
from collections import Counter

import pytest

from rowtide.core.errors import JobError
from rowtide.operators.streaming.joins.kinds import JoinKind, JoinSpec
from rowtide.operators.streaming.joins.temporal import TemporalJoin
from tests.operators.streaming.join_model import (
    PADDING,
    TIME,
    condition,
    held_rows,
    in_milliseconds,
    on_key,
    play,
    random_timeline,
    sides,
)
from tests.operators.streaming.kit import Driver


def as_of(spec, left_retracts=False):
    return TemporalJoin(*sides(TIME, right=["b_k"], changelogs=(left_retracts, True)), spec, "a_v", "b_v")


def versions_met(answer):
    return [(row[3], row[4]) for row in in_milliseconds(answer)]


def test_a_row_waits_for_the_watermark_and_meets_the_version_of_its_time():
    driver = Driver(as_of(on_key("LEFT")))
    assert driver.step([("+I", 0, "x", time) for time in (9, 10, 19, 20, 30)], [], watermark=5) == []
    versions = [("+I", 1, "x", 10), ("-U", 1, "x", 10), ("+U", 2, "x", 20), ("-D", 2, "x", 30)]
    assert versions_met(driver.step([], versions, watermark=19)) == [(9, None), (10, 1), (19, 1)]
    assert versions_met(driver.finish()) == [(20, 2), (30, None)]


def test_only_the_newest_version_behind_the_watermark_is_left_for_late_rows():
    driver = Driver(as_of(on_key("LEFT")))
    driver.step([], [("+I", n, "x", 10 * n) for n in range(1, 6)], watermark=45)
    assert held_rows(driver) == 2
    driver.step([("+I", 0, "x", 39), ("+I", 0, "x", 41)], [])
    assert versions_met(driver.finish()) == [(39, None), (41, 4)]


def test_an_update_of_the_key_ends_the_old_key():
    driver = Driver(as_of(on_key("INNER")))
    versions = [("+I", 1, "x", 10), ("-U", 1, "x", 10), ("+U", 1, "y", 20)]
    driver.step([("+I", 0, "x", 30), ("+I", 0, "y", 31)], versions)
    assert versions_met(driver.finish()) == [(31, 1)]


def test_further_equalities_are_asked_of_the_version_and_do_not_pick_an_older_one():
    driver = Driver(as_of(JoinSpec(JoinKind.LEFT, ("a_id", "a_k"), ("b_id", "b_k"))), 3)
    driver.step([("+I", 1, "x", 15), ("+I", 1, "x", 25)], [("+I", 1, "x", 10), ("+U", 2, "x", 20)])
    assert versions_met(driver.finish()) == [(15, 1), (25, None)]


def test_the_key_may_be_compared_twice():
    spec = JoinSpec(JoinKind.INNER, ("a_k", "a_k"), ("b_k", "b_k"))
    driver = Driver(TemporalJoin(*sides(TIME, right=spec.right_key), spec, "a_v", "b_v"), 3)
    driver.step([], [("+I", n, str(n), 10) for n in range(9)], watermark=10)
    driver.restart(2)
    driver.step([("+I", n, str(n), 20) for n in range(9)], [])
    assert sorted(versions_met(driver.finish())) == [(20, n) for n in range(9)]


def test_retractions_on_the_left_are_passed_on_net():
    driver = Driver(as_of(on_key("INNER"), left_retracts=True))
    driver.step(
        [("+I", 1, "x", 11), ("-U", 1, "x", 11), ("+U", 2, "x", 12)], [("+I", 7, "x", 10)], watermark=20
    )
    assert in_milliseconds(driver.result) == {(2, "x", 12, 7, "x", 10): 1}
    driver.step([("-D", 2, "x", 12)], [], watermark=21)
    assert not driver.result


def test_a_version_expires_unless_rows_come_for_its_key():
    join = as_of(on_key("INNER"))
    join.ttl = 100
    driver = Driver(join)
    driver.step([], [("+I", 1, "x", 10), ("+I", 2, "y", 10)], watermark=10, now=1000)
    driver.step([("+I", 0, "x", 20)], [], now=1050)
    driver.step([("+I", 0, "y", 21)], [], watermark=30, now=1100)
    assert in_milliseconds(driver.result) == {(0, "x", 20, 1, "x", 10): 1}


def test_what_cannot_be_a_temporal_join_is_refused():
    with pytest.raises(JobError, match="whole primary key of b"):
        as_of(JoinSpec(JoinKind.INNER, ("a_id",), ("b_id",)))
    with pytest.raises(JobError, match="cannot be a FULL join"):
        as_of(on_key("FULL"))


def row_by_row(timeline, on, pads):
    answer, waiting, versions = Counter(), [], {}
    next_watermarks = [met for _, _, met in timeline[1:]] + [10**6]
    for (side, (symbol, *row), met), watermark in zip(timeline, next_watermarks, strict=True):
        if side:
            versions.setdefault(row[1], {})[row[2]] = tuple(row) if symbol[0] == "+" else None
        else:
            waiting.append(tuple(row))
        for a in [each for each in waiting if each[2] <= watermark]:
            known = versions.get(a[1], {})
            kept_from = max((time for time in known if time <= met), default=-(10**6))
            b = known.get(max((time for time in known if kept_from <= time <= a[2]), default=None))
            answer.update([a + b] if b and on(a, b) else [a + PADDING] * pads)
            waiting.remove(a)
    return answer


@pytest.mark.parametrize("seed", range(12))
def test_batches_and_restarts_give_what_single_rows_give(seed):
    chance, pads, is_safe, has_rest = random.Random(seed), seed % 2, seed % 3 == 0, seed % 4 > 1
    rest = condition("{0} <> {1}", "a_id", "b_id") if has_rest else None

    def make_row(side, at):
        symbol = chance.choice(["+I", "+U", "+U", "-D"]) if side else "+I"
        return (
            symbol,
            chance.randrange(4),
            chance.choice(["x", "x", "y", None]),
            at - at % chance.choice([1, 6]),
        )

    def on(a, b):
        return (is_safe or a[1] is not None) and not (has_rest and a[0] == b[0])

    timeline = random_timeline(chance, make_row)
    spec = on_key("LEFT" if pads else "INNER", condition=rest, null_safe=(is_safe,))
    driver = play(as_of(spec), timeline, chance)
    assert in_milliseconds(driver.result) == row_by_row(timeline, on, pads)
    assert held_rows(driver) <= 3
