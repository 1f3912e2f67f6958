"""A script that is edited while its job is stopped resumes with its state, or is told why it cannot."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from rowtide.core.errors import StateError
from tests.frontends.flinksql.replay import folded, run_script

TABLES = """
CREATE TABLE ev (k STRING, v INT, w INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
WITH ('connector' = 'filesystem', 'path' = '${folder}/ev.json', 'format' = 'json');
"""
TOTALS = "SELECT k, SUM(v) AS s FROM ev GROUP BY k"
WINDOWS = """SELECT k, SUM(v) AS s FROM TABLE(TUMBLE(TABLE ev, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY k, window_start, window_end"""
PAIRS = "SELECT a.v, b.v AS later FROM ev AS a JOIN ev AS b ON a.v + 2 = b.v"
WITH_NOTE = {"w INT,": "note INT, w INT,"}


@pytest.fixture
def edited(tmp_path):
    """Reads two rows, makes the edits, and reads the two others. Gives what each run printed."""
    rows = [{"k": "a", "v": n, "w": 10 * n, "ts": f"2024-01-01 00:00:0{n}"} for n in (1, 2, 3, 4)]
    rows[2]["note"] = 7
    (tmp_path / "ev.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def run(query, edits):
        script, printed = f"{TABLES} CREATE TABLE sink WITH ('connector' = 'print') AS {query};", []
        for reads in (2, -1):
            (tmp_path / "job.sql").write_text(script)
            variables = {"folder": str(tmp_path)}
            printed.append(run_script(tmp_path / "job.sql", tmp_path, variables, size=1, reads=reads)[0])
            for old, new in edits.items():
                assert old in script or reads < 0
                script = script.replace(old, new)
        return printed

    return run


def test_a_new_nullable_column_can_be_aggregated_from_where_the_job_stood(edited):
    _, after = edited(TOTALS, WITH_NOTE | {"AS s": "AS s, MAX(note) AS m, COUNT(note) AS n"})
    assert after == ["-U[a, 3, null, 0]", "+U[a, 6, 7, 1]", "-U[a, 6, 7, 1]", "+U[a, 10, 7, 1]"]


def test_a_new_nullable_column_is_null_in_the_rows_that_a_join_holds(edited):
    _, after = edited(PAIRS, WITH_NOTE | {"AS later": "AS later, a.note, b.note AS other"})
    assert after == ["+I[1, 3, null, 7]", "+I[2, 4, null, null]"]


def test_another_insert_starts_from_there_and_leaves_the_first_its_state(edited, caplog):
    new = (
        "CREATE TABLE counts WITH ('connector' = 'print') AS SELECT COUNT(*) AS n FROM ev; CREATE TABLE sink"
    )
    before, after = edited(WINDOWS, {"CREATE TABLE sink": new})
    assert folded(before + after) == ["+I[2]", "+I[a, 10]"]
    assert "gets only what is read from now on" in caplog.text


@pytest.mark.parametrize(
    "edits",
    [
        {"INTERVAL '1' SECOND": "INTERVAL '3' SECOND"},
        {
            "SELECT k, SUM(v) AS s": "SELECT e.k AS name, sum(e.v)  +  0 AS total",
            "SECOND))\n": "SECOND)) AS e ",
        },
    ],
    ids=["a longer delay", "other names and a later calculation"],
)
def test_harmless_edits_resume(edited, edits):
    assert edited(WINDOWS, edits) == [[], ["+I[a, 10]"]]


@pytest.mark.parametrize(
    ("query", "edits", "named"),
    [
        (TOTALS, {"GROUP BY k": "GROUP BY k, w"}, "its key was ev.k, and is now ev.k, ev.w"),
        (TOTALS, {"SUM(v)": "SUM(w)"}, r"it has not kept SUM\(ev.w\) of the earlier rows"),
        (TOTALS, {"AS s": "AS s, COUNT(*) AS n"}, r"it has not kept COUNT\(\*\)"),
        (TOTALS, {"v INT": "v BIGINT"}, "the column ev.v was INT, and is now BIGINT"),
        (TOTALS, {"GROUP BY": "WHERE w > 0 GROUP BY"}, "is now table ev; filter ev.w > 0"),
        (
            TOTALS,
            {TOTALS: "SELECT k, v AS s FROM ev"},
            "no longer has the step INSERT INTO sink/GroupAggregate",
        ),
        (WINDOWS, {"'10'": "'20'"}, r"its window was TUMBLE\(.*10000.*, and is now TUMBLE\(.*20000"),
        (PAIRS, {"AS later": "AS later, a.w"}, "it has not kept ev.w"),
        (PAIRS, {" JOIN": " LEFT JOIN"}, "its kind was INNER, and is now LEFT"),
    ],
)
def test_an_edit_that_cannot_resume_is_named(edited, query, edits, named):
    with pytest.raises(StateError, match=named) as refused:
        edited(query, edits)
    assert (refused.value.code, refused.value.location.file[-7:]) == ("schema-compatibility", "job.sql")


def test_the_strings_of_a_query_stay_out_of_its_state(edited, tmp_path):
    edited(
        "SELECT COUNT(*) AS n FROM ev WHERE k <> 'pepper' GROUP BY MD5(k || 'pepper')",
        {},
    )
    stored = [each for each in (tmp_path / "job").rglob("*") if each.is_file()]
    assert stored
    assert not any(b"pepper" in each.read_bytes() for each in stored)


def test_a_new_nullable_column_reaches_the_tables_that_the_job_writes(edited, tmp_path):
    columns = "k STRING PRIMARY KEY NOT ENFORCED, s INT"
    sinks = f"""
        CREATE TABLE db ({columns})
        WITH ('connector' = 'jdbc', 'url' = 'jdbc:sqlite:{tmp_path}/out.db', 'table-name' = 'out');
        CREATE TABLE lake ({columns}) WITH ('connector' = 'iceberg', 'catalog-name' = 'lake',
            'catalog-type' = 'hadoop', 'warehouse' = '{tmp_path}/lake', 'catalog-database' = 'db');
        INSERT INTO db {TOTALS}; INSERT INTO lake {TOTALS}"""
    edited(f"{TOTALS}; {sinks}", WITH_NOTE | {"AS s": "AS s, MAX(note) AS m", "s INT": "s INT, m INT"})
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        assert database.execute("SELECT k, s, m FROM out").fetchall() == [("a", 10, 7)]
    metadata = max((tmp_path / "lake/db/lake/metadata").glob("v*.metadata.json"))
    assert StaticTable.from_metadata(str(metadata)).scan().to_arrow().to_pylist() == [
        {"k": "a", "s": 10, "m": 7}
    ]


def test_a_new_column_of_a_changelog_is_warned_of(tmp_path, caplog):
    folder = Path(__file__).with_name("queries")
    tables = (folder / "tables.sql").read_text()
    for declared, selected, reads in (
        (tables.replace(", price DECIMAL(6, 2)", ""), "", 1),
        (tables, ", MAX(price) AS p", -1),
    ):
        query = f"SELECT COUNT(*) AS n{selected} FROM items"
        (tmp_path / "job.sql").write_text(
            f"{declared} CREATE TABLE sink WITH ('connector' = 'print') AS {query};"
        )
        run_script(tmp_path / "job.sql", tmp_path, {"case_dir": str(folder)}, size=1, reads=reads)
    assert "takes items.price to be NULL in all earlier rows" in caplog.text
