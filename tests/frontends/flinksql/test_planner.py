"""What the planner refuses, and what it makes of keys, hints and clocks."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rowtide.core.errors import JobError
from rowtide.frontends import load_job
from tests.frontends.flinksql.replay import folded, run_in_parts, run_script

FOLDER = Path(__file__).with_name("queries")
TABLES = (FOLDER / "tables.sql").read_text()
VARIABLES = {"case_dir": str(FOLDER)}
PRINTED = "CREATE TABLE sink WITH ('connector' = 'print') AS"
TUMBLE = "TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND))"


@pytest.fixture
def script(tmp_path):
    def write(*statements):
        (tmp_path / "job.sql").write_text(TABLES + ";\n".join(statements) + ";")
        return tmp_path / "job.sql"

    return write


def steps(job):
    return {each.plugin_name: each.plugin for each in job.operators}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT ^kk FROM ev", 'There is no column "kk"'),
        ("SELECT ^k FROM ev, other", 'more than one column "k"'),
        ("SELECT k FROM ^eve", 'no table or view "eve"'),
        ("SELECT ^v, COUNT(*) AS n FROM ev GROUP BY k", '"v" is neither grouped by nor aggregated'),
        ("SELECT ^who.age FROM docs GROUP BY id", '"who" is neither grouped by nor aggregated'),
        ("SELECT SUM(^MAX(v)) AS s FROM ev", "An aggregate stands within another"),
        ("SELECT ^SUM(k) AS s FROM ev", "SUM takes a number"),
        ("SELECT k FROM ev WHERE ^v", "needs a boolean"),
        ("SELECT k FROM ev WHERE ^COUNT(*) > 1", "COUNT is an aggregate"),
        ("SELECT k FROM ev ORDER BY ^v", "sorted only by a time attribute"),
        ("SELECT k FROM ev UNION ALL ^SELECT k, w FROM other", "have 1 and 2 columns"),
        ("SELECT k FROM ev UNION ALL ^SELECT w FROM other", "no one type for STRING and BIGINT"),
        ("SELECT ^LEAD(v) OVER (ORDER BY ts) AS l FROM ev", "cannot look ahead"),
        ("SELECT SUM(v) OVER (ORDER BY ^v) AS s FROM ev", "order of one time attribute"),
        ("SELECT ROW_NUMBER() OVER (ORDER BY ^v) AS n FROM ev", "order of one time attribute"),
        ("SELECT * FROM (SELECT ^RANK() OVER (ORDER BY v) AS n FROM ev) WHERE n < 3", "no top-N by RANK"),
        (
            "SELECT ^SUM(v) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS s FROM ev",
            "ends at",
        ),
        (
            "SELECT * FROM TABLE(TUMBLE(TABLE items, DESCRIPTOR(^id), INTERVAL '1' DAY))",
            "needs a time attribute",
        ),
        ("SELECT * FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), ^INTERVAL '1' MONTH))", "months or years"),
        ("SELECT * FROM TABLE(^HOP(TABLE ev, DESCRIPTOR(ts), INTERVAL '1' DAY))", "not the arguments of HOP"),
        (
            "SELECT 1 AS n FROM ev GROUP BY TUMBLE(^ts + INTERVAL '1' DAY, INTERVAL '1' DAY)",
            "needs a time attribute",
        ),
        ("SELECT v FROM ev, ^LATERAL TABLE(split(k))", "no table function SPLIT"),
        ("SELECT v FROM ev, ^UNNEST(k)", "takes an array or a map"),
        ("SELECT v FROM ev JOIN other FOR SYSTEM_TIME AS OF ^ev.ts AS o ON ev.k = o.k", "has no versions"),
        ("SELECT v FROM ev JOIN items FOR SYSTEM_TIME AS OF ^ev.v AS i ON v = id", "not a time attribute"),
        ("SELECT /*+ ^LATE_ROWS('other') */ k FROM ev", 'Late rows have no column "w"'),
        ("SELECT /*+ ^LATE_ROWS('ev') */ k FROM ev", "no window, OVER or deduplication"),
        ("SELECT /*+ STATE_TTL(^'eve' = '1h') */ k FROM ev GROUP BY k", "which this query does not read"),
    ],
)
def test_what_cannot_run_is_refused_at_its_line_and_column(script, query, message):
    with pytest.raises(JobError, match=message) as refused:
        load_job(script(f"{PRINTED}\n{query.replace('^', '')}"), VARIABLES)
    location = refused.value.location
    assert (location.line, location.column) == (TABLES.count("\n") + 2, query.index("^") + 1)
    assert refused.value.fix


@pytest.mark.parametrize(
    ("insert", "message"),
    [
        ("SELECT k, v, v FROM ev", "gives 3 columns, and sink takes 2: k, n"),
        ("SELECT k, w FROM other", 'column "n" is INT, but the query gives BIGINT'),
        ("(k, m) SELECT k, v FROM ev", '"m" is not a column of sink'),
        ("(n) SELECT v FROM ev", '"k" is NOT NULL, and gets no value'),
        ("SELECT k, MAX(v) FROM ev GROUP BY k", "sink takes only inserts"),
        ("SELECT k, id FROM items", "sink takes only inserts"),
        ("SELECT ev.k, v FROM ev LEFT JOIN other ON ev.k = other.k", "sink takes only inserts"),
    ],
)
def test_a_query_has_to_fit_its_sink(script, tmp_path, insert, message):
    sink = f"""CREATE TABLE sink (k STRING NOT NULL, n INT)
        WITH ('connector' = 'filesystem', 'path' = '{tmp_path}/out', 'format' = 'csv')"""
    with pytest.raises(JobError, match=message):
        load_job(script(sink, f"INSERT INTO sink {insert}"), VARIABLES)


def test_columns_match_by_position_and_unlisted_ones_are_null(script, tmp_path):
    sink = "CREATE TABLE sink (a DOUBLE, b STRING, c BIGINT) WITH ('connector' = 'print')"
    path = script(
        sink,
        "INSERT INTO sink (c, a) SELECT v, v FROM ev WHERE v = 14",
        "INSERT INTO sink VALUES (1, 'x', NULL)",
    )
    assert folded(run_script(path, tmp_path, VARIABLES)[0]) == ["+I[1.0, x, null]", "+I[14.0, null, 14]"]


class TestKeyedSinks:
    @pytest.fixture
    def into(self, script, tmp_path):
        def write(query, setting="SET 'pipeline.name' = 'keyed'"):
            sink = f"""CREATE TABLE sink (k STRING, n BIGINT, PRIMARY KEY (k) NOT ENFORCED)
                WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:{tmp_path}/out.db', 'table-name' = 'out')"""
            return script(setting, sink, f"INSERT INTO sink {query}")

        return write

    def written(self, path):
        run_in_parts(path, path.parent, VARIABLES, reads=3)
        with closing(sqlite3.connect(path.with_name("out.db"))) as database:
            return dict(database.execute("SELECT k, n FROM out"))

    @pytest.mark.parametrize(
        "query",
        [
            "SELECT k, COUNT(*) FROM items WHERE k IS NOT NULL GROUP BY k",
            "SELECT 'all', COUNT(*) FROM items",
            "SELECT a.k, n FROM (SELECT DISTINCT k FROM ev) AS a "
            "JOIN (SELECT k, MAX(id) AS n FROM items GROUP BY k) USING (k)",
            "SELECT k, id FROM items WHERE k > '' QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY id) = 1",
        ],
    )
    def test_the_querys_own_key_needs_no_state_and_no_warning(self, into, query):
        job = load_job(into(query), VARIABLES)
        assert "Materialize" not in steps(job)
        assert not job.findings

    def test_a_joins_rows_replace_each_other_in_order(self, into):
        counts = "SELECT k, COUNT(*) AS n FROM items GROUP BY k"
        keys = "SELECT DISTINCT k FROM ev WHERE k > ''"
        query = f"SELECT a.k, n FROM ({keys}) AS a LEFT JOIN ({counts}) AS b ON a.k = b.k"
        assert self.written(into(query)) == {"a": 2, "b": 1, "c": 1}

    @pytest.mark.parametrize(
        ("clause", "expected"),
        [("", 6), ("ON CONFLICT DO DEDUPLICATE", 6), ("ON CONFLICT DO NOTHING", 2)],
    )
    def test_another_key_falls_back_on_the_rows_that_stand(self, into, clause, expected):
        path = into(f"SELECT k, id FROM items WHERE k IS NOT NULL {clause}")
        assert [each.code for each in load_job(path, VARIABLES).findings] == ["primary-key"] * (not clause)
        assert self.written(path) == {"a": expected, "b": 1, "c": 7, "d": 4}

    def test_another_key_is_refused_if_the_script_asks_for_that(self, into):
        path = into("SELECT k, id FROM items", "SET 'table.exec.sink.require-on-conflict' = 'true'")
        with pytest.raises(JobError, match=r"The key of sink is \(k\), and the query's is \(items.id\)"):
            load_job(path, VARIABLES)


