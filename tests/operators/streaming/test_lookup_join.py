import random
from collections import Counter

import numpy as np
import pytest

from rowtide.core.errors import JobError
from rowtide.core.events import TableAdded
from rowtide.core.lookup import Lookup, Matches
from rowtide.expressions.expr import call, column
from rowtide.operators.streaming.joins.lookup import LookupJoin
from tests.operators.streaming.join_model import INT, PADDING, TEXT, condition, joined, on_key, sides
from tests.operators.streaming.kit import changes, rows_of, table

INPUT, LOOKED_IN = sides(changelogs=(True, False))
STORED = table({"id": INT, "k": TEXT})
TENFOLD = {"b_v": call(INT, "{0} * 10", column(LOOKED_IN.schema, "b_id"))}


class Listed(Lookup):
    def __init__(self, rows):
        self.rows, self.is_closed = rows, False

    def find(self, keys):
        wanted = enumerate(keys.column(0).to_pylist())
        found = [(place, row) for place, key in wanted for row in self.rows if row[1] == key is not None]
        rows = changes(STORED, [("+I", *row) for _, row in found]).rows
        return Matches(rows, np.array([place for place, _ in found], np.intp))

    def close(self):
        self.is_closed = True


def looked_up(spec, stored, rows):
    join = LookupJoin(INPUT, LOOKED_IN, spec, lambda: Listed(stored), TENFOLD).for_worker()
    return [row for answer in join.process(changes(INPUT, rows)) for row in rows_of(answer)]


def test_rows_keep_their_order_and_an_update_stays_one_only_row_for_row():
    rows = [("-U", 1, "x", 0), ("+U", 1, "z", 0), ("-U", 2, "x", 0), ("+U", 2, "y", 0)]
    assert looked_up(on_key("LEFT"), [(1, "x"), (2, "y"), (3, "y")], rows) == [
        ("-U", 1, "x", 0, 1, "x", 10),
        ("+U", 1, "z", 0, *PADDING),
        ("-D", 2, "x", 0, 1, "x", 10),
        ("+I", 2, "y", 0, 2, "y", 20),
        ("+I", 2, "y", 0, 3, "y", 30),
    ]
    assert looked_up(on_key("INNER"), [(1, "x")], rows[:2]) == [("-D", 1, "x", 0, 1, "x", 10)]


def test_a_worker_opens_one_look_up_at_its_first_row_and_closes_it():
    opened = []

    def open_lookup():
        opened.append(Listed([(1, "x")]))
        return opened[-1]

    join = LookupJoin(INPUT, LOOKED_IN, on_key("INNER"), open_lookup, TENFOLD).for_worker()
    assert (join.process(TableAdded(INPUT)), opened) == ([TableAdded(join.table)], [])
    for watermark in (5, 6):
        [answer] = join.process(changes(INPUT, [("+I", 1, "y", 0), ("+I", 1, "x", 0)], [0, watermark]))
        assert answer.watermarks.tolist() == [watermark]
    join.close()
    assert [each.is_closed for each in opened] == [True]


def test_what_cannot_be_looked_up_is_refused():
    with pytest.raises(JobError, match="IS NOT DISTINCT FROM"):
        looked_up(on_key("INNER", null_safe=(True,)), [], [])
    with pytest.raises(JobError, match="cannot be a RIGHT join"):
        looked_up(on_key("RIGHT"), [], [])


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
@pytest.mark.parametrize("seed", range(4))
def test_the_condition_sees_computed_columns(kind, seed):
    chance = random.Random(seed)
    stored = [(n, chance.choice("xyz")) for n in range(3 * seed)]
    rows = [(n, chance.choice(["w", "x", "y", None]), chance.randrange(90)) for n in range(40)]
    spec = on_key(kind, condition=condition("{0} < {1}", "a_v", "b_v"))
    answer = [row[1:] for row in looked_up(spec, stored, [("+I", *row) for row in rows])]
    whole = [(n, key, 10 * n) for n, key in stored]
    assert Counter(answer) == joined(kind, rows, whole, lambda a, b: a[1] == b[1] and a[2] < b[2])
    assert [row[0] for row in answer] == sorted(row[0] for row in answer)
