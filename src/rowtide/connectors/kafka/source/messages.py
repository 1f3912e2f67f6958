"""A batch of messages as Arrow arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.kafka.source.position import Offsets, Partition
from rowtide.core import metadata

FACT_TYPES = {
    "topic": pa.string(),
    "partition": pa.int32(),
    "offset": pa.int64(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp-type": pa.string(),
    "leader-epoch": pa.int32(),
    "headers": pa.map_(pa.string(), pa.binary()),
    "key": pa.binary(),
}
"""By Flink's names."""

FACT_OF_METADATA = {
    metadata.TOPIC: "topic",
    metadata.PARTITION: "partition",
    metadata.OFFSET: "offset",
    metadata.EVENT_TIME: "timestamp",
    metadata.HEADERS: "headers",
}
KNOWN_METADATA = frozenset([*FACT_OF_METADATA, metadata.READ_PARTITION])
_TIMESTAMP_TYPES = pa.array(["NoTimestampType", "CreateTime", "LogAppendTime"])


class Messages:
    """Those of one partition are in the order of their offsets."""

    def __init__(self, columns: pa.RecordBatch) -> None:
        """`columns` has `value` and the facts, as librdkafka gives them. Topics are dictionary-encoded."""
        self._columns = columns
        self.values = columns["value"]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def last_time_ms(self) -> int | None:
        return self._columns["timestamp"][-1].as_py() if len(self) else None

    def fact(self, name: str) -> pa.Array:
        values = self._columns[name]
        if name == "timestamp":
            has_time = pc.not_equal(self._columns["timestamp-type"], 0)
            values = pc.if_else(has_time, values, None).view(pa.timestamp("ms", "UTC"))
        elif name == "timestamp-type":
            values = _TIMESTAMP_TYPES.take(values)
        elif name == "leader-epoch":
            values = pc.if_else(pc.less(values, 0), None, values)
        return values.cast(FACT_TYPES[name])

    def metadata(self, key: str) -> pa.Array:
        """With the type that `Changes.metadata` has for `key`."""
        if key == metadata.READ_PARTITION:
            return self._partition_names()
        values = self.fact(FACT_OF_METADATA[key])
        if key == metadata.EVENT_TIME:
            values = values.cast(pa.timestamp("ms", "UTC"))
        return values.cast(metadata.TYPES[key])

    def describe(self, index: int) -> str:
        topic, partition, offset = (self._columns[name][index] for name in ("topic", "partition", "offset"))
        return f"Topic {topic.as_py()}, partition {partition}, offset {offset}"

    def before(self, ends: Offsets) -> Messages:
        """Without those that lie at or beyond their partition's end."""
        topics, numbers, offsets = (self._columns[name] for name in ("topic", "partition", "offset"))
        names, is_beyond = np.array(topics.dictionary.to_pylist(), str), np.zeros(len(self), bool)
        for (topic, number), end in ends.items():
            is_of_topic = (names == topic)[topics.indices]
            is_beyond |= is_of_topic & (np.asarray(numbers) == number) & (np.asarray(offsets) >= end)
        return Messages(self._columns.filter(~is_beyond))

    def by_table(self, tables: Mapping[str, int]) -> Iterator[tuple[int, Messages]]:
        """`tables` has the table of each topic. No part is empty."""
        topics = self._columns["topic"]
        of_topics = np.array([tables[topic] for topic in topics.dictionary.to_pylist()], int)
        for table in np.unique(of_topics).tolist():
            is_its = of_topics == table
            part = self if is_its.all() else Messages(self._columns.filter(is_its[topics.indices]))
            if len(part):
                yield table, part

    def _partition_names(self) -> pa.Array:
        topics = self._columns["topic"]
        pairs = np.asarray(topics.indices) << 32 | np.asarray(self._columns["partition"])
        encoded, names = pa.array(pairs).dictionary_encode(), topics.dictionary.to_pylist()
        found = [Partition(names[pair >> 32], pair & 0xFFFFFFFF) for pair in encoded.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(encoded.indices, [partition.name for partition in found])
