import datetime
import itertools
import json
import logging
import random
from contextlib import closing

import pytest

import rowtide
from rowtide.connectors.kafka.client import Connection
from rowtide.connectors.kafka.properties import Side
from rowtide.connectors.kafka.source.fetcher import Fetcher
from rowtide.connectors.kafka.source.native import Consumer
from rowtide.core.errors import DataError, JobError, SetupError
from tests.connectors.kafka.source.harness import (
    SCHEMA,
    block,
    ids,
    kinds,
    opened,
    payloads,
    read,
    read_all,
    rows,
    source,
)

pytestmark = pytest.mark.xdist_group("kafka")

KEYED = SCHEMA | {"primaryKey": {"columnNames": ["id"]}}


def test_without_a_schema_a_value_is_one_column(kafka):
    kafka.produce(topic := kafka.new_topic(), ["a,b", '{"c": "é"}'])
    assert rows(read_all(block(kafka, topic, schema=None))) == [{"content": "a,b"}, {"content": '{"c": "é"}'}]


def test_each_table_has_its_topics_and_format(kafka):
    first, second, third = (kafka.new_topic() for _ in range(3))
    kafka.produce(first, payloads([1]))
    kafka.produce(second, payloads([2]))
    kafka.produce(third, ["3|n3"])
    common = {"start_mode": "earliest"}
    entries = [
        common | {"topic": f"{first};{second}", "schema": SCHEMA | {"table": "shop.both"}},
        common | {"topic": third, "schema": SCHEMA, "format": "text", "field_delimiter": "|"},
    ]
    batches = read_all({"bootstrap.servers": kafka.bootstrap, "table_list": entries})
    found = {(str(batch.table.id), row["name"]) for batch in batches for row in rows([batch])}
    assert found == {("shop.both", "n1"), ("shop.both", "n2"), (third, "n3")}


def test_metadata_as_columns_and_for_the_transform(kafka):
    topic, headers = kafka.new_topic(2), [("a", b"1"), ("b", None), ("a", b"2")]
    kafka.produce(
        topic, [None, *payloads([7])], partition=1, key="k", timestamp=4102444800123, headers=headers
    )
    keys = ("topic", "partition", "offset", "timestamp", "timestamp-type", "leader-epoch", "headers", "key")
    schema = {"fields": {"partition": "bigint", "id": "int"}}
    options = block(kafka, topic, schema=schema, metadata_columns={key: key for key in keys})
    [batch] = read_all(options, metadata=["Topic", "Partition", "Offset", "EventTime", "Gtid"])
    assert batch.table.names[:3] == ["partition", "id", "topic"]
    assert rows([batch]) == [
        {
            "partition": 1,
            "id": 7,
            "topic": topic,
            "offset": 1,
            "timestamp": datetime.datetime(2100, 1, 1, 0, 0, 0, 123000, datetime.UTC),
            "timestamp-type": "CreateTime",
            "leader-epoch": 0,
            "headers": [("a", b"2"), ("b", None)],
            "key": b"k",
        }
    ]
    given = {key: values.to_pylist() for key, values in batch.metadata.items()}
    assert given == {"Topic": [topic], "Partition": ["1"], "Offset": [1], "EventTime": [4102444800123]}


def test_every_byte_is_copied_and_each_partition_keeps_its_order(kafka):
    chance, topics = random.Random(1), [kafka.new_topic(2), kafka.new_topic(2)]

    def some_bytes():
        return chance.choice([None, b"", chance.randbytes(chance.randrange(300))])

    sent = {(topic, number): [] for topic in topics for number in range(2)}
    for (topic, number), messages in sent.items():
        for _ in range(100):
            headers = [(chance.choice(["a", "bb", "é"]), some_bytes()) for _ in range(chance.randrange(5))]
            messages.append({"value": some_bytes() or b"", "key": some_bytes(), "headers": headers})
        kafka.produce(topic, messages, partition=number)
    facts = {key: key for key in ("topic", "partition", "key", "headers")}
    schema = {"table": "both", "fields": {"value": "bytes"}}
    options = block(kafka, ";".join(topics), schema=schema, format="raw", metadata_columns=facts)
    found = {partition: [] for partition in sent}
    with opened(options, streaming=False, metadata=["ReadPartition"]) as reader:
        assert reader.partitions == {f"{topic}-{number}" for topic, number in sent}
        batches = read(reader)
        names = [name for batch in batches for name in batch.metadata["ReadPartition"].to_pylist()]
        assert names[-1] in reader.partitions
        reader.read()
        assert not reader.partitions
    assert names == [f"{row['topic']}-{row['partition']}" for row in rows(batches)]
    for row in rows(batches):
        found[row.pop("topic"), row.pop("partition")].append(row)
    for message in itertools.chain(*sent.values()):
        message["headers"] = list(dict(message["headers"]).items())
    assert found == sent


def test_the_fetching_client_tells_its_log_and_its_faults(kafka, caplog):
    caplog.set_level(logging.DEBUG)
    refused = {"kafka.config": {"security.protocol": "SSL"}, "bootstrap.servers": kafka.addresses["SSL"]}
    connection = Connection(source(block(kafka, "unread", refused)).options, Side.CONSUMER)
    with pytest.raises(JobError, match=r'refuses its properties: .*"check\.crcs"'):
        connection.client(Consumer, {"check.crcs": "maybe"})

    def keep_fetching():
        for _ in range(3000):
            fetcher.fetch(0.02)
            connection.check()

    fetcher = Fetcher(connection, "unused", {}, with_headers=True)
    with closing(fetcher), pytest.raises(SetupError, match="certificate verify failed"):
        keep_fetching()
    assert "FAIL [rowtide#consumer" in caplog.text
    with pytest.raises(RuntimeError, match="closed"):
        fetcher.fetch(0)


