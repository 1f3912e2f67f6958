from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date, datetime
from threading import current_thread

import pyarrow as pa
import pytest

from rowtide.connectors.dws import DwsSink
from rowtide.connectors.dws.dialect import DwsDialect
from rowtide.core.errors import DataError, JobError, RowtideError, SetupError, Severity
from rowtide.core.events import SchemaChange
from rowtide.core.sink import EpochLimits
from rowtide.core.tables import Column, Table, TableId
from rowtide.testing import Ability, SinkSuite
from rowtide.testing.sink_job import SinkJob
from tests.databases.writing.behaviour import WriterBehaviour
from tests.databases.writing.harness import COLUMNS, ITEMS, changes
from tests.samples.suites import SinkSample
from tests.servers.postgres import ADMIN_PASSWORD

MODES = pytest.mark.parametrize("mode", ["UPSERT", "COPY MODE"])
NOWHERE = "jdbc:postgresql://127.0.0.1:9/warehouse"


def login(url):
    return {"url": url, "username": "postgres", "password": ADMIN_PASSWORD}


def sink(url, **options):
    return DwsSink(DwsSink.options_model.parse(login(url) | options, "DWS"))


@pytest.fixture
def job():
    with ExitStack() as cleanup:
        yield lambda target, **options: SinkJob(lambda: sink(target.url, **options), cleanup)


def with_columns(*columns, key=("id",)):
    numbered = (Column(n, name, kind, **more) for n, (name, kind, more) in enumerate(columns, 1))
    return replace(ITEMS, columns=tuple(numbered), primary_key=key)


def types(target, table="shop.items"):
    listed = f"SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '{table}'::regclass"
    return [declared for (declared,) in target.sql(f"{listed} AND attnum > 0 ORDER BY attnum")]


class TestWriter(WriterBehaviour):
    @pytest.fixture
    def connect(self, dws):
        return sink(dws.url).connect

    @pytest.fixture
    def sql(self, dws):
        return dws.sql


