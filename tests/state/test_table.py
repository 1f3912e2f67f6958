"""The state table against a dict, through checkpoints and changes of parallelism."""

import datetime
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from rowtide.core.errors import StateError
from rowtide.state import columns
from rowtide.state.index import distinct
from rowtide.state.keyed import State
from rowtide.state.keys import KEY_GROUPS, encode, group_range
from rowtide.state.memory import Memory
from rowtide.state.table import NEVER, batch
from tests.state.kit import MemorySpool

VALUES = {
    pa.bool_(): [True, False],
    pa.int8(): [0, -1, 7],
    pa.float32(): [0.0, 1.5],
    pa.decimal128(38, 2): [Decimal("0.00"), Decimal("-1.50"), Decimal(10**30)],
    pa.timestamp("us"): [datetime.datetime(1970, 1, 1), datetime.datetime(2024, 2, 29)],
    pa.string(): ["", "\0", "a", "八个字节以上", "abcdefgh", "abcdefgh\0"],
    pa.binary(): [b"", b"\0\0"],
    pa.null(): [],
    pa.list_(pa.string()): [[], [None], [""], ["a", "b"], ["ab"]],
    pa.map_(pa.string(), pa.list_(pa.int32())): [[], [("k", None)], [("k", [])], [("k", [1]), ("l", [0])]],
    pa.struct([("a", pa.int32()), ("b", pa.string())]): [{"a": None, "b": None}, {"a": 0, "b": "x"}],
}
SCHEMA = pa.schema([("group", pa.string()), ("id", pa.int64()), ("tags", pa.list_(pa.string()))])
EVERY_GROUP = range(KEY_GROUPS)


def new_state(spool=None, saved=(), groups=EVERY_GROUP, memory=None):
    return State(groups, 1, saved, spool or MemorySpool(), memory or Memory())


def open_table(state, schema=SCHEMA):
    return state.table("rows", schema, key=["group", "id"], chain=["group"], timed=True)


@pytest.mark.parametrize("kind", VALUES, ids=str)
def test_values_of_every_type_are_told_apart_and_come_back(kind):
    values = [*VALUES[kind], None]
    rows = pa.record_batch({"k": pa.array([None, *values, *values], kind)})[1:]
    table = new_state().table("rows", rows.schema, key=["k"])
    located = table.locate(rows)
    assert located.of_row.tolist() == [*range(len(values))] * 2
    assert located.lasts.tolist() == [*range(len(values), 2 * len(values))]
    read = table.read(np.append(located.slots, -1))
    read.validate(full=True)
    assert read["k"].to_pylist() == [*values, None]


def test_keys_are_equal_as_sql_groups_them():
    assert distinct(pa.record_batch({"x": [0.0, -0.0, np.nan, -np.nan]})).of_row.tolist() == [0, 0, 1, 1]
    assert distinct(pa.record_batch({"a": ["ab", "a"], "b": ["", "b"]})).of_row.tolist() == [0, 1]
    assert distinct(batch({}, 3)).of_row.tolist() == [0, 0, 0]
    wide = pa.record_batch({f"c{n}": [0, None if n == 69 else 0] for n in range(70)})
    assert distinct(wide).of_row.tolist() == [0, 1]


def test_key_groups_never_change_since_checkpoints_depend_on_them():
    assert encode(pa.record_batch({"k": [0, 1, None]})).groups.tolist() == [106, 81, 10]
    assert encode(pa.record_batch({"k": ["", "上海"], "n": [1.5, 2.0]})).groups.tolist() == [111, 42]
    counts = np.bincount(encode(pa.record_batch({"k": np.arange(12800)})).groups)
    assert counts.min() > 60 and counts.max() < 140


