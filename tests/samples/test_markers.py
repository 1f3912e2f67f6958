"""Markers as they stand in targets. Those of Iceberg, files and SQL databases are in the jobs' samples."""

import json
from dataclasses import replace
from unittest.mock import MagicMock

import pyarrow as pa
import pytest

from rowtide.connectors.clickhouse.ledger import Ledger as ClickhouseLedger
from rowtide.connectors.elasticsearch.sink.ledger import Ledger as ElasticsearchLedger
from rowtide.connectors.hbase.marker import MarkerRow
from rowtide.connectors.kafka.sink.ledger import Entry
from rowtide.core.errors import StateError
from rowtide.core.markers import Marker
from tests.samples import FOLDER

SAMPLES = json.loads((FOLDER / "markers.json").read_text())
MARKER = Marker("job", "20240101T000000.000000Z-0a1b2c", "sink", 7, positions={"source": {"": 42}})


def kafka(stored):
    entry = Entry.loads(json.dumps(stored).encode(), "a topic")
    return entry.marker == MARKER and entry.files_sent == 2


def clickhouse(stored):
    server = MagicMock()
    server.rows.side_effect = [[(1,)], [(MARKER.dumps(), json.dumps(stored))]]
    progress = ClickhouseLedger(server, "shop").remaining(MARKER)
    return (progress.steps, progress.copies) == (2, {"shop.items": 1704067200000000001})


def elasticsearch(stored):
    cluster = MagicMock()
    cluster.call.return_value = {"_source": dict(stored), "_seq_no": 1, "_primary_term": 1}
    entry, _ = ElasticsearchLedger(cluster, "markers", MARKER).read()
    following = entry.followed_by(replace(MARKER, epoch=8), [])
    return entry.marker == MARKER and not entry.is_complete and following.written == {"shop.items": ["items"]}


def hbase(stored):
    gateway, results = MagicMock(), MagicMock()
    gateway.get.return_value, results.column.return_value = [results], pa.array([json.dumps(stored).encode()])
    progress = MarkerRow(gateway, "markers", MARKER).load()
    return Marker.loads(progress.marker, "a table") == MARKER and progress.end_stamp == 1704067200004


@pytest.mark.parametrize("is_understood", [kafka, clickhouse, elasticsearch, hbase])
def test_a_marker_is_read_unless_it_is_newer_or_damaged(is_understood):
    stored = SAMPLES[is_understood.__name__]
    version = next(iter(stored))
    assert is_understood(stored)
    with pytest.raises(StateError, match=r"newer.*Upgrade Rowtide"):
        is_understood({version: stored[version] + 1})
    with pytest.raises(StateError, match=r"is damaged.*--fresh"):
        is_understood({version: stored[version]})
