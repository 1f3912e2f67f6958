from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError
from rowtide.core.tables import Column
from rowtide.databases.postgres.address import Address
from rowtide.databases.postgres.writing.dialect import PostgresDialect
from rowtide.databases.writing.settings import NulPolicy
from tests.databases.writing.behaviour import WriterBehaviour
from tests.databases.writing.harness import COLUMNS, ITEMS, PlainSink, changes
from tests.servers.postgres import ADMIN_PASSWORD


class TestPostgres(WriterBehaviour):
    @pytest.fixture
    def connect(self, postgres):
        address = Address.from_url(postgres.url, {"user": "postgres", "password": ADMIN_PASSWORD})
        return lambda: PostgresDialect.at(address)

    @pytest.fixture
    def sql(self, postgres):
        return postgres.sql

    def test_values_arrive_exactly(self, job, sql):
        cases = [
            (pa.date32(), -735_160, "0044-03-15 BC"),
            (pa.timestamp("us"), 253_402_300_800_000_001, "10000-01-01 00:00:00.000001"),
            (pa.float64(), 0.1 + 0.2, "0.30000000000000004"),
            (pa.binary(), b"\0\\\xff", "\\x005cff"),
            (pa.list_(pa.string()), ['a,"b', None, "NULL", ""], '{"a,\\"b",NULL,"NULL",""}'),
            (pa.struct({"x": pa.int8()}), {"x": 1}, '{"x": 1}'),
            (pa.duration("us"), -90_000_000_000, "-25:00:00"),
        ]
        columns = [Column(n, f"v{n}", kind) for n, (kind, _, _) in enumerate(cases, 2)]
        table = replace(ITEMS, columns=(COLUMNS[0], *columns))
        rows = changes(table, ("+I", 1, *(value for _, value, _ in cases)), ("+I", 2, *[None] * len(cases)))
        job().start(table).epoch(replace(rows, literals={"v2": pa.array([None, "infinity"])}))
        found = sql(
            f"SELECT {', '.join(f'{column.name}::text' for column in columns)} FROM items ORDER BY id"
        )
        assert found == [tuple(text for _, _, text in cases), ("infinity", *[None] * (len(cases) - 1))]

    def test_many_rows_arrive_just_as_few_do(self, job, sql):
        """A large batch in COPY mode travels in binary."""
        far = 253_402_300_800_000_001
        cases = {
            pa.bool_(): [True, False],
            pa.int8(): [-128, 127],
            pa.uint32(): [0, 2**32 - 1],
            pa.int64(): [-(2**63), 2**63 - 1],
            pa.float32(): [0.1, -0.0, float("inf")],
            pa.float64(): [0.1 + 0.2, 5e-324, float("nan")],
            pa.string(): ["", "潮\t\\N\n"],
            pa.binary(): [b"", b"\0\xff"],
            pa.date32(): [-735_160, 0, 3_000_000],
            pa.time32("ms"): [0, 86_399_999],
            pa.timestamp("s"): [-1, 2**32],
            pa.timestamp("us", "Asia/Shanghai"): [-far // 4, 1, far],
        }
        for digits, scale in ((1, 0), (4, 4), (5, 1), (12, 2), (18, 0), (18, 7), (18, 16)):
            numbers = (0, 1, -1, 10 ** (digits - 1), 10**digits - 1, -(10**digits // 7))
            cases[pa.decimal128(digits, scale)] = [Decimal(number).scaleb(-scale) for number in numbers]
        columns = [Column(n, f"v{n}", kind) for n, kind in enumerate(cases, 2)]
        table = replace(ITEMS, columns=(COLUMNS[0], *columns))
        rows = [[[*each, None][n % (len(each) + 1)] for each in cases.values()] for n in range(7)]
        running = job().start(table)
        running.epoch(changes(table, *(("+I", n, *rows[n]) for n in range(7))))
        grouped = f"SELECT DISTINCT id % 7, ROW({', '.join(table.names[1:])})::text FROM items ORDER BY 1"
        few = sql(grouped)
        running.epoch(changes(table, *(("+I", n, *rows[n % 7]) for n in range(7, 5000))))
        running.epoch(changes(table, *(("+U", n, *rows[n % 7]) for n in range(600))))
        assert (sql(grouped), sql("SELECT count(*) FROM items")) == (few, [(5000,)])

    @pytest.mark.parametrize(("kind", "bits"), [(pa.date32(), 31), (pa.timestamp("us"), 63)])
    def test_a_time_before_the_calendar_never_wraps_around(self, job, sql, kind, bits):
        table = replace(ITEMS, columns=(COLUMNS[0], Column(2, "at", kind)))
        rows = changes(table, *(("+I", n, 0) for n in range(600)), ("+I", 600, -(2**bits)))
        with pytest.raises(DataError, match=r"id=600.*out of range"):
            job().start(table).epoch(rows)

    def test_many_rows_keep_values_beyond_their_type_and_lose_nul(self, job, sql):
        table = replace(ITEMS, columns=(*COLUMNS[:2], Column(3, "day", pa.date32())))
        running = job(nul_policy=NulPolicy.REPLACE).start(table)
        running.epoch(changes(table, *(("+I", n, "\0", None) for n in range(600))))
        rows = changes(table, *(("+I", n, "\0", None) for n in range(600, 1200)))
        running.epoch(replace(rows, literals={"day": pa.array(["infinity"] * 600)}))
        found = sql("SELECT a, day::text, count(*) FROM items GROUP BY 1, 2 ORDER BY 2")
        assert found == [("\ufffd", "infinity", 600), ("\ufffd", None, 600)]

    def test_a_type_may_be_altered_under_a_running_job(self, job, sql):
        table = replace(ITEMS, columns=(COLUMNS[0], Column(2, "n", pa.int64())))
        running = job().start(table)
        running.epoch(changes(table, ("+I", -1, 7)))
        sql("ALTER TABLE items ALTER n TYPE double precision")
        running.epoch(changes(table, *(("+I", n, 7) for n in range(600))))
        assert sql("SELECT n, count(*) FROM items GROUP BY 1") == [(7, 601)]

    def test_text_stays_text(self, job, sql):
        texts = [None, "", "NULL", " a ", "{a,b}", '"', "'", "\\", "\\'\"); --", "潮\n"]
        job().start(ITEMS).epoch(changes(ITEMS, *(("+I", n, text, None) for n, text in enumerate(texts))))
        assert [text for (text,) in sql("SELECT a FROM items ORDER BY id")] == texts

    def test_nul_stops_the_job_until_it_may_be_replaced(self, job, sql, caplog):
        table = replace(ITEMS, columns=(*COLUMNS[:2], replace(COLUMNS[2], postgres_type="jsonb")))
        stopped = job().start(table)
        with pytest.raises(DataError, match=r'id=1: the value of "a".*NUL'):
            stopped.epoch(changes(table, ("+I", 1, "a\0", r'["\u0000", "\\u0000"]')))
        job(stopped, nul_policy=NulPolicy.REPLACE).start(table)
        assert sql("SELECT a, b FROM items") == [("a\ufffd", ["\ufffd", r"\u0000"])]
        assert 'in 1 values of "b"' in caplog.text

    def test_many_inserts_replace_rows_that_are_there_after_all(self, job, sql):
        running = job().start(ITEMS)
        running.epoch(changes(ITEMS, *(("+I", n, "a", None) for n in range(600)), ("+U", 0, "z", None)))
        running.epoch(changes(ITEMS, *(("+I", n, "b", None) for n in range(599, 1200))))
        assert sql("SELECT a, count(*) FROM items GROUP BY 1 ORDER BY 1") == [
            ("a", 598),
            ("b", 601),
            ("z", 1),
        ]

    def test_many_updates_insert_rows_that_are_missing_after_all(self, job, sql):
        running = job().start(ITEMS)
        running.epoch(changes(ITEMS, *(("+I", n, "a", None) for n in range(-5, 600))))
        updates = (("+U", n, "b", None) for n in range(1, 602))
        running.epoch(changes(ITEMS, *updates, *(("-D", n, "a", None) for n in range(-9, 0))))
        assert sql("SELECT a, count(*) FROM items GROUP BY 1 ORDER BY 1") == [("a", 1), ("b", 601)]

    def test_an_idle_connection_may_be_closed(self, job, sql):
        running = job().start(ITEMS)
        running.epoch(changes(ITEMS, ("+I", 1, "", "")))
        sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'rowtide'")
        running.epoch(changes(ITEMS, ("+I", 2, "", "")))
        assert sql("SELECT count(*) FROM items") == [(2,)]

    def test_targets_are_planned_and_created(self, connect):
        [plan] = PlainSink(connect).plan_targets([ITEMS], create=True)
        assert (plan.exists, plan.problem, len(plan.statements)) == (False, None, 1)
        [plan] = PlainSink(connect).plan_targets([ITEMS])
        assert (plan.exists, plan.problem) == (True, None)
