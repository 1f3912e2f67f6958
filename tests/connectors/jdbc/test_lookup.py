"""Look-ups give what the server's own `=` gives, key by key."""

import random
from contextlib import closing

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError, JobError
from rowtide.core.lookup import LookupSource
from tests.connectors.jdbc.reading import insert, source_of, table_of


def pairs(lookup, *columns, show="id"):
    """Each match, as the place of its key and one of its values."""
    found = lookup.find(pa.record_batch(list(columns), names=[str(n) for n in range(len(columns))]))
    assert list(found.key_indices) == sorted(found.key_indices)
    return sorted(zip(found.key_indices.tolist(), found.rows[show].to_pylist(), strict=True))


def look(origin, key, *columns, **options):
    with closing(source_of(origin, **{"table_path": "t"} | options).lookup(key)) as lookup:
        return pairs(lookup, *columns)


def test_many_keys_that_repeat_miss_and_match_several_rows(origin):
    chance = random.Random(1)
    rows = [(n, chance.randrange(400), chance.choice("ab")) for n in range(500)] + [(500, None, "a")]
    origin.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(5))")
    insert(origin, "t", rows)
    keys = [(chance.randrange(500), chance.choice("abc")) for _ in range(900)] + [(None, "a"), (2**40, "a")]
    expected = [
        (at, row[0]) for at, key in enumerate(keys) for row in rows if row[1:] == key and key[0] is not None
    ]
    assert look(origin, ["n", "s"], *map(list, zip(*keys, strict=True))) == expected


def test_keys_stay_text(origin):
    texts = ["it's", "\\", "%s %(a)s :keys $1 ?", '"]', "') OR 1=1 -- ", "数据 🌊", ""]
    origin.sql("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(30))")
    for number, text in enumerate(texts):
        escaped = text.replace("\\", "\\\\") if "mysql" in origin.login["url"] else text
        doubled = escaped.replace("'", "''")
        origin.sql(f"INSERT INTO t VALUES ({number}, '{doubled}')")
    assert look(origin, ["s"], [*texts, "x\0y", "%"]) == [(n, n) for n in range(len(texts))]


def test_it_sees_changes_and_keeps_to_the_query_and_the_condition(origin):
    origin.sql("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(5))")
    insert(origin, "t", [(1, "a"), (2, "b"), (3, "c")])
    source = source_of(origin, query="SELECT * FROM t WHERE id > 1", where_condition="where s NOT LIKE 'c%'")
    assert isinstance(source, LookupSource)
    with closing(source.lookup(["id"])) as lookup:
        nothing = lookup.find(pa.record_batch({"id": pa.array([], pa.int32())})).rows
        assert (len(nothing), nothing.schema) == (0, source.tables(connect=True)[0].schema)
        assert pairs(lookup, [1, 2, 3], show="s") == [(1, "b")]
        origin.sql("UPDATE t SET s = 'new'")
        assert pairs(lookup, [3, 2, 1], show="s") == [(0, "new"), (1, "new")]


TYPES = {
    "mysql": {
        "BIGINT UNSIGNED": ("18446744073709551615", "18446744073709551614"),
        "DECIMAL(30, 2)": ("1234567890123456789012345.01", "1234567890123456789012345.02"),
        "FLOAT": ("0.1", "0.2"),
        "DATE": ("'2024-02-29'", "'0001-01-01'"),
        "DATETIME(6)": ("'2024-01-02 03:04:05.000001'", "'2024-01-02 03:04:05'"),
        "TIMESTAMP(3) NULL": ("'2024-01-02 03:04:05.5'", "'2024-01-02 03:04:05'"),
        "TIME(6)": ("'-01:00:00.5'", "'800:00:00'"),
        "VARBINARY(4)": ("X'FF0027'", "X'FF002700'"),
        "ENUM('2', '1')": ("'1'", "'2'"),
        "TEXT": ("'a'", "'b'"),
        "YEAR": ("2024", "1999"),
        "BIT(9)": ("257", "1"),
    },
    "postgres": {
        "numeric(30, 2)": ("1234567890123456789012345.01", "1234567890123456789012345.02"),
        "real": ("0.1", "0.2"),
        "boolean": ("true", "false"),
        "date": ("'2024-02-29'", "'0001-01-01'"),
        "timestamp": ("'2024-01-02 03:04:05.000001'", "'2024-01-02 03:04:05'"),
        "timestamptz": ("'2024-01-02 03:04:05+08'", "'2024-01-02 03:04:05Z'"),
        "time": ("'01:00:00.5'", "'01:00'"),
        "bytea": ("'\\xff0027'", "''"),
        "char(3)": ("'a'", "'ab'"),
        "uuid": (f"'{'a' * 32}'", f"'{'b' * 32}'"),
    },
    "sqlite": {
        "DECIMAL(10, 2)": ("1.5", "2"),
        "REAL": ("0.1", "0.2"),
        "BOOLEAN": ("1", "0"),
        "DATE": ("'2024-02-29'", "'0001-01-01'"),
        "BLOB": ("X'FF0027'", "X''"),
    },
}


