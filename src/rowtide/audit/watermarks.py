"""`watermark`: a delay that drops rows or waits for nothing, and time that a silent partition can stop."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rowtide.audit.disorder import Sample, sample
from rowtide.audit.wiring import downstream, upstream
from rowtide.core.errors import Finding, Severity
from rowtide.core.plan import Job, Node
from rowtide.core.quantities import spoken
from rowtide.operators.streaming.clocks import EventClock
from rowtide.operators.streaming.windows.aggregate import WindowAggregate

log = logging.getLogger(__name__)

_KEPT = 0.999
# A delay is far too long if it is both so many times what is needed, and so much more.
_FAR_TIMES, _FAR_MS = 4, 10_000
_TELLING_ROWS = 100


def watermarks_of(job: Job) -> list["Watermark"]:
    """One for each WATERMARK clause that some query waits for."""
    clocks = defaultdict(list)
    for node in job.operators:
        if isinstance(node.plugin, EventClock):
            clocks[job.sources_above(node.id), node.plugin.options.location_of()].append(node)
    return [Watermark(job, each) for each in clocks.values()]


class Watermark:
    def __init__(self, job: Job, clocks: Sequence[Node[Any]]) -> None:
        self._job, self._clock = job, clocks[0].plugin
        self._source, *self._steps = upstream(job, clocks[0])
        self._below = downstream(job, clocks)
        self._sample: Sample | None = None

    def measure(self) -> None:
        with self._source.blamed():
            self._sample = sample(self._job.name, self._source, self._steps, self._clock)

    def findings(self) -> Iterator[Finding]:
        delay_ms = self._clock.delay_ms
        yield from (measured := list(self._judged(self._sample)) if self._sample else [])
        is_settled = measured or (self._sample and len(self._sample.times) >= _TELLING_ROWS)
        if (
            not is_settled
            and delay_ms is not None
            and delay_ms <= 0
            and self._source.plugin_name != "datagen"
        ):
            yield self._warning(
                f"The watermark of {self._clock.time} allows for no disorder. A row that is a moment behind "
                "another is late, and is dropped if its window has just ended.",
                "Subtract a delay, such as INTERVAL '5' SECOND. --connect measures the one needed.",
            )
        if (
            self._source.plugin.endless
            and not self._clock.idle_timeout_ms
            and (silent := self._what_falls_silent())
        ):
            yield self._warning(
                f"The watermark of {self._clock.time} has no idle timeout. While {silent}, time stands "
                "still: no result comes, and state grows.",
                "Add 'scan.watermark.idle-timeout' = '1 min' to the table.",
            )

    def _what_falls_silent(self) -> str | None:
        """A lone partition holds nothing back but itself."""
        if self._sample and self._sample.empty:
            return f"a partition is silent, as {', '.join(self._sample.empty[:5])} is now"
        if self._source.plugin_name.endswith("kafka") and not (self._sample and self._sample.partitions == 1):
            return "one partition is silent"
        meets_others = any(len(node.inputs) > 1 and node in self._job.operators for node in self._below)
        reads_others = any(len(self._job.sources_above(node.id)) > 1 for node in self._below)
        is_shared = self._source.plugin_name.endswith("-cdc")
        if meets_others and (reads_others or is_shared) and self._source.plugin_name != "datagen":
            return "this table is silent and another input is not"
        return None

    def _judged(self, seen: Sample) -> Iterator[Finding]:
        delay_ms, needed_ms, count = self._clock.delay_ms, seen.delay_that_keeps(_KEPT), len(seen.times)
        behind = int(np.count_nonzero(seen.times < seen.watermarks))
        declared = "The declared watermark" if delay_ms is None else f"The delay of {spoken(delay_ms)}"
        dropped, up_to = self._dropped_by_windows(seen), "up to " * (seen.partitions > 1)
        loss = (
            "OVER and deduplication drop such rows, and a window does if it has ended"
            if dropped is None
            else f"{up_to}{_share(dropped, count)} would be dropped, their window having ended"
        )
        report = (
            f"In {count:,} sampled rows, {self._clock.time} is out of order by up to "
            f"{spoken(int(seen.disorder.max()))}. {declared} leaves {_share(behind, count)} of rows late"
            f"{f'; {loss}' if behind else ''}. A delay of {spoken(needed_ms)} keeps {_KEPT:.1%}."
        )
        fix = f"Subtract {_interval(needed_ms)}, or a little more."
        if behind > count - math.ceil(_KEPT * count):
            yield self._warning(report, fix)
        elif count >= _TELLING_ROWS and (delay_ms or 0) > max(_FAR_TIMES * needed_ms, needed_ms + _FAR_MS):
            yield self._warning(
                f"{report} The declared one is far above that, and every result waits for it.", fix
            )
        else:
            log.info("%s: %s", self._clock.options.location_of(), report)

    def _dropped_by_windows(self, seen: Sample) -> int | None:
        """By the aggregate that drops the most. None if there is none with aligned windows of this time."""
        windows = [node.plugin for node in self._below if isinstance(node.plugin, WindowAggregate)]
        masks = (
            each.is_too_late(seen.times, seen.watermarks)
            for each in windows
            if self._clock.time in each.inputs[0].names
        )
        return max((int(np.count_nonzero(mask)) for mask in masks if mask is not None), default=None)

    def _warning(self, message: str, fix: str) -> Finding:
        return Finding("watermark", Severity.WARNING, message, fix, self._clock.options.location_of())


def _share(part: int, whole: int) -> str:
    return f"{100 * part / whole:.3g}%"


def _interval(milliseconds: int) -> str:
    """Rounded up. An interval's leading field has two digits, unless it says otherwise."""
    seconds = max(math.ceil(milliseconds / 1000), 1)
    for unit, length in (("SECOND", 1), ("MINUTE", 60), ("HOUR", 3600)):
        if (count := math.ceil(seconds / length)) < 100:
            return f"INTERVAL '{count}' {unit}"
    days = math.ceil(seconds / 86_400)
    return f"INTERVAL '{days}' DAY{f'({len(str(days))})' if days > 99 else ''}"
