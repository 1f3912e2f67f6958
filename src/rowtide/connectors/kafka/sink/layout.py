"""Which columns of a table become a message's topic, key, value, headers and timestamp."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from rowtide.connectors.kafka.options import ValueFields
from rowtide.connectors.kafka.sink.options import KafkaSinkOptions
from rowtide.core import placeholders
from rowtide.core.errors import JobError
from rowtide.core.tables import Column, Contents, Table, UnknownColumnError
from rowtide.formats.writers.values import is_bytes, is_text

TOPIC_RULE = "A topic's name has up to 249 ASCII letters, digits, dots, underscores and dashes."


def is_topic_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)) and name not in (".", "..")


@dataclass(frozen=True)
class Layout:
    table: Table
    topics: tuple[str, ...]
    """The one topic; or with a `topic_column`, those that it may name, if they are limited."""
    topic_column: str | None
    key_columns: tuple[str, ...]
    keys: Table
    """The key columns, under the names that they have in the key."""
    values: Table

    @classmethod
    def of(cls, table: Table, options: KafkaSinkOptions) -> Layout:
        topics, topic_column = _topics(table, options)
        key = _key_columns(table, options)
        apart = {options.topic_field, *_header_columns(table, options), _timestamp_column(table, options)}
        if options.value_fields is ValueFields.EXCEPT_KEY:
            apart |= {column.name for column in key}
        values = tuple(column for column in table.columns if column.name not in apart)
        if not values:
            raise JobError(
                f"No column of {table.id} is left for the message's value.",
                "Keep one out of the headers, or set value.fields-include = ALL.",
                code="bad-option",
            )
        stripped = tuple(replace(each, name=each.name.removeprefix(options.key_prefix)) for each in key)
        layout = cls(
            table,
            topics,
            topic_column,
            tuple(column.name for column in key),
            replace(_narrowed(table, stripped), contents=Contents.INSERTS, partial_rows=None),
            _narrowed(table, values),
        )
        _check_changelog(layout, options)
        return layout


def _narrowed(table: Table, columns: tuple[Column, ...]) -> Table:
    keeps_key = {column.name for column in columns}.issuperset(table.primary_key)
    return replace(table, columns=columns, primary_key=table.primary_key if keeps_key else (), unique_keys=())


def _columns(table: Table, names: Sequence[str], option: str) -> list[Column]:
    try:
        return [table.column(name) for name in names]
    except UnknownColumnError as error:
        error.option = option
        raise


def _topics(table: Table, options: KafkaSinkOptions) -> tuple[tuple[str, ...], str | None]:
    filled = placeholders.fill(options.topic, table)
    if named := re.search(r"\$\{(.*?)\}", filled):
        if options.topic_field:
            message = f'Both "{named[0]}" and topic_field name the column that holds the topic.'
            raise JobError(message, "Keep one.", option="topic_field", code="bad-option")
        return (), _flat_column(table, named[1], "topic")
    topics = tuple(name.strip() for name in filled.split(";")) if options.topic else ()
    for name in topics:
        if not is_topic_name(name):
            message = f'Table {table.id} would go to "{name}", which is no name for a topic.'
            raise JobError(message, TOPIC_RULE, option="topic", code="bad-option")
    return topics, options.topic_field and _flat_column(table, options.topic_field, "topic_field")


def _flat_column(table: Table, name: str, option: str) -> str:
    [column] = _columns(table, [name], option)
    if pa.types.is_nested(column.type):
        message = f'"{option}" needs a plain value, and "{name}" of {table.id} is a {column.type}.'
        raise JobError(message, "Make it a string with a transform.", option=option, code="bad-option")
    return name


def _key_columns(table: Table, options: KafkaSinkOptions) -> list[Column]:
    names = placeholders.fill_list(options.key_fields, table)
    if options.upsert and not (names := names or list(table.primary_key)):
        message = f"Upserts need a key, and {table.id} has no primary key."
        raise JobError(message, "Name its key in key.fields.", option="upsert", code="primary-key")
    for name in names:
        if not name.startswith(options.key_prefix):
            message = f'The key column "{name}" of {table.id} does not begin with "{options.key_prefix}".'
            raise JobError(message, "Rename it.", option="key.fields-prefix", code="bad-option")
    return _columns(table, names, "partition_key_fields")


def _header_columns(table: Table, options: KafkaSinkOptions) -> list[str]:
    names = [_flat_column(table, name, "kafka_headers_fields") for name in options.header_fields]
    if not options.headers_field:
        return names
    kind = _columns(table, [options.headers_field], "headers_field")[0].type
    is_map = pa.types.is_map(kind) and is_text(kind.key_type)
    if not (is_map and (is_text(kind.item_type) or is_bytes(kind.item_type))):
        message = f'The headers in "{options.headers_field}" of {table.id} are a {kind}.'
        fix = "Make them a map<string, string> or a map<string, bytes>."
        raise JobError(message, fix, option="headers_field", code="bad-option")
    return [options.headers_field]


def _timestamp_column(table: Table, options: KafkaSinkOptions) -> str | None:
    if name := options.timestamp_field:
        kind = _columns(table, [name], "timestamp_field")[0].type
        if not (pa.types.is_timestamp(kind) or kind == pa.int64()):
            message = f'The time in "{name}" of {table.id} is a {kind}.'
            fix = "Make it a timestamp, or a bigint of milliseconds since 1970."
            raise JobError(message, fix, option="timestamp_field", code="bad-option")
    return name


def _check_changelog(layout: Layout, options: KafkaSinkOptions) -> None:
    table = layout.table
    if table.contents is not Contents.CHANGELOG:
        return
    if options.loses_kinds and options.connector:
        raise JobError(
            f"Table {table.id} has updates and deletes, which the format {options.format} cannot show.",
            "Use upsert-kafka, or a changelog format such as debezium-json.",
            option="format",
            code="primary-key",
        )
    if table.partial_rows and (options.loses_kinds or (options.upsert and table.partial_updates)):
        message = f"Kafka needs whole rows, and the source leaves values out of {table.id}."
        raise JobError(message, table.partial_rows, code="partial-rows")