@pytest.mark.parametrize("size", [1, 100])
def test_late_rows_are_counted_and_go_to_their_own_table(tmp_path, size):
    (tmp_path / "ev.csv").write_text(
        "".join(f"a,{n},2024-01-01 00:00:{n:02}\n" for n in (1, 12, 2, 16, 3, 13, 4))
    )
    (tmp_path / "job.sql").write_text(f"""{TABLES}
        CREATE TABLE late (v INT, k STRING) WITH ('connector' = 'print');
        {PRINTED} SELECT /*+ LATE_ROWS('late') */ SUM(v) AS s
        FROM {TUMBLE} GROUP BY window_start, window_end;""")
    lines, last = run_script(tmp_path / "job.sql", tmp_path, {"case_dir": str(tmp_path)}, size=size)
    assert folded(lines) == ["+I[3, a]", "+I[3]", "+I[4, a]", "+I[41]"]
    assert sum(each.counts["late"] for each in last.operators.values()) == 2


def test_windows_by_processing_time_lose_no_row(script, tmp_path):
    windows = TUMBLE.replace("(ts)", "(pt)").replace("'10'", "'0.005'")
    path = script(f"{PRINTED} SELECT COUNT(*) AS n FROM {windows} GROUP BY window_start, window_end")
    assert sum(int(line[3:-1]) for line in run_in_parts(path, tmp_path, VARIABLES)) == 14


