"""The plugin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from rowtide.connectors.jdbc.endpoints import endpoint_of
from rowtide.connectors.jdbc.lookup.finder import JdbcLookup
from rowtide.connectors.jdbc.options import JdbcOptions, TableOptions
from rowtide.connectors.jdbc.reader import SplitReader
from rowtide.connectors.jdbc.splits import Scan, Split
from rowtide.core.errors import Finding, Severity, StateError
from rowtide.core.events import Changes
from rowtide.core.lookup import Lookup, ManagedLookup
from rowtide.core.readback import Among, Originals
from rowtide.core.source import Reader, ReaderState, Source, SourceContext
from rowtide.core.tables import Table
from rowtide.databases.relations import Session


class JdbcSource(Source[JdbcOptions]):
    """Reads tables and queries from MySQL, MariaDB, PostgreSQL and SQLite."""

    options_model = JdbcOptions

    def __init__(self, options: JdbcOptions) -> None:
        super().__init__(options)
        self._endpoint = endpoint_of(options)

    def tables(self, *, connect: bool) -> Sequence[Table]:
        return [self.options.narrowed(scan.relation.table) for _, scan in self._scans()] if connect else []

    def advise(self, *, connect: bool) -> Iterator[Finding]:
        yield from self._endpoint.doubts
        for wanted, scan in self._scans() if connect else ():
            scan.check()
            if not (scan.order or wanted.partition_column):
                message = (
                    f"{scan.relation.table.id} is read by one reader, and from its start after a failure."
                )
                fix = "If it is large, give it a `partition_column`."
                yield Finding("single-split", Severity.NOTE, message, fix, wanted.location_of())

    def splits(self, context: SourceContext) -> Sequence[str]:
        return [split.name for _, scan in self._scans() for split in scan.splits(context.parallelism)]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        part, session = Split.named(split), self._endpoint.read(self.options.zero_dates)
        try:
            wanted = self.options.selections.get(part.table)
            scan = self._scan(session, wanted) if wanted else None
            if scan is None or scan.digest != part.digest:
                raise StateError(
                    f"The columns or the rows to read of {part.table or 'the query'} have changed since "
                    "this run began.",
                    "Undo the change, or start again with --fresh.",
                )
            return self.options.narrowing(SplitReader(session, scan, part, self.options.piece_rows, state))
        except BaseException:
            session.close()
            raise

    def originals(self, context: SourceContext) -> Originals:
        return _Originals(self, context)

    def lookup(self, key: Sequence[str]) -> Lookup:
        return ManagedLookup(JdbcLookup(self._endpoint, self.options, key), self.options)

    def _scans(self) -> Iterator[tuple[TableOptions, Scan]]:
        with closing(self._endpoint.read(self.options.zero_dates)) as session:
            for wanted in self.options.selections.values():
                yield wanted, self._scan(session, wanted)

    def _scan(self, session: Session, wanted: TableOptions) -> Scan:
        relation = session.relation(wanted.table_path, wanted.query)
        relation.table = replace(relation.table, origin=self._endpoint.origin(relation.table.id))
        return Scan(relation, wanted, self.options.condition)


class _Originals(Originals):
    """The job's own readers serve, since they leave no trace."""

    def __init__(self, source: JdbcSource, context: SourceContext) -> None:
        self._source, self._context = source, context
        self.tables = source.tables(connect=True)
        self._splits = source.splits(context)

    def read(self, table: Table, among: Among) -> Iterator[Changes]:
        path = list(self._source.options.selections.values())[self.tables.index(table)].table_path or ""
        for split in (each for each in self._splits if Split.named(each).table == path):
            with closing(self._source.open(split, None, self._context)) as reader:
                while not reader.finished:
                    yield from (event for event in reader.read() if isinstance(event, Changes))

    def close(self) -> None:
        """Each read has closed its own session."""
