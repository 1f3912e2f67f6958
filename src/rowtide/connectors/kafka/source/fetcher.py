"""The consumer. It is given its partitions and offsets, and never joins a group."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rowtide.connectors.kafka.client import Connection
from rowtide.connectors.kafka.source.messages import Messages
from rowtide.connectors.kafka.source.position import Offsets, Partition

if TYPE_CHECKING:
    from confluent_kafka import KafkaError

_BATCH_MESSAGES = 40_000
_DEFAULTS = {
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": 100,
    # librdkafka would rest for a second whenever its queue is full.
    "fetch.queue.backoff.ms": 5,
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    # Compaction can leave nothing at the last offsets, and then only this tells that they are passed.
    "enable.partition.eof": True,
}


class Fetched(NamedTuple):
    messages: Messages
    moved: Offsets
    """The partitions that have advanced, and how far."""
    error: KafkaError | None = None
    """If set, the batch is void, and so is the fetcher."""


class Fetcher:
    def __init__(self, connection: Connection, group: str, ends: Offsets, with_headers: bool) -> None:
        from rowtide.connectors.kafka.source.native import Consumer

        self._connection = connection
        self._consumer = connection.client(Consumer, _DEFAULTS, {**_FIXED, "group.id": group})
        self._ends = ends
        self._with_headers = with_headers
        self._offsets: Offsets = {}
        self._ended: set[Partition] = set()

    @property
    def is_done(self) -> bool:
        return len(self._ended) == len(self._offsets)

    def add(self, offsets: Offsets) -> None:
        unread = {each: at for each, at in offsets.items() if at < self._ends.get(each, at + 1)}
        self._offsets |= unread
        with self._connection.faults():
            self._consumer.assign(unread)

    def fetch(self, wait: float) -> Fetched:
        with self._connection.faults():
            messages, log_ends, error = self._consumer.consume(_BATCH_MESSAGES, wait, self._with_headers)
            # Unlike the messages' offsets, these also pass the markers of transactions.
            reached = self._consumer.positions(self._offsets)
        if error:
            return Fetched(messages, {}, error)
        reached |= {partition: max(reached[partition], end) for partition, end in log_ends.items()}
        moved = {
            partition: offset for partition, offset in reached.items() if offset > self._offsets[partition]
        }
        self._offsets |= moved
        return self._within_ends(messages, moved)

    def close(self) -> None:
        self._consumer.close()

    def _within_ends(self, messages: Messages, moved: Offsets) -> Fetched:
        ended = {
            each: end for each in moved if (end := self._ends.get(each)) is not None and moved[each] >= end
        }
        if passed := {partition: end for partition, end in ended.items() if moved[partition] > end}:
            messages = messages.before(passed)
        if ended.keys() - self._ended:
            with self._connection.faults():
                self._consumer.pause(ended.keys() - self._ended)
            self._ended.update(ended)
        return Fetched(messages, moved | ended)
