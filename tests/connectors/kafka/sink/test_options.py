"""What is refused or advised before any broker is asked."""

from contextlib import nullcontext
from dataclasses import replace

import pyarrow as pa
import pytest

from rowtide.connectors.kafka.sink.encoding import TableEncoder
from rowtide.core.errors import DataError, JobError
from rowtide.core.tables import Origin
from tests.connectors.kafka.sink.sending import CHANGING, ITEMS, new_sink, table_of

BASE = {"bootstrap.servers": "127.0.0.1:1", "topic": "items"}
PARTIAL = replace(CHANGING, partial_rows="Log whole rows.", origin=Origin(CHANGING.id, "db", 5432))


@pytest.mark.parametrize(
    ("options", "table", "problem"),
    [
        ({"topic": None}, ITEMS, 'needs the option "topic"'),
        ({"topic": "a;b"}, ITEMS, "Several topics"),
        ({"topic": "my ${table_name}"}, ITEMS, '"my items", which is no name for a topic'),
        ({"topic": "${nam}"}, ITEMS, 'Did you mean "name"'),
        ({"topic": "${name}", "topic_field": "id"}, ITEMS, "Both .* name the column"),
        ({"upsert": True}, replace(CHANGING, merged=True), "The shards of shop.items share the topic"),
        ({"partition": 0, "partition_key_fields": ["id"]}, ITEMS, "exclude each other"),
        ({"upsert": True, "assign_partitions": ["a"]}, ITEMS, "exclude each other"),
        ({"sink.partitioner": "com.example.Mine"}, ITEMS, "'fixed' or 'round-robin'"),
        ({"key.format": "json"}, ITEMS, "no columns"),
        ({"key.fields": "id;name", "key.fields-prefix": "i"}, ITEMS, '"name" of shop.items does not begin'),
        ({"key.fields": "id;name", "value.fields-include": "EXCEPT_KEY"}, ITEMS, "No column"),
        ({"upsert": True, "format": "canal_json"}, ITEMS, "changelog format"),
        ({"upsert": True}, replace(ITEMS, primary_key=()), "no primary key"),
        ({"headers_field": "name"}, ITEMS, "map<string, string>"),
        ({"timestamp_field": "name"}, ITEMS, "Make it a timestamp"),
        ({"connector": "kafka"}, CHANGING, "which the format json cannot show"),
        ({}, PARTIAL, "Log whole rows"),
        ({"format": "canal_json"}, PARTIAL, "Log whole rows"),
        ({"upsert": True}, replace(PARTIAL, partial_updates=True), "Log whole rows"),
    ],
)
def test_refusals(options, table, problem):
    with pytest.raises(JobError, match=problem):
        new_sink(BASE | options).accept(table)


def test_upserts_of_two_tables_share_a_topic_only_if_told_their_key():
    other = table_of("others", id=pa.int64())
    for told in ({"topic": "${table_name}"}, {"partition_key_fields": ["id"]}):
        sink = new_sink(BASE | {"upsert": True} | told)
        sink.accept(ITEMS)
        sink.accept(other)
    (sink := new_sink(BASE | {"upsert": True})).accept(ITEMS)
    sink.accept(ITEMS)
    with pytest.raises(JobError, match="share the topic items"):
        sink.accept(other)


@pytest.mark.parametrize(
    ("key_format", "old", "new", "is_alike"),
    [
        ("json", pa.int32(), pa.int64(), True),
        ("raw", pa.int32(), pa.int64(), False),
        ("json", pa.int32(), pa.string(), False),
        ("json", pa.decimal128(5, 1), pa.decimal128(6, 2), False),
        ("csv", pa.date32(), pa.timestamp("us"), False),
    ],
)
def test_an_upserts_key_must_keep_its_bytes(key_format, old, new, is_alike):
    options = new_sink(BASE | {"upsert": True, "key.format": key_format}).options
    encoder = TableEncoder(table_of(id=old), options)
    with nullcontext() if is_alike else pytest.raises(DataError, match="would not replace the old ones"):
        encoder.alter(table_of(id=new))


@pytest.mark.parametrize(("topic", "warns"), [("${name}", False), ("shop.${name}", True)])
def test_text_around_a_topics_column_is_not_dropped_quietly(topic, warns, caplog):
    new_sink(BASE | {"topic": topic}).accept(ITEMS)
    assert ("is ignored" in caplog.text) == warns


def test_upserts_take_rows_that_may_be_whole(caplog):
    new_sink(BASE | {"upsert": True}).accept(PARTIAL)
    assert "will stop if the source leaves a large value out" in caplog.text


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ({}, ["at-least-once"]),
        ({"semantics": "NON"}, ["at-least-once"]),
        ({"sink.delivery-guarantee": "exactly-once", "sink.transactional-id-prefix": "mine"}, []),
        ({"sink.semantic": "exactly-once", "properties.acks": "0"}, ["inapplicable-option"]),
    ],
)
def test_advice(options, codes):
    assert [finding.code for finding in new_sink(BASE | options).advise(connect=False)] == codes


def test_keys_do_not_take_the_subject_of_values():
    registry = {"avro-confluent.url": "http://127.0.0.1:1", "avro-confluent.subject": "items"}
    options = new_sink(BASE | registry | {"format": "avro-confluent", "key.fields": "id"}).options
    assert (options.value_options.subject, options.format_of_keys.subject) == ("items", None)
