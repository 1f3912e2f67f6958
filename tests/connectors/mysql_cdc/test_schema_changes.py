"""Tables come, go and change. Each statement here is read only after the table has moved on again."""

import logging

import pytest

from rowtide.core.errors import DataError, SetupError
from rowtide.core.events import SchemaChange, Truncate

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10), (2, 20)"


@pytest.fixture
def reading(every_mysql, tap):
    every_mysql.sql(TABLE)
    return tap(every_mysql).catch_up()


def test_rows_are_decoded_with_the_schema_of_their_moment(reading):
    reading.database.sql(
        "INSERT INTO t VALUES (3, 30); ALTER TABLE t ADD c INT FIRST; INSERT INTO t VALUES (7, 4, 40);"
        "ALTER TABLE t CHANGE n m BIGINT; INSERT INTO t VALUES (8, 5, 1 << 40); ALTER TABLE t DROP c;"
        "INSERT INTO t VALUES (6, 60); ALTER TABLE t ADD c TEXT; ALTER TABLE t ADD INDEX (m)"
    )
    assert reading.catch_up().changelog()[2:] == [
        ("+I", 3, 30),
        ("+I", 7, 4, 40),
        ("+I", 8, 5, 1 << 40),
        ("+I", 6, 60),
    ]
    assert [[(c.id, c.name) for c in change.table.columns] for change in reading.of_type(SchemaChange)] == [
        [(3, "c"), (1, "id"), (2, "n")],
        [(3, "c"), (1, "id"), (2, "m")],
        [(1, "id"), (2, "m")],
        [(1, "id"), (2, "m"), (4, "c")],
    ]
    assert reading.copies() == ["first"]


def test_old_rows_get_the_default_of_a_new_column(reading):
    reading.database.sql("ALTER TABLE t ADD c INT NOT NULL DEFAULT 7; UPDATE t SET c = 8 WHERE id = 2")
    assert reading.catch_up().rows() == [(1, 10, 7), (2, 20, 8)]
    assert reading.copies() == ["first", "backfill"]


def test_truncate_comes_between_the_right_rows(reading):
    reading.database.sql("INSERT INTO t VALUES (3, 0); TRUNCATE t; INSERT INTO t VALUES (1, 0)")
    assert reading.catch_up().rows() == [(1, 0)]
    assert len(reading.of_type(Truncate)) == 1


def test_tables_that_are_created_later_join(reading, new_database):
    other = new_database(reading.database.server)
    other.sql(
        "CREATE TABLE model (id INT PRIMARY KEY); CREATE TABLE moved LIKE model; INSERT INTO moved VALUES (4)"
    )
    reading.database.sql(
        "CREATE TABLE plain (id INT PRIMARY KEY); INSERT INTO plain VALUES (1); UPDATE plain SET id = 2;"
        "CREATE TABLE selected (PRIMARY KEY (id)) SELECT * FROM t; CREATE TABLE IF NOT EXISTS alike LIKE t;"
        f"INSERT INTO alike VALUES (3, 3); CREATE TABLE modelled LIKE {other.name}.model;"
        f"INSERT INTO modelled VALUES (5); RENAME TABLE {other.name}.moved TO moved; "
        "INSERT INTO moved VALUES (6)"
    )
    reading.catch_up()
    for name in ("plain", "selected", "alike", "modelled", "moved"):
        reading.assert_mirrors(name)
    assert reading.changelog("plain") == [("+I", 1), ("-U", 1), ("+U", 2)]


def test_a_dropped_table_stays_until_it_is_made_again(reading):
    reading.database.sql("DROP TABLE t")
    assert reading.catch_up().rows() == [(1, 10), (2, 20)]
    reading.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, n DATE); INSERT INTO t VALUES (3, NULL)")
    assert reading.catch_up().rows() == [(3, None)]
    assert [column.id for column in reading.mirrors["t"].table.columns] == [1, 3]


@pytest.mark.parametrize(
    ("shadow", "old", "creation"),
    [("_t_gho", "_t_del", "LIKE t"), ("_t_new", "_t_old", "(id INT PRIMARY KEY, n INT)")],
    ids=["gh-ost", "pt-online-schema-change"],
)
def test_an_online_schema_change(shadow, old, creation, reading):
    reading.database.sql(
        f"CREATE TABLE {shadow} {creation}; ALTER TABLE {shadow} ADD c INT DEFAULT 7 AFTER id"
    )
    reading.catch_up()
    reading.database.sql(
        f"INSERT INTO {shadow} (id, n) SELECT * FROM t; RENAME TABLE t TO {old}, {shadow} TO t;"
        f"INSERT INTO t VALUES (3, 8, 30); DROP TABLE {old}"
    )
    assert reading.catch_up().rows() == [(1, 7, 10), (2, 7, 20), (3, 8, 30)]
    assert list(reading.mirrors) == ["t"]
    assert reading.copies() == ["first", "backfill"]


def test_two_tables_swap_names(reading):
    reading.database.sql("CREATE TABLE u (id INT PRIMARY KEY, s TEXT); INSERT INTO u VALUES (9, 'x')")
    reading.database.sql("RENAME TABLE t TO spare, u TO t, spare TO u; INSERT INTO t VALUES (8, 'y')")
    reading.catch_up().assert_mirrors("t")
    reading.assert_mirrors("u")
    assert reading.copies() == ["first", "resync"]


