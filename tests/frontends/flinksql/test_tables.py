"""The connectors that need no server, and what all of them refuse."""

import re

import pytest

from rowtide import DataError
from tests.frontends.flinksql.scripts import Scripts, printed, table

KAFKA = {"connector": "kafka", "topic": "t", "properties.bootstrap.servers": "127.0.0.1:9", "format": "json"}
KAFKA |= {"scan.startup.mode": "earliest-offset"}
JDBC = {"connector": "jdbc", "url": "jdbc:sqlite:x.db", "table-name": "t"}
CDC = {"connector": "mysql-cdc", "hostname": "127.0.0.1", "port": 9, "username": "u", "password": "secret"}
CDC |= {"database-name": "d", "table-name": "t"}
FILES = {"connector": "filesystem", "path": "p", "format": "csv"}
READ, WRITE = printed("n INT", "SELECT n FROM t"), "INSERT INTO t (n) VALUES (1);"


@pytest.fixture
def sql(tmp_path):
    return Scripts(tmp_path)


def test_datagen_ends_with_its_shortest_sequence(sql):
    options = {"connector": "datagen", "number-of-rows": 500, "fields.s.length": 3, "fields.x.null-rate": 1}
    options |= {"fields.n.kind": "sequence", "fields.n.start": -2, "fields.n.end": 97}
    options |= {"fields.r.min": 1, "fields.r.max": 2, "fields.d.min": "1.5", "fields.d.max": "1.6"}
    options |= {"fields.a.length": 2, "fields.a.element.min": 7, "fields.a.element.max": 7}
    columns = "n BIGINT, s STRING, r INT, d DECIMAL(4, 2), x DOUBLE, a ARRAY<TINYINT>"
    lines = sql.run(table("t", columns, options), printed(columns, "SELECT * FROM t"))
    form = r"\+I\[(-?\d+), [0-9a-f]{3}, ([12]), 1\.(5\d|60), null, \[7, 7\]\]"
    found = [re.fullmatch(form, line) for line in lines]
    assert [int(each[1]) for each in found] == list(range(-2, 98))
    assert {each[2] for each in found} == {"1", "2"}


def test_datagen_makes_every_type(sql):
    columns = (
        "a BOOLEAN, b FLOAT, c DECIMAL(38, 18), d CHAR(2), e BYTES, f DATE, g TIME, h TIMESTAMP(9), "
        "i TIMESTAMP_LTZ(3), j MAP<STRING, INT>, k ROW<x SMALLINT, y ARRAY<STRING>>, l DECIMAL(38, 0)"
    )
    source = table("t", columns, {"connector": "datagen", "number-of-rows": 3})
    lines = sql.run(source, printed(columns, "SELECT * FROM t"))
    assert len(lines) == 3
    assert "null" not in "".join(lines)


def test_datagen_without_an_end_makes_a_streaming_job(sql):
    job = sql.plan(table("t", "n INT", {"connector": "datagen"}), READ)
    assert job.settings.streaming


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"print-identifier": "id"}, "id> +I[1]"),
        ({"print-identifier": "id", "sink.parallelism": 2}, "id:1> +I[1]"),
    ],
)
def test_the_prefix_of_print(sql, options, line):
    assert sql.run(table("t", "n INT", {"connector": "print", **options}), WRITE) == [line]


def test_a_blackhole_takes_updates(sql):
    query = "INSERT INTO t SELECT COUNT(*) FROM (VALUES (1), (2)) AS v (n);"
    assert sql.run(table("t", "n BIGINT", {"connector": "blackhole"}), query) == []


def test_nulls_and_lengths_are_enforced(sql):
    insert = printed("n INT NOT NULL, s CHAR(3)", "VALUES (1, 'a'), (2, 'abcd'), (CAST(NULL AS INT), 'x')")
    with pytest.raises(DataError, match='"n" is NOT NULL'):
        sql.run(insert)
    settings = "SET 'table.exec.sink.not-null-enforcer' = 'DROP';"
    settings += "SET 'table.exec.sink.type-length-enforcer' = 'TRIM_PAD';"
    assert sql.run(settings, insert, fresh=True) == ["+I[1, a  ]", "+I[2, abc]"]


def test_options_are_checked_only_when_a_table_is_used(sql):
    assert sql.run(table("t", "n INT", {"connector": "nothing"}), printed("n INT", "VALUES (1)")) == ["+I[1]"]


