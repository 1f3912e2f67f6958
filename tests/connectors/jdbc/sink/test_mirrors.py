"""Whole jobs from MySQL-CDC and Postgres-CDC."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tests.connectors.jdbc.sink.writing import into_mysql
from tests.end_to_end.in_process import LocalJob, mysql_block, mysql_writer_block, postgres_block

# A type, a value as MySQL takes it, and that value as a driver reads it from PostgreSQL.
TYPES = [
    ("tinyint(1)", "5", 5),
    ("tinyint unsigned", "255", 255),
    ("mediumint", "-8388608", -8388608),
    ("int unsigned", "4294967295", 2**32 - 1),
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("year", "2155", 2155),
    ("bit(1)", "1", True),
    ("bit(9)", "257", 257),
    ("bit(64)", "18446744073709551615", 2**64 - 1),
    ("decimal(65,30)", "-1e-30", Decimal("-1e-30")),
    ("float", "3.4028234e38", 3.4028235e38),
    ("double", "5e-324", 5e-324),
    ("date", "'0001-01-01'", date(1, 1, 1)),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", datetime(9999, 12, 31, 23, 59, 59, 999999)),
    ("timestamp(3) NULL", "'2038-01-19 03:14:07.001'", datetime(2038, 1, 19, 3, 14, 7, 1000, UTC)),
    ("time(2)", "'-838:59:58.99'", -timedelta(hours=838, minutes=59, seconds=58.99)),
    ("char(3)", "'a'", "a"),
    ("varchar(9) CHARSET latin1", "'€é '", "€é "),
    ("text", r"'🌊\\''\n'", "🌊\\'\n"),
    ("enum('a','b')", "'b'", "b"),
    ("set('a','b')", "'a,b'", "a,b"),
    ("json", """'{"a": [1, "é"]}'""", '{"a": [1, "é"]}'),
    ("binary(3)", "X'00'", b"\0\0\0"),
    ("varbinary(3)", "X'5c27'", b"\\'"),
    ("mediumblob", "X'ff00'", b"\xff\0"),
    ("point", "POINT(0, 0)", bytes(4) + b"\1\1\0\0\0" + bytes(16)),
]
# Likewise from PostgreSQL into MySQL.
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
POSTGRES_TYPES = [
    ("boolean", "true", 1),
    ("smallint", "-32768", -32768),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("numeric(40,20)", "-1e-20", Decimal("-1e-20")),
    ("numeric", "1.500", "1.500"),
    ("real", "0.5", 0.5),
    ("double precision", "0.1::float8 + 0.2", 0.1 + 0.2),
    ("date", "'9999-12-31'", date(9999, 12, 31)),
    ("time", "'23:59:59.999999'", timedelta(days=1, microseconds=-1)),
    ("timestamp(3)", "'1900-01-01 00:00:00.001'", datetime(1900, 1, 1, 0, 0, 0, 1000)),
    ("timestamptz", "'2040-01-01 08:00:00.000001+08'", datetime(2040, 1, 1, 0, 0, 0, 1)),
    ("interval", "'1 mon 02:00'", "1 mon 02:00:00"),
    ("char(3)", "'a'", "a  "),
    ("varchar(2)", "'潮🌊'", "潮🌊"),
    ("text", r"E'\\\'\n'", "\\'\n"),
    ("bytea", r"'\x00ff27'", b"\0\xff'"),
    ("uuid", f"'{UUID}'", UUID),
    ("jsonb", """'{"a": [1, "é"]}'""", '{"a": [1, "é"]}'),
    ("integer[]", "'{1,NULL}'", "[1,null]"),
    ("inet", "'::1'", "::1"),
    ("bit(3)", "B'101'", "101"),
]
COLUMNS = ", ".join(f"v{place} {kind}" for place, (kind, *_) in enumerate(TYPES))
VALUES = ", ".join(value for _, value, _ in TYPES)


def mirror(tmp_path, source, target):
    options = "\n".join(f'{name} = "{value}"' for name, value in target.login.items())
    block = mysql_block(source, options=f'table-pattern = "{source.name}[.].*"')
    return LocalJob(tmp_path, block, sink=f"Jdbc {{ {options}, generate_sink_sql = true }}")


def fill_by_copy_and_log(source, job):
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {COLUMNS}); INSERT INTO t VALUES (1, {VALUES})")
    job.run()
    source.sql(f"INSERT INTO t VALUES (2, {VALUES}); INSERT INTO t (id) VALUES (3), (4)")
    source.sql("DELETE FROM t WHERE id = 4")


def test_mysql_is_mirrored_with_its_types(tmp_path, every_mysql, new_database):
    source, target = into_mysql(every_mysql), into_mysql(new_database(every_mysql.server))
    job = mirror(tmp_path, every_mysql, target)
    source.sql(
        "CREATE TABLE k (s varchar(9) COLLATE utf8mb4_general_ci, b binary(2), i bit(64), n int, "
        "PRIMARY KEY (i, s, b)); INSERT INTO k VALUES ('a', X'00', ~0, 1), ('b', X'ff', ~0, 2), "
        "('c', '', 0, 3)"
    )
    fill_by_copy_and_log(source, job)
    source.sql("UPDATE k SET s = 'A' WHERE n = 1; UPDATE k SET n = 5 WHERE n = 2; DELETE FROM k WHERE n = 3")
    job.run()
    exact = "SELECT *, v10 * 1e0 FROM t ORDER BY id"
    assert target.sql(exact) == source.sql(exact)
    assert target.sql("SELECT * FROM k") == source.sql("SELECT * FROM k")
    types = (
        "SELECT COLUMN_TYPE, COLLATION_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() "
        "AND TABLE_NAME IN ('t', 'k') AND COLUMN_NAME NOT IN ('v19', 'v20') ORDER BY TABLE_NAME, COLUMN_NAME"
    )
    assert target.sql(types) == source.sql(types)


def test_every_type_reaches_postgres(tmp_path, mysql, to_postgres):
    job = mirror(tmp_path, mysql, to_postgres)
    fill_by_copy_and_log(into_mysql(mysql), job)
    job.run()
    expected = [value for *_, value in TYPES]
    rows = to_postgres.sql("SELECT * FROM t ORDER BY id")
    assert rows == [(1, *expected), (2, *expected), (3, *[None] * len(TYPES))]


def test_every_type_of_postgres_reaches_mysql(tmp_path, postgres, mysql):
    columns = ", ".join(f"v{place} {kind}" for place, (kind, *_) in enumerate(POSTGRES_TYPES))
    values = ", ".join(value for _, value, _ in POSTGRES_TYPES)
    postgres.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values})")
    source = postgres_block(postgres.url, options=f'table-names = ["{postgres.name}.public.t"]')
    job = LocalJob(tmp_path, source, sink=mysql_writer_block(mysql))
    job.run()
    postgres.sql(f"INSERT INTO t VALUES (9, {values}); INSERT INTO t (id) VALUES (3), (4)")
    postgres.sql("UPDATE t SET id = 2 WHERE id = 9; DELETE FROM t WHERE id = 4")
    job.run()
    expected = [value for *_, value in POSTGRES_TYPES]
    rows = into_mysql(mysql).sql("SELECT * FROM t ORDER BY id")
    assert rows == [(1, *expected), (2, *expected), (3, *[None] * len(expected))]


def test_schema_changes_are_followed(tmp_path, mysql, new_database, target):
    source = new_database(mysql.server)
    job = mirror(tmp_path, source, target)
    source.sql(
        "CREATE TABLE t (id mediumint PRIMARY KEY, s varchar(2) CHARSET latin1, gone int NOT NULL, "
        "u int unsigned); INSERT INTO t VALUES (1, 'a', 7, 1)"
    )
    job.run()
    source.sql(
        "ALTER TABLE t ADD n int DEFAULT 5, DROP gone, CHANGE s word varchar(9) CHARSET utf8mb4;"
        "ALTER TABLE t MODIFY id int, MODIFY u bigint; INSERT INTO t VALUES (2000000000, 'longer 🌊', -1, 6);"
        "CREATE TABLE late (n int PRIMARY KEY); INSERT INTO late VALUES (1);"
        "TRUNCATE late; INSERT INTO late VALUES (2)"
    )
    job.run()
    rows = target.sql("SELECT id, word, gone, u, n FROM t ORDER BY id")
    assert rows == [(1, "a", 7, 1, 5), (2000000000, "longer 🌊", None, -1, 6)]
    assert target.sql("SELECT * FROM late") == [(2,)]
