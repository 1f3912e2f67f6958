import json
from datetime import datetime, timedelta

import pytest

from tests.cli.checking import EVENTS, KAFKA, PRINT, assert_found, check, script

pytestmark = pytest.mark.xdist_group("kafka")


def at(kafka, topic):
    return {"topic": topic, "properties.bootstrap.servers": kafka.bootstrap}


def send(kafka, topic, partition, seconds):
    times = (datetime(2024, 1, 1) + timedelta(seconds=each) for each in seconds)
    kafka.produce(topic, [json.dumps({"k": "a", "ts": str(time)}) for time in times], partition=partition)


def test_partitions_are_sampled_apart_and_no_offset_moves(rowtide, kafka):
    from confluent_kafka.admin import AdminClient

    topic = kafka.new_topic(2)
    send(kafka, topic, 0, [n - 8 if n % 10 == 5 else n for n in range(500)])
    send(kafka, topic, 1, range(9000, 9500))
    group = {"scan.startup.mode": "group-offsets", "properties.auto.offset.reset": "earliest"}
    source = EVENTS | at(kafka, topic) | group | {"properties.group.id": f"{topic}-readers"}

    short = check(rowtide, script(source, PRINT, delay="2"), "--connect")
    assert_found(short, ("watermark", "WATERMARK"))
    assert short.findings[0]["message"] == (
        "In 1,000 sampled rows, events.ts is out of order by up to 7 s. The delay of 2 s leaves 5% of rows "
        "late; up to 5% would be dropped, their window having ended. A delay of 7 s keeps 99.9%."
    )
    assert check(rowtide, script(source, PRINT, delay="10"), "--connect").findings == []
    [long] = check(rowtide, script(source, PRINT, delay="90"), "--connect").findings
    assert "far above" in long["message"] and "'7' SECOND" in long["fix"]
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
    assert f"{topic}-readers" not in [each.group_id for each in admin.list_consumer_groups().result().valid]


@pytest.mark.parametrize("partitions", [1, 2])
def test_only_a_partition_among_others_holds_time_back(rowtide, kafka, partitions):
    topic = kafka.new_topic(partitions)
    send(kafka, topic, 0, range(3))
    source = KAFKA | at(kafka, topic) | {"scan.startup.mode": "earliest-offset"}
    findings = check(rowtide, script(source, PRINT), "--connect").findings
    assert [f"as {topic}-1 is now" in each["message"] for each in findings] == [True] * (partitions - 1)


def test_an_empty_topic_and_the_brokers_cap(rowtide, kafka):
    once = {"sink.delivery-guarantee": "exactly-once", "properties.transaction.timeout.ms": 3_600_000}
    text = script(EVENTS | at(kafka, kafka.new_topic()), KAFKA | at(kafka, kafka.new_topic()) | once)
    done = check(rowtide, text, "--connect")
    assert_found(done, ("transaction-timeout", "3600000"))
    assert done.exit_code == 1 and "the brokers' cap of 15 min" in done.findings[0]["message"]


def test_the_registry_is_asked_and_not_changed(rowtide, kafka, registry):
    topic = kafka.new_topic()
    fields = [{"name": "k", "type": ["null", "string"]}, {"name": "n", "type": ["null", "long"]}]
    schema = {
        "type": "record",
        "name": "record",
        "namespace": "org.apache.flink.avro.generated",
        "fields": fields,
    }
    registry.register(f"{topic}-value", schema)
    avro = KAFKA | at(kafka, topic) | {"format": "avro-confluent", "avro-confluent.url": registry.url}

    def codes(*parts, **named):
        return [each["code"] for each in check(rowtide, script(*parts, **named), "--connect").findings]

    source = EVENTS | at(kafka, kafka.new_topic())
    assert codes(source, avro, "SELECT k, 1, 2 FROM events", "k STRING, n BIGINT, more INT") == []
    assert codes(source, avro, "SELECT k, k FROM events", "k STRING, n STRING") == ["schema-compatibility"]
    assert len(registry.versions(f"{topic}-value")) == 1
    reading = script(EVENTS | avro, PRINT, "SELECT 'a', 1 FROM events")
    assert check(rowtide, reading, "--connect").findings == []
    done = check(rowtide, reading.replace("k STRING, ts", "k BOOLEAN, ts"), "--connect")
    assert [each["code"] for each in done.findings] == ["schema-compatibility"]