@pytest.mark.parametrize("seed", range(4))
def test_random_work_matches_a_dict(seed, monkeypatch):
    monkeypatch.setattr(columns, "_GARBAGE_ALLOWED", 0)
    chance, spool, model, timers = random.Random(seed), MemorySpool(), {}, {}
    table = open_table(state := new_state(spool))
    groups = pa.record_batch({"group": [*"abcde", None]})
    for now in range(120):
        keys = [(chance.choice([*"abcd", None]), chance.randrange(30)) for _ in range(chance.randrange(25))]
        keys = list(dict.fromkeys(keys))
        tags = [["x" * chance.randrange(12)] * chance.randrange(3) for _ in keys]
        rows = pa.record_batch([[key[0] for key in keys], [key[1] for key in keys], tags], SCHEMA)
        located = table.locate(rows)
        assert located.is_new.tolist() == [key not in model for key in keys]
        table.write(located.slots, rows)
        times = [chance.choice([NEVER, now + chance.randrange(9)]) for _ in keys]
        table.schedule(located.slots, np.array(times, np.int64))
        model |= zip(keys, tags, strict=True)
        timers |= zip(keys, times, strict=True)

        due = table.due(now)
        expired = [(row["group"], row["id"]) for row in table.read(due).to_pylist()]
        assert set(expired) == {key for key, time in timers.items() if time <= now}
        table.remove(due)
        for key in expired:
            del model[key], timers[key]
        if chance.random() < 0.5:
            saved = state.save()
            if chance.random() < 0.3:
                table = open_table(state := new_state(spool, [saved]))
        owners, slots = table.members(groups)
        listed = [tuple(row.values()) for row in table.read(slots).to_pylist()]
        assert listed == [(*k, v) for g in groups["group"].to_pylist() for k, v in model.items() if k[0] == g]
        assert table.chain_sizes(groups).tolist() == np.bincount(owners, minlength=6).tolist()
        assert len(table) == len(model)


def filled(count, spool):
    table = open_table(state := new_state(spool))
    ids = np.arange(count)
    table.locate(pa.record_batch({"group": pa.array(ids % 100).cast(pa.string()), "id": ids}))
    return state, table


def test_a_checkpoint_writes_what_was_touched():
    state, table = filled(50_000, spool := MemorySpool())
    state.save()
    spool.rows_written = 0
    assert state.save() == state.save() and spool.rows_written == 0
    for epoch in range(64):
        table.touch(np.arange(10) + 10 * epoch)
        runs = state.save().tables["rows"]
    assert spool.rows_written < 640 * 6 and len(runs) < 8
    table.remove(table.live())
    assert state.save().tables == {"rows": []}


def test_rows_follow_their_key_groups_to_other_instances_and_gain_columns():
    state, _ = filled(1000, spool := MemorySpool())
    saved, wider = [state.save()], SCHEMA.append(pa.field("note", pa.string()))
    for count in (3, 2):
        states = [new_state(spool, saved, group_range(index, count)) for index in range(count)]
        tables = [open_table(each, wider) for each in states]
        saved = [each.save() for each in states]
        parts = [table.read(table.live()) for table in tables]
        for index, part in enumerate(parts):
            assert set(encode(part.select(["group"])).groups) <= set(group_range(index, count))
        assert sorted(pa.concat_batches(parts)["id"].to_pylist()) == list(range(1000))
        found = [
            table.read(table.members(pa.record_batch({"group": ["7"]}), newest=2)[1]) for table in tables
        ]
        assert pa.concat_batches(found).select(["id", "note"]).to_pydict() == {
            "id": [807, 907],
            "note": [None, None],
        }


def test_state_past_the_budget_lives_in_files(monkeypatch, tmp_path):
    memory = Memory(1 << 20)
    table = open_table(new_state(memory=memory))
    rows = pa.record_batch({"group": ["g"] * 100_000, "id": np.arange(100_000)})
    slots = table.locate(rows).slots
    assert memory.spilled > 4 << 20 and memory.held < 2 << 20
    assert table.read(slots, ["group", "id"]) == rows
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(StateError, match=r"cannot spill to .*missing"):
        memory.zeros(1 << 20, np.int64)


def test_a_table_that_shrank_before_a_restart_can_be_saved_again():
    state = new_state(spool := MemorySpool())
    table = open_table(state)
    slots = table.locate(pa.record_batch({"group": ["g"] * 40, "id": range(40)})).slots
    state.save()
    table.remove(slots[32:])
    state = new_state(spool, [state.save()])
    open_table(state).touch(slots[:8])
    table = open_table(new_state(spool, [state.save()]))
    assert sorted(table.read(table.live())["id"].to_pylist()) == list(range(32))


def test_a_chain_may_have_columns_beyond_the_key():
    table = new_state().table("rows", SCHEMA, key=["id"], chain=["group"])
    slots = table.locate(pa.record_batch({"group": ["a", "b", "a"], "id": [1, 2, 3]})).slots
    assert table.members(pa.record_batch({"group": ["a"]}))[1].tolist() == slots[::2].tolist()
