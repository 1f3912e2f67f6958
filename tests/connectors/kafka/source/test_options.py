import pytest

from rowtide.core.errors import JobError
from tests.connectors.kafka.source.harness import SCHEMA, source

BASE = {"bootstrap.servers": "127.0.0.1:9", "topic": "orders", "schema": SCHEMA}
KEYS = {"key.format": "json", "key.fields": "id"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"topic": ""}, 'either "topic" or "topic-pattern"'),
        ({"topic-pattern": "a.*"}, 'either "topic" or "topic-pattern"'),
        ({"topic": "(", "pattern": True}, "pattern of topics is not valid"),
        ({"start_mode": "soon"}, '"start_mode" is not valid'),
        ({"start_mode": "timestamp"}, 'needs "start_mode.timestamp"'),
        ({"start_mode.offsets": {"orders": 1}}, "orders-0 = 5"),
        ({"scan.startup.specific-offsets": "partition:0"}, "partition:0,offset:5"),
        ({"scan.bounded.mode": "earliest-offset"}, "cannot stop at the earliest"),
        ({"scan.topic-partition-discovery.interval": "5 weeks"}, "unit"),
        ({"key.fields": "id"}, "needs key.format and key.fields"),
        (KEYS | {"key.fields": "idd"}, 'Did you mean "id"'),
        (KEYS | {"key.fields-prefix": "k_"}, "EXCEPT_KEY"),
        ({"upsert": True, "key.format": "json"}, "a primary key"),
        ({"metadata_columns": {"at": "ofset"}}, 'Did you mean "offset"'),
        ({"metadata_columns": {"id": "headers"}}, 'Column "id" cannot hold'),
        ({"schema": None, "format": "avro"}, "without a schema"),
        ({"tables_configs": [{"topic": "a"}, {"topic": "a"}]}, "both table a"),
    ],
)
def test_refusals(options, said):
    with pytest.raises(JobError, match=said):
        source(BASE | options)


def test_flinks_spellings():
    findings = []
    flink = {
        "properties.bootstrap.servers": "127.0.0.1:9",
        "properties.fetch.max.wait.ms": "20",
        "topic": "a;b",
        "value.format": "json",
        "value.json.ignore-parse-errors": "true",
        "scan.bounded.mode": "unbounded",
        "scan.topic-partition-discovery.interval": "2 min",
        "schema": SCHEMA,
    }
    plugin = source(flink, streaming=True, findings=findings)
    options = plugin.options
    assert (options.topics, options.discovery_ms, options.commits) == (["a", "b"], 120_000, False)
    assert options.value_options.skips_bad
    assert plugin.endless
    assert not [*findings, *plugin.advise(connect=False)]


def test_what_has_no_effect_is_named():
    config = {"max.poll.records": 5, "acks": "all", "interceptor": {"classes": "x"}, "client.id": "mine"}
    plugin = source(BASE | {"kafka.config": config, "start_mode": "earliest", "start_mode.timestamp": 5})
    named = [finding.message.split('"')[1] for finding in plugin.advise(connect=False)]
    assert named == ["max.poll.records", "acks", "interceptor.classes", "start_mode.timestamp"]
