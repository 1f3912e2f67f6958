"""What goes wrong in the statements of a SQL sink."""

import pytest

from rowtide.core.errors import DataError
from tests.end_to_end.in_process import (
    LocalJob,
    mysql_block,
    mysql_writer_block,
    postgres_block,
    postgres_writer_block,
)
from tests.pitfalls.mirror import MODE_OPTIONS, Mirror

MODES = pytest.mark.parametrize("mode", ["UPSERT", "COPY"])


@MODES
def test_reserved_words_and_odd_names_are_quoted_everywhere(mirror, mode):
    job = mirror(
        """CREATE TABLE "order" ("key" int PRIMARY KEY, "a.B%" text, "it's %s" text);"""
        """INSERT INTO "order" SELECT i, '%s', '?' FROM generate_series(1, 9) i""",
        options="snapshot.split.size = 2",
        jdbc=MODE_OPTIONS[mode],
    ).follow()
    job.follow(
        """UPDATE "order" SET "a.B%" = chr(39) || chr(92) WHERE key < 3; DELETE FROM "order" WHERE key = 9"""
    )
    job.assert_mirrored('''"key", "a.B%", "it's %s"''', "order")


@MODES
def test_the_last_change_of_a_key_wins(mirror, mode):
    job = mirror(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)",
        jdbc=MODE_OPTIONS[mode],
    ).follow()
    job.follow(
        "DELETE FROM t; INSERT INTO t VALUES (1), (2), (3); UPDATE t SET n = 2; DELETE FROM t WHERE id > 1",
        "INSERT INTO t VALUES (3, 3)",
    ).assert_holds([(1, 2), (3, 3)])


@MODES
def test_no_key_column_is_ever_set_in_a_distributed_target(tmp_path, postgres, dws, mode):
    postgres.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE k (a int, b int, PRIMARY KEY (a, b))"
    )
    sink = postgres_block(dws.url, "DWS", f"schema = public, write_mode = {mode}")
    job = Mirror(tmp_path, postgres, dws, lake=False, sink=sink)
    job.follow("INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO k VALUES (1, 1), (2, 2)")
    job.follow("UPDATE t SET n = 1; UPDATE t SET id = 3 WHERE id = 2; UPDATE k SET b = 1")
    job.assert_holds([(1, 1), (3, 1)])
    job.assert_holds([(1, 1), (2, 1)], "a, b", "k")


def test_a_key_that_changes_only_in_case_leaves_one_row(tmp_path, postgres, mysql):
    postgres.sql("CREATE TABLE t (id varchar(5) PRIMARY KEY, n int); INSERT INTO t VALUES ('a', 1), ('B', 2)")
    mysql.sql("CREATE TABLE t (id VARCHAR(5) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)")
    source = postgres_block(postgres.url, options=f'table-names = ["{postgres.name}.public.t"]')
    job = LocalJob(tmp_path, source, sink=mysql_writer_block(mysql))
    job.run()
    postgres.sql("UPDATE t SET id = 'A' WHERE id = 'a'; UPDATE t SET id = 'b' WHERE id = 'B'")
    job.run()
    assert sorted(mysql.sql("SELECT * FROM t")) == [("A", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("kind", "value", "read"),
    [("TEXT", "CONCAT('a', CHAR(0))", "s"), ("JSON", r"""'{"k": "a\\u0000"}'""", "s::jsonb ->> 'k'")],
    ids=["text", "json"],
)
def test_a_nul_stops_the_job_until_it_is_told_to_replace_it(
    tmp_path, mysql, warehouse, caplog, kind, value, read
):
    def job(options):
        source = mysql_block(mysql, options=f'table-names = ["{mysql.name}.t"]')
        return LocalJob(tmp_path, source, sink=postgres_writer_block(warehouse, options))

    mysql.sql(f"CREATE TABLE t (id INT PRIMARY KEY, s {kind}); INSERT INTO t VALUES (41, {value})")
    warehouse.sql(f"CREATE TABLE t (id int PRIMARY KEY, s {kind.replace('JSON', 'jsonb')})")
    with pytest.raises(DataError, match=r'41.*"s".*NUL'):
        job("").run()
    job("nul_policy = replace").run()
    assert warehouse.sql(f"SELECT {read} FROM t") == [("a\ufffd",)]
    assert "NUL" in caplog.text


@MODES
def test_a_commit_that_loses_a_deadlock_is_repeated(mirror, mode, caplog):
    setup = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)"
    job = mirror(setup, lake=False, jdbc=MODE_OPTIONS[mode], env="job.retry.interval.seconds = 0").follow()
    job.target.sql(  # in a real one, timing would choose the victim
        "CREATE SEQUENCE tries; CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN IF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;"
        "CREATE TRIGGER lose AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION lose()"
    )
    job.follow("DELETE FROM t WHERE id = 1; UPDATE t SET n = 1").assert_holds([(2, 1)])
    assert "deadlock_detected" in caplog.text
