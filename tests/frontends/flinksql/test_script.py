import pytest

from rowtide.core.errors import JobError
from rowtide.expressions.dialects.flink import parse_type
from rowtide.frontends.flinksql.script import ComputedColumn, View, read_script

T = "CREATE TABLE t (a INT, b STRING) WITH ('connector' = 'print');\n"
INSERT = "INSERT INTO t SELECT 1, 'x';\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **variables):
        (path := tmp_path / "job.sql").write_bytes(text.encode())
        return read_script(path, variables, None, lambda query: [("n", parse_type("BIGINT"))])

    return read


def test_every_kind_of_element(read):
    script = read(
        """CREATE TEMPORARY TABLE IF NOT EXISTS `my table` (
          id BIGINT COMMENT 'it''s; the key',  -- a comment; with a semicolon
          tags MAP<STRING, ROW<x INT, y DECIMAL(10, 2)>>,
          twice AS COALESCE(id, 0) * 2,
          ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
          dt STRING,
          WATERMARK FOR ts AS ts - INTERVAL '5' SECOND,
          CONSTRAINT pk PRIMARY KEY (id) NOT ENFORCED
        ) COMMENT 'all' PARTITIONED BY (dt) WITH ('path' = '${folder}/a\\b', 'k' = '1', 'k' = '2');
        """
        + T
        + INSERT,
        folder="/o'clock",
    )
    found = script.tables[0]
    assert str(found.path) == "my table"
    assert [column.name for column in found.stored] == ["id", "tags", "ts", "dt"]
    assert (found.columns[0].comment, found.columns[0].type.nullable) == ("it's; the key", False)
    assert isinstance(found.columns[2], ComputedColumn)
    assert (found.metadata[0].key, found.metadata[0].is_virtual) == ("timestamp", True)
    assert (found.primary_key, found.partition_keys, found.watermark.column) == (("id",), ("dt",), "ts")
    assert found.options == {"path": "/o'clock/a\\b", "k": "2"}
    assert found.options.key_locations["path"].line == 9


def test_a_file_as_windows_saves_it(read):
    script = read("\ufeff" + (T + INSERT).replace("\n", "\r\n").rstrip(";\r\n"))
    assert script.inserts[0].location.line == 2


@pytest.mark.parametrize(
    ("rules", "options", "key", "names"),
    [
        ("", {"x": "new", "y": "old"}, ("a",), ["a", "c", "d"]),
        ("(EXCLUDING ALL)", {"x": "new"}, (), ["a", "d"]),
        ("(EXCLUDING CONSTRAINTS OVERWRITING OPTIONS)", {"x": "new", "y": "old"}, (), ["a", "c", "d"]),
    ],
)
def test_like(read, rules, options, key, names):
    base = "CREATE TABLE base (a INT PRIMARY KEY NOT ENFORCED, c AS a + 1) WITH ('x' = 'old', 'y' = 'old');"
    found = read(f"{base} CREATE TABLE u (d INT) WITH ('x' = 'new') LIKE base {rules};" + T + INSERT).tables[
        1
    ]
    assert (found.options, found.primary_key, [each.name for each in found.columns]) == (options, key, names)


@pytest.mark.parametrize("start", ["EXECUTE STATEMENT SET BEGIN", "BEGIN STATEMENT SET;"])
def test_statement_sets(read, start):
    assert len(read(f"{T}{start} {INSERT} {INSERT} END; {INSERT}").inserts) == 3


def test_the_clauses_of_insert(read):
    [insert] = read(
        "CREATE TABLE t (a INT, b STRING) PARTITIONED BY (b) WITH ('connector' = 'print');"
        "INSERT OVERWRITE t /*+ OPTIONS('k' = 'v') */ PARTITION (b = 'x') (a) (SELECT 1) "
        "ON CONFLICT DO NOTHING"
    ).inserts
    assert (insert.overwrites, insert.hints, insert.column_names) == (True, {"k": "v"}, ("a",))
    assert (insert.partition["b"].name, insert.on_conflict) == ("x", "NOTHING")


def test_create_table_as(read):
    script = read("CREATE TABLE u WITH ('connector' = 'print') AS SELECT COUNT(*) AS n FROM t")
    assert [column.name for column in script.inserts[0].table.columns] == ["n"]


def test_a_query_sees_the_names_and_settings_of_its_time(read):
    script = read(
        f"""{T} SET 'table.exec.state.ttl' = '2 min'; SET pipeline.name = orders; {INSERT}
        RESET 'table.exec.state.ttl'; SET 'execution.checkpointing.interval' = '3s';
        CREATE DATABASE other; USE other; CREATE VIEW t AS SELECT 1;
        INSERT INTO default_database.t SELECT 1, 'x';"""
    )
    first, second = (insert.query for insert in script.inserts)
    assert (first.config.state_ttl, second.config.state_ttl) == (120, 0)
    assert first.scope.find(["t"], None) is script.tables[0]
    assert isinstance(second.scope.find(["t"], None), View)
    assert (script.name, script.settings.interval_ms) == ("orders", 3000)


def test_settings_without_effect_are_named(read):
    script = read(f"SET 'state.backend' = 'rocksdb'; SET 'table.exec.state.tll' = '1h'; {T}{INSERT}")
    assert [(each.code, each.fix) for each in script.findings] == [
        ("inapplicable-option", "Remove it."),
        ("unknown-option", 'Did you mean "table.exec.state.ttl"?'),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CREATE TABLE u (a INT, ^PRIMARY KEY (a))", "NOT ENFORCED"),
        ("CREATE TABLE u (a INT, ^PRIMARY KEY (b) NOT ENFORCED)", 'cannot name "b"'),
        ("CREATE TABLE u (a INT, ^a STRING)", "twice"),
        ("CREATE TABLE u (a ^INTEGRAL)", "INTEGRAL"),
        ("CREATE TABLE u (a INT, ^WATERMARK FOR ts AS ts)", 'cannot name "ts"'),
        ("CREATE TABLE u (a INT) WITH ('k' = ^1)", "CREATE TABLE name"),
        ("CREATE TABLE u (a INT) WITH ('k' = ^'v)", ""),
        ("CREATE TABLE ^t (a INT)", "exists already"),
        ("CREATE TABLE ^nowhere.u (a INT)", "no database"),
        ("CREATE TABLE u (^a INT) LIKE t", "already"),
        ("INSERT INTO ^tt SELECT 1", 'Did you mean "t"?'),
        ("DROP VIEW ^t", "to drop"),
        ("^SELECT * FROM t", "print"),
        ("^CREATE FUNCTION f AS 'a.B'", "Java"),
        ("^BEGIN STATEMENT SET", "never ends"),
        ("SET ^'table.sql-dialect' = 'hive'", "can only be"),
        ("SET ^'table.exec.state.ttl' = 'long'", "unit"),
        ("CREATE CATALOG c WITH (^'type' = 'hive')", "iceberg"),
    ],
)
def test_errors_point_at_their_cause(read, text, words):
    with pytest.raises(JobError) as raised:
        read(T + INSERT + text.replace("^", ""))
    assert words in str(raised.value)
    assert (raised.value.location.line, raised.value.location.column) == (3, text.index("^") + 1)
