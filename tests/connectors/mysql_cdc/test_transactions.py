"""Exactly what was committed comes out, however the server logs it."""

import re

import pytest

from rowtide.core.errors import DataError
from rowtide.core.events import Changes
from rowtide.databases.mysql.binlog import held
from tests.servers.mysql import GTID, MySqlServer


def started(tap, database, definition="id INT PRIMARY KEY, n INT"):
    database.sql(f"CREATE TABLE t ({definition})")
    return tap(database).catch_up()


def test_each_kind_of_change(every_mysql, tap):
    reading = started(tap, every_mysql)
    every_mysql.sql(
        "INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET n = 3 WHERE id = 1; DELETE FROM t WHERE id = 2"
    )
    assert reading.catch_up().changelog() == [
        ("+I", 1, 1),
        ("+I", 2, 2),
        ("-U", 1, 1),
        ("+U", 1, 3),
        ("-D", 2, 2),
    ]


@pytest.mark.parametrize("other_write", ["DO 0", "INSERT INTO plain VALUES (1)"])
def test_rows_after_a_savepoint_that_is_rolled_back_to(other_write, every_mysql, tap):
    every_mysql.sql("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM")
    reading = started(tap, every_mysql)
    every_mysql.sql(
        "BEGIN; INSERT INTO t VALUES (1, 0); SAVEPOINT `a b`; INSERT INTO t VALUES (2, 0); SAVEPOINT c;"
        f"{other_write}; INSERT INTO t VALUES (3, 0); ROLLBACK TO `A B`; INSERT INTO t VALUES (4, 0); COMMIT"
    )
    assert reading.catch_up().changelog() == [("+I", 1, 0), ("+I", 4, 0)]
    reading.assert_mirrors("plain")


def test_a_transaction_that_is_logged_and_rolled_back(every_mysql, tap):
    every_mysql.sql("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM")
    reading = started(tap, every_mysql)
    every_mysql.sql(
        "BEGIN; SAVEPOINT s; INSERT INTO t VALUES (1, 0); CREATE TEMPORARY TABLE scratch (a INT);"
        "INSERT INTO plain VALUES (1); ROLLBACK TO s; INSERT INTO t VALUES (2, 0); "
        "DROP TEMPORARY TABLE scratch;"
        "ROLLBACK; INSERT INTO t VALUES (3, 0)"
    )
    assert reading.catch_up().changelog() == [("+I", 3, 0)]
    assert reading.rows("plain") == [(1,)]


def prepare(database, xid, row):
    database.sql(
        f"XA START '{xid}', 'b'; INSERT INTO t VALUES ({row}, 0); XA END '{xid}', "
        f"'b'; XA PREPARE '{xid}', 'b'"
    )


def decide(database, verb, xid):
    """A prepared transaction is free to decide only once the server has let go of its session."""
    while database.sql(
        "SELECT 1 FROM information_schema.PROCESSLIST WHERE USER = 'root' AND ID != CONNECTION_ID()"
    ):
        pass
    database.sql(f"XA {verb} '{xid}', 'b'")


def test_prepared_rows_wait_for_their_outcome_across_restarts(every_mysql, tap):
    reading = started(tap, every_mysql)
    prepare(every_mysql, "kept", 1)
    prepare(every_mysql, "dropped", 2)
    every_mysql.sql("XA START 'q'; INSERT INTO t VALUES (3, 0); XA END 'q'; XA COMMIT 'q' ONE PHASE")
    assert reading.catch_up().changelog() == [("+I", 3, 0)]
    decide(every_mysql, "ROLLBACK", "dropped")
    decide(every_mysql, "COMMIT", "kept")
    assert reading.catch_up().changelog() == [("+I", 3, 0), ("+I", 1, 0)]
    assert set(reading.state.attachments) == {"tables"}


def test_rows_prepared_before_the_job_began_are_copied_when_they_commit(mysql, tap):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    prepare(mysql, "early", 1)
    reading = tap(mysql).catch_up()
    decide(mysql, "COMMIT", "early")
    assert reading.catch_up().rows() == [(1, 0)]


