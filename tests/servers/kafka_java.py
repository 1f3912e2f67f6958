"""Kafka's own Java consumer, as one JVM that serves many requests."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.runtime.parts import wait_for
from tests.servers import install
from tests.servers.kafka import ARTIFACTS


class Message(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int
    partition_by_key: int
    """Where Java's producer would have sent it."""
    hash_of_value: int


def _bytes(text):
    return None if text is None else bytes.fromhex(text)


class JavaConsumer:
    def __init__(self, broker):
        self._broker = broker
        classes = install.java_program("kafka", [Path(__file__).with_name("KafkaReader.java")], *ARTIFACTS)
        command = [
            *install.java("kafka"),
            *(
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
                "-cp",
                classes,
                "KafkaReader",
                broker.bootstrap,
            ),
        ]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def read(self, topic, isolation="read_committed", *, settled=True):
        """By partition and offset. A commit returns before it shows, so this waits for open transactions."""
        if settled and isolation == "read_committed":
            wait_for(lambda: self._ends(topic, "READ_COMMITTED") == self._ends(topic, "READ_UNCOMMITTED"))
        print(topic, isolation, file=self._process.stdin, flush=True)
        return sorted(
            Message(
                partition, offset, _bytes(key), _bytes(value), [(n, _bytes(v)) for n, v in headers], *rest
            )
            for partition, offset, key, value, headers, *rest in json.loads(self._process.stdout.readline())
        )

    def close(self):
        self._process.communicate()

    def _ends(self, topic, isolation):
        admin = self._broker.admin
        partitions = admin.list_topics(topic, 60).topics[topic].partitions
        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in partitions}
        answers = admin.list_offsets(asked, isolation_level=IsolationLevel[isolation])
        return [answers[each].result().offset for each in asked]
