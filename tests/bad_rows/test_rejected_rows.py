"""Rows that a database rejects when the epoch is already stored."""

import json

import pytest

from rowtide.core.errors import DataError
from rowtide.databases.sqlite.writing.dialect import SqliteDialect
from rowtide.runtime.checkpoint_log import CheckpointLog
from rowtide.runtime.store import open_store
from tests import forks
from tests.bad_rows.jobs import CrashError, crash, letters, run, set_aside
from tests.connectors.jdbc.sink.writing import into_postgres
from tests.databases.writing.harness import ITEMS, PlainSink, changes
from tests.servers.mysql import CDC_PASSWORD, CDC_USER

CREATE = (
    "CREATE TABLE items (id integer PRIMARY KEY, a varchar(3) CHECK (a IN ('ok', 'new')), b text NOT NULL)"
)
BAD = {7: ("no", ""), 8: ("ok", None), 650: ("too long", ""), 1199: ("no", "")}
FIRST = changes(ITEMS, *(("+I", key, *BAD.get(key, ("ok", ""))) for key in range(1200)))
BAD_INSERTS = [("+I", key, *values) for key, values in BAD.items()]
GOOD_KEYS = [(key,) for key in range(1200) if key not in BAD]


def test_the_option_applies_to_the_epoch_that_failed_without_it(store, target):
    target.sql(CREATE)
    later = changes(
        ITEMS,
        *[("-U", 1, "ok", ""), ("+U", 1, "no", "")],
        *[("-U", 7, "no", ""), ("+U", 7, "new", "")],
        *[("-U", 2, "ok", ""), ("+U", 2000, "no", "")],
        ("-D", 8, "ok", None),
    )
    with pytest.raises(DataError, match=r"shop.items, key id=\d+: .* The row has .*a = '(no|too long)'"):
        run(store, target.sink(), FIRST, later, limit=0)
    assert not target.sql("SELECT * FROM items")

    progress = run(store, target.sink(), FIRST, later)
    assert target.sql("SELECT id FROM items ORDER BY id") == sorted({*GOOD_KEYS, (7,)} - {(1,), (2,)})
    assert set_aside(store) == [("+U", 1, "no", ""), *BAD_INSERTS, ("+U", 2000, "no", "")]
    assert (progress.rows_written, progress.set_aside_by_table.total()) == (5, 6)


def test_writers_side_by_side(store, postgres):
    target = into_postgres(postgres)
    target.sql(CREATE)
    run(store, PlainSink(target.sink().connect, writers=3), FIRST)
    assert (target.sql("SELECT id FROM items ORDER BY id"), set_aside(store)) == (GOOD_KEYS, BAD_INSERTS)


def test_a_server_without_savepoints(store, sqlite, monkeypatch):
    monkeypatch.setattr(SqliteDialect, "has_savepoints", False)
    sqlite.sql(CREATE)
    run(store, sqlite.sink(), FIRST)
    assert (sqlite.sql("SELECT id FROM items ORDER BY id"), set_aside(store)) == (GOOD_KEYS, BAD_INSERTS)


def test_a_dead_letter_stays_out_of_the_target_after_a_crash(store, sqlite):
    """Though the table would take it by then, and the option is gone."""
    sqlite.sql(CREATE)
    commit = SqliteDialect.commit

    def commit_or_crash(dialect):
        return crash() if CheckpointLog(store).latest().set_aside.rejected else commit(dialect)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(CrashError):
        patch.setattr(SqliteDialect, "commit", commit_or_crash)
        run(store, sqlite.sink(), FIRST)
    sqlite.sql("DROP TABLE items")
    sqlite.sql("CREATE TABLE items (id integer PRIMARY KEY, a text, b text)")
    run(store, sqlite.sink(), FIRST, limit=0)
    assert (sqlite.sql("SELECT id FROM items ORDER BY id"), set_aside(store)) == (GOOD_KEYS, BAD_INSERTS)


def test_a_commit_that_passes_the_limit_sets_nothing_aside(store, sqlite):
    sqlite.sql(CREATE)
    with pytest.raises(DataError, match="more bad rows than its limit of 3"):
        run(store, sqlite.sink(), FIRST, limit=3)
    assert (sqlite.sql("SELECT * FROM items"), letters(store)) == ([], [])


def test_a_letter_says_where_in_the_binlog_its_row_is(mysql, sqlite, tmp_path):
    sqlite.sql(CREATE)
    mysql.sql(
        "CREATE TABLE items (id int PRIMARY KEY, a text, b text); INSERT INTO items VALUES (1, 'ok', '')"
    )
    (tmp_path / "job.conf").write_text(f"""
        env {{ job.mode = STREAMING, bad-rows.limit = 1 }}
        source {{ MySQL-CDC {{
          url = "jdbc:mysql://127.0.0.1:{mysql.server.port}/{mysql.name}"
          username = {CDC_USER}, password = "{CDC_PASSWORD}", table-names = ["{mysql.name}.items"]
        }} }}
        sink {{ Jdbc {{ url = {json.dumps(sqlite.login["url"])} }} }}""")
    for statement in "DO 0", "INSERT INTO items VALUES (2, 'ok', ''), (3, 'no', '')":
        mysql.sql(statement)
        done = forks.run("run", "job.conf", "--until-caught-up", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert sqlite.sql("SELECT id FROM items") == [(1,), (2,)]
    [letter] = letters(open_store(str(tmp_path / ".rowtide"), "job"))
    file, offset, row = (letter["position"][key] for key in ("BinlogFile", "BinlogPos", "BinlogRow"))
    [event] = mysql.sql(f"SHOW BINLOG EVENTS IN '{file}' FROM {offset} LIMIT 1")
    assert (event[2], row, letter["key"]) == ("Write_rows", 1, {"id": 3})
    assert file in json.dumps(letter["checkpoint"])
