import random
import threading

import numpy as np
import pytest

from rowtide.connectors.postgres_cdc.marks import Snapshot
from rowtide.core.errors import DataError
from rowtide.core.events import Changes
from rowtide.core.tables import TableId
from tests.connectors.postgres_cdc.tap import AWKWARD_SERVER


def test_rows_are_copied_and_then_followed(postgres, tap):
    postgres.sql(
        "UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'z', 4)"
    )
    assert tap.catch_up().changelog() == [
        ("+I", 1, "x", 1),
        ("+I", 2, "y", 2),
        ("-U", 1, None, None),
        ("+U", 3, "x", 1),
        ("-D", 2, None, None),
        ("+I", 4, "z", 4),
    ]
    table = tap.mirrors["t"].table
    assert table.partial_rows == 'Run: ALTER TABLE "public"."t" REPLICA IDENTITY FULL;'
    assert str(table.origin) == f"127.0.0.1:{postgres.server.port}/{postgres.name}.public.t"


def test_rows_tell_their_table_and_the_time_of_their_commit(postgres, tap):
    now = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)"
    [(before,)], [(after,)] = postgres.sql(f"DELETE FROM t WHERE id = 1; {now}"), postgres.sql(now)
    copied, logged = tap.catch_up().of_type(Changes)
    assert copied.table.origin.table == logged.table.origin.table == TableId(postgres.name, "public", "t")
    assert copied.event_times is None
    assert before <= int(logged.event_times[0]) <= after


@pytest.mark.parametrize("key", ["id int PRIMARY KEY", "id text PRIMARY KEY", "id int"])
def test_a_copy_is_exact_under_writes_and_restarts(postgres, taps, key):
    postgres.sql(f"CREATE TABLE t ({key}, n int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 120) g")
    if key == "id int":
        postgres.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t SELECT * FROM t")
    stop, chance = threading.Event(), random.Random(5)

    def write():
        with postgres.connect() as connection:
            for new in range(1000, 10**6):
                old = chance.randrange(120)
                statements = [
                    f"UPDATE t SET n = n + 1 WHERE id = '{old}'",
                    f"UPDATE t SET id = '{-new}' WHERE id = '{old}'",
                    f"INSERT INTO t VALUES ('{-new}', 0)",
                ]
                connection.execute(chance.choices(statements, [8, 1, 1])[0])
                if stop.wait(0.002):
                    return

    writer = threading.Thread(target=write)
    writer.start()
    tap = taps(postgres, {"snapshot.split.size": 30}, parallelism=2)
    try:
        for count in (1, 40, 80):
            tap.open().read_until(lambda: len(tap.changelog()) >= count)  # noqa: B023
    finally:
        stop.set()
        writer.join()
    tap.catch_up().assert_mirrors()


def test_a_keyless_copy_passes_over_just_the_transactions_that_it_saw(postgres, taps):
    postgres.sql(
        "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE o (n int PRIMARY KEY)"
    )
    tap = taps(postgres).open()
    with postgres.connect() as slow:
        slow.execute("BEGIN; INSERT INTO o VALUES (1)")
        postgres.sql("INSERT INTO t VALUES (1), (1)")
        tap.step()
        assert tap.bag() == [(1,), (1,)]
        slow.execute("INSERT INTO t VALUES (1); COMMIT")
    tap.catch_up().assert_mirrors()


def test_a_commit_that_is_logged_but_not_visible_is_not_lost(postgres_servers, new_postgres_database, taps):
    database = new_postgres_database(postgres_servers(*AWKWARD_SERVER))
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 40) g"
    )
    tap = taps(database, {"snapshot.split.size": 1}).open()
    tap.read_until(tap.changelog).close()
    with database.connect() as stuck:
        stuck.execute("SET synchronous_commit = on")
        commit = threading.Thread(target=stuck.execute, args=["UPDATE t SET n = 1 WHERE id = 40"])
        commit.start()
        while not database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"):
            pass
        tap.open().read_until(lambda: "unseen" in tap.state.attachments).open()
        for _ in range(100):
            tap.step()
        assert not tap.reader.caught_up
        stuck.cancel()
        commit.join()
    tap.catch_up().assert_mirrors()


