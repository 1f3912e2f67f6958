"""The copy is exact whatever happens to the table meanwhile. `Tap` checks that its changelog is valid."""

import random
import time

import pytest

from rowtide.core.errors import DataError, SetupError
from rowtide.core.events import Changes, CopyEnd
from rowtide.core.tables import TableId
from rowtide.databases.copying import copier
from tests.servers.mysql import GTID, MySqlServer
from tests.writers import random_change, writing

SMALL_CHUNKS = {"snapshot.split.size": 20}


def fill(database, count=600, definition="id INT PRIMARY KEY", key=str):
    rows = ", ".join(f"({key(number)}, 0)" for number in range(count))
    database.sql(f"CREATE TABLE t ({definition}, n INT); INSERT IGNORE INTO t VALUES {rows}")


def copy_with_restarts(reading):
    chance = random.Random(1)
    reading.open()
    while not reading.of_type(CopyEnd):
        if (
            any(isinstance(event, Changes) and event.copied for event in reading.step())
            and chance.random() < 0.15
        ):
            reading.open()


def begin_copy(reading):
    return reading.open().read_until(lambda: reading.of_type(Changes))


@pytest.mark.parametrize(
    "server", [("8.4",), ("8.4", *GTID), ("8.0",), ("5.7",), ("5.7", *GTID), ("mariadb",)], ids=" ".join
)
def test_a_busy_table_is_copied_exactly_across_restarts(server, mysql_servers, new_database, tap):
    database = new_database(mysql_servers(*server))
    fill(database)
    reading = tap(database, SMALL_CHUNKS | {"snapshot.settling-time.ms": 300}, parallelism=3)
    with writing(database, lambda chance: random_change(chance, lambda chance: chance.randrange(700))):
        copy_with_restarts(reading)
    reading.catch_up().assert_mirrors()
    assert reading.copies() == ["first"]
    assert {change[0] for change in reading.changelog()} == {"+I", "-U", "+U", "-D"}


def mixed_case(number):
    return "'" + "".join("aBcDéÖ_zY1"[int(digit)] for digit in str(number)) + "'"


@pytest.mark.parametrize(
    ("definition", "key"),
    [
        ("id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY", mixed_case),
        ("id VARCHAR(9) CHARSET latin1 PRIMARY KEY", mixed_case),
        ("id VARBINARY(9) PRIMARY KEY", mixed_case),
        ("id BIGINT UNSIGNED PRIMARY KEY", lambda number: 2**63 - 300 + number),
        ("id DATETIME(3) PRIMARY KEY", lambda number: f"'2024-01-01 00:00:00.{number:03}'"),
        ("id DECIMAL(6, 2) NOT NULL UNIQUE", lambda number: f"{number / 4 - 50}"),
    ],
)
def test_the_server_orders_the_keys(definition, key, mysql_servers, new_database, tap):
    database = new_database(mysql_servers("8.4", *GTID))
    fill(database, definition=definition, key=key)
    reading = tap(database, SMALL_CHUNKS, parallelism=2)
    with writing(database, lambda chance: random_change(chance, lambda chance: key(chance.randrange(700)))):
        copy_with_restarts(reading)
    reading.catch_up().assert_mirrors()


def test_partial_row_images_during_the_copy(mysql_servers, new_database, tap):
    database = new_database(mysql_servers("8.4", *GTID))
    fill(database)
    database.sql("ALTER TABLE t ADD note TEXT; UPDATE t SET note = CONCAT('was ', id)")
    reading = tap(database, SMALL_CHUNKS, parallelism=2)

    def change(chance):
        return random_change(chance, lambda chance: chance.randrange(700))

    with writing(database, change, pause=0.01, session="SET binlog_row_image = MINIMAL"):
        reading.open().read_until(lambda: len(reading.of_type(Changes)) > 60)
    reading.catch_up().assert_mirrors()


def test_a_partial_row_that_moves_behind_a_backfill_gets_its_new_value(mysql_servers, new_database, tap):
    database = new_database(mysql_servers("8.4", *GTID))
    fill(database, 200)
    reading = tap(database, SMALL_CHUNKS).catch_up()
    database.sql("ALTER TABLE t ADD c INT DEFAULT 7")
    reading.open().read_until(lambda: reading.rows()[0] == (0, 0, 7))
    database.sql("SET binlog_row_image = MINIMAL; UPDATE t SET id = -1 WHERE id = 199")
    reading.catch_up().assert_mirrors()


