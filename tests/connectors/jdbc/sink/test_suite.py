import pytest

from rowtide.connectors.jdbc.sink import JdbcSink
from rowtide.testing import Ability, SinkSuite
from tests.samples.suites import SinkSample


class TestJdbcSink(SinkSample, SinkSuite):
    plugin = JdbcSink
    abilities = tuple(Ability)
    sample = "jdbc"

    @pytest.fixture
    def options(self, target):
        return target.login

    @pytest.fixture
    def read(self, target):
        def rows():
            found = target.sql("SELECT * FROM items") if "items" in target.tables() else []
            return [dict(zip(("id", "name", "added"), row, strict=False)) for row in found]

        return rows
