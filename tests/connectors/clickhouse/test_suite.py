import json

import pytest

from rowtide.connectors.clickhouse import ClickhouseSink, ClickhouseSource
from rowtide.testing import Ability, SinkSuite, SourceSuite
from tests.samples.suites import SinkSample, SourceSample

pytestmark = pytest.mark.xdist_group("clickhouse")


class TestSource(SourceSample, SourceSuite):
    plugin = ClickhouseSource
    sample = "clickhouse"

    @pytest.fixture
    def varying(self, login, options):
        fingerprints = dict.fromkeys(json.loads(split)[2] for split in self.splits(options))
        return {"<database>": login["database"]} | dict(zip(("<a>", "<b>"), fingerprints, strict=True))

    @pytest.fixture
    def options(self, login, sql):
        sql("CREATE TABLE a (n UInt8) ENGINE = MergeTree PARTITION BY n % 3 ORDER BY n")
        sql("INSERT INTO a SELECT number FROM numbers(9)")
        tables = [
            {"table_path": "a", "partition_list": ["0", "1"]},
            {"table_path": "b", "sql": "SELECT n * 2 AS n FROM a;", "filter_query": "n < 3 -- small"},
        ]
        return login | {"table_list": tables, "filter_query": "n != 4", "batch_size": 2}

    @pytest.fixture
    def expected(self):
        return {"a": [{"n": n} for n in (0, 1, 3, 6, 7)], "b": [{"n": 0}, {"n": 2}]}


class TestSink(SinkSample, SinkSuite):
    plugin = ClickhouseSink
    abilities = tuple(Ability)
    sample = "clickhouse"

    @pytest.fixture
    def options(self, login):
        return login

    @pytest.fixture
    def read(self, sql):
        query = "SELECT * EXCEPT '^_rowtide' FROM items SETTINGS final = 1"
        return lambda: sql(query) if sql("SHOW TABLES LIKE 'items'") else []
