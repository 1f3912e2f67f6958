"""`primary-key`: a changelog into a sink with no key, or the wrong one. In SQL, the planner sees to that."""

from collections.abc import Iterator, Sequence
from typing import Any

from rowtide.audit.wiring import downstream, upstream
from rowtide.audit.written import written
from rowtide.connectors.file.formats import CHANGE_EVENTS
from rowtide.core.errors import Finding, Location, Severity
from rowtide.core.placeholders import fill_list
from rowtide.core.plan import Job, Node
from rowtide.core.tables import Contents, Table
from rowtide.databases.writing.sink import SqlSink
from rowtide.runtime.shards import Delivered

_KEYS = ("primary_keys", "primary_key", "iceberg.table.primary-keys", "partition_key_fields")
_FLATTENING = ("RowKindExtractor", "FilterRowKind")
_AS_HISTORY = "To keep every change as a row, put RowKindExtractor before the sink."


def key_findings(job: Job, delivered: Sequence[Delivered]) -> Iterator[Finding]:
    for sink, table in delivered:
        if table.contents is Contents.CHANGELOG:
            yield from _lost_kinds(sink, str(table.id))
            yield from _unfit_key(sink, table)
    known = {sink.id for sink, _ in delivered}
    for source in job.sources:  # whose tables are not known offline
        if (mode := written(source, "startup.mode")) and mode.value != "snapshot-only":
            for sink in job.sinks:
                is_flat = any(each.plugin_name in _FLATTENING for each in upstream(job, sink))
                if sink.id not in known and sink in downstream(job, [source]) and not is_flat:
                    yield from _lost_kinds(sink, source.plugin_name)


def _lost_kinds(sink: Node[Any], name: str) -> Iterator[Finding]:
    options, key = sink.plugin.options, written(sink, *_KEYS)
    if sink.plugin_name == "Kafka" and options.loses_kinds:
        message = (
            f"{name} has updates and deletes, and the format {options.format} does not show the kind of a "
            "change. Old and deleted rows reach Kafka as if they were new."
        )
        fix = f"Set upsert = true, or format = debezium_json. {_AS_HISTORY}"
        yield _warning(message, fix, options.location_of("format"))
    elif sink.plugin_name in ("LocalFile", "S3File") and options.format not in CHANGE_EVENTS:
        message = (
            f"{name} has updates and deletes, and a file cannot take back a row. The job will be refused."
        )
        yield _warning(message, f"Use a sink that has keys. {_AS_HISTORY}", options.location_of())
    elif isinstance(sink.plugin, SqlSink) and key and key.value == [] and key.is_set:
        yield _keyless(name, key.location)


def _unfit_key(sink: Node[Any], table: Table) -> Iterator[Finding]:
    given, plugin = written(sink, *_KEYS), sink.plugin
    if not given or (sink.plugin_name == "Kafka" and not plugin.options.upsert):
        return
    if isinstance(plugin, SqlSink) and plugin.router.settings.custom:
        return
    key = fill_list(given.value or [], table)
    folded, own = (
        {name.lower() for name in key},
        [each for each in (table.primary_key, *table.unique_keys) if each],
    )
    if key and own and not any(folded.issuperset(map(str.lower, each)) for each in own):
        message = (
            f"The sink's key is ({', '.join(key)}), and that of {table.id} is ({', '.join(own[0])}). "
            "Rows that share the sink's key overwrite each other, and a delete of one removes them all."
        )
        yield _warning(message, "Give the sink the table's key, or a unique one.", given.location)
    elif isinstance(plugin, SqlSink) and not given.is_set and not plugin.key_of(table):
        yield _keyless(str(table.id), given.location)


def _keyless(name: str, location: Location | None) -> Finding:
    message = (
        f"{name} has updates and deletes, and the sink has no key. Each has to search the target for an "
        "equal row, which gets slower as the target grows."
    )
    return _warning(message, f"Name a key in primary_keys. {_AS_HISTORY}", location)


def _warning(message: str, fix: str, location: Location | None) -> Finding:
    return Finding("primary-key", Severity.WARNING, message, fix, location)
