"""Measures how far out of order a table's rows are, in a sample of its source."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from rowtide.core.events import Changes, Event
from rowtide.core.metadata import READ_PARTITION
from rowtide.core.plan import Node
from rowtide.core.source import Reader, Source, SourceContext
from rowtide.core.stateful import BEFORE_TIME
from rowtide.operators.streaming.clocks import EventClock
from rowtide.operators.streaming.windows.wall_clock import milliseconds
from rowtide.state.memory import Ints

_ROWS = 100_000
_MOST_ROWS = 2 * _ROWS
"""For a source that gives more than it was asked for."""
_PATIENCE_S = 20


@dataclass(frozen=True)
class Sample:
    """Each row is compared with the earlier ones of its own partition."""

    times: Ints
    disorder: Ints
    """By how many milliseconds each is older than the newest before it."""
    watermarks: Ints
    partitions: int
    empty: Sequence[str]
    """The partitions that have no row."""

    def delay_that_keeps(self, share: float) -> int:
        return int(np.quantile(self.disorder, share, method="inverted_cdf"))


def sample(
    job: str, source: Node[Source[Any]], steps: Sequence[Node[Any]], clock: EventClock
) -> Sample | None:
    """`steps` lead from the source to the clock. None if the source gives no sample, or has no rows."""
    parts: dict[str, list[tuple[Ints, Ints]]] = defaultdict(list)
    listed: set[str] = set()
    for partition, changes in _read(job, source, steps, listed):
        parts[partition].append((milliseconds(changes.rows, clock.time), clock.proposals(changes)))
    if not parts:
        return None
    times, newest, watermarks = [], [], []
    for pieces in parts.values():
        own, proposals = map(np.concatenate, zip(*pieces, strict=True))
        times.append(own)
        newest.append(np.maximum.accumulate(own))
        watermarks.append(np.maximum.accumulate(np.append(BEFORE_TIME, proposals[:-1])))
    all_times = np.concatenate(times)
    disorder, empty = np.concatenate(newest) - all_times, sorted(listed - parts.keys())
    return Sample(all_times, disorder, np.concatenate(watermarks), len(parts) + len(empty), empty)


def _read(
    job: str, source: Node[Source[Any]], steps: Sequence[Node[Any]], listed: set[str]
) -> Iterator[tuple[str, Changes]]:
    context = SourceContext(job, 1, until_caught_up=True, metadata=frozenset([READ_PARTITION]))
    own = [step.plugin.for_worker() for step in steps]
    count, deadline = 0, time.monotonic() + _PATIENCE_S
    for split, reader in source.plugin.samples(context, _ROWS):
        with closing(reader):
            listed.update(reader.partitions or ())
            for changes in _changes(reader, own):
                count += len(changes or ())
                if changes:
                    yield from _by_partition(changes.filter(changes.adds), split)
                if count >= _MOST_ROWS or time.monotonic() > deadline:
                    listed.clear()  # those not heard from may only have been slower
                    return


def _changes(reader: Reader, steps: Sequence[Any]) -> Iterator[Changes | None]:
    """None follows each read, so that the caller can give up."""
    while not (reader.finished or reader.caught_up):
        events: Iterable[Event] = reader.read()
        for step in steps:
            events = [output for event in events for output in step.process(event)]
        yield from (event for event in events if isinstance(event, Changes))
        yield None


def _by_partition(changes: Changes, split: str) -> Iterator[tuple[str, Changes]]:
    if (labels := changes.metadata.get(READ_PARTITION)) is None:
        yield from [(split, changes)] if changes else []
        return
    for code in pc.unique(labels.indices).to_pylist():
        yield labels.dictionary[code].as_py(), changes.filter(np.asarray(labels.indices) == code)