@pytest.mark.parametrize(
    ("options", "use", "words"),
    [
        ({"connector": "kafak"}, READ, 'Did you mean "kafka"?'),
        ({"connector": "print"}, READ, "cannot be read"),
        ({"connector": "datagen"}, WRITE, "cannot be written"),
        ({"connector": "blackhole", "x": "1"}, WRITE, 'no option "x"'),
        ({"connector": "datagen", "fields.m.min": "1"}, READ, '"fields.n.min"'),
        ({"connector": "datagen", "fields.n.max": "3000000000"}, READ, "too wide"),
        ({"connector": "datagen", "fields.n.kind": "sequence"}, READ, "needs a start"),
        (FILES | {"csv.field-delimeter": ";"}, READ, '"csv.field-delimiter"'),
        (FILES | {"json.ignore-parse-errors": "true"}, WRITE, "no option"),
        (FILES | {"csv.allow-comments": "perhaps"}, READ, "not valid"),
        (KAFKA | {"scan.startup.mod": "x"}, WRITE, '"scan.startup.mode"'),
        (KAFKA | {"key.fields-include": "ALL"}, READ, '"key.fields"'),
        (KAFKA | {"scan.startup.mode": "soon"}, READ, '"scan.startup.mode" is not valid'),
        (KAFKA | {"scan.startup.mode": "group-offsets"}, READ, "properties.group.id"),
        (KAFKA | {"sink.delivery-guarantee": "twice"}, WRITE, "not valid"),
        (JDBC | {"sink.buffer-flush.max-row": "1"}, READ, '"sink.buffer-flush.max-rows"'),
        (JDBC | {"scan.partition.num": "many"}, READ, '"scan.partition.num" is not valid'),
        (CDC | {"scan.startup.mode": "soon"}, READ, "not valid"),
        (CDC | {"scan.startup.mode": "timestamp"}, READ, "`scan.startup.timestamp-millis`"),
        (CDC | {"debezium.skipped.operations": "d"}, READ, "would change the rows"),
        (CDC | {"server-time-zone": "Mars/Olympus"}, READ, "Mars/Olympus"),
        (CDC | {"table-name": "t("}, READ, ""),
        ({"connector": "hbase-2.2", "table-name": "t", "zookeeper.quorum": "z"}, READ, "thrift.address"),
        ({"connector": "elasticsearch-7", "hosts": "h", "index": "i", "indx": "i"}, WRITE, '"index"'),
        ({"connector": "iceberg", "catalog-name": "c", "catalog-type": "hive"}, WRITE, "not supported"),
    ],
)
def test_an_error_points_at_the_option(sql, options, use, words):
    error, text = sql.refusal(table("t", "n INT", options), use)
    assert words in str(error)
    assert text.startswith(f"'{list(options)[-1]}'")


@pytest.mark.parametrize(
    ("columns", "options", "use", "words"),
    [
        ("n INT PRIMARY KEY NOT ENFORCED", KAFKA, READ, "upsert-kafka"),
        ("n INT", KAFKA | {"connector": "upsert-kafka"}, WRITE, "no PRIMARY KEY"),
        ("n INT, ofset BIGINT METADATA", KAFKA, READ, 'Did you mean "offset"?'),
        ("n INT, `offset` BIGINT METADATA", KAFKA, WRITE, "VIRTUAL"),
        ("n INT", JDBC, "INSERT OVERWRITE t VALUES (1);", "INSERT INTO"),
        ("n BIGINT", JDBC, "INSERT INTO t SELECT COUNT(*) FROM t;", "PRIMARY KEY"),
    ],
)
def test_a_table_that_does_not_suit_its_use(sql, columns, options, use, words):
    assert words in str(sql.refusal(table("t", columns, options), use)[0])


def test_cdc_tables_share_a_reader_if_they_can(sql):
    differences = [{}, {"table-name": "u", "server-id": "5400-5404"}, {"port": 10}]
    differences.append({"scan.startup.mode": "latest-offset"})
    tables = [table(f"t{n}", "n INT", CDC | each) for n, each in enumerate(differences)]
    job = sql.plan(*tables, *(printed("n INT", f"SELECT * FROM t{n}", f"p{n}") for n in range(4)))
    assert [node.plugin.options.table_names for node in job.sources] == [["d.t", "d.u"], ["d.t"], ["d.t"]]
    assert not job.findings