@pytest.mark.parametrize("database", TYPES)
def test_a_row_is_found_by_each_value_that_a_scan_gives(request, database):
    origin, types = request.getfixturevalue(f"in_{database}"), TYPES[database]
    origin.sql(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(f'c{n} {t}' for n, t in enumerate(types))})")
    for number, values in enumerate(zip(*types.values(), strict=True)):
        origin.sql(f"INSERT INTO t VALUES ({number}, {', '.join(values)})")
    source = source_of(origin, table_path="t")
    [scanned] = table_of(source).combine_chunks().to_batches()
    for name in scanned.schema.names:
        with closing(source.lookup([name])) as lookup:
            found = lookup.find(scanned.select([name]))
        assert (found.rows, list(found.key_indices)) == (scanned, [0, 1]), name


def test_text_is_compared_by_its_columns_collation(in_every_mysql):
    in_every_mysql.sql(
        "CREATE TABLE t (id INT, lax VARCHAR(5) CHARSET latin1, exact VARCHAR(5) COLLATE utf8mb4_bin, "
        "KEY (lax)); INSERT INTO t VALUES (1, 'é', 'é'), (2, '?', '?')"
    )
    keys = ["É", "数", "é"]
    assert look(in_every_mysql, ["lax"], keys) == [(0, 1), (2, 1)]
    assert look(in_every_mysql, ["exact"], keys) == [(2, 1)]


def test_flags_are_narrowed(in_mysql):
    in_mysql.sql("CREATE TABLE t (id INT, flag TINYINT(1)); INSERT INTO t VALUES (1, 1), (2, 7)")
    assert look(in_mysql, ["flag"], [False, True], int_type_narrowing=True) == [(1, 1)]
    with pytest.raises(DataError, match='"flag" is 7'):
        look(in_mysql, ["id"], [2], int_type_narrowing=True)


def test_a_lost_connection_is_made_again(in_postgres):
    in_postgres.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    with closing(
        source_of(in_postgres, table_path="t", properties={"ApplicationName": "finder"}).lookup(["id"])
    ) as lookup:
        assert pairs(lookup, [1]) == [(0, 1)]
        in_postgres.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'finder'"
        )
        assert pairs(lookup, [2, 1]) == [(1, 1)]


def test_the_cache_answers_without_the_database(in_sqlite):
    in_sqlite.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    with closing(
        source_of(in_sqlite, table_path="t", **{"lookup.cache.max-rows": 9}).lookup(["id"])
    ) as lookup:
        assert pairs(lookup, [1]) == [(0, 1)]
        in_sqlite.sql("DROP TABLE t")
        assert pairs(lookup, [1]) == [(0, 1)]


def test_refusals(in_sqlite):
    in_sqlite.sql("CREATE TABLE t (id INT, at TIMESTAMP)")
    for key, problem in {"at": "one time in many ways", "idd": 'Did you mean "id"'}.items():
        with pytest.raises(JobError, match=problem):
            look(in_sqlite, [key], [1])
    with pytest.raises(JobError, match="needs one table"):
        source_of(in_sqlite, table_list=[{"table_path": "a"}, {"table_path": "b"}]).lookup(["id"])
