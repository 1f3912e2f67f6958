"""The whole source on the oldest and newest servers, and with either plugin."""

import random
import threading
from contextlib import contextmanager

import pytest

from rowtide.core.errors import SetupError, StateError
from rowtide.core.events import CopyEnd, SchemaChange, Truncate
from tests.connectors.postgres_cdc.tap import source_for

LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)"
BY_NAME = ["9.6", "17 test_decoding"]
by_name = pytest.mark.parametrize("tap", BY_NAME, indirect=True)
with_newest = pytest.mark.parametrize("tap", [*BY_NAME, "10", "18"], indirect=True)
oldest = pytest.mark.parametrize("tap", ["9.6"], indirect=True)


@pytest.fixture(params=[*BY_NAME, "10"])
def tap(request, postgres_servers, new_postgres_database, taps):
    """Has yet to begin on a small table `t`."""
    version, *plugin = request.param.split()
    database = new_postgres_database(postgres_servers(version))
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a varchar(5), n int); "
        "INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2)"
    )
    return taps(database, {"decoding.plugin.name": plugin[0]} if plugin else {})


def after(tap, statements):
    tap.database.sql(statements)
    return tap.catch_up()


def slots(database):
    return database.sql(f"SELECT plugin FROM pg_replication_slots WHERE database = '{database.name}'")


@contextmanager
def writing(database):
    """Changes `t` and `bag` all the time."""
    chance, stop = random.Random(5), threading.Event()

    def write():
        with database.connect() as connection:
            while not stop.wait(0.002):
                key, other = chance.randrange(400), chance.randrange(400)
                connection.execute(f"""
                    UPDATE t SET n = n + 1 WHERE id BETWEEN {key} AND {key + 20};
                    DELETE FROM t WHERE id = {other};
                    UPDATE t SET id = {other} WHERE id = {key}; INSERT INTO t VALUES ({key}, 'new', 0);
                    DELETE FROM bag WHERE n = {other % 9}; INSERT INTO bag VALUES ({key % 9}), ({key % 9})
                """)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


@with_newest
def test_a_copy_under_writes_and_restarts_ends_equal(tap):
    tap.database.sql("""
        INSERT INTO t SELECT n, 'old', n FROM generate_series(3, 400) n;
        CREATE TABLE bag AS SELECT n % 9 AS n FROM generate_series(1, 50) n;
        ALTER TABLE bag REPLICA IDENTITY FULL
    """)
    tap.options["snapshot.split.size"] = 25
    with writing(tap.database):
        for size in (50, 200):
            tap.open().read_until(lambda size=size: "t" in tap.mirrors and len(tap.mirrors["t"].rows) >= size)
        tap.catch_up()
    tap.catch_up()
    tap.assert_mirrors()
    tap.assert_mirrors("bag")
    assert tap.copies() == ["first"]


@with_newest
def test_large_values_and_nulls_survive_updates(tap):
    tap.database.sql(f"""
        ALTER TABLE t ADD big text, ALTER big SET STORAGE EXTERNAL; UPDATE t SET big = {LARGE};
        CREATE TABLE bag (LIKE t INCLUDING STORAGE); ALTER TABLE bag REPLICA IDENTITY FULL;
        INSERT INTO bag SELECT 1, NULL, n, {LARGE} FROM generate_series(1, 2) n
    """)
    tap.catch_up()
    after(tap, "UPDATE t SET n = 7; UPDATE t SET id = 9 WHERE id = 1; UPDATE bag SET n = 3 WHERE n = 1")
    after(tap, "DELETE FROM bag WHERE n = 2; DELETE FROM t WHERE id = 2")
    tap.assert_mirrors()
    tap.assert_mirrors("bag")
    assert (tap.copies(), tap.of_type(Truncate, "bag")) == (["first"], [])


@with_newest
def test_columns_are_followed_without_a_second_copy(tap):
    tap.catch_up()
    after(
        tap,
        """
        UPDATE t SET n = 3; ALTER TABLE t ADD b varchar(3); INSERT INTO t VALUES (3, 'z', 3, 'new');
        ALTER TABLE t ALTER a TYPE varchar(20); UPDATE t SET a = 'more than five' WHERE id = 1;
        ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME id TO key; DELETE FROM t WHERE key = 2;
        UPDATE t SET n = 4
        """,
    )
    tap.assert_mirrors()
    after(tap, "ALTER TABLE t DROP n; UPDATE t SET b = 'b'")
    tap.assert_mirrors()
    assert (tap.mirrors["t"].table.names, tap.copies()) == (["key", "c", "b"], ["first"])


