"""`sink-flush`: settings that write row by row, or hold rows without bound."""

from collections.abc import Iterator
from typing import Any

from rowtide.audit.written import written
from rowtide.core.errors import Finding, Location, Severity
from rowtide.core.plan import Job, Node
from rowtide.core.quantities import spoken
from rowtide.core.sink import Sink

_ROWS = ("sink.buffer-flush.max-rows", "sink.bulk-flush.max-actions")
_INTERVAL = ("sink.buffer-flush.interval", "sink.bulk-flush.interval")
_FEWEST_ROWS = 10
_SHORTEST_MS = 50
_LONGEST_WAIT_MS = 60_000


def flush_findings(job: Job) -> Iterator[Finding]:
    for sink in job.sinks:
        yield from _too_often(sink)
        yield from _too_seldom(job, sink)


def _too_often(sink: Node[Sink[Any]]) -> Iterator[Finding]:
    is_file = sink.plugin_name in ("LocalFile", "S3File")
    rows, interval = written(sink, *(["batch_size"] if is_file else _ROWS)), written(sink, *_INTERVAL)
    if rows and 0 < rows.value < _FEWEST_ROWS and not _collapses(sink):
        each = "row" if rows.value == 1 else f"{rows.value} rows"
        message = (
            f"writes a file for every {each}, and its readers have to open them all."
            if is_file
            else f"makes a round trip for every {each}, which loads the server and holds the job back."
        )
        fix = "Remove the limit, or raise it to 1000 or more. An interval is what makes rows show sooner."
        yield _warning(sink, message, fix, rows.location)
    milliseconds = 1000 * (sink.plugin.epoch_limits().seconds or 0)
    if interval and 0 < milliseconds < _SHORTEST_MS:
        message = (
            f"commits every {spoken(milliseconds)}, so the whole job checkpoints for a few rows at a time."
        )
        yield _warning(sink, message, "Raise the interval to 1 s or so.", interval.location)


def _too_seldom(job: Job, sink: Node[Sink[Any]]) -> Iterator[Finding]:
    rows, interval = written(sink, *_ROWS), written(sink, *_INTERVAL)
    if not rows or not interval or interval.value:
        return
    settings, is_unlimited = job.settings, rows.is_set and rows.value <= 0
    is_soon = (settings.checkpoint_interval_ms or _LONGEST_WAIT_MS + 1) <= _LONGEST_WAIT_MS
    if _collapses(sink):
        is_turned_off, is_unlimited = rows.value > 0, False
    else:
        is_turned_off = interval.is_set
    if not is_turned_off or not (is_unlimited or (job.is_sql and settings.streaming and not is_soon)):
        return
    here = f"every {spoken(settings.interval_ms)}" if settings.interval_ms else "when the input ends"
    message = (
        f"flushes {'neither by rows nor' if is_unlimited else 'never'} by time, so rows are held until a "
        f"checkpoint. Here that is {here}, or at {settings.checkpoint_max_mb} MB. On Flink they wait in "
        "memory, and without checkpoints for ever."
    )
    fix = f"Set the interval to 1 s or so{', and the most rows to 1000' * is_unlimited}."
    yield _warning(sink, message, fix, interval.location if interval.is_set else rows.location)


def _collapses(sink: Node[Any]) -> bool:
    """Kafka's producer batches by itself. Its buffer only drops overwritten upserts, and is off at 0."""
    return "kafka" in sink.plugin_name.lower()


def _warning(sink: Node[Any], message: str, fix: str, location: Location | None) -> Finding:
    return Finding("sink-flush", Severity.WARNING, f"The sink {sink.plugin_name} {message}", fix, location)
