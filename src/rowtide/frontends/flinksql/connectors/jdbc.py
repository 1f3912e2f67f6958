"""jdbc: a scan, a look-up or a sink."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from rowtide.connectors.jdbc.options import JdbcOptions, LoginOptions
from rowtide.connectors.jdbc.sink import JdbcSink
from rowtide.connectors.jdbc.sink.options import JdbcSinkOptions
from rowtide.connectors.jdbc.source import JdbcSource
from rowtide.core.lookup import Lookup, LookupOptions, Matches
from rowtide.core.options import subset
from rowtide.core.tables import Column, Table, TableId
from rowtide.frontends.flinksql.blocks import merged, names_of, renamed
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use
from rowtide.operators.streaming.scan import Intake, Scan

_PARTITIONS = {
    "scan.partition.column": "partition_column",
    "scan.partition.num": "partition_num",
    "scan.partition.lower-bound": "partition_lower_bound",
    "scan.partition.upper-bound": "partition_upper_bound",
}
_IDLE = {
    "sink.max-retries": "a passing fault is retried as the restart strategy says",
    "scan.fetch-size": "rows are streamed in batches of about 2 MB",
    "scan.auto-commit": "rows are always streamed",
    "connection.max-retry-timeout": "a lost connection is retried as the restart strategy says",
}
_LOGIN = {*names_of(LoginOptions), "driver"}
_READ = {*names_of(LookupOptions), "zero-date.policy"}
_WRITTEN = {
    "table-name",
    "sink.buffer-flush.max-rows",
    "sink.buffer-flush.interval",
    "nul_policy",
}


class Jdbc(Connector):
    def read(self, use: Use) -> Reading:
        source = _source(use)
        return Reading(lambda: source)

    def look_up(self, use: Use, key: Sequence[str]) -> Callable[[], Lookup]:
        source, name = _source(use), TableId(None, None, use.options["table-name"])
        source.lookup(key)  # raises if it cannot be done
        table, intake = use.table(use.definition.stored), Intake(zone=use.config.zone)
        return lambda: _DeclaredLookup(source.lookup(key), name, Scan(table, intake))

    def write(self, use: Use) -> Writing:
        _check(use)
        use.written_metadata()
        key = use.definition.primary_key
        own = {"primary_keys": list(key), "sink.parallelism": use.common.writers}
        options = use.parse(JdbcSinkOptions, merged(subset(use.options, _LOGIN | _WRITTEN), own))
        fix = f"Add PRIMARY KEY (...) NOT ENFORCED to table {use.definition.path}."
        return Writing(JdbcSink(options), Mode.UPSERT if key else Mode.INSERTS, fix)


class _DeclaredLookup(Lookup):
    """Gives the declared columns, in their declared types."""

    def __init__(self, inner: Lookup, name: TableId, scan: Scan) -> None:
        self._inner, self._name, self._scan = inner, name, scan

    def find(self, keys: pa.RecordBatch) -> Matches:
        found = self._inner.find(keys)
        columns = tuple(Column(at, each.name, each.type) for at, each in enumerate(found.rows.schema, 1))
        return Matches(self._scan.columns_of(Table(self._name, columns), found.rows), found.key_indices)

    def close(self) -> None:
        self._inner.close()


def _check(use: Use) -> None:
    use.allow({*_LOGIN, *_READ, *_WRITTEN, *_PARTITIONS, *_IDLE})
    use.require("url", "table-name")
    for key, reason in _IDLE.items():
        use.note(key, reason)


def _source(use: Use) -> JdbcSource:
    _check(use)
    use.read_metadata()
    name = use.options["table-name"].strip()
    # Flink puts the name after FROM as it is, so it may be a subquery.
    rows = {"query": f"SELECT * FROM {name}"} if name.startswith("(") else {"table_path": name}
    block = merged(subset(use.options, _LOGIN | _READ), renamed(use.options, _PARTITIONS), rows)
    return JdbcSource(use.parse(JdbcOptions, block, renames=_PARTITIONS))
