"""The source. ClickHouse has no unique key to resume from, so a split is read between two checkpoints."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from rowtide.connectors.clickhouse.options import ClickhouseSourceOptions, Selection
from rowtide.connectors.clickhouse.server import Server, literal, quote
from rowtide.connectors.clickhouse.types import Kind, UnsupportedTypeError
from rowtide.core.conversion import DOES_NOT_FIT, convert, first_misfit
from rowtide.core.errors import DataError, Finding, JobError, Severity, StateError
from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.source import Reader, ReaderState, Source, SourceContext
from rowtide.core.tables import Column, Table, TableId
from rowtide.databases.relations import UNNAMED
from rowtide.databases.writing.routes import digest

log = logging.getLogger(__name__)

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scan:
    wanted: Selection
    table: Table
    kinds: Sequence[Kind]
    relation: str

    @property
    def fingerprint(self) -> str:
        return digest(
            self.relation, self.wanted.filter_query, self.wanted.final, self.table.names, self.kinds
        )

    def query(self, partition: str | None) -> str:
        conditions = [f"({self.wanted.filter_query}\n)"] if self.wanted.filter_query else []
        conditions += [] if partition is None else [f"_partition_id = {literal(partition)}"]
        columns = (
            kind.selected(quote(name)) for kind, name in zip(self.kinds, self.table.names, strict=True)
        )
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"SELECT {', '.join(columns)} FROM {self.relation}{where}"


class ClickhouseSource(Source[ClickhouseSourceOptions]):
    """Reads tables and queries from ClickHouse."""

    options_model = ClickhouseSourceOptions

    def tables(self, *, connect: bool) -> Sequence[Table]:
        if not connect:
            return []
        with closing(self._connect()) as server:
            return [self._scan(server, wanted).table for wanted in self.options.selections]

    def advise(self, *, connect: bool) -> Iterator[Finding]:
        yield from self.options.idle_properties()
        if len(self.options.hosts) > 1:
            message = "Clickhouse reads from one host, so the rows of a table's other shards would be missed."
            fix = "Unless the hosts are replicas, read a Distributed table."
            yield Finding("first-host", Severity.WARNING, message, fix, self.options.location_of("host"))

    def splits(self, context: SourceContext) -> Sequence[str]:
        with closing(self._connect()) as server:
            return [
                json.dumps([_FORMAT_VERSION, str(scan.table.id), scan.fingerprint, partition])
                for scan in (self._scan(server, wanted) for wanted in self.options.selections)
                for partition in _partitions(server, scan)
            ]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        version, name, fingerprint, partition = json.loads(split)
        if version > _FORMAT_VERSION or (state and state.position["version"] > _FORMAT_VERSION):
            raise StateError(f"The state of {name} is newer than this release.", "Upgrade Rowtide.")
        with closing(self._connect()) as server:
            scans = [
                self._scan(server, each) for each in self.options.selections if str(self._id(each)) == name
            ]
        if not scans or scans[0].fingerprint != fingerprint:
            message = f"The columns or the query of {name} have changed since this run began."
            raise StateError(message, "Undo the change, or run with --fresh.")
        return SplitReader(self._connect(), scans[0], partition, state)

    def _connect(self) -> Server:
        return Server(self.options, fails_over=True, database=self.options.database)

    def _id(self, wanted: Selection) -> TableId:
        if not wanted.table_path:
            return UNNAMED
        *database, name = wanted.table_path.split(".", 1)
        return TableId(database[0] if database else self.options.database or "default", None, name)

    def _scan(self, server: Server, wanted: Selection) -> Scan:
        name = self._id(wanted)
        relation = f"{quote(name.database or '')}.{quote(name.name)}"
        if wanted.sql:
            relation = f"({wanted.sql.strip().rstrip(';')}\n)"
        columns: list[Column] = []
        kinds: list[Kind] = []
        for column, text, default, _, comment, *_ in server.rows(f"DESCRIBE {relation}"):
            if default == "EPHEMERAL":
                continue
            kinds.append(kind := Kind.parse(text))
            try:
                arrow = kind.arrow(as_bytes=column in wanted.binary_columns)
            except UnsupportedTypeError:
                message = f'The column "{column}" of {name} is of type {text}, which cannot be read.'
                raise JobError(
                    message, "Convert it or leave it out in `sql`.", code="unsupported-type"
                ) from None
            columns.append(Column(len(kinds), column, arrow, kind.nullable, comment=comment or None))
        return Scan(wanted, Table(name, tuple(columns), catalog="clickhouse"), kinds, relation)


def _partitions(server: Server, scan: Scan) -> Sequence[str | None]:
    """Their ids, or None for all at once. A merge never moves a row to another partition."""
    wanted, name = scan.wanted, scan.table.id
    if wanted.sql or (wanted.final and not wanted.partitions):
        return [None]
    place = f"database = {literal(name.database or '')} AND table = {literal(name.name)}"
    found = dict(
        server.rows(f"SELECT DISTINCT partition_id, partition FROM system.parts WHERE active AND {place}")
    )
    if not wanted.partitions:
        return sorted(found) or [None]
    if missing := set(wanted.partitions) - set(found.values()):
        log.warning("%s has no rows in these of `partition_list`: %s.", name, ", ".join(sorted(missing)))
    if not found and server.rows(f"SELECT 1 FROM {scan.relation} LIMIT 1"):
        message = f"{name} has no partitions of its own."
        raise JobError(message, "Use `filter_query`.", option="partition_list", code="bad-option")
    # No partition has the empty id, so that split only announces the table.
    return sorted(key for key, shown in found.items() if shown in wanted.partitions) or [""]


class SplitReader(Reader):
    def __init__(self, server: Server, scan: Scan, partition: str | None, state: ReaderState | None) -> None:
        self._server, self._table = server, scan.table
        self._was_read = bool(state and state.position["done"])
        settings = {"max_block_size": scan.wanted.batch_size} | ({"final": 1} if scan.wanted.final else {})
        self._batches = server.batches(scan.query(partition), **settings)
        self._is_announced = False

    def read(self) -> Iterator[Event]:
        if not self._is_announced:
            self._is_announced = True
            yield TableAdded(self._table)
            return
        for batch in () if self._was_read else self._batches:
            columns = [self._typed(batch, place) for place in range(batch.num_columns)]
            yield Changes.inserts(self._table, pa.record_batch(columns, schema=self._table.schema))
        self._was_read = self.finished = self.caught_up = True

    def state(self) -> ReaderState:
        return ReaderState({"version": _FORMAT_VERSION, "done": self._was_read})

    def close(self) -> None:
        self._batches.close()
        self._server.close()

    def _typed(self, batch: pa.RecordBatch, place: int) -> pa.Array:
        column, values = self._table.columns[place], batch.column(place)
        try:
            return convert(values, column.type)
        except DOES_NOT_FIT:
            first = f"{self._table.names[0]}={batch.column(0)[first_misfit(values, column.type)]}"
            message = f'Table {self._table.id}, row with {first[:200]}: "{column.name}" is not text in UTF-8.'
            raise DataError(message, "Name the column in `binary_columns`, and run with --fresh.") from None
