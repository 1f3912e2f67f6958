import pytest

from rowtide.core.errors import SetupError
from rowtide.core.events import SchemaChange, Truncate

ROW = "UPDATE t SET id = id + 10 WHERE id = (SELECT min(id) FROM t)"
PARTITIONED = (
    "CREATE TABLE t (id int PRIMARY KEY, a text) PARTITION BY RANGE (id)",
    "CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10)",
    "CREATE TABLE p2 (a text, id int NOT NULL)",
    "ALTER TABLE t ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20)",
    "INSERT INTO t VALUES (1, 'x'), (11, 'y')",
)


def run(database, *statements):
    with database.connect() as connection:
        for statement in statements:
            connection.execute(statement)


def ids(tap):
    return {column.name: column.id for column in tap.mirrors["t"].table.columns}


@pytest.mark.parametrize(
    ("statements", "columns", "copies"),
    [
        (["ALTER TABLE t ADD c int", ROW], {"id": 1, "a": 2, "n": 3, "c": 4}, []),
        (
            ["ALTER TABLE t ADD c int NOT NULL DEFAULT 7", "ALTER TABLE t ALTER c DROP DEFAULT"],
            {"id": 1, "a": 2, "n": 3, "c": 4},
            ["backfill"],
        ),
        (
            [
                "ALTER TABLE t RENAME a TO b",
                ROW,
                "ALTER TABLE t RENAME b TO c",
                "ALTER TABLE t RENAME n TO a",
            ],
            {"id": 1, "c": 2, "a": 3},
            [],
        ),
        (["ALTER TABLE t ADD c int", ROW, "ALTER TABLE t DROP c, DROP a", ROW], {"id": 1, "n": 3}, []),
        (
            ["ALTER TABLE t DROP n, ADD n int", "UPDATE t SET n = 5 WHERE id = 1"],
            {"id": 1, "a": 2, "n": 4},
            ["backfill"],
        ),
        (
            ["ALTER TABLE t ALTER n TYPE bigint USING n * 10", ROW],
            {"id": 1, "a": 2, "n": 3},
            ["backfill"],
        ),
        (
            ["TRUNCATE t", "INSERT INTO t VALUES (5, 'z', 5)", "ALTER TABLE t ALTER n TYPE int USING -n"],
            {"id": 1, "a": 2, "n": 3},
            ["backfill"],
        ),
        (["TRUNCATE t", "INSERT INTO t VALUES (5, 'z', 5)", "VACUUM FULL t"], {"id": 1, "a": 2, "n": 3}, []),
        (
            ["ALTER TABLE t ADD c int, ADD d int", "ALTER TABLE t DROP c", ROW, "ALTER TABLE t DROP d"],
            {"id": 1, "a": 2, "n": 3},
            ["resync"],
        ),
        (
            ["DROP TABLE t", "CREATE TABLE t (b int, id int PRIMARY KEY)", "INSERT INTO t VALUES (7, 7)"],
            {"b": 4, "id": 1},
            ["resync"],
        ),
        (
            ["ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE id = 1", "ALTER TABLE u RENAME TO t"],
            {"id": 1, "a": 2, "n": 3},
            [],
        ),
        (
            ["ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)", "DELETE FROM t WHERE n = 1"],
            {"id": 1, "a": 2, "n": 3},
            ["resync"],
        ),
    ],
)
def test_ddl_is_followed_though_the_catalog_is_ahead(postgres, tap, statements, columns, copies):
    run(postgres, *statements)
    tap.catch_up().assert_mirrors()
    assert (ids(tap), tap.copies()[1:]) == (columns, copies)


def test_a_running_reader_finds_ddl_and_tables_by_polling(postgres, tap):
    tap.open().read_until(lambda: tap.reader.caught_up)
    postgres.sql(
        "ALTER TABLE t ADD c int DEFAULT 7; CREATE TABLE u AS TABLE t; ALTER TABLE u ADD PRIMARY KEY (id)"
    )
    tap.read_until(lambda: "u" in tap.mirrors and tap.rows("u") == tap.rows() != [])
    postgres.sql("ALTER TABLE u RENAME TO v; DELETE FROM v WHERE id = 1")
    tap.read_until(lambda: "v" in tap.mirrors and tap.rows("v") == [(2, "y", 2, 7)])
    assert len(tap.rows("u")) == 2


def test_a_lock_on_a_new_table_does_not_hold_up_the_others(postgres, tap):
    tap.open().read_until(lambda: tap.reader.caught_up)
    postgres.sql("CREATE TABLE u (id int PRIMARY KEY)")
    with postgres.connect() as indexing:
        indexing.execute("BEGIN; LOCK u IN SHARE MODE")
        postgres.sql("DELETE FROM t")
        tap.read_until(lambda: not tap.rows())
        tap.step()
    assert "u" in tap.catch_up().mirrors


