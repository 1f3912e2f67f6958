"""What every dialect must do. A subclass gives the fixtures `connect` (makes a dialect) and `sql`."""

import random
from contextlib import ExitStack, suppress
from dataclasses import replace

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError, SetupError, TransientError
from rowtide.core.events import CopyBegin, CopyEnd, CopyReason, SchemaChange, TableAdded, Truncate
from rowtide.core.tables import Column, Origin, TableId
from rowtide.databases.writing.settings import WriteMode
from rowtide.testing.sink_job import SinkJob
from tests.databases.writing.harness import ABSENT, COLUMNS, ITEMS, PlainSink, changes

EAST, WEST = (replace(ITEMS, merged=True, origin=Origin(TableId(n, None, "t"))) for n in ("east", "west"))


class WriterBehaviour:
    @pytest.fixture(params=list(WriteMode))
    def job(self, request, connect):
        with ExitStack() as cleanup:
            yield lambda before=None, connect=connect, **settings: SinkJob(
                lambda: PlainSink(connect, mode=request.param, **settings), cleanup, before
            )

    def test_a_random_history_with_faults_and_restarts(self, job, connect, sql):
        dice, model, running, fuse = random.Random(5), {}, None, []

        def faulty():
            dialect = connect()
            execute = dialect.execute

            def execute_and_fail(statement):
                count = execute(statement)
                if fuse and fuse.pop():
                    raise TransientError("The answer was lost.")
                return count

            dialect.execute = execute_and_fail
            return dialect

        for _ in range(12):
            running = job(running, faulty, writers=dice.randint(1, 3), statement_rows=70).start(ITEMS)
            rows, moves = [], dice.random() < 0.5
            if truncates := dice.random() < 0.2:
                model.clear()
            for _ in range(1000):
                key, new, value = dice.randrange(300), dice.randrange(300), f"{dice.random()}\t'\\"
                if key not in model:
                    model[key] = (value, value)
                    rows.append(("+I", key, value, value))
                elif dice.random() < 0.3:
                    del model[key]
                    rows.append(("-D", key, ABSENT, ABSENT))
                else:
                    new = new if moves and new not in model else key
                    model[new] = (value, model.pop(key)[1])
                    rows += [("-U", key, ABSENT, ABSENT), ("+U", new, value, ABSENT)]
            running.store(*[Truncate(ITEMS)] * truncates, changes(ITEMS, *rows))
            fuse[:] = [True] + [False] * dice.randrange(25)
            with suppress(TransientError):
                running.commit()
            fuse.clear()
            running = job(running, writers=dice.randint(1, 3)).start(ITEMS)
            assert {key: (a, b) for key, a, b in sql("SELECT id, a, b FROM items")} == model

    def test_a_retraction_removes_one_equal_row(self, job, sql):
        bag = replace(ITEMS, primary_key=())
        running = job().start(bag)
        running.epoch(changes(bag, *[("+I", 1, None, "x")] * 3, ("+I", 1, "", "x")))
        running.epoch(changes(bag, *[("-D", 1, None, "x")] * 2))
        assert sorted(sql("SELECT id, a FROM items"), key=str) == [(1, ""), (1, None)]

    def test_a_retraction_is_matched_by_the_values_that_it_has(self, job, sql):
        bag = replace(ITEMS, primary_key=())
        running = job().start(bag)
        running.epoch(changes(bag, ("+I", 1, "a", "09:00"), ("+I", 1, "a", "09:01"), ("+I", 2, "a", "09:00")))
        running.epoch(changes(bag, ("-D", 1, "a", ABSENT), ("-D", 2, "a", "09:00")))
        assert list(sql("SELECT id, a FROM items")) == [(1, "a")]

    def test_absent_values_need_a_row_or_an_open_copy(self, job, sql):
        update = changes(ITEMS, ("-U", 7, ABSENT, ABSENT), ("+U", 7, "a", ABSENT))
        running = job().start(ITEMS)
        running.epoch(CopyBegin(ITEMS, CopyReason.FIRST), update, CopyEnd(ITEMS, CopyReason.FIRST))
        with pytest.raises(DataError, match='id=7: an update left out "b"'):
            running.epoch(update)

    def test_shards_keep_to_their_own_rows(self, job, sql):
        running = job().start(EAST)
        running.epoch(TableAdded(WEST), changes(EAST, ("+I", 1, "", ""), ("+I", 2, "", "")))
        running.epoch(changes(WEST, ("+I", 3, "", ""), ("-D", 1, "", "")), Truncate(WEST))
        running.epoch(changes(WEST, ("+I", 4, "", "")), CopyBegin(EAST, CopyReason.RESYNC))
        running.epoch(changes(EAST, ("+I", 1, "", "")), CopyEnd(EAST, CopyReason.RESYNC))
        added = (*COLUMNS, Column(4, "c", pa.int32()))
        running.epoch(*(SchemaChange(replace(each, columns=added), each) for each in (EAST, WEST)))
        assert sorted(sql("SELECT * FROM items")) == [(1, "", "", None), (4, "", "", None)]
        with pytest.raises(DataError, match=r"id=1: the shards east\.t and west\.t"):
            running.epoch(changes(replace(WEST, columns=added), ("+I", 1, "", "", 0)))

    def test_shards_without_a_key_keep_to_their_own_rows(self, job, sql):
        east, west = (replace(shard, primary_key=()) for shard in (EAST, WEST))
        row, other = ("+I", 1, "a", None), ("+I", 2, "b", None)
        for _ in range(2):  # as under --fresh
            running = job()
            running.marker = replace(running.marker, fresh=True)
            running.start(east).write(TableAdded(west))
            for shard in (east, west):
                running.epoch(CopyBegin(shard, CopyReason.FIRST), changes(shard, row, row))
            assert list(sql("SELECT count(*) FROM items")) == [(4,)]
        running.epoch(changes(west, *[("-D", 1, "a", None)] * 3, other), changes(east, other))
        held = "SELECT id, _rowtide_origin FROM items"
        assert sorted(sql(held)) == [(1, "east.t"), (1, "east.t"), (2, "east.t"), (2, "west.t")]
        running.epoch(Truncate(east), changes(east, row))
        assert sorted(sql(held)) == [(1, "east.t"), (2, "west.t")]

    def test_a_table_that_cannot_tell_shards_apart_is_refused(self, job, sql):
        sql("CREATE TABLE items (id integer, a text, b text)")
        sql("INSERT INTO items (id) VALUES (1)")
        bag = replace(EAST, primary_key=())
        with pytest.raises(SetupError, match="no column to tell their rows apart") as refusal:
            job().start(bag).epoch()
        sql(refusal.value.fix.partition("run: ")[2])
        with pytest.raises(SetupError, match="they would be there twice"):
            job().start(bag).epoch()

    def test_columns_are_renamed_widened_and_added_again(self, job, sql):
        columns = (
            Column(1, "id", pa.int64(), False),
            Column(2, "c", pa.string()),
            Column(4, "b", pa.string()),
        )
        later = replace(ITEMS, columns=columns)
        running = job().start(ITEMS)
        running.epoch(changes(ITEMS, ("+I", 1, "a", "b")), SchemaChange(later, ITEMS))
        running.epoch(changes(later, ("+I", 2**40, "c", "new")))
        found = sorted(sql("SELECT id, c, b, b_dropped_1 FROM items"))
        assert found == [(1, "a", None, "b"), (2**40, "c", "new", None)]

    def test_a_mismatch_is_shown_column_against_column(self, job, sql):
        sql("CREATE TABLE items (id integer, a text)")
        with pytest.raises(SetupError, match=r"b string +-\n +key \(id\) +no unique key"):
            job().start(ITEMS).epoch()

    def test_a_rejected_row_is_named(self, job, sql):
        sql("CREATE TABLE items (id integer PRIMARY KEY, a text NOT NULL, b text)")
        rows = [("+I", key, None if key == 66 else "a", "b") for key in range(99)]
        with pytest.raises(DataError, match="id=66: the target rejects the row"):
            job().start(ITEMS).epoch(changes(ITEMS, *rows))
        assert not sql("SELECT * FROM items")