def big_insert(database, rows, width):
    digits = " UNION ALL ".join(f"SELECT {digit} d" for digit in range(10))
    numbers = (
        f"SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d i FROM ({digits}) a, ({digits}) "
        f"b, ({digits}) c, ({digits}) e"
    )
    return (
        f"INSERT INTO {database.name}.t SELECT i, REPEAT(MD5(i), {width // 32}) FROM "
        f"({numbers}) n WHERE i < {rows}"
    )


def test_a_large_transaction_comes_in_pieces_with_no_position_inside_it(mysql, tap, monkeypatch):
    monkeypatch.setattr(held, "_MEMORY_LIMIT", 1 << 20)
    mysql.sql("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM")
    reading = started(tap, mysql, "id INT PRIMARY KEY, s TEXT")
    mysql.sql(
        f"BEGIN; {big_insert(mysql, 10_000, 1024)}; SAVEPOINT s; INSERT INTO plain VALUES (1);"
        "UPDATE t SET s = 'undone'; ROLLBACK TO s; DELETE FROM t WHERE id = 5; COMMIT"
    )
    reading.open()
    for _ in range(4):  # a restart while the transaction is arriving
        reading.step()
    reading.open()
    while not reading.reader.caught_up:
        reading.step()
        assert len(reading.mirrors["t"].rows) in (0, 9999)
    reading.assert_mirrors()
    assert max(changes.rows.nbytes for changes in reading.of_type(Changes)) < 8 << 20


def test_a_row_larger_than_a_packet(mysql, tap):
    reading = started(tap, mysql, "id INT PRIMARY KEY, s LONGBLOB")
    mysql.sql("INSERT INTO t VALUES (1, REPEAT('ab', 9000000)), (2, 'c')")
    assert reading.catch_up().rows() == [(1, b"ab" * 9_000_000), (2, b"c")]


@pytest.mark.parametrize("server", [("8.4", *GTID), ("8.0",)], ids=" ".join)
def test_compressed_transactions(server, mysql_servers, new_database, tap):
    database = new_database(mysql_servers(*server))
    reading = started(tap, database, "id INT PRIMARY KEY, s TEXT")
    database.sql("FLUSH BINARY LOGS")  # other tests' statements need not be UTF-8
    database.sql(
        f"SET binlog_transaction_compression = ON; {big_insert(database, 9000, 1024)};"
        "UPDATE t SET s = 'x' WHERE id < 3; BEGIN; SAVEPOINT s; DELETE FROM t WHERE id = 9; COMMIT"
    )
    file = database.sql("SHOW BINARY LOGS")[-1][0]
    assert "Transaction_payload" in {event[2] for event in database.sql(f"SHOW BINLOG EVENTS IN '{file}'")}
    reading.catch_up().assert_mirrors()
    assert len(reading.catch_up().changelog()) == 9007


def test_mariadb_compressed_events(new_database, tap):
    with MySqlServer("mariadb", "--log-bin-compress", "--log-bin-compress-min-len=10") as server:
        database = new_database(server)
        reading = started(tap, database, "id INT PRIMARY KEY, s TEXT")
        database.sql(
            f"{big_insert(database, 50, 640)}; ALTER TABLE t ADD c INT; UPDATE t SET c "
            "= 1; DELETE FROM t LIMIT 2"
        )
        assert {"Query_compressed", "Update_rows_compressed_v1"} <= {
            e[2] for e in database.sql("SHOW BINLOG EVENTS")
        }
        reading.catch_up().assert_mirrors()
        assert reading.copies() == ["first"]


def test_partial_json_updates(mysql, tap):
    reading = started(tap, mysql, "id INT PRIMARY KEY, j JSON")
    mysql.sql(
        f"""INSERT INTO t VALUES (1, '{{"a": 1, "b": "{"x" * 99}"}}');"""
        "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_REMOVE(j, '$.a')"
    )
    assert reading.catch_up().rows() == [(1, f'{{"b": "{"x" * 99}"}}')]