class TestSuite(SinkSample, SinkSuite):
    plugin = DwsSink
    abilities = tuple(Ability)
    sample = "dws"

    @pytest.fixture(params=["UPSERT", "COPY"])
    def options(self, request, dws):
        return login(dws.url) | {"schema": "public", "write_mode": request.param}

    @pytest.fixture
    def read(self, dws):
        def rows():
            found = dws.sql("SELECT * FROM items") if dws.sql("SELECT to_regclass('items')")[0][0] else []
            return [dict(zip(("id", "name", "added"), row, strict=False)) for row in found]

        return rows


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("shop", "orders")),
        ({"schema": "ods_#{source_db_name}", "table": "#{source_table_name}_rt"}, ("ods_shop", "orders_rt")),
        ({"schema": "Merged", "table": "#{source_schema_name}_${table_name}"}, ("merged", "sales_orders")),
        ({"sink.case-sensitive": True}, ("Shop", "Orders")),
    ],
)
def test_naming_rules(options, expected):
    assert (
        sink(NOWHERE, **options).target_name(Table(TableId("Shop", "Sales", "Orders"), COLUMNS)) == expected
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schema": "#{source_db}"}, 'Did you mean "source_db_name"'),
        ({"schema": "#{source_schema_name}"}, "gives no name"),
        ({"sink.buffer-flush.max-rows": 0}, "greater than or equal to 1"),
        ({"sink.buffer-flush.max-rows": 10_000_001}, "less than or equal to 10000000"),
        ({"sink.buffer-flush.interval": 0}, "greater than or equal to 1"),
        ({"sink.buffer-flush.interval": 1001}, "less than or equal to 1000"),
        ({"write_mode": "MERGE"}, "'UPSERT' or 'COPY'"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(JobError, match=words):
        sink(NOWHERE, **options).accept(ITEMS)


def test_two_tables_cannot_share_a_target():
    both = sink(NOWHERE)
    both.accept(Table(TableId("shop", "a", "t"), COLUMNS))
    with pytest.raises(JobError, match=r"shop\.a\.t and shop\.b\.t would both"):
        both.accept(Table(TableId("shop", "b", "t"), COLUMNS))


@MODES
def test_the_limits_size_statements_and_epochs(job, dws, mode):
    limits = {
        "sink.buffer-flush.max-rows": 2,
        "sink.buffer-flush.interval": 7,
        "sink.buffer-flush.max-size": 9,
    }
    assert sink(NOWHERE, **limits).epoch_limits() == EpochLimits(7, 9)
    job(dws, write_mode=mode, **limits).start(ITEMS).epoch(
        changes(ITEMS, *(("+I", n, "", "") for n in range(5)))
    )
    assert sum("ON CONFLICT" in each for each in dws.statements) == 3
    assert sum(each.startswith("COPY") for each in dws.statements) == (0 if mode == "UPSERT" else 3)


@MODES
@pytest.mark.parametrize("is_sensitive", [True, False])
def test_a_key_with_capitals(job, dws, mode, is_sensitive):
    table = with_columns(("OrderId", pa.int32(), {}), ("Plan", pa.string(), {}), key=("OrderId",))
    running = job(dws, write_mode=mode, **{"sink.case-sensitive": is_sensitive}).start(table)
    running.epoch(changes(table, ("+I", 1, "a"), ("+I", 2, "b")))
    running.epoch(changes(table, ("-U", 1, "a"), ("+U", 1, "c"), ("-D", 2, "b")))
    names = '"OrderId", "Plan"' if is_sensitive else "orderid, plan"
    assert dws.sql(f"SELECT {names} FROM shop.items") == [(1, "c")]


@pytest.mark.parametrize(
    ("key", "layout", "declared"),
    [
        (("id",), ("HASH", ["id"], "row"), ["bigint", "uuid", "bytea"]),
        (("u", "raw"), ("HASH", ["u"], "row"), ["integer", "character varying(36)", "bytea"]),
        (("raw",), ("REPLICATION", [], "row"), ["integer", "uuid", "bytea"]),
        ((), ("ROUNDROBIN", [], "row"), ["integer", "uuid", "bytea"]),
    ],
)
def test_distribution(job, dws, key, layout, declared):
    columns = ("id", pa.int32(), {}), ("u", pa.string(), {"postgres_type": "uuid"}), ("raw", pa.binary(), {})
    table, row = with_columns(*columns, key=key), (1, "00000000-0000-0000-0000-00000000000a", b"\0")
    running = job(dws, write_mode="COPY").start(table)
    running.epoch(changes(table, ("+I", *row)))
    assert (dws.layout("shop.items"), types(dws)) == (layout, declared)
    running.epoch(changes(table, ("-D", *row)))
    assert dws.sql("SELECT * FROM shop.items") == []


@pytest.mark.parametrize("orientation", ["column", "hstore"])
def test_column_tables(job, dws, orientation):
    table = with_columns(
        ("id", pa.int64(), {}), ("on", pa.bool_(), {}), ("ip", pa.string(), {"postgres_type": "inet"})
    )
    job(dws, orientation=orientation).start(table).epoch(changes(table, ("+I", 1, True, "::1")))
    assert dws.layout("shop.items") == ("HASH", ["id"], "column")
    assert dws.sql("SELECT * FROM shop.items") == [(1, 1, "::1")]
    unfit = replace(
        with_columns(("id", pa.int64(), {}), ("raw", pa.binary(), {})), id=TableId("shop", None, "u")
    )
    [plan] = sink(dws.url, orientation=orientation).plan_targets([unfit])
    assert "which column tables lack" in plan.problem.message


@pytest.mark.parametrize(
    ("storage", "take_turns"), [("column", True), ("column, enable_hstore_opt = on", False), ("row", False)]
)
def test_writers_take_turns_at_a_column_table_that_exists(job, dws, storage, take_turns, monkeypatch):
    checked = sink(dws.url, schema="public", writers=2)
    with closing(checked.connect()) as dialect:
        dialect.execute(
            f"CREATE TABLE items (id int PRIMARY KEY, a text, b text) WITH (orientation = {storage})"
        )
    checked.accept(ITEMS)
    assert [finding.code for finding in checked.advise(connect=True)] == ["column-table"] * take_turns

    threads, insert = set(), DwsDialect.insert
    monkeypatch.setattr(DwsDialect, "insert", lambda *given: threads.add(current_thread()) or insert(*given))
    rows = changes(ITEMS, *(("+I", n, "", "") for n in range(1000)))
    job(dws, schema="public", writers=2).start(ITEMS).epoch(rows)
    assert (threads == {current_thread()}) == take_turns
    assert dws.sql("SELECT count(*) FROM items") == [(1000,)]


def test_equal_rows_that_stay_keep_their_values(job, dws):
    columns = {"raw": pa.binary(), "f": pa.float64(), "on": pa.bool_(), "all": pa.list_(pa.string())}
    json = ("doc", pa.string(), {"postgres_type": "json"})
    bag = with_columns(("a", pa.string(), {}), *((*each, {}) for each in columns.items()), json, key=())
    rest = (b"\\\0", 0.1 + 0.2, True, ["\t", None], '{"a":  1}')
    running = job(dws).start(bag)
    running.epoch(changes(bag, *[("+I", None, *rest), ("+I", "-", *rest)] * 3))
    running.epoch(changes(bag, ("-D", None, *rest), *[("-D", "-", *rest)] * 4))
    dws.sql(f"ALTER DATABASE {dws.name} SET extra_float_digits = 3")
    assert dws.sql('SELECT a, raw, f, "on", "all", doc::text FROM shop.items') == [(None, *rest)] * 2


def test_lengths_count_bytes(job, dws):
    table = with_columns(("id", pa.int32(), {}), ("a", pa.string(), {"length": 2}))
    wider = with_columns(("id", pa.int64(), {}), ("a", pa.string(), {"length": 3}))
    running = job(dws).start(table)
    running.epoch(
        changes(table, ("+I", 1, "潮🌊")), SchemaChange(wider, table), changes(wider, ("+I", 2**40, "潮汐潮"))
    )
    assert types(dws) == ["bigint", "character varying(12)"]
    assert dws.sql("SELECT a FROM shop.items ORDER BY id") == [("潮🌊",), ("潮汐潮",)]

    dws.sql("CREATE TABLE items (id int PRIMARY KEY, a varchar(5))")
    with pytest.raises(DataError, match=r'key id=1: the value of "a" .* longer than 5 bytes'):
        job(dws, schema="public").start(table).epoch(changes(table, ("+I", 1, "潮汐")))


def test_a_hash_column_cannot_change_its_type(job, dws):
    table, wider = (with_columns(("id", pa.decimal128(digits, 0), {})) for digits in (5, 9))
    with pytest.raises(DataError, match="distributed by"):
        job(dws).start(table).epoch(SchemaChange(wider, table))


@pytest.mark.parametrize("before", [(), ("id",)])
def test_a_table_cannot_change_its_key(job, dws, before):
    table = replace(ITEMS, primary_key=before)
    with pytest.raises(DataError, match=r"key of shop\.items has to change"):
        job(dws).start(table).epoch(SchemaChange(replace(ITEMS, primary_key=("a",)), table))


@MODES
def test_ora_mode(job, new_dws, mode, caplog):
    dws = new_dws(mode="ORA")
    required = {"nullable": False}
    table = with_columns(
        ("id", pa.string(), required), ("a", pa.string(), required), ("day", pa.date32(), {})
    )
    running = job(dws, write_mode=mode).start(table)
    running.epoch(changes(table, ("+I", "k", "", date(2024, 2, 29))))
    assert dws.sql("SELECT * FROM shop.items") == [("k", None, datetime(2024, 2, 29))]
    assert 'empty strings of "a" as NULL' in caplog.text
    with pytest.raises(DataError, match="empty string, which a database in ORA mode"):
        running.epoch(changes(table, ("+I", "", "a", None)))
    assert [finding.code for finding in sink(dws.url).advise(connect=True)] == ["ora-mode"]


def test_a_bag_in_ora_mode(job, new_dws):
    dws, bag = new_dws(mode="ORA"), replace(ITEMS, primary_key=())
    job(dws).start(bag).epoch(changes(bag, *[("+I", 1, "", "x")] * 3, ("-D", 1, "", "x")))
    assert dws.sql("SELECT * FROM shop.items") == [(1, None, "x")] * 2


def test_the_idle_timeout(job, dws):
    running = job(dws, write_mode="COPY").start(ITEMS)
    running.epoch(changes(ITEMS, ("+I", 1, "a", "b")))
    assert dws.let_ten_minutes_pass()
    running.epoch(changes(ITEMS, ("+I", 2, "a", "b")))
    assert dws.sql("SELECT count(*) FROM shop.items") == [(2,)]


def test_a_login_that_needs_sha256_is_explained(new_dws):
    with pytest.raises(SetupError, match="password_encryption_type to 1"):
        sink(new_dws(sha256_only=True).url).connect()


def test_postgres_gets_none_of_this(job, postgres):
    table = with_columns(("id", pa.int32(), {}), ("a", pa.string(), {"length": 2}))
    job(postgres).start(table).epoch(changes(table, ("+I", 1, "潮汐")))
    assert types(postgres) == ["integer", "character varying(2)"]
    [finding] = sink(postgres.url, orientation="column").advise(connect=True)
    assert "only row tables" in finding.message


def test_check_compares_existing_tables(dws):
    dws.sql("CREATE TABLE items (id int PRIMARY KEY, a date)")
    checked = sink(dws.url, schema="public")
    checked.accept(ITEMS)
    [finding] = checked.advise(connect=True)
    assert "a string" in finding.message and "a date" in finding.message


@pytest.mark.parametrize("options", [{}, {"schema": "public", "orientation": "column"}])
def test_the_trial_leaves_nothing_behind(new_dws, options):
    dws = new_dws(mode="ORA")
    objects = "SELECT (SELECT count(*) FROM pg_tables WHERE schemaname !~ '^pg_'), count(*) FROM pg_namespace"
    before = dws.sql(f"{objects} WHERE nspname !~ '^pg_'")
    assert [finding.severity for finding in sink(dws.url, **options).trial()] == [Severity.NOTE] * 5
    assert dws.sql(f"{objects} WHERE nspname !~ '^pg_'") == before


def test_a_trial_names_the_step_that_fails(dws):
    dws.sql(f"ALTER DATABASE {dws.name} SET default_transaction_read_only = on")
    [finding] = sink(dws.url, schema="public").trial()
    assert finding.severity is Severity.ERROR and "could not create" in finding.message


REFUSED = [
    "SELECT to_regclass('t')",
    "SELECT 1 AS plan",
    "BEGIN; SAVEPOINT s; COMMIT",
    "TRUNCATE t",
    "DROP TABLE IF EXISTS u",
    "SELECT textin(int2vectorout(indkey)) FROM pg_index",
    "SELECT CAST(ROW(id, a) AS text) FROM t",
    "SELECT row_number() OVER () FROM t",
    "SELECT id::text FROM t",
    "SELECT 1 FROM t LIMIT 1",
    "INSERT INTO t SELECT * FROM unnest(CAST('{1}' AS int[]), CAST('{a}' AS text[])) ON CONFLICT DO NOTHING",
    "DELETE FROM t WHERE id = ANY ('{1}')",
    "SET LOCAL enable_hashjoin = off",
    "UPDATE t SET a = s.a FROM t s",
    "CREATE TEMPORARY TABLE u (a int) ON COMMIT DROP",
    "CREATE TABLE u (a int PRIMARY KEY, b int) DISTRIBUTE BY HASH (b)",
    "CREATE TABLE u (a uuid) DISTRIBUTE BY HASH (a)",
    "CREATE TABLE u (a boolean) WITH (orientation = column)",
    "ALTER TABLE t ALTER id TYPE bigint",
    "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET id = EXCLUDED.id",
    "INSERT INTO t VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET a = EXCLUDED.a",
    "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET a = (SELECT 'a')",
    "WITH s AS (SELECT 1) INSERT INTO t SELECT * FROM s ON CONFLICT (id) DO NOTHING",
    "INSERT INTO t VALUES (1, '潮')",
]


@MODES
def test_large_batches_take_none_of_postgresqls_short_cuts(job, dws, mode):
    running = job(dws, write_mode=mode).start(ITEMS)
    running.epoch(changes(ITEMS, *(("+I", n, "a", None) for n in range(1200))))
    running.epoch(changes(ITEMS, *(("+U" if n % 2 else "-D", n, "b", None) for n in range(1200))))
    assert dws.sql("SELECT a, count(*) FROM shop.items GROUP BY 1") == [("b", 600)]
    with closing(sink(dws.url).connect()) as dialect, pytest.raises(RowtideError, match="not supported"):
        dialect.execute("COPY shop.items FROM STDIN (FORMAT binary)")


def test_the_proxy_refuses_what_dws_would_or_might(dws):
    with closing(sink(dws.url).connect()) as dialect:
        dialect.execute("CREATE TABLE t (id int PRIMARY KEY, a varchar(2)) DISTRIBUTE BY HASH (id)")
        for statement in REFUSED:
            with pytest.raises(RowtideError):
                dialect.execute(statement)
    for statement in REFUSED:
        if not any(words in statement for words in ("DISTRIBUTE", "orientation", "(1), (1)")):
            dws.sql("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, a varchar(2))")
            dws.sql(statement)  # PostgreSQL by itself takes it