def test_rows_tell_their_table_and_the_time_of_their_change(mysql, tap):
    fill(mysql, 1)
    reading = tap(mysql).catch_up()
    mysql.sql("SET timestamp = 1700000000; UPDATE t SET n = 1")
    copied, logged = reading.catch_up().of_type(Changes)
    assert copied.table.origin.table == logged.table.origin.table == TableId(mysql.name, None, "t")
    assert (copied.event_times, logged.event_times.tolist()) == (None, [1_700_000_000_000] * 2)


def test_a_commit_that_is_logged_but_not_yet_visible_is_not_lost(new_database, tap):
    """With no replica to acknowledge it, semi-synchronous replication holds a commit in that state."""
    settings = ("--plugin-load=semisync_source.so", "--rpl-semi-sync-source-timeout=600000")
    with MySqlServer("8.4", *GTID, *settings) as server, server.connect() as held:
        database = new_database(server)
        fill(database, 2000)
        reading = begin_copy(tap(database, SMALL_CHUNKS))
        server.sql("SET GLOBAL rpl_semi_sync_source_enabled = ON")
        held._execute_command(3, f"UPDATE {database.name}.t SET n = 7 WHERE id >= 1500")
        while server.sql("SHOW STATUS LIKE 'Rpl_semi_sync_source_wait_sessions'")[0][1] == "0":
            time.sleep(0.01)
        reading.read_until(lambda: reading.of_type(CopyEnd))
        assert database.sql("SELECT MAX(n) FROM t") == [(0,)]
        assert [row[1] for row in reading.rows()] == [0] * 1500 + [7] * 500


def test_chunks_stay_small_when_the_leading_key_column_is_skewed(every_mysql, tap):
    rows = ", ".join(f"('x', {number})" for number in range(300))
    every_mysql.sql(
        f"CREATE TABLE t (a CHAR(1), b INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES ('w', 900), {rows}"
    )
    reading = tap(every_mysql, SMALL_CHUNKS).catch_up()
    reading.assert_mirrors()
    assert max(map(len, reading.of_type(Changes))) == 20


def test_reserved_words_and_odd_names(every_mysql, tap):
    every_mysql.sql(
        "CREATE TABLE `order` (`key` VARCHAR(5), `a.B%` INT, `x``y %s` TEXT, PRIMARY KEY (`key`, `a.B%`));"
        "INSERT INTO `order` VALUES ('%s', 1, 'a'), ('''; --', 2, 'b'), ('\\\\', 3, 'c')"
    )
    reading = tap(every_mysql, {"snapshot.split.size": 1}).catch_up()
    every_mysql.sql("UPDATE `order` SET `x``y %s` = 'z'")
    reading.catch_up().assert_mirrors("order")
    assert reading.mirrors["order"].table.names == ["key", "a.B%", "x`y %s"]


def test_invisible_columns_and_generated_keys_are_copied(mysql, tap):
    mysql.sql(
        "SET sql_generate_invisible_primary_key = ON;"
        "CREATE TABLE t (n INT, h INT INVISIBLE); INSERT INTO t (n, h) VALUES (5, 6)"
    )
    reading = tap(mysql).catch_up()
    mysql.sql("INSERT INTO t (n, h) VALUES (7, 8)")
    assert reading.catch_up().rows() == [(1, 5, 6), (2, 7, 8)]


@pytest.mark.parametrize(
    ("statement", "copies"),
    [
        ("ALTER TABLE t ADD c INT FIRST", ["first"]),
        ("ALTER TABLE t CHANGE n m BIGINT", ["first"]),
        ("ALTER TABLE t DROP n", ["first"]),
        ("ALTER TABLE t MODIFY id BIGINT", ["first"]),
        ("ALTER TABLE t ADD c INT NOT NULL DEFAULT 7", ["first", "backfill"]),
        (
            "ALTER TABLE t DROP PRIMARY KEY, MODIFY n INT NOT NULL, ADD PRIMARY KEY (n, id)",
            ["first", "resync"],
        ),
        ("TRUNCATE t; INSERT INTO t VALUES (599, 1)", ["first"]),
        (
            "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT INTO t VALUES (9, 'x')",
            ["first"],
        ),
    ],
)
def test_schema_changes_in_the_midst_of_the_copy(statement, copies, mysql, tap):
    fill(mysql)
    reading = begin_copy(tap(mysql, SMALL_CHUNKS, parallelism=2))
    mysql.sql(statement)
    reading.read_until(lambda: len(reading.of_type(CopyEnd)) == len(copies) - ("resync" in copies))
    reading.catch_up().assert_mirrors()
    assert reading.copies() == copies