def test_prefixed_columns_come_from_the_key(kafka):
    kafka.produce(topic := kafka.new_topic(), [{"key": '{"id": 5}', "value": '{"id": 1}'}, '{"id": 2}'])
    keys = {
        "key.format": "json",
        "key.fields": "k_id",
        "key.fields-prefix": "k_",
        "value.fields-include": "EXCEPT_KEY",
    }
    options = block(kafka, topic, keys, schema={"fields": {"k_id": "int", "id": "int"}})
    assert rows(read_all(options)) == [{"k_id": 5, "id": 1}, {"k_id": None, "id": 2}]


@pytest.mark.parametrize("include", ["ALL", "EXCEPT_KEY"])
def test_upserts_and_tombstones(kafka, include):
    sent = [(1, '{"id": 1, "name": "a"}'), (1, None), (2, '{"name": "b"}'), (3, None)]
    kafka.produce(topic := kafka.new_topic(), [{"key": json.dumps({"id": k}), "value": v} for k, v in sent])
    upsert = {"upsert": True, "key.format": "json", "value.fields-include": include}
    batches = read_all(block(kafka, topic, upsert, schema=KEYED, start_mode=None))
    assert kinds(batches) == ["+U", "-D", "+U", "-D"]
    assert [tuple(row.values()) for row in rows(batches)] == [(1, "a"), (1, None), (2, "b"), (3, None)]
    assert set(batches[-1].absent) == {"name"}


def test_an_upsert_without_a_key_is_bad(kafka):
    kafka.produce(topic := kafka.new_topic(), [{"key": '{"id": 1}'}, {"key": "{"}, {"value": "{}"}])
    options = block(kafka, topic, {"upsert": True, "key.format": "json"}, schema=KEYED)
    with pytest.raises(DataError, match="offset 1: Its key is bad"):
        read_all(options)
    assert ids(read_all(options | {"format_error_handle_way": "skip"})) == [1]


def test_a_changelog_format(kafka):
    old, new = {"id": 1, "name": "a"}, {"id": 1, "name": "b"}
    events = [{"op": "c", "after": old}, {"op": "u", "before": old, "after": new}, {"op": "d", "before": new}]
    kafka.produce(topic := kafka.new_topic(), [*map(json.dumps, events), None])
    options = block(kafka, topic, schema=KEYED, metadata_columns={"at": "offset"}, format="debezium-json")
    batches = read_all(options | {"debezium-json.schema-include": False})
    assert kinds(batches) == ["+I", "-U", "+U", "-D"]
    assert [row["at"] for row in rows(batches)] == [0, 1, 1, 2]


def test_a_bad_message_is_reported_or_skipped_and_counted(kafka, caplog):
    kafka.produce(
        topic := kafka.new_topic(2), [*payloads([1]), "{", '{"id": "x"}', *payloads([2])], partition=1
    )
    with pytest.raises(DataError, match=f"Topic {topic}, partition 1, offset 1: .*format_error_handle_way"):
        read_all(block(kafka, topic))
    assert ids(read_all(block(kafka, topic, format_error_handle_way="skip"))) == [1, 2]
    assert f"Table {topic}: skipped 2 bad messages in all." in caplog.messages


def test_each_run_of_a_batch_job_goes_on_from_the_group(kafka, tmp_path):
    topic = kafka.new_topic()
    group = {"consumer.group": topic, "properties.auto.offset.reset": "earliest"}
    for numbers in ([1, 2], [3]):
        kafka.produce(topic, payloads(numbers))
        output = rowtide.read("Kafka", block(kafka, topic, group, start_mode=None)).collect()
        rowtide.Job("batch", output).run(state_dir=tmp_path)
        assert output.table()["id"].to_pylist() == numbers


def test_a_streaming_job_resumes_with_another_parallelism(kafka, tmp_path):
    options = block(kafka, topic := kafka.new_topic(2), start_mode="latest")
    kafka.produce(topic, payloads([0]), partition=0)
    found = []
    for parallelism, numbers in ((1, []), (3, [1, 2]), (2, [3])):
        kafka.produce(topic, payloads(numbers), partition=1)
        fields = {"metadata_fields": {"Offset": "at", "Headers": "headers"}}
        output = (
            rowtide.read("Kafka", options)
            .transform("Metadata", fields)
            .write("LocalFile", {"path": str(tmp_path / "out"), "file_format_type": "json"})
        )
        job = rowtide.Job("stream", output, env={"job.mode": "STREAMING", "parallelism": parallelism})
        found.append(job.run(state_dir=tmp_path / "state", until_caught_up=True).rows_written)
    assert found == [0, 2, 1]
    lines = [line for path in (tmp_path / "out").rglob("*.json") for line in path.read_text().splitlines()]
    assert sorted((row["id"], row["at"]) for row in map(json.loads, lines)) == [(1, 0), (2, 1), (3, 2)]
