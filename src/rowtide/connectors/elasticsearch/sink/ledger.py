"""The marker document. Each epoch claims its versions there before it sends anything.

A document's version is a tick followed by a tag. Each step has a tick of its own: the time in milliseconds,
or more if that has been used. The tag stands for the job, sink and table, so a sweep can tell its own.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rowtide.connectors.elasticsearch.cluster import Cluster, path_of
from rowtide.connectors.elasticsearch.sink.indices import create_index
from rowtide.connectors.elasticsearch.sink.steps import Action, Step
from rowtide.core.errors import StateError, TransientError
from rowtide.core.markers import Marker

TAG_BITS = 22

_FORMAT_VERSION = 1
_START_OF_2020_MS = 1_577_836_800_000
_DEFINITION = {
    "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"},
    "mappings": {"enabled": False},
}


def present_tick() -> int:
    return time.time_ns() // 1_000_000 - _START_OF_2020_MS


def digest(*names: str) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def tag_of(marker: Marker, stream: str) -> int:
    return int(digest(marker.job, marker.sink, stream), 16) % (1 << TAG_BITS)


@dataclass(frozen=True)
class Entry:
    """All that a commit decides, so that repeating it does the same."""

    marker: Marker | None = None
    is_complete: bool = True
    first_tick: int = 0
    """That of the save modes. The steps have those after it."""
    last_tick: int = 0
    prepared: list[str] = field(default_factory=list)
    """The indices that this run's save modes have been decided for."""
    to_prepare: list[str] = field(default_factory=list)
    written: dict[str, list[str]] = field(default_factory=dict)
    """By stream, the indices that may hold its documents."""
    copies: dict[str, int] = field(default_factory=dict)
    """By stream, the tick at which its open copy began."""
    sweeps: dict[str, int] = field(default_factory=dict)
    """By a step's number, the tick before which its stream's documents are to go."""

    def prepared_by(self, run: str) -> list[str]:
        return self.prepared if self.marker and self.marker.run == run else []

    def followed_by(self, marker: Marker, steps: Sequence[Step]) -> Entry:
        first = max(self.last_tick + 1, present_tick())
        written, copies, sweeps = dict(self.written), dict(self.copies), {}
        for number, step in enumerate(steps, 1):
            if step.action == Action.WRITE:
                written[step.stream] = sorted({*written.get(step.stream, ()), *step.indices})
            elif step.action == Action.BEGIN_COPY and step.stream in written:
                copies[step.stream] = first + number
            elif step.action == Action.END_COPY and step.stream in copies:
                sweeps[str(number)] = copies.pop(step.stream)
            elif step.action == Action.TRUNCATE and step.stream in written:
                sweeps[str(number)] = first + number
        prepared = self.prepared_by(marker.run)
        announced = {index for step in steps if step.action == Action.ANNOUNCE for index in step.indices}
        new, claim = sorted(announced - set(prepared)), replace(marker, finished=False)
        return Entry(claim, False, first, first + len(steps), prepared + new, new, written, copies, sweeps)


class Ledger:
    def __init__(self, cluster: Cluster, index: str, marker: Marker) -> None:
        self._cluster, self._index = cluster, index
        self._id = digest(marker.job, marker.sink)[:32]
        self.name = f"Index {index}"

    def read(self) -> tuple[Entry, dict[str, Any]]:
        """The entry, and the condition on which it may be replaced."""
        found = self._cluster.call("GET", path_of(self._index, f"_doc/{self._id}"), unless=[404])
        if not found:
            return Entry(), {"op_type": "create"}
        stored = found["_source"]
        try:
            if stored.pop("version") > _FORMAT_VERSION:
                raise StateError(f"{self.name} was written by a newer release.", "Upgrade Rowtide.")
            entry = Entry(**stored | {"marker": Marker.loads(stored["marker"], self.name)})
        except (TypeError, KeyError):
            fix = "Restore it, or remove it and run with --fresh."
            raise StateError(f"The marker in {self.name} is damaged.", fix) from None
        return entry, _condition(found)

    def replace(self, entry: Entry, condition: dict[str, Any]) -> dict[str, Any]:
        assert entry.marker
        if "op_type" in condition:
            create_index(self._cluster, self._index, _DEFINITION)
        stored = asdict(entry) | {"version": _FORMAT_VERSION, "marker": entry.marker.dumps()}
        path = path_of(self._index, f"_doc/{self._id}")
        if not (answer := self._cluster.call("PUT", path, stored, unless=[409], **condition)):
            raise TransientError(f"{self.name}: another copy of the job is committing.")
        return _condition(answer)


def _condition(answer: dict[str, Any]) -> dict[str, Any]:
    return {"if_seq_no": answer["_seq_no"], "if_primary_term": answer["_primary_term"]}