def test_ddl_in_the_middle_of_a_copy(postgres, taps):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    postgres.sql("INSERT INTO t SELECT g, g, -g FROM generate_series(1, 30) g")
    tap = taps(postgres, {"snapshot.split.size": 3, "catalog.poll-interval.ms": 10**6}).open()
    tap.read_until(tap.changelog)
    postgres.sql("ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b")
    tap.read_until(lambda: len(tap.rows()) == 30).assert_mirrors()


def test_a_table_that_loses_its_identity_is_unpublished_and_stops_the_job(postgres, tap):
    postgres.sql("ALTER TABLE t REPLICA IDENTITY NOTHING")
    with pytest.raises(SetupError, match="REPLICA IDENTITY DEFAULT"):
        tap.catch_up()
    postgres.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t REPLICA IDENTITY FULL")
    tap.catch_up().assert_mirrors()
    assert tap.of_type(SchemaChange)[-1].table.partial_rows is None


def test_a_late_table_without_an_identity_is_left_out_until_it_has_one(postgres, tap, caplog):
    postgres.sql("CREATE TABLE u (n int); INSERT INTO u VALUES (1)")
    assert "u" not in tap.catch_up().mirrors
    assert 'ALTER TABLE "public"."u" REPLICA IDENTITY FULL' in caplog.text
    postgres.sql("UPDATE u SET n = 2; ALTER TABLE u REPLICA IDENTITY FULL")
    tap.catch_up().assert_mirrors("u")
    postgres.sql("ALTER TABLE u ADD c int DEFAULT 7")
    tap.catch_up().assert_mirrors("u")
    assert (len(tap.of_type(Truncate, "u")), tap.copies("u")) == (1, ["first", "resync"])


def test_partitions_come_and_go(postgres, taps):
    run(postgres, *PARTITIONED)
    tap = taps(postgres).catch_up()
    for statements, copies in [
        (["UPDATE t SET id = 12 WHERE id = 1", "ALTER TABLE t RENAME a TO b", "UPDATE t SET b = 'z'"], 0),
        (
            ["CREATE TABLE p3 PARTITION OF t FOR VALUES FROM (20) TO (30)", "INSERT INTO t VALUES (21, 'n')"],
            0,
        ),
        (
            [
                "CREATE TABLE p4 (LIKE t); INSERT INTO p4 VALUES (31, 'old'); "
                "ALTER TABLE t ATTACH PARTITION p4 FOR VALUES FROM (30) TO (40)"
            ],
            1,
        ),
        (["TRUNCATE p3"], 1),
        (["ALTER TABLE t DETACH PARTITION p4", "DROP TABLE p4"], 1),
        (["TRUNCATE t", "INSERT INTO t VALUES (2, 'last')"], 0),
    ]:
        before = len(tap.copies())
        run(postgres, *statements)
        tap.catch_up().assert_mirrors()
        assert len(tap.copies()) - before == copies, statements
    assert list(tap.mirrors) == ["t"]


def test_a_new_partition_without_an_identity_can_still_be_updated(postgres, taps, caplog):
    postgres.sql(
        "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); "
        "ALTER TABLE p1 REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)"
    )
    tap = taps(postgres).catch_up()
    postgres.sql("CREATE TABLE p2 PARTITION OF t DEFAULT; INSERT INTO t VALUES (2); UPDATE p2 SET n = 3")
    assert tap.catch_up().bag() == [(1,)]
    assert 'ALTER TABLE "public"."p2" REPLICA IDENTITY FULL' in caplog.text
    postgres.sql("UPDATE p2 SET n = 4; ALTER TABLE p2 REPLICA IDENTITY FULL")
    tap.catch_up().assert_mirrors()


def test_a_publication_may_send_partitions_as_their_parent(postgres, taps):
    run(postgres, *PARTITIONED, "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    tap = taps(postgres, {"publication.name": "p"}).catch_up()
    run(postgres, "UPDATE t SET a = 'z'", "TRUNCATE p1")
    tap.catch_up().assert_mirrors()


def test_a_table_without_a_key_never_retracts_values_that_the_log_did_not_give(postgres, taps):
    postgres.sql("CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (2)")
    tap = taps(postgres).catch_up()
    run(postgres, "ALTER TABLE t ALTER n TYPE int USING -n", "DELETE FROM t WHERE n = -1")
    tap.catch_up().assert_mirrors()
