"""The source of Flink SQL's `filesystem` connector: a declared table, in files that may keep coming."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar, Self
from urllib.parse import unquote

import pyarrow as pa

from rowtide.connectors.file.folder import Folder, file_faults, local_folder, s3_folder
from rowtide.connectors.file.formats import FileFormat
from rowtide.connectors.file.options import FileTableOptions
from rowtide.connectors.file.reader import FileReader
from rowtide.connectors.file.s3_options import S3Options
from rowtide.connectors.file.scans import Wanted, scan_for
from rowtide.connectors.file.scans.messages import MessageScan
from rowtide.core.errors import DataError, Finding, Location, SetupError, Severity, StateError
from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.options import Block, Text, option
from rowtide.core.quantities import Duration
from rowtide.core.source import Reader, ReaderState, Source, SourceContext, SourceOptions
from rowtide.core.tables import Column, Contents, Table
from rowtide.expressions.java.regex import JavaPattern
from rowtide.formats.messages import FormatOptions
from rowtide.formats.text import changed
from rowtide.formats.text_values import BadValueError, TextValues

FACT_TYPES = {
    "file.path": pa.string(),
    "file.name": pa.string(),
    "file.size": pa.int64(),
    "file.modification-time": pa.timestamp("ms", "UTC"),
}
DEFAULT_PARTITION = "__DEFAULT_PARTITION__"
_VERSION = 1
_READ = "read-files"
_LONGEST_WAIT_S = 0.1
_SPELLING = TextValues(null_text="\0", coerces=True)


class FilesystemOptions(SourceOptions):
    inapplicable: ClassVar = {"source.report-statistics": "plans do not depend on statistics"}

    path: Text = option("path", min_length=1, doc="A file, or a folder that is read with those below it.")
    format: FileFormat = option("format", doc="The format of the files.")
    pattern: JavaPattern | None = option(
        "source.path.regex-pattern", default=None, doc="A regular expression for a file's whole path."
    )
    interval_s: Duration = option(
        "source.monitor-interval", default=0, doc="How often to look for new files. Unset, the source ends."
    )
    null_partition: Text = option(
        "partition.default-name", default=DEFAULT_PARTITION, doc="Names the folder for null."
    )


class FilesystemSource(Source[FilesystemOptions]):
    """Each file is a split. A changelog, or a folder that is watched, is one split without a name."""

    options_model = FilesystemOptions

    def __init__(
        self,
        options: FilesystemOptions,
        table: Table,
        partition_keys: Sequence[str],
        facts: Mapping[str, str],
        messages: FormatOptions | None,
        s3: S3Options | None,
    ) -> None:
        """`facts` has keys of `FACT_TYPES` by column, and `messages` the options of a format of lines."""
        super().__init__(options)
        added = (Column(table.next_column_id + at, n, FACT_TYPES[facts[n]]) for at, n in enumerate(facts))
        self.table = replace(table, columns=(*table.columns, *added))
        stored = tuple(column for column in table.columns if column.name not in partition_keys)
        key = () if set(partition_keys) & set(table.primary_key) else table.primary_key
        self._stored = replace(table, columns=stored, primary_key=key)
        self._partition_keys, self._facts, self._messages, self._s3 = partition_keys, facts, messages, s3
        given = Block({"path": options.path, "file_format_type": options.format}, options.location_of("path"))
        given |= {"parse_partition_from_path": False, "file_filter_pattern": options.pattern}
        self._files = FileTableOptions.parse(given, "filesystem")

    def renewed(self) -> Self:
        new = copy(self)
        vars(new).pop("_folder", None)
        return new

    @property
    def endless(self) -> bool:
        return self.options.interval_s > 0

    def tables(self, *, connect: bool) -> Sequence[Table]:
        return [self.table]

    def advise(self, *, connect: bool) -> Iterable[Finding]:
        try:
            if connect or not self._s3:
                self.names()
        except SetupError as error:  # an offline check may be of a job that is meant for another machine
            severity = Severity.ERROR if connect else Severity.WARNING
            yield Finding(error.code, severity, error.message, error.fix, error.location)

    def splits(self, context: SourceContext) -> Sequence[str]:
        names = self.names()
        return names if names and not self.endless and self.table.contents is Contents.INSERTS else [""]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        return FolderReader(self, split, state)

    def samples(self, context: SourceContext, rows: int) -> Iterator[tuple[str, Reader]]:
        return ((split, self.open(split, None, context)) for split in self.splits(context))

    def names(self) -> list[str]:
        with file_faults():
            return [name for name in self._folder.names() if "/_" not in f"/{name}"]

    def read_file(self, name: str, position: Any) -> Reader:
        scan = MessageScan(self._files, self._messages) if self._messages else scan_for(self._files)
        scan.spelling = _SPELLING
        wanted = Wanted(self._stored, self._stored.names, {})
        return FileReader(self._folder, [name], scan, wanted, position and ReaderState(position))

    def constants(self, name: str) -> dict[str, pa.Scalar]:
        """The values that all rows of a file have."""
        address = self._folder.address(name)
        values = {key: self._partition_value(address, self.table.column(key)) for key in self._partition_keys}
        if self._facts:
            with file_faults():
                if not (info := self._folder.system.info(address)):
                    raise changed(address)
            path = PurePosixPath(address)
            known = (address, path.name, info.size, int(info.modified * 1000))
            facts = dict(zip(FACT_TYPES, known, strict=True))
            values |= {column: pa.scalar(facts[key], FACT_TYPES[key]) for column, key in self._facts.items()}
        return values

    def _partition_value(self, address: str, column: Column) -> pa.Scalar:
        pairs = (folder.partition("=") for folder in address.split("/")[:-1])
        text = {unquote(key): value for key, sign, value in pairs if sign}.get(column.name)
        if text is None:
            message = f'No folder of this file is named "{column.name}=...", as PARTITIONED BY says.'
            raise DataError(message, "Move the file.", location=Location(address))
        texts = pa.array([None if text == self.options.null_partition else unquote(text)], pa.string())
        try:
            return _SPELLING.column(texts, pa.field(column.name, column.type))[0]
        except BadValueError as error:
            raise error.at(Location(address), False) from None

    @cached_property
    def _folder(self) -> Folder:
        if self._s3:
            return s3_folder(self._s3.file_system(), self._s3.url_of(self.options.path), self._files)
        return local_folder(self._files)


class FolderReader(Reader):
    def __init__(self, source: FilesystemSource, split: str, state: ReaderState | None) -> None:
        position: dict[str, Any] = (
            state.position if state else {"version": _VERSION, "file": None, "at": None}
        )
        if position["version"] > _VERSION:
            raise StateError("The file source's state was written by a newer release.", "Upgrade Rowtide.")
        self._source, self._split = source, split
        self._done: list[str] = json.loads(state.attachments.get(_READ, b"[]")) if state else []
        self._file: str | None = position["file"]
        self._reader = source.read_file(self._file, position["at"]) if self._file else None
        self._constants = source.constants(self._file) if self._file else {}
        self._is_announced = False
        self._look()

    def read(self) -> Iterable[Event]:
        if not self._is_announced:
            self._is_announced = True
            return [TableAdded(self._source.table)]
        if self._reader and self._file:
            events = [self._whole(event) for event in self._reader.read() if isinstance(event, Changes)]
            if self._reader.finished:
                self._done.append(self._file)
                self.close()
            return [changes for changes in events if len(changes)]
        if self._waiting:
            name = self._waiting[-1]
            self._constants = self._source.constants(name)
            self._file, self._reader = self._waiting.pop(), self._source.read_file(name, None)
        else:
            self.caught_up, self.finished = True, not self._source.endless
            if not self.finished:
                time.sleep(min(_LONGEST_WAIT_S, self._source.options.interval_s))
                if time.monotonic() >= self._looked_at + self._source.options.interval_s:
                    self._look()
        return ()

    def state(self) -> ReaderState:
        at = self._reader.state().position if self._reader else None
        position = {"version": _VERSION, "file": self._file, "at": at}
        return ReaderState(position, {_READ: json.dumps(self._done).encode()} if self._done else {})

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._file = self._reader = None

    def _look(self) -> None:
        begun = {*self._done, self._file}
        names = [self._split] if self._split else self._source.names()
        self._waiting = [name for name in reversed(names) if name not in begun]
        self._looked_at = time.monotonic()

    def _whole(self, changes: Changes) -> Changes:
        table, constants = self._source.table, self._constants
        columns = [
            pa.repeat(constants[name], len(changes)) if name in constants else changes.rows.column(name)
            for name in table.names
        ]
        return replace(changes, table=table, rows=pa.record_batch(columns, table.schema))
