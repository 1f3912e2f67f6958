"""Queries whose rows are easily got wrong. Each gives the same in one batch, and row by row with restarts."""

import json

import pytest

from rowtide.core.errors import JobError, StateError
from rowtide.frontends import load_job
from tests.frontends.flinksql.replay import folded, run_in_parts, run_script

TABLES = """
CREATE TABLE t (
  k STRING, v INT, ts AS TO_TIMESTAMP_LTZ(v * 1000, 3), pt AS PROCTIME(), WATERMARK FOR ts AS ts
) WITH ('connector' = 'filesystem', 'path' = '${dir}/t.csv', 'format' = 'csv');
CREATE TABLE log (k STRING, v INT)
  WITH ('connector' = 'filesystem', 'path' = '${dir}/log.json', 'format' = 'debezium-json');
CREATE TABLE upserts (id INT, k STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'upsert-kafka', 'topic' = 'in', 'properties.bootstrap.servers' = '127.0.0.1:9092',
  'key.format' = 'json', 'value.format' = 'json'
);
CREATE VIEW windows AS SELECT v, pt, window_start, window_end
  FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND);
"""
LOG = [("c", "a", 1), ("c", "a", 2), ("c", "b", 3), ("c", "a", 4), ("d", "a", 4)]
UPSERT_KAFKA = "'connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json'"
DEBEZIUM_KAFKA = "'connector' = 'kafka', 'format' = 'debezium-json'"


@pytest.fixture
def script(tmp_path):
    def write(statements):
        events = [{"op": op, "after" if op == "c" else "before": {"k": k, "v": v}} for op, k, v in LOG]
        (tmp_path / "log.json").write_text("\n".join(map(json.dumps, events)))
        (tmp_path / "t.csv").write_text("a,1\nb,3\na,2\na,7\nc,8\n")
        (tmp_path / "job.sql").write_text(TABLES.replace("${dir}", str(tmp_path)) + statements)
        return tmp_path / "job.sql"

    return write


def printing(query):
    return f"CREATE TABLE printed WITH ('connector' = 'print') AS {query};"


def latest(table, order, count):
    ranked = f"SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY {order}) AS n FROM {table}"
    return f"SELECT k, v FROM ({ranked}) WHERE n <= {count}"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (latest("t", "pt DESC", 2), "a, 2 | a, 7 | b, 3 | c, 8"),
        (latest("log", "PROCTIME() DESC", 1), "a, 2 | b, 3"),
        (
            "SELECT v FROM windows "
            "QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY pt DESC) = 1",
            "2 | 8",
        ),
        ("SELECT v FROM t LEFT JOIN (SELECT NULL AS n) ON COALESCE(n, k) = 'c' WHERE v > 3", "7 | 8"),
        ("SELECT v FROM t ORDER BY pt DESC LIMIT 2", "7 | 8"),
        ("SELECT v FROM t ORDER BY v OFFSET 1 ROW FETCH NEXT 2 ROWS ONLY", "2 | 3"),
        ("SELECT v FROM t ORDER BY v DESC FETCH FIRST ROW ONLY", "8"),
        ("SELECT v FROM t WHERE v IN (SELECT * FROM (SELECT v FROM log))", "1 | 2 | 3"),
        ("SELECT v FROM t WHERE v = (SELECT MAX(v) FROM log WHERE log.k = t.k)", "2 | 3"),
        ("SELECT v, (SELECT COUNT(*) + 1 FROM log WHERE k = t.k) AS n FROM t WHERE v > 3", "7, 3 | 8, 1"),
        ("SELECT v, (SELECT k FROM log WHERE t.v = v) AS k FROM t WHERE v IN (3, 7)", "3, b | 7, null"),
        ("SELECT COUNT(*) FILTER (WHERE ts < CURRENT_WATERMARK(ts)) AS late FROM t", "1"),
        (
            "SELECT ts < CURRENT_WATERMARK(ts) AS late FROM t GROUP BY ts < CURRENT_WATERMARK(ts)",
            "false | null | true",
        ),
        ("SELECT r.a FROM (SELECT CAST(ROW(k) AS ROW<a STRING>) AS r FROM log) x GROUP BY x.r.`a`", "a | b"),
        ("SELECT 1 AS a UNION ALL SELECT 1 UNION SELECT 2 UNION SELECT 2 UNION ALL SELECT 2", "1 | 2 | 2"),
    ],
)
def test_rows(script, tmp_path, query, expected):
    path, expected = script(printing(query)), [f"+I[{row}]" for row in expected.split(" | ")]
    assert folded(run_script(path, tmp_path / "whole")[0]) == expected
    assert folded(run_in_parts(path, tmp_path / "parts")) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("x'41' AS a, 65 AS b", "[65], 65"),
        (r"U&'\0041' AS a, '\0041' AS b", r"A, \0041"),
        ("v NOT IN (1) IS NULL AS a, NOT v IN (1) IS NULL AS b", "false, true"),
    ],
)
def test_expressions_that_look_alike_are_worked_out_apart(script, tmp_path, values, expected):
    path = script(printing(f"SELECT {values} FROM t WHERE v = 1"))
    assert run_script(path, tmp_path / "state")[0] == [f"+I[{expected}]"]


