"""Where a run starts and stops, and what becomes of its position when the server or its log changes."""

import time

import pytest

from rowtide.connectors.mysql_cdc.server import Server
from rowtide.core.errors import JobError, SetupError, StateError, TransientError
from tests.conftest import Database
from tests.servers.mysql import GTID, MySqlServer

TABLE = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)"
HEALING = {"lost-position.policy": "resync"}
SERVERS = [("8.4",), ("8.4", *GTID), ("5.7",), ("mariadb",)]


@pytest.fixture(params=SERVERS, ids=" ".join)
def database(request, mysql_servers, new_database):
    database = new_database(mysql_servers(*request.param))
    database.sql(TABLE)
    return database


def end_of_log(server):
    return server.sql("SHOW BINARY LOG STATUS" if server.version == "8.4" else "SHOW MASTER STATUS")[0][:2]


def at(prefix, file, offset):
    return {
        f"{prefix}.mode": "specific",
        f"{prefix}.specific-offset.file": file,
        f"{prefix}.specific-offset.pos": offset,
    }


def ids(reading):
    return [change[1] for change in reading.changelog()]


def test_latest(database, tap):
    reading = tap(database, {"startup.mode": "latest"}).catch_up()
    database.sql("INSERT INTO t VALUES (2)")
    assert ids(reading.catch_up()) == [2]


