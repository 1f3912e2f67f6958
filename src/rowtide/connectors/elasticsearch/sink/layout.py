"""How one table becomes documents."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.elasticsearch.sink.names import INDEX_NAME, INDEX_RULE, IndexName, document_ids
from rowtide.connectors.elasticsearch.sink.options import ElasticsearchSinkOptions
from rowtide.core.errors import BadRowError, JobError
from rowtide.core.events import Changes
from rowtide.core.placeholders import fill_list
from rowtide.core.save_modes import DataSaveMode, SchemaSaveMode
from rowtide.core.tables import Contents, Table
from rowtide.formats.messages import FormatOptions
from rowtide.formats.writers.json_lines import JsonLines
from rowtide.formats.writers.protocol import is_list
from rowtide.formats.writers.values import concat, is_bytes, is_text

_LONGEST_ID = 512
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_RESERVED = {"_id", "_index", "_source", "_routing", "_version", "_seq_no", "_field_names", "_ignored"}
_SEND_WHOLE_ROWS = "Make the source send whole rows."


def field_mapping(kind: pa.DataType) -> dict[str, Any]:
    """Numbers get the widest type, since a mapping cannot follow a column that widens."""
    if pa.types.is_map(kind):
        return {"type": "object"}
    if is_list(kind):
        return field_mapping(kind.value_type)
    if pa.types.is_struct(kind):
        return {"properties": {field.name: field_mapping(field.type) for field in kind}}
    if pa.types.is_integer(kind):
        return {"type": "long"}
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return {"type": "double"}
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return {"type": "date"}
    if pa.types.is_boolean(kind):
        return {"type": "boolean"}
    return _TEXT if is_text(kind) else {"type": "binary" if is_bytes(kind) else "keyword"}


class Layout:
    """Raises `JobError` if the table cannot be written."""

    def __init__(self, table: Table, options: ElasticsearchSinkOptions) -> None:
        self.table, self._delimiter = table, options.key_delimiter
        self.index = IndexName(options.index, table)
        declared = fill_list(options.primary_keys, table)
        own_key = () if table.contents is Contents.HISTORY else table.primary_key
        self.key = [table.column(name).name for name in declared or own_key]
        self.stream = f"{table.id} from {table.source.shard}"
        is_per_shard = table.merged and self.key and not declared
        self.id_prefix = f"{table.source.shard}:" if is_per_shard else ""
        self.owns_ids = bool(self.key) and not declared and not table.merged
        """Whether it assumes that no other table uses its ids."""
        stored = [column for column in table.columns if [column.name] != self.key or column.name != "_id"]
        self.properties = {column.name: field_mapping(column.type) for column in stored}
        self._check(options)
        self._encoder = None
        if options.format_options:
            body = replace(table, columns=tuple(stored), primary_key=())
            self._encoder = FormatOptions.parse(options.format_options, "format_options").encoder(body)

    @property
    def address(self) -> list[tuple[int, object]]:
        """While it stays the same, a row keeps its index and id. An integer's text has no width."""
        columns = map(self.table.column, (*self.key, *self.index.columns))
        return [(each.id, "integer" if pa.types.is_integer(each.type) else each.type) for each in columns]

    def _check(self, options: ElasticsearchSinkOptions) -> None:
        table, changes = self.table, self.table.contents is Contents.CHANGELOG
        if changes and not self.key:
            message = f"Table {table.id} has updates or deletes, but no key to find its documents by."
            raise JobError(
                message, "Set primary_keys, or put RowKindExtractor before the sink.", code="primary-key"
            )
        if table.partial_rows:
            message = (
                f"The source may leave values out of the rows of {table.id}, but documents are written whole."
            )
            raise JobError(message, table.partial_rows)
        if reserved := sorted(_RESERVED & set(self.properties)):
            message = (
                f'Column "{reserved[0]}" of table {table.id} has a name that Elasticsearch keeps for itself.'
            )
            raise JobError(message, 'Rename it with a transform. primary_keys = ["_id"] makes _id the id.')
        if len(self.key) > 1 and (not self._delimiter or "\\" in self._delimiter):
            message = f"With this key_delimiter, two keys of {table.id} could give one id."
            raise JobError(message, "Use one that is not empty and has no backslash.", option="key_delimiter")
        if changes and self.index.follows_clock:
            message = f"Table {table.id} has updates or deletes, which an index named by the time would miss."
            raise JobError(message, "Name the index by a column.", option="index")
        needs_name = options.data_save_mode is not DataSaveMode.APPEND_DATA or options.schema_save_mode in (
            SchemaSaveMode.RECREATE_SCHEMA,
            SchemaSaveMode.ERROR_WHEN_SCHEMA_NOT_EXIST,
        )
        if needs_name and not self.index.fixed:
            message = "These save modes need to know the index beforehand, but its name depends on each row."
            raise JobError(message, "Remove schema_save_mode and data_save_mode.", option="index")

    def documents(self, changes: Changes) -> pa.RecordBatch:
        """Each row's `index`, `id` and `body`. Without a key the id is null, and a retraction's body is."""
        rows = changes.rows
        for name, absent in changes.absent.items():
            needed = absent if name in self.key or name in self.index.columns else absent & changes.adds
            _refuse(changes, pa.array(needed), f'the source left out "{name}"', _SEND_WHOLE_ROWS)
        indices = self.index.of(rows)
        if not self.index.fixed:
            is_bad = pc.invert(pc.match_substring_regex(indices, f"^{INDEX_NAME}$"))
            _refuse(changes, is_bad, f"{', '.join(self.index.columns)} cannot name an index", INDEX_RULE)
        bodies = self._bodies(rows.select(list(self.properties))) if self.properties else "{}"
        bodies = pc.if_else(pa.array(changes.adds), bodies, pa.scalar(None, pa.string()))
        return pa.record_batch({"index": indices, "id": self._ids(changes), "body": bodies})

    def _bodies(self, rows: pa.RecordBatch) -> pa.Array:
        if not self._encoder:
            return JsonLines().lines(rows)
        return self._encoder.encode(Changes.inserts(self._encoder.table, rows)).payloads.view(pa.string())

    def _ids(self, changes: Changes) -> pa.Array:
        if not self.key:
            return pa.nulls(len(changes), pa.string())
        key, fix = [changes.rows.column(name) for name in self.key], "Choose other primary_keys."
        for name, values in zip(self.key, key, strict=True):
            _refuse(changes, values.is_null(), f'"{name}" is null, and so makes no id', fix)
        ids = concat(self.id_prefix, document_ids(key, self._delimiter))
        lengths = pc.binary_length(ids)
        is_bad = pc.or_(pc.equal(lengths, 0), pc.greater(lengths, _LONGEST_ID))
        _refuse(changes, is_bad, f"the id from {', '.join(self.key)} must have 1 to {_LONGEST_ID} bytes", fix)
        return ids


def _refuse(changes: Changes, is_bad: pa.Array, problem: str, fix: str) -> None:
    if is_bad.true_count:
        raise BadRowError(f"{changes.describe_row(pc.index(is_bad, True).as_py())}: {problem}.", fix)
