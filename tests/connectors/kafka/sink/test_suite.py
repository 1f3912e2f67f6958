"""The sink passes the suite that we ship, as Kafka's Java consumer sees it."""

import json

import pytest

from rowtide.connectors.kafka.sink import KafkaSink
from rowtide.testing import Ability, Guarantee, SinkSuite
from tests.samples.suites import SinkSample

pytestmark = pytest.mark.xdist_group("kafka")


class TestExactlyOnceUpserts(SinkSample, SinkSuite):
    plugin = KafkaSink
    abilities = (Ability.CHANGELOG, Ability.SCHEMA_CHANGES)
    sample = "kafka"

    @pytest.fixture
    def varying(self, topic):
        return {"<topic>": topic}

    @pytest.fixture
    def options(self, kafka, topic):
        return {
            "bootstrap.servers": kafka.bootstrap,
            "topic": topic,
            "semantics": "EXACTLY_ONCE",
            "upsert": True,
        }

    @pytest.fixture
    def read(self, java_consumer, topic):
        def rows():
            """A message that repeats its key's last value counts as a second row."""
            held = {}
            for message in java_consumer.read(topic):
                same = [value for value in held.get(message.key, ()) if value == message.value]
                held[message.key] = [*same, message.value] if message.value else []
            return [json.loads(value) for values in held.values() for value in values]

        return rows


class TestAtLeastOnce(SinkSuite):
    plugin = KafkaSink
    guarantee = Guarantee.AT_LEAST_ONCE
    abilities = (Ability.SCHEMA_CHANGES,)

    @pytest.fixture
    def options(self, kafka, topic):
        return {"properties.bootstrap.servers": kafka.bootstrap, "topic": topic}

    @pytest.fixture
    def read(self, java_consumer, topic):
        return lambda: [json.loads(message.value) for message in java_consumer.read(topic)]