@by_name
def test_a_column_widened_under_a_running_reader_takes_its_wider_values(tap):
    tap.database.sql("ALTER TABLE t ALTER n TYPE numeric(3, 1)")
    tap.options["catalog.poll-interval.ms"] = 600_000
    tap.open().read_until(lambda: tap.reader.caught_up)
    tap.database.sql("ALTER TABLE t ALTER n TYPE numeric(9, 1); INSERT INTO t VALUES (3, 'z', 123456.7)")
    tap.read_until(lambda: len(tap.rows()) == 3).assert_mirrors()


def test_a_rewrite_brings_its_values(tap):
    tap.catch_up()
    after(
        tap, "ALTER TABLE t ADD d int NOT NULL DEFAULT 7; INSERT INTO t VALUES (3, 'z', 3, 8)"
    ).assert_mirrors()
    after(tap, "ALTER TABLE t ALTER n TYPE bigint USING n * 10").assert_mirrors()


def test_truncate_is_noticed_even_where_the_log_omits_it(tap):
    tap.database.sql("CREATE TABLE bag AS SELECT 1 AS n; ALTER TABLE bag REPLICA IDENTITY FULL")
    tap.catch_up()
    after(
        tap,
        "INSERT INTO t VALUES (3, 'z', 3); TRUNCATE t, bag; INSERT INTO t VALUES (4, 'w', 4); "
        "INSERT INTO bag VALUES (2)",
    )
    assert (tap.rows(), tap.bag("bag")) == ([(4, "w", 4)], [(2,)])
    tap.open().read_until(lambda: tap.reader.caught_up)
    tap.database.sql("TRUNCATE t")
    tap.read_until(lambda: not tap.rows())


def test_new_tables_are_found_and_others_are_passed_over(tap):
    tap.catch_up()
    after(
        tap,
        """
        CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 1 AS n; DELETE FROM other.t;
        CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)
        """,
    )
    after(tap, "INSERT INTO u VALUES (2)").assert_mirrors("u")
    tap.assert_mirrors()


@by_name
def test_rows_written_under_another_name_are_not_lost(tap):
    tap.catch_up()
    after(
        tap, "ALTER TABLE t RENAME TO away; UPDATE away SET n = 9; ALTER TABLE away RENAME TO t"
    ).assert_mirrors()
    away = "ALTER SCHEMA public RENAME TO away; UPDATE away.t SET n = 8; ALTER SCHEMA away RENAME TO public"
    after(tap, away).assert_mirrors()


@pytest.mark.parametrize("tap", ["17 test_decoding", "10"], indirect=True)
def test_a_new_partition_brings_its_first_rows(tap):
    tap.database.sql("""
        CREATE TABLE p (id int NOT NULL) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); ALTER TABLE p1 REPLICA IDENTITY FULL
    """)
    tap.options["catalog.poll-interval.ms"] = 1000
    tap.open().read_until(lambda: tap.reader.caught_up)
    tap.database.sql("""
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); ALTER TABLE p2 REPLICA IDENTITY FULL;
        INSERT INTO p VALUES (2), (1)
    """)
    tap.read_until(lambda: tap.bag("p")).catch_up().assert_mirrors("p")


@by_name
def test_changes_logged_without_their_old_rows_bring_a_new_copy(tap):
    tap.database.sql(
        "CREATE TABLE bag AS SELECT generate_series(1, 3) AS n; ALTER TABLE bag REPLICA IDENTITY FULL"
    )
    tap.catch_up()
    after(
        tap,
        """
        ALTER TABLE t REPLICA IDENTITY NOTHING; DELETE FROM t WHERE id = 1;
        ALTER TABLE t REPLICA IDENTITY DEFAULT;
        ALTER TABLE bag REPLICA IDENTITY DEFAULT; DELETE FROM bag WHERE n = 2;
        UPDATE bag SET n = 5 WHERE n = 3; ALTER TABLE bag REPLICA IDENTITY FULL
        """,
    )
    tap.assert_mirrors()
    tap.assert_mirrors("bag")


def test_a_delete_after_a_change_of_columns_finds_its_row_in_a_bag(tap):
    tap.database.sql("CREATE TABLE bag AS SELECT 1 AS n, 2 AS m; ALTER TABLE bag REPLICA IDENTITY FULL")
    tap.catch_up()
    after(tap, "ALTER TABLE bag RENAME m TO k; DELETE FROM bag; INSERT INTO bag VALUES (3, NULL)")
    tap.assert_mirrors("bag")


def test_a_table_without_an_identity_is_refused(tap):
    tap.database.sql("CREATE TABLE u (id int PRIMARY KEY DEFERRABLE)")
    with pytest.raises(SetupError, match="REPLICA IDENTITY FULL"):
        tap.open()
    assert slots(tap.database) == []


