"""A job that is killed, and run again on a table that has grown meanwhile."""

import json
import signal
from functools import partial

from pyiceberg.catalog.sql import SqlCatalog

from tests.connectors.jdbc.reading import insert
from tests.end_to_end.crashing import signal_at
from tests.forks import Fork

ROWS = 3000


def test_no_row_is_lost_or_doubled(in_postgres, tmp_path):
    # The policy slows each statement, so that checkpoints fall inside splits on any machine.
    in_postgres.sql(
        f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(2, {2 * ROWS}, 2);"
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY slow ON t USING ((SELECT pg_sleep(0.1) IS NOT NULL))"
    )
    catalog = {"type": "sql", "uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}"}
    source = {"plugin_name": "Jdbc", "table_path": "t", "split.size": 20, **in_postgres.login}
    sink = {"plugin_name": "Iceberg", "catalog_name": "default", "namespace": "lake", "table": "t"}
    sink |= {"iceberg.catalog.config": catalog, "iceberg.table.upsert-mode-enabled": False}
    job = {"env": {"parallelism": 2, "checkpoint.interval": 100}, "source": [source], "sink": [sink]}
    (tmp_path / "job.json").write_text(json.dumps(job))

    def run(prepare=None):
        return Fork(["run", "job.json"], cwd=tmp_path, stderr=tmp_path / "log", prepare=prepare)

    def lake():
        table = SqlCatalog("default", **catalog).load_table("lake.t")
        assert not table.schema().identifier_field_ids  # or a row that is read twice would not show
        return table.scan().to_arrow()["id"].to_pylist()

    killed = run(partial(signal_at, signal.SIGKILL, "committed", 2))
    assert killed.wait() == -signal.SIGKILL, (tmp_path / "log").read_text()
    assert 0 < len(lake()) < ROWS

    in_postgres.sql("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
    insert(in_postgres, "t", [(i,) for i in range(100_000, 100_500)])
    before = {i for (i,) in in_postgres.sql("SELECT id FROM t")}
    resumed, odd = run(), iter(range(1, 10**6, 14))
    while resumed.poll() is None:
        in_postgres.sql(f"INSERT INTO t VALUES ({next(odd)}); SELECT pg_sleep(0.05)")
    assert resumed.wait() == 0, (tmp_path / "log").read_text()
    found = lake()
    assert len(found) == len(set(found))
    assert before <= set(found) <= {i for (i,) in in_postgres.sql("SELECT id FROM t")}