def test_a_huge_change_during_the_copy_is_not_kept_in_memory(mysql, tap, monkeypatch):
    monkeypatch.setattr(copier, "_MOST_RECENT_BYTES", 1000)
    fill(mysql)
    reading = begin_copy(tap(mysql, SMALL_CHUNKS, parallelism=2))
    mysql.sql("UPDATE t SET n = id")
    reading.read_until(lambda: reading.of_type(CopyEnd)).assert_mirrors()


def test_a_copy_outlasts_the_retention_of_the_log(new_database, tap):
    with MySqlServer("8.4") as server:
        database = new_database(server)
        fill(database)
        reading = begin_copy(tap(database, {"snapshot.split.size": 5}))
        for turn in range(3):
            database.sql(f"UPDATE t SET n = {turn} WHERE id % 50 = 0; FLUSH BINARY LOGS")
            newest = server.sql("SHOW BINARY LOG STATUS")[0][0]
            reading.read_until(lambda: reading.state.position["file"] == newest)  # noqa: B023
            server.sql(f"PURGE BINARY LOGS TO '{newest}'")
            assert not reading.of_type(CopyEnd)
            reading.open()
        reading.catch_up().assert_mirrors()


def test_the_copy_only_selects_and_keeps_to_its_connections(new_database, tap):
    with MySqlServer("8.4", *GTID, "--log-output=TABLE") as server:
        database = new_database(server)
        fill(database)
        database.sql("; ".join(f"CREATE TABLE t{number} LIKE t" for number in range(6)))
        server.sql("GRANT REPLICATION CLIENT ON *.* TO cdc; SET GLOBAL general_log = ON")
        tap(database, SMALL_CHUNKS | {"connection.pool.size": 2}, parallelism=8).catch_up().assert_mirrors()
        log = server.sql("SELECT thread_id, argument FROM mysql.general_log WHERE user_host LIKE 'cdc%'")
    statements = [(thread, text.decode().upper()) for thread, text in log]
    assert {
        text.split()[0] for _, text in statements if text.strip() and "LOG:" not in text and "@" not in text
    } == {"SELECT", "SET", "SHOW"}
    assert not any("LOCK" in text or "FOR SHARE" in text for _, text in statements)
    assert len({thread for thread, text in statements if "` WHERE TRUE" in text or "`T` WHERE" in text}) == 2


def test_without_gtid_the_copy_waits_for_the_log_to_settle(mysql, tap):
    fill(mysql, 3)
    began = time.monotonic()
    begin_copy(tap(mysql, {"snapshot.settling-time.ms": 700}))
    assert time.monotonic() - began >= 0.7


def test_a_table_without_a_key_needs_one_named(mysql, tap):
    mysql.sql("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, NULL), (2, 2)")
    with pytest.raises(SetupError, match=r"has no primary key.*table-names-config"):
        tap(mysql).catch_up()

    def keyed_by(column):
        return tap(mysql, {"table-names-config": [{"table": f"{mysql.name}.t", "primaryKeys": [column]}]})

    keyed_by("A").catch_up().assert_mirrors()
    with pytest.raises(DataError, match=r'"b" of .* holds NULL'):
        keyed_by("b").catch_up()


def test_inserts_that_leave_values_out_do_not_hold_the_copy_back(mysql, tap):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a', 'b') NOT NULL); INSERT INTO t VALUES (0, 'b')")
    reading = tap(mysql, {"snapshot.settling-time.ms": 1000})

    def insert(chance):
        return f"INSERT IGNORE INTO t (id) VALUES ({chance.randrange(10**9)})"

    with writing(mysql, insert, threads=1, pause=0.3, session="SET binlog_row_image = MINIMAL"):
        begin_copy(reading)
    reading.catch_up().assert_mirrors()