def test_a_quiet_slot_advances(tap, new_postgres_database):
    server = tap.database.server
    tap.open().read_until(lambda: tap.reader.caught_up)
    end = "pg_current_xlog_insert_location()" if server.major < 10 else "pg_current_wal_insert_lsn()"
    [(written,)] = new_postgres_database(server).sql(
        f"CREATE TABLE busy AS SELECT 1 AS n; SELECT {end}::text"
    )

    def has_advanced():
        tap.reader.confirm(tap.state.position)
        own = f"FROM pg_replication_slots WHERE database = '{tap.database.name}'"
        return server.sql(f"SELECT confirmed_flush_lsn >= '{written}' {own}") == [(True,)]

    tap.read_until(has_advanced)
    after(tap, "DELETE FROM t WHERE id = 1").assert_mirrors()


@with_newest
def test_what_the_job_made_is_listed_and_released(tap):
    source = source_for(tap.database, tap.options)
    assert {each.code for each in source.advise(connect=True)} <= {"plugin", "free-slots"}
    tap.catch_up()
    has_publication = tap.database.server.major >= 10 and not tap.options
    assert slots(tap.database) == [("pgoutput" if has_publication else "test_decoding",)]
    assert len(source.holdings("test")) == 1 + has_publication
    source.release("test")
    assert (slots(tap.database), source.holdings("test")) == ([], [])
    with pytest.raises(StateError, match="is gone"):
        tap.open()


@oldest
def test_a_large_transaction_arrives_whole_for_an_account_that_owns_nothing(tap):
    user = tap.database.name
    tap.database.sql(f"""
        CREATE ROLE {user} LOGIN REPLICATION PASSWORD 'dummy-s3cret'; ALTER TABLE t ADD big text;
        GRANT SELECT ON t TO {user}
    """)
    tap.options |= {"username": user, "password": "dummy-s3cret"}
    tap.catch_up()
    after(tap, f"INSERT INTO t SELECT n, 'z', n, {LARGE} FROM generate_series(3, 1000) n").assert_mirrors()


@oldest
def test_a_run_starts_at_a_time_that_a_slot_holds(tap):
    tap.database.sql("SELECT pg_create_logical_replication_slot('kept', 'test_decoding')")
    tap.database.sql("INSERT INTO t VALUES (3, 'z', 3)")
    [(time,)] = tap.database.sql(
        "SELECT pg_sleep(0.002); SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::int8"
    )
    tap.options |= {"slot.name": "kept", "startup.mode": "timestamp", "startup.timestamp": time}
    assert after(tap, "INSERT INTO t VALUES (4, 'w', 4)").changelog() == [("+I", 4, "w", 4)]


@oldest
def test_an_encoding_that_cannot_be_read_is_refused_before_a_slot_is_made(tap):
    database = tap.database
    database.drop()
    database.server.sql(f"CREATE DATABASE {database.name} ENCODING 'EUC_JP' TEMPLATE template0")
    with pytest.raises(SetupError, match="encoding EUC_JP"):
        tap.open()
    assert slots(database) == []


@pytest.mark.parametrize("tap", ["9.5"], indirect=True)
def test_a_server_without_the_plugin_says_so_and_can_still_be_copied(tap):
    with pytest.raises(SetupError, match="contrib"):
        tap.open()
    assert slots(tap.database) == []
    tap.options["startup.mode"] = "snapshot-only"
    tap.catch_up().assert_mirrors()


@oldest
def test_a_delete_does_not_bring_back_the_columns_of_an_earlier_row(tap):
    tap.catch_up().open().database.sql("UPDATE t SET n = 3")
    tap.read_until(lambda: tap.rows()[0] == (1, "x", 3))
    tap.database.sql("ALTER TABLE t ALTER n TYPE bigint")
    tap.read_until(lambda: len(tap.of_type(CopyEnd)) == 2)
    tap.database.sql("DELETE FROM t WHERE id = 1")
    tap.read_until(lambda: len(tap.rows()) == 1)
    assert [str(each.table.column("n").type) for each in tap.of_type(SchemaChange)] == ["int64"]


@pytest.mark.parametrize("tap", ["17 test_decoding"], indirect=True)
def test_a_delete_in_one_partition_does_not_undo_a_change_that_another_has_shown(tap):
    after(
        tap,
        "CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id); "
        "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT; "
        "INSERT INTO p VALUES (1, 0), (2, 0), (3, 0)",
    )
    after(tap, "ALTER TABLE p ALTER n TYPE bigint; UPDATE p1 SET n = 4; DELETE FROM p WHERE id = 2")
    tap.assert_mirrors("p")
    assert [str(each.table.column("n").type) for each in tap.of_type(SchemaChange, "p")] == ["int64"]