def test_between_two_offsets(database, tap):
    start = end_of_log(database.server)
    database.sql("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
    file, offset = end_of_log(database.server)
    database.sql("INSERT INTO t VALUES (4)")
    for stop in (offset, offset + 100):
        reading = tap(database, at("startup", *start) | at("stop", file, stop)).open()
        assert ids(reading.read_until(lambda: reading.reader.finished)) == [2, 3]  # noqa: B023


def test_an_offset_inside_a_transaction_is_refused(database, tap):
    file, offset = end_of_log(database.server)
    database.sql("INSERT INTO t VALUES (2)")
    for inside in (offset + 1, offset + 100, offset + 10_000):
        with pytest.raises(JobError, match=f"No transaction begins at {file}:{inside}"):
            tap(database, at("startup", file, inside)).open()


@pytest.mark.parametrize("options", [{"startup.mode": "snapshot-only"}, {"stop.mode": "latest"}])
def test_runs_that_end(options, database, tap):
    reading = tap(database, options).open()
    assert ids(reading.read_until(lambda: reading.reader.finished)) == [1]


@pytest.mark.parametrize(
    ("server", "variable"), [(("8.4", *GTID), "gtid_executed"), (("mariadb",), "gtid_binlog_pos")]
)
def test_from_a_gtid_set(server, variable, mysql_servers, new_database, tap):
    database = new_database(mysql_servers(*server))
    [(gtids,)] = database.sql(f"{TABLE}; SELECT @@global.{variable}")
    database.sql("INSERT INTO t VALUES (2)")
    assert ids(
        tap(database, {"startup.mode": "specific", "startup.specific-offset.gtid-set": gtids}).catch_up()
    ) == [2]
    with pytest.raises(JobError, match="not in this server's form"):
        tap(database, {"startup.mode": "specific", "startup.specific-offset.gtid-set": "a:b:c"}).open()


@pytest.mark.parametrize("server", SERVERS, ids=" ".join)
def test_earliest_and_timestamp_across_files(server, new_database, tap):
    with MySqlServer(*server) as running:
        database = new_database(running)
        database.sql(
            f"{TABLE}; FLUSH BINARY LOGS; ALTER TABLE t ADD n INT; FLUSH BINARY LOGS; "
            "INSERT INTO t VALUES (2, 2)"
        )
        time.sleep(1.01 - time.time() % 1)
        moment = int(time.time() * 1000)
        database.sql(
            "INSERT INTO t VALUES (3, 3); FLUSH BINARY LOGS; FLUSH BINARY LOGS; INSERT INTO t VALUES (4, 4)"
        )
        everything = tap(database, {"startup.mode": "earliest"}).catch_up().changelog()
        assert everything == [("+I", 1), ("+I", 2, 2), ("+I", 3, 3), ("+I", 4, 4)]
        assert ids(tap(database, {"startup.mode": "timestamp", "startup.timestamp": moment}).catch_up()) == [
            3,
            4,
        ]
        purge(running)
        with pytest.raises(StateError, match="begins after"):
            tap(database, {"startup.mode": "timestamp", "startup.timestamp": moment - 5000}).open()


def test_a_past_position_whose_schema_cannot_be_known_is_refused(database, tap):
    start = end_of_log(database.server)
    database.sql("INSERT INTO t VALUES (2); ALTER TABLE t ADD INDEX (id)")
    assert ids(tap(database, at("startup", *start)).catch_up()) == [2]
    database.sql("ALTER TABLE t CHANGE id other INT")
    with pytest.raises(SetupError, match=rf"{database.name}.t has been redefined since"):
        tap(database, at("startup", *start)).open()


def purge(server):
    newest = end_of_log(server)[0]
    while len(server.sql("SHOW BINARY LOGS")) > 1:  # a file that is being read is passed over
        server.sql(f"PURGE BINARY LOGS TO '{newest}'")
        time.sleep(0.05)


@pytest.mark.parametrize("server", SERVERS, ids=" ".join)
def test_a_quiet_job_keeps_up_with_the_log_but_a_gap_is_reported(server, new_database, tap):
    with MySqlServer(*server) as running:
        database, elsewhere = new_database(running), new_database(running)
        database.sql(TABLE)
        reading = tap(database).catch_up().open()
        elsewhere.sql(f"{TABLE}; FLUSH BINARY LOGS")
        reading.read_until(lambda: reading.state.position["file"] == end_of_log(running)[0]).close()
        purge(running)
        database.sql("INSERT INTO t VALUES (2)")
        assert ids(reading.catch_up()) == [1, 2]

        database.sql("INSERT INTO t VALUES (3); FLUSH BINARY LOGS")
        purge(running)
        with pytest.raises(StateError, match=r"cannot send its binary log.*--fresh"):
            reading.catch_up()

        database.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD n INT DEFAULT 7; CREATE TABLE u LIKE t")
        reading.options = HEALING
        reading.catch_up().assert_mirrors()
        database.sql("INSERT INTO u VALUES (1, 1); UPDATE t SET n = 8")
        reading.catch_up().assert_mirrors()
        assert (reading.copies(), reading.copies("u"), reading.rows("u")) == (
            ["first", "resync"],
            ["first"],
            [(1, 1)],
        )


def test_a_log_that_was_reset_is_not_taken_for_the_old_one(new_database, tap):
    with MySqlServer("8.4") as server:
        database = new_database(server)
        database.sql(TABLE)
        reading = tap(database).catch_up()
        time.sleep(1)
        server.sql(
            f"RESET BINARY LOGS AND GTIDS; DROP DATABASE {database.name}; CREATE DATABASE {database.name}"
        )
        database.sql(TABLE)
        with pytest.raises(StateError, match="has been reset"):
            reading.catch_up()
        database.sql("UPDATE t SET id = 2")
        reading.options = HEALING
        assert reading.catch_up().rows() == [(2,)]


def replicate(primary, replica):
    if primary.version == "mariadb":
        source = (
            f"MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT={primary.port}, "
            "MASTER_USER='root', MASTER_USE_GTID=slave_pos"
        )
        wait = "SELECT MASTER_GTID_WAIT('{}', 60)".format(*primary.sql("SELECT @@gtid_binlog_pos")[0])
    else:
        source = (
            f"REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT={primary.port}, "
            "SOURCE_USER='root', SOURCE_AUTO_POSITION=1"
        )
        wait = "SELECT WAIT_FOR_EXECUTED_GTID_SET('{}', 60)".format(*primary.sql("SELECT @@gtid_executed")[0])
    assert replica.sql(f"CHANGE {source}; START REPLICA; {wait}") == [(0,)]
    replica.sql("STOP REPLICA")


@pytest.mark.parametrize(
    "server", [("8.4", *GTID), ("mariadb", "--log-slave-updates")], ids=lambda server: server[0]
)
def test_a_job_follows_a_failover_and_back(server, new_database, tap):
    with MySqlServer(*server) as first, MySqlServer(*server, server_id=2) as second:
        database = new_database(first)
        database.sql(TABLE)
        reading = tap(database).catch_up()
        database.sql("INSERT INTO t VALUES (2)")
        second.sql("FLUSH BINARY LOGS")
        replicate(first, second)
        reading.database = Database(second, database.name)
        reading.database.sql("INSERT INTO t VALUES (3)")
        assert ids(reading.catch_up()) == [1, 2, 3]

        reading.database = database
        with pytest.raises(
            (TransientError, StateError), match=r"lacks transactions|not in the master's binlog"
        ):
            reading.catch_up()
        replicate(second, first)
        database.sql("INSERT INTO t VALUES (4)")
        assert ids(reading.catch_up()) == [1, 2, 3, 4]


def test_a_file_position_is_refused_on_another_server(mysql, mysql_servers, tap):
    mysql.sql(TABLE)
    reading = tap(mysql).catch_up()
    reading.database = Database(mysql_servers("8.0"), mysql.name)
    with pytest.raises(StateError, match="is a position on server"):
        reading.catch_up()


def test_tagged_gtids(new_database, tap):
    with MySqlServer("8.4", *GTID) as server:
        database = new_database(server)
        database.sql(TABLE)
        reading = tap(database).catch_up()
        uuid = "12345678-9abc-def0-ff34-56789abcdef0"
        database.sql("SET gtid_next = 'AUTOMATIC:admin'; INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
        database.sql(f"SET gtid_next = '{uuid}:other:{2**62}'; INSERT INTO t VALUES (4)")
        reading.catch_up()
        database.sql("FLUSH BINARY LOGS; INSERT INTO t VALUES (5)")
        assert ids(reading.catch_up()) == [1, 2, 3, 4, 5]
        assert reading.state.position["gtids"] == server.sql("SELECT @@gtid_executed")[0][0].replace("\n", "")
        assert ids(tap(database, at("startup", end_of_log(server)[0], 4)).catch_up()) == [5]


def test_a_server_restart_is_a_passing_fault(new_database, tap):
    with MySqlServer("8.0") as server:
        database = new_database(server)
        database.sql(TABLE)
        reading = tap(database).catch_up().open()
        database.sql("INSERT INTO t VALUES (2)")
        server.stop()
        with pytest.raises(TransientError):
            reading.read_until(lambda: False)
        with pytest.raises(TransientError):
            reading.open()
        server.start()
        database.sql("INSERT INTO t VALUES (3)")
        assert ids(reading.catch_up()) == [1, 2, 3]


REPEATED = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY)"


@pytest.mark.parametrize("later", ["DO 0", "ALTER TABLE t ADD n INT"])
def test_a_repeated_create_does_not_make_a_table_new(later, mysql, tap, monkeypatch):
    mysql.sql(TABLE)
    start, describe_all = end_of_log(mysql.server), Server.describe_all
    with monkeypatch.context() as patch:
        patch.setattr(
            Server,
            "describe_all",
            lambda server: (mysql.sql(f"{REPEATED}; {later}"), describe_all(server))[1],
        )
        tap(mysql).catch_up().assert_mirrors()
    mysql.sql("INSERT INTO t (id) VALUES (2)")
    from_the_past = tap(mysql, at("startup", *start)).catch_up()
    assert (ids(from_the_past), from_the_past.copies()) == ([2], [])


def test_a_past_position_on_a_server_that_was_restored_from_a_dump(new_database, tap):
    with MySqlServer("8.4", *GTID) as server:
        database = new_database(server)
        database.sql(f"{TABLE}; SET GLOBAL gtid_purged = '+12345678-9abc-def0-ff34-56789abcdef0:1-50'")
        start = end_of_log(server)
        database.sql("INSERT INTO t VALUES (2)")
        assert ids(tap(database, at("startup", *start)).catch_up()) == [2]
