"""LocalFile and S3File."""

import json
import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from rowtide.connectors.file.folder import Folder, file_faults, local_folder, s3_folder
from rowtide.connectors.file.options import FileSourceOptions, FileTableOptions, S3FileSourceOptions
from rowtide.connectors.file.reader import FileReader
from rowtide.connectors.file.scans import scan_for
from rowtide.connectors.file.tables import FileTable, Shape
from rowtide.core.errors import DataError, Finding, JobError, SetupError, Severity, StateError
from rowtide.core.source import Reader, ReaderState, Source, SourceContext
from rowtide.core.tables import Table
from rowtide.formats.text import changed
from rowtide.storage.protocol import FileSystem

logger = logging.getLogger(__name__)

OptionsT = TypeVar("OptionsT", bound=FileSourceOptions)


class Split(NamedTuple):
    """A file, or without one a whole changelog, which must be replayed in order, or an empty table."""

    table: int = 0
    file: str | None = None
    sample: str | None = None
    """The file that gave the table its columns, so that files added later do not change them."""
    fingerprint: int | None = None
    """Of those columns, if they were inferred."""

    @classmethod
    def named(cls, name: str) -> "Split":
        return cls(*json.loads(name or "[]"))

    @property
    def name(self) -> str:
        parts = [part for part in self if part is not None]
        return json.dumps(parts, separators=(",", ":")) if any(parts) else ""


class FileSource(Source[OptionsT]):
    def __init__(self, options: OptionsT) -> None:
        super().__init__(options)
        entries = map(FileTable.entry, options.table_configs)
        self._tables = list(entries) or [FileTable(options, options.output_name)]
        self._folders: dict[FileTable, Folder] = {}
        seen = set()
        for table in self._tables:
            if table.id in seen:
                message = f"Two entries of tables_configs are both table {table.id}."
                raise JobError(message, "Name each with schema.table.", location=table.options.location_of())
            seen.add(table.id)

    @abstractmethod
    def _find(self, options: FileTableOptions) -> Folder:
        """Raises `SetupError` if the path is missing."""

    def splits(self, context: SourceContext) -> Sequence[str]:
        with file_faults():
            return [split.name for index in range(len(self._tables)) for split in self._splits(index)]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        index, file, sample, fingerprint = Split.named(split)
        if index >= len(self._tables):
            raise StateError("tables_configs has lost an entry since this run began.", "Run with --fresh.")
        table = self._tables[index]
        with file_faults():
            folder = self._folder(table)
            names = [file] if file else folder.names() if table.is_changelog else []
            if sample and not table.options.declared and not folder.system.info(folder.address(sample)):
                raise changed(folder.address(sample))
            shape = table.shape(folder, sample) if sample else table.declared_shape()
        if not shape or (not table.options.declared and shape.fingerprint != fingerprint):
            message = f"The columns inferred for table {table.id} are not those that this run began with."
            raise StateError(message, "Declare the schema that was logged then, or run with --fresh.")
        return FileReader(folder, names, scan_for(table.options), shape.wanted, state)

    def _splits(self, index: int) -> list[Split]:
        table = self._tables[index]
        folder = self._folder(table)
        if not (names := folder.names()):
            if not table.options.declared:
                raise _no_files(table)
            logger.warning("The path of table %s holds no data.", table.id)
        if table.is_changelog or not names:
            return [Split(index)]
        sample = table.sample(folder, names)
        shape = table.shape(folder, sample)
        for finding in shape.findings:
            logger.log(logging.INFO if finding.severity is Severity.NOTE else logging.WARNING, "%s", finding)
        fingerprint = None if table.options.declared else shape.fingerprint
        return [Split(index, name, sample, fingerprint) for name in names]

    def _folder(self, table: FileTable) -> Folder:
        if table not in self._folders:
            self._folders[table] = self._find(table.options)
        return self._folders[table]

    def _look(self, table: FileTable) -> Shape | None:
        """As the files are now."""
        with file_faults():
            folder = self._folder(table)
            if table.is_changelog or not (names := folder.names()):
                return table.declared_shape()
            return table.shape(folder, table.sample(folder, names))

    def _advise_on_files(self, table: FileTable) -> Iterator[Finding]:
        if not (shape := self._look(table)):
            raise _no_files(table)
        yield from shape.findings

    def _idle_options(self) -> Iterator[Finding]:
        for options in self.options.tables:
            for name in options.idle_options():
                message = f'"{name}" has no effect on {options.file_format} files.'
                location = options.location_of(name)
                yield Finding("inapplicable-option", Severity.NOTE, message, "Remove it.", location)


class LocalFileSource(FileSource[FileSourceOptions]):
    """Reads a local file or folder: CSV, text, JSON, Parquet, ORC, Avro, Excel or change events."""

    options_model = FileSourceOptions

    def tables(self, *, connect: bool) -> Sequence[Table]:
        shapes = []
        for table in self._tables:
            try:
                shapes.append(self._look(table))
            except SetupError:  # `advise` reports both
                with suppress(JobError):  # read_columns may name a partition
                    shapes.append(table.declared_shape())
            except DataError:
                continue
        return [shape.wanted.table for shape in shapes if shape]

    def advise(self, *, connect: bool) -> Iterable[Finding]:
        yield from self._idle_options()
        for table in self._tables:
            try:
                yield from self._advise_on_files(table)
            except SetupError as error:
                # An offline check may be of a job that is meant for another machine.
                severity = Severity.ERROR if connect else Severity.WARNING
                yield Finding(error.code, severity, error.message, error.fix, error.location)

    def _find(self, options: FileTableOptions) -> Folder:
        return local_folder(options)


class S3FileSource(FileSource[S3FileSourceOptions]):
    """Reads files on S3, as LocalFile does on disk. It needs the extra `aws`."""

    options_model = S3FileSourceOptions

    def tables(self, *, connect: bool) -> Sequence[Table]:
        """Offline, a table's partition columns are not known, unless it can have none."""
        if connect:
            shapes = map(self._look, self._tables)
        else:
            known = (t for t in self._tables if t.is_changelog or not t.options.parse_partitions)
            shapes = map(FileTable.declared_shape, known)
        return [shape.wanted.table for shape in shapes if shape]

    def advise(self, *, connect: bool) -> Iterable[Finding]:
        yield from self._idle_options()
        yield from self.options.unused_properties()
        for table in self._tables if connect else ():
            yield from self._advise_on_files(table)

    @cached_property
    def _system(self) -> FileSystem:
        return self.options.file_system()

    def _find(self, options: FileTableOptions) -> Folder:
        return s3_folder(self._system, self.options.url_of(options.path), options)


def _no_files(table: FileTable) -> SetupError:
    return SetupError(
        f"The path of table {table.id} holds no file to take its columns from.",
        "Check the path and the filters, or declare a schema.",
        location=table.options.location_of("path"),
        code="missing-file",
    )