def test_a_union_of_windows_is_aggregated_as_windows(script, tmp_path):
    union = "SELECT * FROM windows UNION ALL SELECT * FROM windows WHERE v > 2"
    path = script(printing(f"SELECT SUM(v) AS total FROM ({union}) GROUP BY window_start, window_end"))
    assert run_script(path, tmp_path / "state", size=1)[0] == ["+I[9]", "+I[30]"]


def test_a_long_chain_of_conditions(script, tmp_path):
    path = script(printing("SELECT v FROM t WHERE " + " AND ".join(f"v <> {n}" for n in range(2, 1100))))
    assert run_script(path, tmp_path / "state")[0] == ["+I[1]"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT DISTINCT ON (k) k, v FROM t", "no DISTINCT ON"),
        ("SELECT * EXCEPT (pt) FROM t", "no list of exceptions"),
        ("SELECT SUM(v) OVER (ORDER BY ts ROWS 1 PRECEDING EXCLUDE CURRENT ROW) FROM t", "cannot EXCLUDE"),
        ("SELECT 1 FROM t JOIN UNNEST(ARRAY[1]) x(v) USING (v)", "by their names"),
        ("SELECT (SELECT MAX(v) FROM log WHERE log.v < t.v) FROM t", "only by ="),
        ("SELECT (SELECT MAX(v) FROM log WHERE log.kk = t.k) FROM t", 'no column "log.kk"'),
    ],
)
def test_what_would_be_ignored_is_refused(script, query, message):
    with pytest.raises(JobError, match=message) as refused:
        load_job(script(printing(query)), {})
    assert refused.value.location.line == TABLES.count("\n") + 1


def operators_before(script, key, connector, query):
    path = script(f"""
        SET 'table.exec.sink.upsert-materialize' = 'NONE';
        CREATE TABLE target (id INT, k STRING, PRIMARY KEY ({key}) NOT ENFORCED)
          WITH ({connector}, 'topic' = 'out', 'properties.bootstrap.servers' = '127.0.0.1:9092');
        INSERT INTO target {query};
    """)
    return {type(each.plugin).__name__ for each in load_job(path, {}).operators}


@pytest.mark.parametrize(("key", "needs_old_rows"), [("id", False), ("id, k", True), ("k", True)])
def test_upserts_get_their_old_rows_unless_the_target_has_their_key(script, key, needs_old_rows):
    assert (
        "Normalize" in operators_before(script, key, UPSERT_KAFKA, "SELECT * FROM upserts")
    ) == needs_old_rows


@pytest.mark.parametrize(
    ("connector", "query"),
    [
        (
            UPSERT_KAFKA,
            "SELECT u.id, t.k FROM upserts u LEFT JOIN t ON u.k = t.k UNION ALL SELECT v, k FROM t",
        ),
        (DEBEZIUM_KAFKA, "SELECT u.id, w.k FROM upserts u JOIN upserts w ON w.id = CHAR_LENGTH(u.k)"),
    ],
)
def test_a_keyed_target_never_gets_a_delete_after_the_insert_that_replaces_it(script, connector, query):
    assert "Pair" in operators_before(script, "id", connector, query)


def test_a_table_whose_rows_are_held_cannot_change_its_key(script, tmp_path):
    path = script(printing(latest("log", "v", 1)))
    run_script(path, tmp_path / "state", size=1, reads=2)
    path.write_text(
        path.read_text().replace("log (k STRING, v INT", "log (k STRING, v INT PRIMARY KEY NOT ENFORCED")
    )
    with pytest.raises(StateError, match=r"key was none, and is now log\.v"):
        run_script(path, tmp_path / "state", size=1)


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize("table", ["latest", "replaced"])
def test_a_window_keeps_the_row_that_stood_when_it_ended(script, tmp_path, table, size):
    """The row (a, 2) is replaced only after its window has ended, by (a, 7)."""
    path = script(f"""
        SET 'table.exec.source.cdc-events-duplicate' = 'true';
        CREATE TABLE replaced (
          PRIMARY KEY (k) NOT ENFORCED, ts AS TO_TIMESTAMP_LTZ(v * 1000, 3), WATERMARK FOR ts AS ts
        ) LIKE log;
        CREATE VIEW latest AS SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1;
        CREATE TABLE printed WITH ('connector' = 'print') AS SELECT SUM(v) AS total
          FROM TUMBLE(TABLE {table}, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY window_start, window_end;
    """)
    rows = [("a", 1), ("a", 2), ("b", 3), ("c", 8), ("a", 7)]
    (tmp_path / "t.csv").write_text("a,1\na,2\na,0\nb,3\nc,8\na,7\n")
    events = (json.dumps({"op": "c", "after": {"k": k, "v": v}}) for k, v in rows)
    (tmp_path / "log.json").write_text("\n".join(events))
    assert run_script(path, tmp_path / "state", size=size)[0] == ["+I[5]", "+I[15]"]
