import random
from dataclasses import replace

import pytest

from rowtide.operators.streaming.joins.kinds import JoinKind
from rowtide.operators.streaming.joins.window import WindowJoin
from tests.operators.streaming.join_model import (
    TIME,
    arrived,
    held_rows,
    in_milliseconds,
    joined,
    on_key,
    play,
    random_spec,
    random_timeline,
    sides,
)
from tests.operators.streaming.kit import Driver


def by_window(spec):
    null_safe = (*spec.null_safe, False) if spec.null_safe else ()
    spec = replace(
        spec, left_key=(*spec.left_key, "a_v"), right_key=(*spec.right_key, "b_v"), null_safe=null_safe
    )
    return WindowJoin(*sides(TIME), spec, "a_v", "b_v")


def test_pairs_come_when_the_window_ends_and_later_rows_are_late():
    driver = Driver(by_window(on_key("INNER")))
    assert driver.step([("+I", 1, "x", 9)], [("+I", 2, "x", 9), ("+I", 3, "x", 19)], watermark=8) == []
    assert in_milliseconds(driver.step(watermark=9)) == [("+I", 1, "x", 9, 2, "x", 9)]
    assert driver.step([("+I", 4, "x", 9)], []) == []
    assert in_milliseconds(driver.late) == [("+I", 4, "x", 9)]
    assert held_rows(driver) == 1


@pytest.mark.parametrize("kind", JoinKind)
@pytest.mark.parametrize("seed", range(3))
def test_each_window_is_the_join_of_its_timely_rows(kind, seed):
    chance = random.Random(f"{kind} {seed}")
    spec, on = random_spec(chance, kind)
    timeline = random_timeline(
        chance, lambda _, at: ("+I", chance.randrange(3), chance.choice(["x", "y", None]), at // 25 * 25 + 24)
    )
    timely = [[row for row in arrived(timeline, side) if row[2] > row[3]] for side in range(2)]
    driver = play(by_window(spec), timeline, chance)
    assert in_milliseconds(driver.result) == joined(kind, *timely, lambda a, b: a[2] == b[2] and on(a, b))
    assert len(driver.late) == len(timeline) - sum(map(len, timely))
    assert held_rows(driver) == 0
