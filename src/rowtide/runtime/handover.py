"""What a worker passes on to the circuit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rowtide.core.errors import DataError
from rowtide.core.events import Changes, CopyBegin, CopyEnd, CopyReason, Event, Truncate
from rowtide.core.metadata import READ_PARTITION

Handover = Mapping[str, Sequence[Changes]]
"""What came of one of the source's events, by the node that gave it."""


@dataclass(frozen=True)
class Reading:
    partitions: frozenset[str] | None = None
    """What the worker reads side by side. None until it knows."""
    finished: bool = False


class Gate:
    """Lets only rows through, and only those that operators have not counted already."""

    def __init__(self, partition: str | None) -> None:
        """`partition` is given to the rows of a reader that has none of its own."""
        self._partition = partition
        self._backfilling: set[object] = set()

    def passed(self, node_id: str, event: Event) -> Changes | None:
        stream = node_id, event.table.stream
        match event:
            case Changes() if event and not (event.copied and stream in self._backfilling):
                return self._labelled(event)
            case CopyBegin(reason=CopyReason.BACKFILL):
                self._backfilling.add(stream)
            case CopyEnd():
                self._backfilling.discard(stream)
            case Truncate() | CopyBegin(reason=CopyReason.RESYNC):
                what = "was truncated" if isinstance(event, Truncate) else "has to be copied again"
                raise DataError(
                    f"Table {event.table.source.table} {what}, and the queries that aggregate, join or rank "
                    "it cannot take its earlier rows back.",
                    "Empty their targets, and run with --fresh to work the results out again.",
                    code="recopy",
                )
        return None

    def _labelled(self, changes: Changes) -> Changes:
        if self._partition is None or READ_PARTITION in changes.metadata:
            return changes
        names = pa.DictionaryArray.from_arrays(np.zeros(len(changes), np.int32), [self._partition])
        return replace(changes, metadata={**changes.metadata, READ_PARTITION: names})
