"""mysql-cdc."""

from typing import ClassVar, Self

from rowtide.connectors.mysql_cdc import MySqlCdcSource
from rowtide.connectors.mysql_cdc.options import MySqlCdcOptions
from rowtide.core.source import Reader, ReaderState, SourceContext
from rowtide.frontends.flinksql.connectors.cdc import Cdc, Group
from rowtide.frontends.flinksql.connectors.use import Use

_SAME = (
    *("hostname", "port", "username", "password", "server-id", "connection.pool.size", "zero-date.policy"),
    *("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "debezium.database.ssl.mode", "jdbc.properties.sslMode"),
    *("scan.startup.mode", "scan.incremental.snapshot.chunk.size", "skip-events"),
)
_PLACES = (f"startup.specific-offset.{part}" for part in ("file", "pos", "gtid-set"))


class SharedSource(MySqlCdcSource):
    def __init__(self, group: Group) -> None:
        super().__init__(group.members[0].use.parse(MySqlCdcOptions, group.options()))
        self._group = group

    def renewed(self) -> Self:
        return type(self)(self._group)

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        if state is None and self._group.has_patterns:
            self._group.require_tables(self.tables(connect=True))
        return super().open(split, state, context)


class MySqlCdc(Cdc):
    name_options = ("database-name", "table-name")
    model = MySqlCdcOptions
    passed_on: ClassVar = {
        **{name: name for name in _SAME},
        **{f"scan.{name}": name for name in _PLACES},
        "scan.startup.timestamp-millis": "startup.timestamp",
    }

    def source(self, group: Group) -> SharedSource:
        return SharedSource(group)

    def server(self, use: Use) -> str:
        return f"{use.options['hostname'].lower()}:{use.options.get('port', 3306)}"
