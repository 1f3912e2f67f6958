"""iceberg: a table of an Iceberg catalog, or one whose options name its catalog."""

from typing import ClassVar, Self

from rowtide.connectors.iceberg import options as sink
from rowtide.connectors.iceberg.sink import IcebergSink
from rowtide.connectors.iceberg.source import IcebergSource
from rowtide.connectors.iceberg.source.options import Deletes, IcebergSourceOptions, Strategy
from rowtide.core.options import Block, Options, Text, option, subset
from rowtide.core.quantities import Duration
from rowtide.frontends.flinksql.blocks import merged, names_of, renamed, without
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use
from rowtide.frontends.flinksql.script.lake_tables import UPSERTS, catalog_block

_NAMING = ("catalog-name", "catalog-database", "catalog-table")
_PROPERTIES = ("write.", "read.", "commit.", "history.", "gc.", "format-version")
_READ = {
    "snapshot-id": "use_snapshot_id",
    "as-of-timestamp": "use_snapshot_timestamp",
    "start-snapshot-id": "start_snapshot_id",
    "start-snapshot-timestamp": "start_snapshot_timestamp",
    "end-snapshot-id": "end_snapshot_id",
    "branch": "use_ref",
    "tag": "use_ref",
    "starting-strategy": "stream_scan_strategy",
    "increment.deletes": "increment.deletes",
}
_WRITE_PROPERTIES = {
    "target-file-size-bytes": "write.target-file-size-bytes",
    "compression-codec": "write.parquet.compression-codec",
    "compression-level": "write.parquet.compression-level",
    "write-format": "write.format.default",
}


class _Hints(Options):
    inapplicable: ClassVar = {
        **dict.fromkeys(
            ("distribution-mode", "write-parallelism"), "each worker writes the rows that it has"
        ),
        **dict.fromkeys(("split-size", "split-lookback", "split-file-open-cost"), "files are read whole"),
    }

    streams: bool = option("streaming", default=False, doc="Whether new snapshots are followed.")
    interval_s: Duration = option(
        "monitor-interval", default="2 s", gt=0, doc="How often they are looked for."
    )
    upserts: bool = option("upsert-enabled", UPSERTS, default=False, doc="Whether a row replaces its key's.")
    branch: Text = option("branch", default=sink.MAIN, doc="The branch to read or write.")


_HINTS = {*names_of(_Hints), *_READ, *_WRITE_PROPERTIES} - {UPSERTS}


class _Source(IcebergSource):
    """Whether it ends is the table's choice, and not the job's."""

    def __init__(self, options: IcebergSourceOptions, streams: bool) -> None:
        super().__init__(options)
        self._streams = streams

    def renewed(self) -> Self:
        return type(self)(self.options, self._streams)

    @property
    def endless(self) -> bool:
        return self._streams


class Iceberg(Connector):
    def read(self, use: Use) -> Reading:
        use.read_metadata()
        place, hints = _checked(use)
        block = merged(place, renamed(use.options, _READ))
        if strategy := block.get("stream_scan_strategy"):
            block["stream_scan_strategy"] = strategy.upper().removeprefix("INCREMENTAL_")
        # Rows can be retracted only if they were all read.
        is_whole = block.get("stream_scan_strategy") == Strategy.TABLE_SCAN_THEN_INCREMENTAL
        block.setdefault(
            "increment.deletes", Deletes.RETRACT if is_whole and use.definition.primary_key else Deletes.FAIL
        )
        block["increment.scan-interval"] = max(1, round(hints.interval_s * 1000))
        options = use.parse(IcebergSourceOptions, block, renames=_READ)
        source = _Source(options, hints.streams)
        source.tables(connect=False)  # refuses options that do not go together
        retracts = (hints.streams or options.has_start) and options.deletes is Deletes.RETRACT
        return Reading(lambda: source, Mode.RETRACT if retracts else Mode.INSERTS)

    def write(self, use: Use) -> Writing:
        use.written_metadata()
        (place, hints), definition = _checked(use), use.definition
        fix = f"Add PRIMARY KEY (...) NOT ENFORCED to table {definition.path}."
        if hints.upserts and not definition.primary_key:
            raise use.error("Upserts need a key.", fix, UPSERTS, "primary-key")
        properties = without(definition.options, _HINTS)
        if definition.catalog_options is None:
            properties = without(properties, without(properties, prefixes=_PROPERTIES))
        own = {
            sink.UPSERT: hints.upserts,
            sink.BRANCH: hints.branch,
            sink.PARTITIONS: list(definition.partition_keys),
            sink.WRITE_PROPERTIES: dict(renamed(use.options, _WRITE_PROPERTIES)),
            "iceberg.table.auto-create-props": dict(properties),
        }
        options = use.parse(sink.IcebergOptions, merged(place, own))
        return Writing(IcebergSink(options), Mode.UPSERT if definition.primary_key else Mode.INSERTS, fix)


def _checked(use: Use) -> tuple[Block, _Hints]:
    """The first says where the table is. A table's own options may be any properties, but its hints not."""
    options, path = use.options, use.definition.path
    use.allow({*use.definition.options, *_HINTS, UPSERTS})
    hints = subset(options, names_of(_Hints) - ({UPSERTS} if "upsert-enabled" in options else set()))
    if (catalog := use.definition.catalog_options) is None:
        use.require("catalog-name")
        block = catalog_block(without(options, {*_NAMING, *_HINTS}, _PROPERTIES), options["catalog-name"])
        names = options.get("catalog-database", path.database), options.get("catalog-table", path.name)
    else:
        if "connector" in use.definition.options:
            message = f"Table {path} is in an Iceberg catalog, and so has no 'connector'."
            raise use.error(message, "Remove it, or write CREATE TEMPORARY TABLE.", code="bad-option")
        block, names = catalog_block(catalog, path.catalog), (path.database, path.name)
    return merged(block, {"namespace": names[0], "table": names[1]}), use.parse(_Hints, hints)
