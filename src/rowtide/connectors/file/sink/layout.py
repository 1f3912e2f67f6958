"""How one table is laid out in files. Making a layout refuses a table that cannot be."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from rowtide.connectors.file.formats import CHANGE_EVENTS, FileFormat, event_options, require_one_string
from rowtide.connectors.file.sink.names import file_stem
from rowtide.connectors.file.sink.options import FileSinkOptions
from rowtide.connectors.file.sink.partitions import Partitioning
from rowtide.core.errors import DataError, JobError
from rowtide.core.events import Changes
from rowtide.core.placeholders import fill_list
from rowtide.core.tables import Contents, Table
from rowtide.formats.messages import Encoder
from rowtide.formats.writers.avro import avro_schema
from rowtide.formats.writers.values import as_text

TAKES_NOTHING_BACK = (
    "Put the RowKindExtractor transform before this sink to record each change as a row, "
    "or use a sink that has keys, such as Iceberg."
)
_EVENTS = pa.schema([("event", pa.string())])


class Layout:
    def __init__(self, options: FileSinkOptions, table: Table) -> None:
        if table.contents is Contents.CHANGELOG and options.format not in CHANGE_EVENTS:
            message = f"Table {table.id} has updates and deletes, and a file cannot take back a row."
            fix = f"{TAKES_NOTHING_BACK} Or write change events, with file_format_type = debezium_json."
            raise JobError(message, fix, code="primary-key")
        self.table = table
        keys = _columns(table, options.partition_by if options.have_partition else [], "partition_by")
        self.partitioning = Partitioning(keys, options.partition_expression, options.null_partition)
        chosen = _columns(table, options.columns, "sink_columns") or table.names
        self.file_schema = _schema(table, [n for n in chosen if options.partition_in_file or n not in keys])
        self.schema = _schema(table, list(dict.fromkeys([*chosen, *keys])))
        """The columns of the files and of their folders' names."""
        self._check(options)
        self._encoder = None
        if options.as_messages:
            chosen = self.file_schema.names
            key = table.primary_key if set(chosen).issuperset(table.primary_key) else ()
            narrowed = replace(table, columns=tuple(map(table.column, chosen)), primary_key=key)
            splits = {} if options.merges_updates else {"encode.update-as-delete-insert": True}
            self._encoder = event_options(options.format, options.format_options | splits).encoder(narrowed)
            self.file_schema = _EVENTS

    def split(self, changes: Changes) -> Iterator[tuple[str, pa.RecordBatch]]:
        """By partition folder, the rows as their files hold them."""
        rows = changes.rows.select(self.schema.names)
        if self._encoder and not self.partitioning.keys:
            absent = {name: mask for name, mask in changes.absent.items() if name in self.schema.names}
            yield (
                "",
                _lines(self._encoder, replace(changes, table=self._encoder.table, rows=rows, absent=absent)),
            )
            return
        for folder, part in self.partitioning.split(rows):
            if self._encoder:
                table = self._encoder.table
                yield folder, _lines(self._encoder, Changes.inserts(table, part.select(table.names)))
                continue
            columns = part.select(self.file_schema.names).columns
            columns = [as_text(values) if pa.types.is_duration(values.type) else values for values in columns]
            yield folder, pa.record_batch(columns, self.file_schema)

    def _check(self, options: FileSinkOptions) -> None:
        keep_keys = "Set is_partition_field_write_in_file = true."
        for key in self.partitioning.keys:
            if pa.types.is_nested(self.schema.field(key).type):
                message = f'Column "{key}" of {self.table.id} is nested, so it cannot name a folder.'
                raise JobError(message, "Partition by another column.", option="partition_by")
        if self.partitioning.unnamed and not options.partition_in_file:
            message = f'Column "{self.partitioning.unnamed[0]}" would be in neither files nor folder names.'
            raise JobError(message, keep_keys, option="partition_dir_expression")
        if not self.file_schema.names:
            message = f"No column of {self.table.id} is left to write in its files."
            raise JobError(message, keep_keys, option="partition_by")
        file_stem(options, self.table, "T")
        if options.format is FileFormat.RAW:
            require_one_string(self.file_schema, "sink_columns")
        if options.format is FileFormat.AVRO:
            try:
                avro_schema(self.file_schema)
            except DataError as error:
                raise JobError(f"Table {self.table.id}: {error.message}", error.fix) from None


def _lines(encoder: Encoder, changes: Changes) -> pa.RecordBatch:
    return pa.record_batch([encoder.encode(changes).payloads.view(pa.string())], _EVENTS)


def _columns(table: Table, written: list[str], option: str) -> list[str]:
    try:
        return [table.column(name).name for name in dict.fromkeys(fill_list(written, table))]
    except JobError as error:
        error.option = option
        raise


def _schema(table: Table, names: list[str]) -> pa.Schema:
    """No format has a type for a duration, such as MySQL's TIME, so it is written as text."""
    types = [table.column(name).type for name in names]
    return pa.schema(zip(names, [pa.string() if pa.types.is_duration(t) else t for t in types], strict=True))
