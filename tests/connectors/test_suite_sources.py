"""Our own sources pass the suite that we ship."""

import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from rowtide.connectors.fake import FakeSource
from rowtide.connectors.file import LocalFileSource, S3FileSource
from rowtide.connectors.iceberg.source import IcebergSource
from rowtide.connectors.jdbc import JdbcSource
from rowtide.connectors.mysql_cdc import MySqlCdcSource
from rowtide.testing import SourceSuite
from tests.samples.suites import SourceSample
from tests.servers.mysql import CDC_PASSWORD, CDC_USER
from tests.servers.seaweed import ACCESS_KEY, SECRET_KEY

ROWS = [{"id": n, "name": f"n{n}"} for n in range(1, 7)]
CREATE = "CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT); INSERT INTO t VALUES " + ", ".join(
    f"({row['id']}, '{row['name']}')" for row in ROWS
)
STREAMING = {"job.mode": "STREAMING"}


@pytest.fixture
def lake_table(tmp_path):
    catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.t", pa.Table.from_pylist(ROWS).schema)
    for part in (ROWS[:2], ROWS[2:4]):
        table.append(pa.Table.from_pylist(part))
    return table


class SixRows(SourceSuite):
    @pytest.fixture
    def expected(self):
        return {"t": ROWS}


class TestFakeSource(SourceSample, SourceSuite):
    plugin = FakeSource
    test_parallel_readers_share_the_rows = None  # each reader gives `row.num` rows
    sample = "fake"

    @pytest.fixture
    def options(self):
        schema = {
            "table": "t",
            "fields": {"id": "bigint"},
            "primaryKey": {"name": "k", "columnNames": ["id"]},
        }
        return {"schema": schema, "row.num": 6, "split.num": 3, "auto.increment.enabled": True}

    @pytest.fixture
    def expected(self):
        return {"t": [{"id": row["id"]} for row in ROWS]}


class TestLocalFile(SourceSample, SixRows):
    plugin = LocalFileSource
    sample = "file"

    @pytest.fixture
    def options(self, tmp_path):
        (tmp_path / "t").mkdir()
        for at in (0, 2, 4):
            lines = "".join(f"{row['id']},{row['name']}\n" for row in ROWS[at : at + 2])
            (tmp_path / "t" / f"{at}.csv").write_text(f"id,name\n{lines}")
        schema = {"table": "t", "fields": {"id": "bigint", "name": "string"}}
        return {"path": str(tmp_path / "t"), "file_format_type": "csv", "schema": schema}


class TestS3File(SixRows):
    plugin = S3FileSource

    @pytest.fixture(scope="class")
    @classmethod
    def options(cls, seaweed):
        bucket, client = seaweed.new_bucket(), seaweed.client()
        for at in (0, 3):
            lines = "".join(f"{row['id']},{row['name']}\n" for row in ROWS[at : at + 3])
            client.put_object(Bucket=bucket, Key=f"t/{at}.csv", Body=f"id,name\n{lines}".encode())
        schema = {"table": "t", "fields": {"id": "bigint", "name": "string"}}
        place = {"bucket": bucket, "fs.s3a.endpoint": seaweed.endpoint, "path": "/t"}
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
        return place | keys | {"file_format_type": "csv", "schema": schema}


class TestJdbc(SourceSample, SixRows):
    plugin = JdbcSource
    sample = "jdbc"

    @pytest.fixture
    def varying(self, options):
        split = json.loads(self.splits(options)[0])
        return {"<digest>": split["digest"]}

    @pytest.fixture(params=["sqlite", "mysql"])
    def options(self, request, tmp_path):
        if request.param == "sqlite":
            with closing(sqlite3.connect(tmp_path / "t.db")) as db:
                db.executescript(CREATE)
            login = {"url": f"jdbc:sqlite:{tmp_path}/t.db"}
        else:
            mysql = request.getfixturevalue("mysql")
            mysql.sql(CREATE)
            url = f"jdbc:mysql://127.0.0.1:{mysql.server.port}/{mysql.name}"
            login = {"url": url, "user": CDC_USER, "password": CDC_PASSWORD}
        return login | {"table_path": "t", "split.size": 2}


class TestIceberg(SixRows):
    plugin = IcebergSource

    @pytest.fixture
    def options(self, lake_table, tmp_path):
        lake_table.append(pa.Table.from_pylist(ROWS[4:]))
        return {"warehouse": f"file://{tmp_path}", "namespace": "shop", "table": "t"}


class TestIcebergStreaming(SixRows):
    plugin = IcebergSource
    env = STREAMING

    @pytest.fixture
    def options(self, lake_table, tmp_path):
        scan = {"stream_scan_strategy": "TABLE_SCAN_THEN_INCREMENTAL", "increment.scan-interval": 1}
        return {"warehouse": f"file://{tmp_path}", "namespace": "shop", "table": "t", **scan}

    @pytest.fixture
    def change(self, lake_table):
        return lambda: lake_table.append(pa.Table.from_pylist(ROWS[4:]))


class TestMySqlCdc(SourceSuite):
    plugin = MySqlCdcSource
    env = STREAMING

    @pytest.fixture
    def options(self, mysql):
        mysql.sql(CREATE)
        return {
            "url": f"jdbc:mysql://127.0.0.1:{mysql.server.port}",
            "username": CDC_USER,
            "password": CDC_PASSWORD,
            "table-names": [f"{mysql.name}.t"],
            "snapshot.split.size": 2,
            "snapshot.settling-time.ms": 50,
        }

    @pytest.fixture
    def change(self, mysql):
        return lambda: mysql.sql(
            "DELETE FROM t WHERE id IN (2, 5); UPDATE t SET id = 9 WHERE id = 1; "
            "ALTER TABLE t RENAME COLUMN name TO label; UPDATE t SET label = 'new' WHERE id = 6"
        )

    @pytest.fixture
    def expected(self):
        return {
            "t": [{"id": key, "label": text} for key, text in {3: "n3", 4: "n4", 6: "new", 9: "n1"}.items()]
        }
