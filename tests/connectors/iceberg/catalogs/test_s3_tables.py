"""SeaweedFS's table buckets, behind a proxy that keeps the rules of S3 Tables."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from rowtide.connectors.iceberg.catalog import Catalog
from rowtide.core.errors import JobError, SetupError, TransientError
from rowtide.core.events import SchemaChange
from rowtide.core.tables import TableId
from tests import forks
from tests.connectors.iceberg.catalogs.lakes import Lake, T, s3_properties
from tests.connectors.iceberg.harness import altered, inserts, make_sink, table
from tests.servers.mysql import CDC_PASSWORD
from tests.servers.rest_proxy import refusal

BUCKET = {
    "uri": "https://catalog.invalid",
    "warehouse": "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake",
}


def test_a_table_from_creation_to_drop(managed):
    assert Catalog(managed.mirror().sink.options).is_managed
    managed.drop()
    assert managed.catalog.list_tables("shop") == []


def test_seaweeds_own_check_of_signatures(seaweed, s3_tables, bucket_witness):
    properties = {"uri": seaweed.iceberg_uri, "prefix": s3_tables.bucket, **s3_properties(seaweed.endpoint)}
    properties |= {"rest.auth.type": "sigv4", "rest.signing-name": "s3tables"}
    job = Lake({"iceberg.catalog.config": properties, "namespace": "shop"}, bucket_witness).mirror()
    properties |= {"rest.access-key-id": "testkey", "rest.secret-access-key": "mistaken"}
    with pytest.raises(SetupError, match="cannot be used"):
        job.start(T)


def test_names_are_put_in_lower_case(managed):
    first = table("Orders", ("ID",), ID=pa.int64(), Region=pa.string())
    managed.options |= {"namespace": "Shop", "iceberg.table.partition-keys": "Region"}
    managed.start(first).epoch(inserts(first, (1, "eu")))
    columns = (1, "ID", pa.int64()), (2, "Region", pa.string())
    added, renamed = (altered(first, *columns, (3, name, pa.int32())) for name in ("Qty", "QTY"))
    managed.epoch(SchemaChange(added, first), inserts(added, (2, "us", 5)))
    managed.epoch(SchemaChange(renamed, added), inserts(renamed, (1, "us", 7)))
    managed.start(renamed).epoch(inserts(renamed, (3, "eu", 9)))
    loaded = managed.table("orders")
    assert (loaded.schema().column_names, loaded.spec().fields[0].name) == (["id", "region", "qty"], "region")
    assert {snapshot.schema_id for snapshot in loaded.snapshots()} == set(loaded.schemas()) == {0, 1}
    assert managed.rows("orders") == [(1, "us", 7), (2, "us", 5), (3, "eu", 9)]


@pytest.mark.parametrize(
    ("options", "tables", "message"),
    [
        ({}, [T, replace(T, id=TableId("shop", None, "T"))], "default.t and default.T would be the same"),
        ({}, [table(id=pa.int32(), ID=pa.int32())], '"id" and "ID" .* same name'),
        ({"case_sensitive": True}, [table(id=pa.int32(), V=pa.int32())], "must be in lower case"),
        ({"namespace": "a.b"}, [T], "one level"),
        ({}, [table("my-table")], '"my-table"'),
        ({"iceberg.table.commit-branch": "audit"}, [], "branch"),
        (
            {"iceberg.table.auto-create-props": {"history.expire.min-snapshots-to-keep": 5}},
            [],
            "stops expiring",
        ),
        ({"iceberg.table.write-props": {"write.parquet.compression-codec": "lz4"}}, [], "zstd only"),
        ({"iceberg.catalog.config": {"s3.sse.type": "s3"}}, [], "on the table bucket"),
    ],
)
def test_what_is_refused_before_connecting(options, tables, message):
    with pytest.raises(JobError, match=message):
        list(map(make_sink(BUCKET | options).accept, tables))


def test_a_server_error_after_the_commit_has_landed(managed, s3_tables):
    managed.mirror()
    s3_tables.commit_faults.append(lambda send: send() and refusal(500, "fault"))
    with pytest.raises(TransientError):
        managed.epoch(inserts(T, (3, "C")))
    managed.commit()
    assert (managed.rows(), len(managed.table().snapshots())) == ([(2, "B"), (3, "C")], 3)


def test_credentials_that_expire_are_looked_for_again(managed, s3_tables, monkeypatch):
    managed.mirror()
    s3_tables.expired.add("testkey")
    with pytest.raises(TransientError, match="expired"):
        managed.epoch(inserts(T, (4, "d")))
    s3_tables.keys["newkey"] = "testsecret"
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "newkey")
        managed.commit()
    assert managed.table().scan().count() == 3


def test_a_roles_credentials_are_renewed_for_catalog_and_files(managed, s3_tables, monkeypatch, tmp_path):
    def issue(key):
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "testsecret", "Expiration": expiry}
        (tmp_path / "keys").write_text(json.dumps(keys))

    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/keys")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    s3_tables.keys["catalogonly"] = "testsecret"
    issue("testkey")
    managed.start(T).store(inserts(T, (1, "a")))
    issue("catalogonly")
    with pytest.raises(SetupError, match="s3://"):
        managed.commit()
    assert "catalogonly" in s3_tables.requests[-1].headers["authorization"]
    issue("testkey")
    managed.commit()
    assert managed.rows() == [(1, "a")]


def test_compaction_without_expiry(managed):
    managed.options |= {"iceberg.upkeep.min-commits": 2, "iceberg.upkeep.keep-snapshots": 1}
    managed.start(T)
    for number in range(6):
        managed.epoch(inserts(T, (0, str(number)), (number + 1, "x")))
    operations = [snapshot.summary.operation.value for snapshot in managed.table().snapshots()]
    assert 0 < operations.count("replace") == len(operations) - 6
    assert managed.rows() == [(0, "5"), *((key, "x") for key in range(1, 7))]


def test_without_credentials(managed, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    with pytest.raises(SetupError, match="no AWS credentials"):
        managed.start(T)


@pytest.mark.parametrize("noticed_by", ["us", "the service"])
def test_metadata_past_the_limit(managed, s3_tables, monkeypatch, noticed_by):
    managed.mirror()
    with monkeypatch.context() as patch:
        if noticed_by == "us":
            patch.setattr("rowtide.connectors.iceberg.catalogs.s3_tables.MOST_METADATA_BYTES", 1000)
        else:
            patch.setattr(s3_tables, "most_metadata_bytes", 1000)
        with pytest.raises(SetupError, match=r"S3 Tables allows.*checkpoint\.interval"):
            managed.epoch(inserts(T, (4, "d")))
    assert managed.start(T).rows()[-1] == (4, "d")


@pytest.fixture
def rowtide(s3_tables, tmp_path):
    """Writes a job whose sink has the flat spellings, runs it, and gives a way to query what it wrote."""

    def command(*arguments):
        environment = os.environ | {"CDC_PASSWORD": CDC_PASSWORD}
        done = forks.run(*arguments, cwd=tmp_path, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(start, sink, *arguments):
        (tmp_path / "job.conf").write_text(f"""{start}
            sink {{ Iceberg {{
              catalog_name = lake, catalog_type = rest
              uri = "{s3_tables.uri}/iceberg", warehouse = "{s3_tables.arn}"
              iceberg.catalog.credential.provider = aws, iceberg.catalog.s3.region = us-east-1
              {sink}
            }} }}""")
        command("run", "job.conf", *arguments)
        return lambda sql: list(
            map(json.loads, command("query", "job.conf", sql, "--format", "json").splitlines())
        )

    return run


def test_a_batch_job_and_a_count_by_day(rowtide, bucket_witness):
    query = rowtide(
        """env { job.mode = BATCH, parallelism = 2 }
        source { FakeSource {
          row.num = 500, schema { fields { n = bigint, label = string, at = timestamp } }
        } }""",
        "namespace = trial, table = samples",
    )
    days = query('SELECT COUNT(*) AS total, DATE("at") AS day FROM trial.samples GROUP BY DATE("at")')
    read = bucket_witness.load_table("trial.samples").scan().to_arrow()["at"].to_pylist()
    assert (sum(day["total"] for day in days), len(days)) == (1000, len({moment.date() for moment in read}))


def test_a_cdc_job_and_the_last_hours_rows(rowtide, mysql, bucket_witness):
    mysql.sql("""CREATE TABLE sales (Sale_Id INT PRIMARY KEY, state TEXT, touched TIMESTAMP DEFAULT NOW());
        INSERT INTO sales VALUES (1, 'old', '2020-01-01'), (2, 'new', NOW()), (3, 'new', NOW())""")
    job = (
        f"""env {{ job.mode = STREAMING, checkpoint.interval = 30000 }}
        source {{ MySQL-CDC {{
          hostname = "127.0.0.1", port = {mysql.server.port}, username = cdc, password = "${{CDC_PASSWORD}}"
          database-name = {mysql.name}, table-name = sales, startup.mode = initial, server-id = 7301
        }} }}""",
        "namespace = live, table = sales, iceberg.table.upsert-enabled = true, "
        "iceberg.table.primary-key = sale_id",
        "--until-caught-up",
    )
    rowtide(*job)
    mysql.sql("UPDATE sales SET state = 'paid' WHERE Sale_Id = 2; DELETE FROM sales WHERE Sale_Id = 3")
    recent = rowtide(*job)(
        "SELECT sale_id, state FROM live.sales WHERE touched > CURRENT_TIMESTAMP - INTERVAL '1' HOUR "
        "ORDER BY touched DESC LIMIT 10"
    )
    assert recent == [{"sale_id": 2, "state": "paid"}]
    assert sorted(bucket_witness.load_table("live.sales").scan().to_arrow()["state"].to_pylist()) == [
        "old",
        "paid",
    ]
