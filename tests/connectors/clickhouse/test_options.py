import pyarrow as pa

from rowtide.connectors.clickhouse import ClickhouseSink, ClickhouseSource
from rowtide.core.tables import Column, Table, TableId

ITEMS = Table(TableId("shop", None, "items"), (Column(1, "id", pa.int64()),))


def plugin(kind, **block):
    return kind(kind.options_model.parse({"host": "127.0.0.1:1", "database": "shop"} | block, "Clickhouse"))


def test_several_hosts_are_not_quietly_taken_for_replicas():
    for hosts, codes in {"127.0.0.1:1": [], "127.0.0.1:1,127.0.0.1:2": ["first-host"]}.items():
        source = plugin(ClickhouseSource, host=hosts, table_path="t")
        assert [finding.code for finding in source.advise(connect=False)] == codes


def test_a_key_that_replaces_nothing_is_named(caplog):
    plugin(ClickhouseSink, primary_key="id", support_upsert=True).accept(ITEMS)
    assert not caplog.text
    plugin(ClickhouseSink, primary_key="id").accept(ITEMS)
    assert "no effect without `support_upsert`" in caplog.text