def test_an_open_transaction_on_a_table_that_is_published_late_is_waited_for(postgres, tap):
    postgres.sql("CREATE TABLE late (id int PRIMARY KEY)")
    with postgres.connect() as slow:
        slow.execute("BEGIN; INSERT INTO late VALUES (1)")
        postgres.sql("INSERT INTO t VALUES (3, 'z', 3)")
        tap.open().read_until(lambda: "late" in tap.mirrors and len(tap.rows()) == 3)
        tap.open().step()
        assert tap.copies("late") == []
        slow.execute("COMMIT")
    tap.catch_up().assert_mirrors("late")


def test_a_snapshot_places_ids_in_their_epoch():
    epoch = 1 << 32
    snapshot = Snapshot(f"{epoch - 9}:{epoch + 10}:{epoch - 9},{epoch + 4}")
    xids = np.array([epoch - 20, epoch - 9, 3, 4, 9, 10, 11])
    assert snapshot.sees(xids).tolist() == [True, False, True, False, True, False, False]


def test_values_that_do_not_fit_stop_the_job_or_follow_its_options(postgres, taps):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, d date); INSERT INTO t VALUES (1, 'infinity')")
    strict = taps(postgres)
    with pytest.raises(DataError, match="text-columns"):
        strict.catch_up()
    strict.close()
    assert taps(postgres, {"unfit-values.policy": "null"}).catch_up().rows() == [(1, None)]
    assert taps(postgres, {"text-columns": r".*\.t\.d"}).catch_up().rows() == [(1, "infinity")]


def test_a_generated_column_is_left_out_of_copy_and_log(postgres, taps, caplog):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED, n int)")
    postgres.sql("INSERT INTO t (id, n) VALUES (1, 1)")
    tap = taps(postgres).catch_up()
    postgres.sql("INSERT INTO t (id, n) VALUES (2, 2)")
    tap.catch_up().assert_mirrors(columns="id, n")
    assert 'generated column "g"' in caplog.text
    postgres.sql("ALTER TABLE t ALTER g DROP EXPRESSION; INSERT INTO t VALUES (3, 0, 3)")
    tap.catch_up().assert_mirrors()


def test_a_null_never_arrives_in_a_required_column(postgres, taps):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL)")
    tap = taps(postgres).catch_up()
    postgres.sql("ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (1, NULL)")
    assert [each.table.column("n").nullable for each in tap.catch_up().of_type(Changes)] == [True]


@pytest.mark.parametrize(("version", "plugin"), [("9.6", None), ("10", None), ("17", "test_decoding")])
def test_older_servers_and_their_plugin(postgres_servers, new_postgres_database, taps, version, plugin):
    database = new_postgres_database(postgres_servers(version))
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY, m numeric(3, 1)); INSERT INTO t VALUES (1, 1.5), (2, 2.5); "
        "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1), (1)"
    )
    tap = taps(database, {"decoding.plugin.name": plugin}).catch_up()
    for statements in (
        "UPDATE t SET id = 3 WHERE id = 1; UPDATE bag SET n = 2",
        "ALTER TABLE t ALTER m TYPE numeric(9, 1), ADD c numeric(4, 2) DEFAULT 7; "
        "INSERT INTO t VALUES (4, 1e6, 1)",
        "TRUNCATE t, bag; INSERT INTO t VALUES (5, 1, 1); INSERT INTO bag VALUES (3)",
    ):
        database.sql(statements)
        tap.catch_up().assert_mirrors()
        tap.assert_mirrors("bag")
    types = {str(each.table.column("c").type) for each in tap.of_type(Changes) if "c" in each.table.names}
    assert types == {"decimal128(4, 2)"}
