"""Records the logs in seeds/ from real servers: `python -m tests.fuzz.record`."""

import json
import struct

from tests.fuzz import SEEDS
from tests.servers.mysql import GTID, MySqlServer
from tests.servers.postgres import LOGICAL, PostgresServer

MYSQL_TABLE = """CREATE DATABASE d; USE d;
CREATE TABLE t (id int PRIMARY KEY, s varchar(300) {}, l char(3) CHARSET latin1, b blob, j json,
  d decimal(20,5), f double, at datetime(3), ts timestamp(6) NULL, tm time(2), dt date, y year,
  e enum('a','b'), st set('a','b'), bits bit(9));
INSERT t VALUES (1, REPEAT('é', 60), 'ü', 'b',
  JSON_OBJECT('a', JSON_ARRAY(1.5, 2e0, 'a string', 70000, NULL)), -1.5,
  1e10, '2024-02-29 01:02:03.5', '2024-02-29 01:02:03', '-10:00:00.5', '2024-02-29', 2024, 'b', 'a,b', 300);
"""
MYSQL_TRANSACTIONS = """
BEGIN; INSERT t (id) VALUES (2); SAVEPOINT p; UPDATE t SET id = 3 WHERE id = 2; ROLLBACK TO p; COMMIT;
XA START 'x'; DELETE FROM t WHERE id = 2; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
ALTER TABLE t ADD n bigint unsigned DEFAULT 5 AFTER id, DROP b;
"""
BINLOGS = {
    "8.4": MYSQL_TABLE.format("")
    + "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_SET(j, '$.a[2]', 'b');"
    + MYSQL_TRANSACTIONS
    + "SET binlog_transaction_compression = ON; UPDATE t SET n = 6;"
    + "SET gtid_next = 'AUTOMATIC:tag'; DELETE FROM t",
    "mariadb": "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 100;"
    + MYSQL_TABLE.format("COMPRESSED")
    + MYSQL_TRANSACTIONS
    + "UPDATE t SET n = 6",
}
JSON_VALUES = (
    """'{"a": [1, -70000, 1.5, "é", true, null], "bb": {"c": 18446744073709551615}}'""",
    "JSON_ARRAY(1.25, DATE '2024-02-29', TIME '-10:00:00', TIMESTAMP '2024-02-29 01:02:03', x'ff00')",
)
POSTGRES_TABLE = """CREATE TABLE t (id int PRIMARY KEY, "a b" text, n numeric(10,2), f float8, ok bool,
  at timestamptz, d date, tm time, b bytea, xs int[], u uuid); CREATE PUBLICATION p FOR ALL TABLES"""
POSTGRES_CHANGES = (
    """INSERT INTO t VALUES (1, 'it''s é', -1.5, 1e10, true, '2024-02-29 01:02:03.5Z', '2024-02-29',
    '01:02:03', 'ab', '{1,NULL}', gen_random_uuid());
    INSERT INTO t (id) VALUES (2); UPDATE t SET id = 3 WHERE id = 2""",
    "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2 WHERE id = 3;"
    "DELETE FROM t WHERE id = 3; TRUNCATE t",
)


def save(name, messages):
    (SEEDS / f"{name}.json").write_text(json.dumps([each.hex() for each in messages], indent=0) + "\n")


def binlog_of(server, statements):
    server.sql("FLUSH BINARY LOGS")
    file = max(server.data.glob("binlog.0*"))
    server.sql(f"{statements}; FLUSH BINARY LOGS")
    data, at = file.read_bytes(), 4
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 9)
        yield data[at : at + size]
        at += size


def record_mysql(version):
    gtids = () if version == "mariadb" else GTID
    with MySqlServer(version, *gtids) as server:
        save(f"binlog-{version}", binlog_of(server, BINLOGS[version]))
        if version != "mariadb":
            inserts = ";".join(f"INSERT d.j VALUES ({value})" for value in JSON_VALUES)
            events = binlog_of(server, f"CREATE TABLE d.j (j json); {inserts}")
            # Between the headers, with the bitmaps and the value's length, and the checksum.
            save("binary-json", [event[36:-4] for event in events if event[4] == 30])


def record_postgres():
    with PostgresServer(*LOGICAL, version="17") as server:
        server.sql(POSTGRES_TABLE)
        options = {
            "pgoutput": "'proto_version', '1', 'publication_names', 'p'",
            "test_decoding": "'include-timestamp', '1', 'skip-empty-xacts', '1'",
        }
        for plugin in options:
            server.sql(f"SELECT pg_create_logical_replication_slot('{plugin}', '{plugin}')")
        for statements in POSTGRES_CHANGES:
            server.sql(f"SET synchronous_commit = on; {statements}")
        for plugin, given in options.items():
            rows = server.sql(
                f"SELECT data FROM pg_logical_slot_get_binary_changes('{plugin}', NULL, NULL, {given})"
            )
            save(plugin, [bytes(data) for (data,) in rows])


if __name__ == "__main__":
    for version in BINLOGS:
        record_mysql(version)
    record_postgres()
