from typing import ClassVar

import pytest

from rowtide.connectors.kafka.source import KafkaSource
from rowtide.testing import SourceSuite
from tests.connectors.kafka.source.harness import block, opened, payloads, read
from tests.samples.suites import SourceSample

pytestmark = pytest.mark.xdist_group("kafka")


class TestBatch(SourceSample, SourceSuite):
    plugin = KafkaSource
    sample = "kafka"

    @pytest.fixture
    def varying(self, options, topic):
        with opened(options, streaming=False) as reader:
            read(reader)
            return {"<id>": reader.state().position["topic_ids"][topic], "<topic>": topic}

    @pytest.fixture
    def topic(self, kafka):
        topic = kafka.new_topic(3)
        kafka.produce(topic, payloads(range(5)), partition=0)
        kafka.produce(topic, payloads(range(5, 9)), partition=2)
        return topic

    @pytest.fixture
    def options(self, kafka, topic):
        return block(kafka, topic)

    @pytest.fixture
    def expected(self, topic):
        return {topic: [{"id": number, "name": f"n{number}"} for number in range(9)]}


class TestStream(TestBatch):
    env: ClassVar = {"job.mode": "STREAMING"}
    test_it_resumes_from_its_sample = None

    @pytest.fixture
    def change(self, kafka, topic):
        return lambda: kafka.produce(topic, payloads(range(9, 12)), partition=1)

    @pytest.fixture
    def expected(self, topic):
        return {topic: [{"id": number, "name": f"n{number}"} for number in range(12)]}
