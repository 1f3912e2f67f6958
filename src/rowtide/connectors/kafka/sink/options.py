"""The Kafka sink's options, in SeaTunnel's and Flink's spellings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from rowtide.connectors.kafka.options import ConnectionOptions, Names, ValueFields
from rowtide.core.errors import Finding, JobError, Location
from rowtide.core.options import Choice, Text, option
from rowtide.core.quantities import Duration
from rowtide.formats.messages import FormatOptions, WithFormats, find_format


class Semantics(Choice):
    EXACTLY_ONCE = "EXACTLY_ONCE"
    AT_LEAST_ONCE = "AT_LEAST_ONCE"
    NON = "NON"
    NONE = "NONE"


class Connector(Choice):
    KAFKA = "kafka"
    UPSERT_KAFKA = "upsert-kafka"


class Partitioner(Choice):
    DEFAULT = "default"
    FIXED = "fixed"
    ROUND_ROBIN = "round-robin"


class OnUnseenDeletes(Choice):
    FAIL = "fail"
    WARN = "warn"


class KafkaSinkOptions(WithFormats, ConnectionOptions):
    # A table that Flink SQL declares may be read too.
    foreign_prefixes = ("scan.", "properties.group.id", "properties.auto.offset.reset")
    inapplicable: ClassVar = {
        "sink.transaction-naming-strategy": "a sink has one transactional id",
        "sink.parallelism": "each reader encodes its own rows, and one producer sends them",
    }

    topic: Text = option(
        "topic",
        default="",
        doc="The topic. It may hold `${table_name}` and its kin. With `${COLUMN}`, that column's value is "
        "the whole name.",
    )
    topic_field: Text | None = option(
        "topic_field",
        default=None,
        doc="A column that names each row's topic, and is left out of the value. `topic` then lists those "
        "that are allowed, with `;` between them.",
    )
    semantics: Semantics = option(
        "semantics",
        "sink.delivery-guarantee",
        "sink.semantic",
        default=Semantics.AT_LEAST_ONCE,
        doc="`EXACTLY_ONCE` sends in transactions. All others are at least once.",
    )
    transaction_prefix: Text = option(
        "transaction_prefix",
        "sink.transactional-id-prefix",
        default="rowtide",
        min_length=1,
        doc="Begins the transactional id.",
    )
    marker_topic: Text = option(
        "marker_topic",
        default="rowtide-markers",
        pattern=r"^[A-Za-z0-9._-]{1,249}$",
        doc="With `EXACTLY_ONCE`, the compacted topic that holds how far jobs have committed.",
    )
    connector: Connector | None = option(
        "connector",
        default=None,
        doc="Flink's name for it. `upsert-kafka` sets `upsert`, and `kafka` refuses a changelog that the "
        "format cannot show.",
    )
    writes_upserts: bool = option(
        "upsert", default=False, doc="Write each row under its key, and a delete as a null value."
    )
    key_fields: Names = option(
        "partition_key_fields",
        "key.fields",
        default=[],
        doc="The columns of the message's key. By default none; for upserts, the primary key.",
    )
    key_prefix: Text = option(
        "key.fields-prefix", default="", doc="Begins the names of key columns, and is left out of the key."
    )
    value_fields: ValueFields = option(
        "value.fields-include", default=ValueFields.ALL, doc="Whether key columns are in the value too."
    )
    header_fields: Names = option(
        "kafka_headers_fields", default=[], doc="Columns that become headers, and are left out of the value."
    )
    headers_field: Text | None = option(
        "headers_field",
        default=None,
        doc="A map column that holds the headers, and is left out of the value.",
    )
    timestamp_field: Text | None = option(
        "timestamp_field",
        default=None,
        doc="A column that holds the message's timestamp, and is left out of the value.",
    )
    partition: int | None = option(
        "partition", default=None, ge=0, lt=2**31, doc="The one partition to write to."
    )
    assign_partitions: list[Text] = option(
        "assign_partitions",
        default=[],
        doc="A value that holds the Nth of these texts goes to partition N, from 0. Others share the rest.",
    )
    partitioner: Partitioner = option(
        "sink.partitioner",
        default=Partitioner.DEFAULT,
        doc="`fixed` gives each reader one partition. `round-robin` deals out inserts that have no key.",
    )
    buffer_rows: int = option(
        "sink.buffer-flush.max-rows",
        default=0,
        ge=0,
        doc="Above 0, upserts that are staged together send only the last of each key.",
    )
    buffer_interval_s: Duration = option(
        "sink.buffer-flush.interval",
        default=0,
        doc="The longest time between checkpoints, as in `1 s`.",
    )
    on_unseen_deletes: OnUnseenDeletes = option(
        "on_unseen_deletes",
        default=OnUnseenDeletes.FAIL,
        doc="What a truncate or a resync does, since the rows that are gone get no delete messages.",
    )

    @classmethod
    def _gather(
        cls, block: Mapping[str, Any], owner: str, findings: list[Finding]
    ) -> tuple[dict[str, Any], dict[str, Location | None]]:
        values, locations = super()._gather(block, owner, findings)
        if "properties.bootstrap.servers" in block:
            values.setdefault("connector", Connector.KAFKA)
        return values, locations

    @property
    def upsert(self) -> bool:
        return self.writes_upserts or self.connector is Connector.UPSERT_KAFKA

    @property
    def is_transactional(self) -> bool:
        return self.semantics is Semantics.EXACTLY_ONCE

    @property
    def loses_kinds(self) -> bool:
        return not (self.upsert or self.value_options.format.is_changelog)

    @property
    def collapses(self) -> bool:
        return self.upsert and self.buffer_rows > 0

    @property
    def format_of_keys(self) -> FormatOptions:
        """An envelope would make one key differ from message to message, so its keys are plain JSON."""
        values = self.value_options
        name = "json" if values.format.is_changelog else values.name
        return self.key_options or values.model_copy(
            update={"name": name, "subject": None, "avro_schema": None}
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.topic or self.topic_field):
            raise JobError('Kafka needs the option "topic".', "Add it.", code="missing-option")
        if ";" in self.topic and not self.topic_field:
            raise _bad("topic", "Several topics are given.", "Name the column that picks one in topic_field.")
        if self.topic == self.marker_topic:
            raise _bad("topic", f"The topic {self.topic} is the one for markers.", "Choose another.")
        for rivals in (
            {"partition": self.partition is not None, "assign_partitions": self.assign_partitions},
            {"partition": self.partition is not None, "partition_key_fields": self.key_fields},
            {"sink.partitioner": self.partitioner is not Partitioner.DEFAULT, "upsert": self.upsert},
            {"assign_partitions": self.assign_partitions, "upsert": self.upsert},
            {"kafka_headers_fields": self.header_fields, "headers_field": self.headers_field},
        ):
            if all(rivals.values()):
                first, second = rivals
                raise _bad(first, f'"{first}" and "{second}" exclude each other.', "Keep one.")
        if self.partitioner is not Partitioner.DEFAULT and (
            self.partition is not None or self.assign_partitions
        ):
            raise _bad("sink.partitioner", "Another option chooses the partitions already.", "Keep one.")
        if self.key_format and not (self.key_fields or self.upsert):
            raise _bad("key.format", "The key has a format, but no columns.", "Name them in key.fields.")
        if self.buffer_rows and not self.upsert:
            raise _bad("sink.buffer-flush.max-rows", "Only upserts can be collapsed by key.", "Remove it.")
        for name, given in {"key.format": self.key_format, "format": self.upsert and self.format}.items():
            if given and find_format(given).is_changelog:
                raise _bad(name, f"Keys and upserts cannot have the changelog format {given}.", "Use json.")
        return self


def _bad(name: str, message: str, fix: str) -> JobError:
    return JobError(message, fix, option=name, code="bad-option")
