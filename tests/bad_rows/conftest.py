import sqlite3
from contextlib import closing

import pytest

from rowtide.runtime.store import open_store
from tests.connectors.jdbc.sink.writing import Destination, into_mysql, into_postgres


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "state"), "test")


@pytest.fixture
def sqlite(tmp_path):
    def sql(statement):
        with closing(sqlite3.connect(tmp_path / "target.db", isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return Destination({"url": f"jdbc:sqlite:{tmp_path}/target.db"}, sql, "")


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def target(request):
    wrap = {"postgres": into_postgres, "mysql": into_mysql}.get(request.param, lambda same: same)
    return wrap(request.getfixturevalue(request.param))
