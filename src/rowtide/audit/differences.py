"""Notes where a job will do other than it does in SeaTunnel. Each is given only to a job that it touches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from rowtide.audit.wiring import upstream
from rowtide.audit.written import written
from rowtide.core.errors import Finding, Severity
from rowtide.core.plan import Job, Node
from rowtide.core.tables import Column, Contents, Table
from rowtide.runtime.shards import Delivered

_MOST_NAMED = 8
_FILES = ("LocalFile", "S3File")


class _TypeDifference(NamedTuple):
    touches: Callable[[Column], bool]
    message: str
    fix: str


_KEPT = "An existing Iceberg column keeps its type."
_TYPE_DIFFERENCES = (
    _TypeDifference(
        lambda column: column.source_type == "tinyint(1)" and pa.types.is_integer(column.type),
        "TINYINT(1) is a number here, and a boolean in SeaTunnel",
        f"{_KEPT} For booleans everywhere, set int_type_narrowing = true.",
    ),
    _TypeDifference(
        lambda column: (column.source_type or "").startswith("bit("),
        "BIT(n) is a number here, and bytes in SeaTunnel",
        "A binary column in an existing target is refused: give it a numeric type.",
    ),
    _TypeDifference(
        lambda column: pa.types.is_timestamp(column.type) and column.type.tz is not None,
        "A timestamp with a zone is an instant here, and a local time in SeaTunnel",
        "An existing column without a zone gets the time in UTC. Check that its old rows are in UTC too.",
    ),
    _TypeDifference(
        lambda column: pa.types.is_duration(column.type),
        "TIME is a duration here, and a time of day in SeaTunnel",
        f"{_KEPT} Then a value below 0 or from 24 hours up stops the job.",
    ),
    _TypeDifference(
        lambda column: pa.types.is_decimal256(column.type),
        "A decimal keeps all its digits here, and at most 38 in SeaTunnel",
        f"{_KEPT} Then a value that needs more stops the job.",
    ),
)


def type_notes(source: Node[Any], tables: Sequence[Table]) -> Iterator[Finding]:
    if source.plugin_name != "Jdbc" and not _is_cdc(source):
        return
    for touches, message, fix in _TYPE_DIFFERENCES:
        if names := [f"{table.id}.{c.name}" for table in tables for c in table.columns if touches(c)]:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            yield _note(source, f"{message}: {', '.join(names[:_MOST_NAMED])}{more}.", fix, "seatunnel-type")


def default_notes(job: Job, delivered: Sequence[Delivered]) -> Iterator[Finding]:
    for source in filter(_is_cdc, job.sources):
        if _is_unset(source, "schema-changes.policy"):
            message = "Schema changes are passed on to the sinks. In SeaTunnel that is off by default."
            yield _note(
                source, message, "To keep the columns as they are, set schema-changes.enabled = false."
            )
    for source in (source for source in job.sources if source.plugin_name in _FILES):
        yield from _file_source_notes(source)
    for sink in job.sinks:
        if sink.plugin_name == "Iceberg":
            yield from _iceberg_notes(sink, upstream(job, sink))
        elif sink.plugin_name == "Jdbc":
            yield from _jdbc_sink_notes(
                sink, upstream(job, sink), [t for node, t in delivered if node is sink]
            )
        elif sink.plugin_name in _FILES:
            yield from _file_sink_notes(sink, [table for node, table in delivered if node is sink])


def _iceberg_notes(sink: Node[Any], above: Sequence[Node[Any]]) -> Iterator[Finding]:
    options, logs = sink.plugin.options, [node.plugin.options for node in above if _is_cdc(node)]
    is_history = any(node.plugin_name == "RowKindExtractor" for node in above) and not options.upsert
    if options.schema_evolution is None and any(log.schema_policy == "evolve" for log in logs):
        message = "Iceberg tables follow the source's schema changes. In SeaTunnel that is off by default."
        yield _note(
            sink, message, "To stop at one instead, set iceberg.table.schema-evolution-enabled = false."
        )
    if logs and is_history:
        message = "Every change is appended. SeaTunnel would collapse them by the source's key."
        yield _note(sink, message, "For one row a key, turn on upsert mode and name the key.")
    elif any(log.startup_mode.copies for log in logs):
        message = "The first copy deletes rows that the source lacks. SeaTunnel leaves them in the table."
        yield _note(sink, message, "To keep them, start from a position in the log with startup.mode.")
    if not is_history and (logs or options.upsert) and any(n.plugin_name == "TableMerge" for n in above):
        message = "A merged table gains the column _rowtide_origin, and keys that overlap stop the job."
        yield _note(sink, message, "In SeaTunnel one shard's row would overwrite another's.")
    if options.upkeep and _is_unset(sink, "iceberg.upkeep.keep-snapshots"):
        message = "Old snapshots expire, those from before this job too. SeaTunnel keeps them all."
        yield _note(sink, message, "For more time travel, raise iceberg.upkeep.keep-snapshots.")


def _jdbc_sink_notes(
    sink: Node[Any], above: Sequence[Node[Any]], tables: Sequence[Table]
) -> Iterator[Finding]:
    options, logs = sink.plugin.options, [node.plugin.options for node in above if _is_cdc(node)]
    if not options.interval_ms and (logs or _value(sink, "batch_size")):
        message = "Rows show at checkpoints. SeaTunnel also commits whenever it has batch_size rows."
        yield _note(sink, message, "To see them sooner, set batch_interval_ms or checkpoint.interval.")
    if options.query:
        return
    if any(node.plugin_name == "RowKindExtractor" for node in above):
        if options.primary_keys is None:
            message = "Every change is appended. SeaTunnel would collapse them by the source's key."
            yield _note(sink, message, "For one row a key, name it in primary_keys.")
    elif any(log.startup_mode.copies for log in logs):
        message = "The first copy deletes rows that the source lacks. SeaTunnel leaves them in the table."
        yield _note(sink, message, "To keep them, start from a position in the log with startup.mode.")
    if any(t.contents is Contents.CHANGELOG and not sink.plugin.key_of(t) for t in tables):
        message = "In a table without a key, a delete removes one equal row. SeaTunnel inserts it."
        yield _note(sink, message, "To keep every change as a row, add RowKindExtractor.")
    if any(t.indexes or t.unique_keys for t in tables):
        message = "A new table gets only its primary key. SeaTunnel also creates the other indexes."
        yield _note(sink, message, "Add those that readers need. A second unique key can stop a mirror.")


def _file_source_notes(source: Node[Any]) -> Iterator[Finding]:
    is_decided = any(_value(source, name) for name in ("skip_header_row_number", "csv_use_header_line"))
    if _value(source, "file_format_type") == "csv" and _value(source, "schema") and not is_decided:
        message = "A first line that holds the columns' names is a header. In SeaTunnel it is a row."
        yield _note(source, message, "To insist on a header, set csv_use_header_line = true.")


def _file_sink_notes(sink: Node[Any], tables: Sequence[Table]) -> Iterator[Finding]:
    options = sink.plugin.options
    has_moments = any(pa.types.is_timestamp(column.type) for table in tables for column in table.columns)
    if has_moments and options.format in ("csv", "text") and _is_unset(sink, "datetime_format"):
        message = "Timestamps keep their fractions of a second. SeaTunnel drops them."
        yield _note(sink, message, 'To drop them, set datetime_format = "yyyy-MM-dd HH:mm:ss".')
    if options.format == "csv" and options.delimiter != ",":
        message = "CSV files get the field_delimiter. SeaTunnel ignores it, and writes commas."
        yield _note(sink, message, "For commas, remove it.")


def _is_cdc(node: Node[Any]) -> bool:
    return node.plugin_name.endswith("-CDC")


def _value(node: Node[Any], option: str) -> Any:
    return (found := written(node, option)) and found.value


def _is_unset(node: Node[Any], option: str) -> bool:
    return not ((found := written(node, option)) and found.is_set)


def _note(node: Node[Any], message: str, fix: str, code: str = "seatunnel-default") -> Finding:
    return Finding(
        code, Severity.NOTE, f"{node.plugin_name}: {message}", fix, node.plugin.options.location_of()
    )
