"""What PostgreSQL's log leaves out of a row."""

import psycopg
import pytest

from rowtide.core.errors import JobError, RowtideError
from tests.pitfalls.mirror import LARGE_TEXT, MODE_OPTIONS

LARGE_COLUMNS = "CREATE TABLE t (id int PRIMARY KEY, n int, big text, doc jsonb, blob bytea, list text[])"


def large_row(key):
    return (
        f"INSERT INTO t SELECT {key}, 0, x, to_jsonb(x), convert_to(x, 'UTF8'), ARRAY[x, NULL] "
        f"FROM {LARGE_TEXT} large (x)"
    )


def assert_whole(job):
    job.assert_same_text()
    job.assert_mirrored("id, n, big, blob, list")
    assert {len(text) for text in job.in_lake()["doc"].to_pylist()} == {102_402}


@pytest.mark.parametrize(("identity", "mode"), [("DEFAULT", "UPSERT"), ("DEFAULT", "COPY"), ("FULL", "COPY")])
def test_an_untouched_large_value_is_kept_and_is_not_null(mirror, identity, mode):
    setup = f"{LARGE_COLUMNS}; ALTER TABLE t REPLICA IDENTITY {identity}; {large_row(1)}; {large_row(2)}"
    job = mirror(setup, jdbc=MODE_OPTIONS[mode]).follow()
    job.follow(
        f"{large_row(3)}; UPDATE t SET n = 1", "UPDATE t SET big = NULL WHERE id = 2; UPDATE t SET n = 2"
    )
    assert_whole(job)


@pytest.mark.parametrize("mode", ["UPSERT", "COPY"])
def test_a_new_key_takes_the_row_with_its_large_value(mirror, mode):
    rows = f"{large_row(1)}; {large_row(5)}; {large_row(6)}; UPDATE t SET big = big || id"
    job = mirror(f"{LARGE_COLUMNS}; {rows}", jdbc=MODE_OPTIONS[mode]).follow()
    swap = (
        "UPDATE t SET id = 7 WHERE id = 5; UPDATE t SET id = 5 WHERE id = 6; UPDATE t SET id = 6 WHERE id = 7"
    )
    assert_whole(job.follow("UPDATE t SET id = 2 WHERE id = 1", swap))
    job.assert_holds([(2,), (5,), (6,)], "id")


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY NOTHING",
        "CREATE TABLE t (id int, n int)",
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int)",
        "CREATE TABLE t (id int NOT NULL, n int); CREATE UNIQUE INDEX i ON t (id);"
        "ALTER TABLE t REPLICA IDENTITY USING INDEX i; DROP INDEX i",
    ],
    ids=["nothing", "no key", "deferrable key", "dropped index"],
)
def test_a_table_without_identity_is_refused_and_can_still_be_updated(mirror, postgres, setup):
    job = mirror(f"{setup}; INSERT INTO t VALUES (1, 0)")
    with pytest.raises(RowtideError) as refusal:
        job.run()
    assert "public.t" in str(refusal.value).replace('"', "")
    assert "REPLICA IDENTITY" in refusal.value.fix
    assert postgres.sql("UPDATE t SET n = 1 RETURNING n") == [(1,)]
    postgres.sql("CREATE PUBLICATION careless FOR TABLE t")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        postgres.sql("UPDATE t SET n = 2")


def test_a_delete_that_holds_only_its_key_passes_filters_and_required_columns(mirror):
    job = mirror(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL);"
        "INSERT INTO t VALUES (1, 5), (2, 5), (3, 5), (4, 0)",
        transform='Sql { query = "SELECT id, n FROM t WHERE n > 0" }',
    ).follow()
    job.follow("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 5 - n WHERE id > 2")
    job.assert_holds([(2, 5), (4, 5)])


def test_a_generated_column_is_the_same_in_copied_and_streamed_rows(mirror, caplog):
    columns = "id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED, n int"
    job = mirror(f"CREATE TABLE t ({columns}); INSERT INTO t (id, n) VALUES (1, 1)").follow()
    job.follow("INSERT INTO t (id, n) VALUES (2, 2)")
    job.assert_holds([(1, 1), (2, 2)])
    assert job.target.sql("SELECT * FROM t ORDER BY id") == [(1, 1), (2, 2)]
    assert job.in_lake().column_names == ["id", "n"]
    assert "generated" in caplog.text.lower()


def test_equal_rows_of_a_table_without_a_key_are_counted(mirror):
    job = mirror(
        "CREATE TABLE t (id int, n float8); ALTER TABLE t REPLICA IDENTITY FULL;"
        "INSERT INTO t SELECT 1, n FROM unnest('{0,-0,NaN,NULL}'::float8[]) n, generate_series(1, 3)"
    ).follow()
    one = "ctid = (SELECT min(ctid) FROM t WHERE {})".format
    job.follow(
        f"DELETE FROM t WHERE {one('n IS NULL')}",
        f"UPDATE t SET id = 2 WHERE {one('n::text = $$-0$$')}",
        f"DELETE FROM t WHERE {one('n > 0')}",
    ).assert_mirrored()
    job.run(fresh=True)
    job.assert_mirrored()
    job.follow("ALTER TABLE t ADD c int DEFAULT 7", "DELETE FROM t WHERE id = 2").assert_mirrored("id, n, c")


def test_the_history_of_a_table_without_a_key_is_not_doubled_by_a_second_copy(mirror):
    setup = "CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (1)"
    job = mirror(setup, transform="RowKindExtractor {}").follow()
    with pytest.raises(RowtideError, match="copied again"):
        job.follow("ALTER TABLE t ADD c int DEFAULT 7")
    job.assert_holds([(1,), (1,)], "id")


def test_a_job_that_needs_whole_rows_is_refused_before_it_makes_a_slot(mirror):
    job = mirror("CREATE TABLE t (id int PRIMARY KEY, n int)", transform="RowKindExtractor {}")
    with pytest.raises(JobError, match=r'ALTER TABLE "public"\."t" REPLICA IDENTITY FULL'):
        job.run()
    slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    assert job.source.sql(f"{slots} UNION ALL SELECT pubname FROM pg_publication") == []