def test_partial_images_are_judged_event_by_event(every_mysql, tap):
    reading = started(tap, every_mysql, "id INT PRIMARY KEY, n INT, s TEXT, d INT DEFAULT 4, u CHAR(36)")
    every_mysql.sql(
        "INSERT INTO t VALUES (1, 1, 'kept', 1, 'u'); SET binlog_row_image = MINIMAL; UPDATE t SET n = 2;"
        "UPDATE t SET id = 5; INSERT INTO t (id) VALUES (2); SET binlog_row_image = "
        "NOBLOB; UPDATE t SET n = 3;"
        "SET binlog_row_image = FULL; UPDATE t SET u = NULL"
    )
    assert reading.catch_up().rows() == [(2, 3, None, 4, None), (5, 3, "kept", 1, None)]
    assert reading.copies() == ["first"]


def test_a_default_that_a_partial_image_leaves_out_is_fetched(mysql, tap):
    reading = started(tap, mysql, "id INT PRIMARY KEY, e ENUM('a', 'b') NOT NULL")
    mysql.sql("SET binlog_row_image = MINIMAL; INSERT INTO t (id) VALUES (1)")
    assert reading.catch_up().rows() == [(1, "a")]


@pytest.mark.parametrize("write", ["UPDATE t SET n = 1", "LOAD DATA INFILE '{file}' INTO TABLE t"])
def test_a_client_that_logs_statements(write, every_mysql, new_database, tap, tmp_path):
    reading, elsewhere = started(tap, every_mysql), new_database(every_mysql.server)
    (tmp_path / "rows").write_text("2\t2\n")
    every_mysql.sql("INSERT INTO t VALUES (1, 0)")
    elsewhere.sql(
        "SET binlog_format = STATEMENT; CREATE TABLE t (a INT); INSERT INTO t SELECT "
        f"id FROM {every_mysql.name}.t"
    )
    assert reading.catch_up().rows() == [(1, 0)]
    every_mysql.sql(f"SET binlog_format = STATEMENT; {write.format(file=tmp_path / 'rows')}")
    with pytest.raises(DataError, match=rf"wrote to {every_mysql.name}.t with binlog_format = STATEMENT"):
        reading.catch_up()


def test_checksums_may_be_switched_while_reading(new_database, tap):
    with MySqlServer("8.4") as server:
        database = new_database(server)
        reading = started(tap, database)
        for number, checksum in enumerate(["NONE", "CRC32", "NONE"]):
            database.sql(f"SET GLOBAL binlog_checksum = {checksum}; INSERT INTO t VALUES ({number}, 0)")
        reading.catch_up()
        database.sql("INSERT INTO t VALUES (3, 0)")
        assert reading.catch_up().rows() == [(number, 0) for number in range(4)]


def test_a_damaged_event_is_not_decoded_and_can_be_skipped(new_database, tap):
    # By offset from the event's start: a letter of its value, the length of that value, and its type.
    cases = [("CRC32", 38, "is corrupt"), ("NONE", 37, "cannot be read"), ("NONE", 4, "unknown type")]
    with MySqlServer("8.4") as server:
        for checksum, at, message in cases:
            database = new_database(server)
            database.sql(f"SET GLOBAL binlog_checksum = {checksum}")
            reading = started(tap, database, "id INT PRIMARY KEY, s TEXT")
            inserts = "".join(f"INSERT INTO t VALUES ({key}, 'pristine'); " for key in (1, 2, 3))
            database.sql(f"BEGIN; {inserts} COMMIT; FLUSH BINARY LOGS")
            name = reading.state.position["file"]
            events = database.sql(f"SHOW BINLOG EVENTS IN '{name}'")
            first, second, _ = (event[1] for event in events if event[2] == "Write_rows")
            data = bytearray((server.data / name).read_bytes())
            data[second + at] = 99
            (server.data / name).write_bytes(data)

            reading.options["skip-events"] = [f"{name}:{first}"]
            with pytest.raises(DataError, match=rf'{message}.* add "{re.escape(name)}:{second}"'):
                reading.catch_up()
            assert reading.rows() == []
            reading.options["skip-events"] += [f"{name}:{second}"]
            assert reading.catch_up().catch_up().changelog() == [("+I", 1, "pristine"), ("+I", 3, "pristine")]
