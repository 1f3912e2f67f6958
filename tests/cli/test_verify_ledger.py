"""The verdict on one row, from what each side shows in each round."""

import pyarrow as pa
import pytest

from rowtide.audit.verify.ledger import Ledger, Rows, workspace


@pytest.fixture(scope="module")
def space():
    with workspace() as connection:
        yield connection


def row(value):
    """A dash is no row."""
    values = [] if value == "-" else [value]
    return Rows([pa.array([1] * len(values), pa.int8())], [pa.array(values, pa.string())], {})


@pytest.mark.parametrize(
    ("source", "target", "verdict"),
    [
        ("bbb", "abb", "cleared"),
        ("abc", "xya", "cleared"),
        ("a--", "xx-", "cleared"),
        ("ace", "bdf", "unchecked"),
        ("a-a", "bcd", "unchecked"),
        ("aaa", "xyz", "different"),
        ("abc", "xxx", "different"),
        ("abc", "---", "missing"),
        ("---", "xyz", "extra"),
    ],
)
def test_a_value_is_wrong_only_if_one_side_stood_still(space, source, target, verdict):
    ledger = Ledger(space, row("-"))
    ledger.sift([row(source[0])], [row(target[0])])
    for ours, theirs in zip(source, target, strict=True):
        ledger.note_source([row(ours)])
        ledger.note_target([row(theirs)])
        ledger.settle()
    kinds = [kind for kind, count in ledger.counts().items() if count]
    assert (kinds or ["unchecked" if ledger.count_suspects() else "cleared"]) == [verdict]
