"""hbase-2.2: a scan, a look-up or a sink, through a Thrift2 gateway."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from rowtide.connectors.hbase import HbaseSink, HbaseSource
from rowtide.connectors.hbase.options import START_GATEWAY, HbaseSinkOptions, HbaseSourceOptions
from rowtide.core.lookup import Lookup, LookupOptions
from rowtide.core.options import Block
from rowtide.formats.schema import DeclaredSchema
from rowtide.frontends.flinksql.blocks import merged, names_of, without
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use

_GATEWAY = "thrift.address"
_NAMES = {
    *("table-name", "zookeeper.quorum", "zookeeper.znode.parent", "null-string-literal"),
    *(_GATEWAY, "thrift.framed", "sink.ignore-null-value"),
    *(f"sink.buffer-flush.{name}" for name in ("max-size", "max-rows", "interval")),
    *names_of(LookupOptions),
}


class Hbase(Connector):
    def read(self, use: Use) -> Reading:
        source = _source(use)
        return Reading(lambda: source, key=_row_key(use))

    def look_up(self, use: Use, key: Sequence[str]) -> Callable[[], Lookup]:
        source = _source(use)
        source.lookup(key)  # raises if it cannot be done
        return partial(source.lookup, key)

    def write(self, use: Use) -> Writing:
        own = {
            "version_column": use.written_metadata(["timestamp"]).get("timestamp"),
            "rowkey_is_unique": True,
        }
        sink = HbaseSink(use.parse(HbaseSinkOptions, merged(_checked(use), own), _NAMES))
        if not (key := _row_key(use)):
            message = f"Table {use.definition.path} has no row key."
            raise use.error(message, "Declare one column that is not a ROW.", code="primary-key")
        return Writing(sink, Mode.UPSERT, table=replace(use.table(use.writable), primary_key=key))


def _row_key(use: Use) -> tuple[str, ...]:
    definition = use.definition
    key = tuple(each.name for each in definition.physical if not pa.types.is_struct(each.type.arrow))
    if len(key) > 1 or definition.primary_key not in ((), key):
        message = f"In table {definition.path}, the one column that is not a ROW has to be the key."
        raise use.error(message, "Declare each family as name ROW<qualifier TYPE, ...>.", code="bad-schema")
    return key


def _checked(use: Use) -> Block:
    use.allow(_NAMES, ("properties.",))
    use.require("table-name")
    if _GATEWAY not in use.options:
        message = "HBase is reached through its Thrift2 gateway: a ZooKeeper quorum serves only Java clients."
        fix = f"Add '{_GATEWAY}' = 'host:9090'. {START_GATEWAY}"
        raise use.error(message, fix, "zookeeper.quorum", "missing-option")
    for key in without(use.options, _NAMES):
        use.note(key, "the gateway has its own hbase-site.xml")
    return without(use.options, prefixes=("properties.",))


def _source(use: Use) -> HbaseSource:
    use.read_metadata()
    _row_key(use)
    schema = {"schema": DeclaredSchema.of(use.table(use.definition.physical))}
    source = HbaseSource(use.parse(HbaseSourceOptions, merged(_checked(use), schema), _NAMES))
    source.tables(connect=False)  # refuses types that have no form in HBase
    return source