def test_rows_that_go_with_a_partition(every_mysql, tap):
    every_mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id) "
        "(PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN MAXVALUE); "
        "INSERT INTO t VALUES (1), (11)"
    )
    reading = tap(every_mysql).catch_up()
    every_mysql.sql("ALTER TABLE t DROP PARTITION a")
    assert reading.catch_up().rows() == [(11,)]


def test_a_change_that_was_kept_out_of_the_log_is_noticed(reading, caplog):
    reading.database.sql("SET sql_log_bin = 0; ALTER TABLE t ADD c INT DEFAULT 5 FIRST")
    reading.database.sql("INSERT INTO t VALUES (6, 3, 30)")
    reading.catch_up().assert_mirrors()
    assert "described and copied afresh" in caplog.text


def test_a_table_that_is_added_to_the_job_is_copied_alone(mysql, tap):
    mysql.sql(f"{TABLE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (5, 5)")
    reading = tap(mysql, {"table-pattern": None, "table-names": [f"{mysql.name}.t"]}).catch_up()
    mysql.sql("UPDATE u SET n = 6; UPDATE t SET n = 0")
    reading.options["table-names"].append(f"{mysql.name}.u")
    assert reading.catch_up().changelog("u") == [("+I", 5, 6)]
    reading.assert_mirrors()
    assert reading.copies() == ["first"]


def test_a_table_that_is_taken_out_of_the_job_is_left_alone_until_it_is_put_back(mysql, tap):
    mysql.sql(f"{TABLE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (5, 5)")
    reading = tap(mysql).catch_up()
    mysql.sql("UPDATE u SET id = 6; ALTER TABLE u ADD m INT; UPDATE t SET n = 0")
    reading.options = {"table-pattern": rf"{mysql.name}\.t"}
    assert reading.catch_up().rows("u") == [(5, 5)]
    reading.assert_mirrors()
    reading.options = {}
    reading.catch_up().assert_mirrors("u")
    assert (reading.copies(), reading.copies("u")) == (["first"], ["first", "resync"])


def test_cascades_are_warned_of(mysql, tap, caplog):
    mysql.sql(
        f"{TABLE}; CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) "
        "REFERENCES t (id) ON DELETE CASCADE)"
    )
    with caplog.at_level(logging.WARNING):
        tap(mysql).catch_up()
    assert f"Table {mysql.name}.child has the foreign key" in caplog.text
    assert "ON DELETE CASCADE" in caplog.text


def test_labels_that_the_catalog_cannot_show_are_settled_at_their_first_use(every_mysql, tap):
    every_mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a', '😀', '?'), s SET('why?', '🎉'))")
    reading = tap(every_mysql).catch_up()
    every_mysql.sql("INSERT INTO t VALUES (1, 1, 1), (2, 2, 3), (3, 3, 0)")
    assert reading.catch_up().rows() == [(1, "a", "why?"), (2, "😀", "why?,🎉"), (3, "?", "")]


def test_a_label_that_cannot_be_settled_stops_the_job_until_a_row_holds_it(mysql, tap):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a', '😀'))")
    reading = tap(mysql).catch_up()
    mysql.sql("INSERT INTO t VALUES (1, 2); DELETE FROM t")
    with pytest.raises(DataError, match="Store the label in one row"):
        reading.catch_up()
    mysql.sql("INSERT INTO t VALUES (2, 2)")
    assert reading.catch_up().changelog() == [("+I", 1, "😀"), ("-D", 1, "😀"), ("+I", 2, "😀")]


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE u (id INT NOT NULL); INSERT INTO u VALUES (1); ALTER TABLE u ADD PRIMARY KEY (id)",
        "CREATE TABLE spare SELECT * FROM t; DROP TABLE spare",
        "ALTER TABLE t DROP PRIMARY KEY; DELETE FROM t LIMIT 1; ALTER TABLE t ADD PRIMARY KEY (n, id)",
    ],
)
def test_a_table_that_lacks_a_key_only_for_a_while(script, mysql, tap):
    mysql.sql(TABLE)
    reading = tap(mysql).catch_up()
    mysql.sql(script)
    reading.catch_up()
    assert all(event.table.primary_key for event in reading.events)
    for (name,) in mysql.sql("SHOW TABLES"):
        reading.assert_mirrors(name)


@pytest.mark.parametrize("when", ["before the run", "during the run"])
def test_adding_a_key_is_a_way_forward(when, mysql, tap):
    reading = tap(mysql).catch_up() if when == "during the run" else tap(mysql)
    mysql.sql("CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (1)")
    with pytest.raises(SetupError, match="has no primary key"):
        reading.open()
        reading.state = reading.reader.state()
        reading.catch_up()
    mysql.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    assert reading.catch_up().rows() == [(1,)]


def test_views_and_sequences_that_a_pattern_matches_are_passed_over(mysql_servers, new_database, tap):
    database = new_database(mysql_servers("mariadb"))
    database.sql(f"{TABLE}; CREATE SEQUENCE s NOCACHE; CREATE VIEW v AS SELECT 1")
    reading = tap(database).catch_up()
    database.sql("DO NEXTVAL(s); RENAME TABLE v TO w; INSERT INTO t VALUES (NEXTVAL(s) + 10, 0)")
    reading.catch_up().assert_mirrors()
    assert list(reading.mirrors) == ["t"]
