"""How far each partition has been read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rowtide.core.errors import StateError

FORMAT_VERSION = 1


class Partition(NamedTuple):
    topic: str
    number: int

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.number}"

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.number}"


Offsets = dict[Partition, int]


@dataclass
class Position:
    """It keeps topics that are no longer read, so that none is read twice if it comes back."""

    offsets: Offsets = field(default_factory=dict)
    """Of the next message to read."""
    ends: Offsets = field(default_factory=dict)
    """In a bounded read, the offsets to stop before."""
    topic_ids: dict[str, str] = field(default_factory=dict)
    """They tell a topic from an earlier one of its name. Brokers before 2.8 have none."""

    def dump(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "offsets": _by_topic(self.offsets),
            "ends": _by_topic(self.ends),
            "topic_ids": dict(self.topic_ids),
        }

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Position:
        if (version := stored["version"]) > FORMAT_VERSION:
            message = f"The position in Kafka has format {version}, which is newer than this release."
            raise StateError(message, "Upgrade Rowtide.")
        return cls(_by_partition(stored["offsets"]), _by_partition(stored["ends"]), dict(stored["topic_ids"]))


def _by_topic(offsets: Offsets) -> dict[str, dict[str, int]]:
    nested: dict[str, dict[str, int]] = {}
    for (topic, number), offset in sorted(offsets.items()):
        nested.setdefault(topic, {})[str(number)] = offset
    return nested


def _by_partition(nested: Mapping[str, Mapping[str, int]]) -> Offsets:
    return {Partition(topic, int(key)): offset for topic in nested for key, offset in nested[topic].items()}
