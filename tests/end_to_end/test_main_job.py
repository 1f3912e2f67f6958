"""MySQL into Iceberg, through the command line."""

import datetime as dt
import shutil
import signal
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

from tests.connectors.iceberg.harness import Pipeline
from tests.connectors.iceberg.test_takeover import SCHEMA as KEYED_SCHEMA
from tests.end_to_end.jobs import MAIN_JOB, WITH_HISTORY
from tests.end_to_end.kills import kill_at
from tests.runtime.parts import wait_for
from tests.servers.mysql import CDC_PASSWORD

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, n INT, s TEXT); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')"


def test_values_and_schema_changes_reach_iceberg(shop_job, java_iceberg, monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    shop, job = shop_job(MAIN_JOB, ("8.0", "--default-time-zone=+08:00"))
    values = (
        "18446744073709551615, '2024-01-01 08:00:00', '2024-01-01 08:00:00', "
        "'-838:59:59', '0000-00-00', '中文'"
    )
    shop.sql(
        f"{TABLE}; CREATE TABLE `order` (`key` INT PRIMARY KEY, `a.B%` BIGINT UNSIGNED, "
        "ts TIMESTAMP, dt DATETIME, "
        "tm TIME, d DATE NOT NULL, g TEXT CHARSET gbk); SET sql_mode = ''; INSERT INTO "
        f"`order` VALUES (1, {values})"
    )
    job.catch_up()
    shop.sql(
        f"SET sql_mode = ''; INSERT INTO `order` VALUES (2, {values}); INSERT INTO t VALUES (3, 3, 'c');"
        "ALTER TABLE t CHANGE n m BIGINT, DROP s; INSERT INTO t VALUES (4, 1 << 40);"
        "ALTER TABLE t ADD s CHAR(1), ADD c INT NOT NULL DEFAULT 7; UPDATE t SET s = 'z' WHERE id = 1;"
        "SET binlog_row_image = MINIMAL; UPDATE t SET id = 5 WHERE id = 1;"
        "CREATE TABLE late (id CHAR(1) PRIMARY KEY); INSERT INTO late VALUES ('x'); TRUNCATE late;"
        "INSERT INTO late VALUES ('a'); UPDATE late SET id = 'A'"
    )
    job.catch_up()
    moments = dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.datetime(2024, 1, 1, 8)
    expected = (Decimal(2**64 - 1), *moments, -3020399_000_000, None, "中文")
    assert sorted(job.rows("shop.order")) == [(1, *expected), (2, *expected)]
    assert job.rows("shop.late") == [("A",)]
    rows = java_iceberg.read(job.table("shop.t").metadata_location)
    assert sorted((row["id"], row["m"], row["s"], row["c"]) for row in rows) == shop.sql(
        "SELECT * FROM t ORDER BY id"
    )

    shop.sql("ALTER TABLE t MODIFY c TINYINT")
    job.catch_up(expecting=1)
    assert 'Column "c" of shop.t has changed from int32 to int8' in job.log


def test_a_streaming_job_outlives_its_server_and_stops_cleanly(shop_job):
    shop, job = shop_job(WITH_HISTORY, ("mariadb",), interval=60_000)
    shop.sql(TABLE)
    process = job.launch()
    wait_for(lambda: job.status()["state"] == "running" and job.checkpoint["epoch"])
    shop.server.stop()
    wait_for(lambda: "Trying again" in job.log)
    shop.server.start()
    shop.sql("ALTER TABLE t ADD c INT DEFAULT 7; DELETE FROM t WHERE id = 1; ALTER TABLE t ADD last INT")
    wait_for(lambda: '"last" added' in job.log)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0, job.log
    assert "last" in job.table("shop.t").schema().column_names
    assert job.status()["state"] == "stopped"
    job.catch_up()
    assert job.rows("shop.t") == [(2, 2, "b", 7, None)]
    assert not any(
        CDC_PASSWORD.encode() in file.read_bytes() for file in job.folder.rglob("*") if file.is_file()
    )


def test_lost_state_is_noticed_and_a_fresh_run_mends_the_mirror(shop_job):
    shop, job = shop_job(MAIN_JOB, ("5.7",))
    shop.sql(TABLE)
    job.catch_up()
    shutil.rmtree(job.folder / ".rowtide")
    shop.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 3, 'c')")
    job.catch_up(expecting=1)
    assert "the state was lost" in job.log
    job.catch_up("--fresh")
    assert sorted(job.rows("shop.t")) == [(2, 2, "b"), (3, 3, "c")]


def test_the_wheel_is_pure_python_and_runs_the_main_job_outside_the_checkout(shop_job, tmp_path):
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, MAIN_JOB.parents[1]], check=True
    )
    [wheel] = tmp_path.glob("rowtide-*-py3-none-any.whl")
    assert any(name.endswith("/LICENSE") for name in zipfile.ZipFile(wheel).namelist())
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)
    shop, job = shop_job(shutil.copy(MAIN_JOB, tmp_path), ("mariadb",))
    shop.sql(TABLE)
    launcher = ("env", f"PYTHONPATH={tmp_path / 'site'}", tmp_path / "site/bin/rowtide")
    assert job.launch("--until-caught-up", launcher=launcher).wait() == 0, job.log
    assert sorted(job.rows("shop.t")) == [(1, 1, "a"), (2, 2, "b")]
    assert list(Path(tmp_path / "site").rglob("*.nbi")), "the installed copy compiled the kernels"


def test_a_table_that_flink_wrote_is_taken_over_from_a_log_position(shop_job, java_iceberg, tmp_path):
    start = (
        'startup { mode = specific, specific-offset { file = "${file}", pos = ${pos} } }\n    table-pattern'
    )
    (tmp_path / "job.conf").write_text(MAIN_JOB.read_text().replace("table-pattern", start))
    shop, job = shop_job(tmp_path / "job.conf")
    shop.sql(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'a')"
    )
    job.variables["file"], job.variables["pos"] = shop.sql("SHOW BINARY LOG STATUS")[0][:2]
    shop.sql("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'a')")
    theirs = Pipeline(tmp_path / "lake", java_iceberg, {})
    theirs.create(KEYED_SCHEMA)
    for checkpoint in ([("+I", key, "a") for key in (1, 2, 3)], [("+U", 1, "b")]):
        java_iceberg.upsert(theirs.table(), *checkpoint)
    job.catch_up()
    assert theirs.rows() == shop.sql("SELECT * FROM t")
    assert "Total Read Count   : 4" in job.log


def test_the_main_job_with_its_state_on_s3_survives_a_kill(shop_job, seaweed, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed.endpoint)
    shop, job = shop_job(MAIN_JOB, ("mariadb",))
    state = ("--state-dir", f"s3://{seaweed.new_bucket()}/state")
    shop.sql(TABLE)
    job.catch_up(*state)
    shop.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 3, 'c')")
    kill_at(job, "stored", 1, *state)
    job.catch_up(*state)
    assert sorted(job.rows("shop.t")) == [(2, 2, "b"), (3, 3, "c")]
    assert not (job.folder / ".rowtide").exists()