def test_a_time_to_live_comes_from_the_setting_or_a_hint(script):
    query = """SELECT /*+ STATE_TTL('o' = '2 min') */ v, n FROM ev JOIN (
        SELECT /*+ STATE_TTL('other' = '3s') */ k, COUNT(*) AS n FROM other GROUP BY k) AS o ON ev.k = o.k"""
    planned = steps(load_job(script("SET 'table.exec.state.ttl' = '1 h'", f"{PRINTED} {query}"), VARIABLES))
    assert (planned["GroupAggregate"].ttl, planned["RegularJoin"].ttls) == (3000, (3_600_000, 120_000))


def test_state_holds_only_the_rows_and_columns_that_are_needed(script, tmp_path):
    path = script(f"{PRINTED} SELECT v FROM ev, other WHERE ev.k = other.k AND w = 700 AND v > 10")
    planned = steps(load_job(path, VARIABLES))
    assert [each.names for each in planned["RegularJoin"].inputs] == [["ev.k", "ev.v"], ["other.k"]]
    assert "EventClock" not in planned
    [saved] = run_script(path, tmp_path, VARIABLES)[1].operators.values()
    assert saved.counts["rows"] <= 4


def test_views_that_double_at_each_level_are_refused_quickly(script):
    views = (f"CREATE VIEW v{n + 1} AS SELECT * FROM v{n} UNION ALL SELECT * FROM v{n}" for n in range(40))
    path = script("CREATE VIEW v0 AS SELECT id FROM docs", *views, f"{PRINTED} SELECT * FROM v40")
    with pytest.raises(JobError, match="more than 500 times"):
        load_job(path, VARIABLES)


@pytest.mark.parametrize(
    "query", ["SELECT /*+ BROADCAST(ev) */ k FROM ev", "SELECT k FROM ev /*+ OPTION('a' = 'b') */"]
)
def test_a_hint_without_effect_is_noted(script, query):
    [finding] = load_job(script(f"{PRINTED} {query}"), VARIABLES).findings
    assert "has no effect here" in finding.message
