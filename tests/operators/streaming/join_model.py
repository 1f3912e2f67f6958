"""What the tests of joins share: two tables, conditions, and a join by nested loops."""

from collections import Counter
from datetime import datetime, timedelta

import pyarrow as pa

from rowtide.expressions.expr import call, column
from rowtide.operators.streaming.joins.kinds import JoinKind, JoinSpec
from tests.operators.streaming.kit import Driver, changes, table

INT, TEXT, TIME = pa.int64(), pa.string(), pa.timestamp("ms")
PADDING = (None, None, None)
_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)


def sides(third=INT, left=(), right=(), changelogs=(False, False)):
    """Rows are (id, key, value or time). `left` and `right` are primary keys."""
    return (
        table({"a_id": INT, "a_k": TEXT, "a_v": third}, left, changelogs[0], "a"),
        table({"b_id": INT, "b_k": TEXT, "b_v": third}, right, changelogs[1], "b"),
    )


def on_key(kind, **more):
    return JoinSpec(JoinKind(kind), ("a_k",), ("b_k",), **more)


def condition(template, *names):
    schema = pa.schema([(name, INT) for name in names])
    return call(pa.bool_(), template, *(column(schema, name) for name in names))


def random_spec(chance, kind):
    """Also returns the same ON for two tuples."""
    is_keyed, is_safe, has_rest = (chance.random() < share for share in (0.85, 0.3, 0.4))
    rest = condition("({0} + {1}) % 3 > 0", "a_id", "b_id") if has_rest else None
    spec = on_key(kind, condition=rest, null_safe=(is_safe,)) if is_keyed else JoinSpec(kind, (), (), rest)

    def on(a, b):
        has_key = not is_keyed or (a[1] == b[1] and (is_safe or a[1] is not None))
        return has_key and (not has_rest or (a[0] + b[0]) % 3 > 0)

    return spec, on


def joined(kind, left, right, on):
    """Rows may have more than three values, which only `on` sees."""
    answer = Counter()
    for a in left:
        matches = [b for b in right if on(a, b)]
        if kind in ("SEMI", "ANTI"):
            answer[a[:3]] += bool(matches) == (kind == "SEMI")
        else:
            answer.update(a[:3] + b[:3] for b in matches or [PADDING] * (kind in ("LEFT", "FULL")))
    if kind in ("RIGHT", "FULL"):
        answer.update(PADDING + b[:3] for b in right if not any(on(a, b) for a in left))
    return +answer


def random_timeline(chance, make_row, count=50):
    """Arrivals (side, row, watermark met) of rows that are now and then late. Each meets a new watermark."""
    timeline = []
    for watermark in range(0, 3 * count, 3):
        side, ahead = chance.randrange(2), chance.choice([0, 1, 2, 5, 9, 20, -1, -4, -15])
        timeline.append((side, make_row(side, watermark + ahead), watermark))
    return timeline


def play(operator, timeline, chance):
    """In steps of random sizes that mix both sides, with restarts. Returns the finished driver."""
    driver, at = Driver(operator, chance.choice([1, 3])), 0
    while at < len(timeline):
        part = timeline[at : at + chance.choice([1, 2, 7, 40])]
        at += len(part)
        inputs = [
            changes(input, [row for s, row, _ in part if s == side], [met for s, _, met in part if s == side])
            for side, input in enumerate(operator.inputs)
        ]
        driver.step(*inputs, watermark=timeline[min(at, len(timeline) - 1)][2])
        if chance.random() < 0.15:
            driver.restart(chance.choice([1, 2, 3]))
    driver.finish()
    return driver


def arrived(timeline, side):
    """The side's rows, each with the watermark that it met as its fourth value."""
    return [(*row[1:], met) for each, row, met in timeline if each == side]


def in_milliseconds(rows):
    """Of a list or a counter."""

    def plain(row):
        return tuple((each - _EPOCH) // _MILLISECOND if isinstance(each, datetime) else each for each in row)

    return Counter(map(plain, rows.elements())) if isinstance(rows, Counter) else list(map(plain, rows))


def held_rows(driver):
    return driver.instances.save().counts["rows"]
