"""The Kafka sink as a step of a job."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from rowtide.connectors.kafka.client import Connection
from rowtide.connectors.kafka.properties import Side
from rowtide.connectors.kafka.sink.encoding import TableEncoder
from rowtide.connectors.kafka.sink.layout import Layout
from rowtide.connectors.kafka.sink.options import KafkaSinkOptions
from rowtide.connectors.kafka.sink.sender import OVERRIDDEN
from rowtide.connectors.kafka.sink.target import AtLeastOnceTarget, ExactlyOnceTarget
from rowtide.connectors.kafka.sink.timeouts import broker_cap, timeout_advice
from rowtide.core import extras, placeholders
from rowtide.core.errors import Finding, JobError, Severity
from rowtide.core.sink import EpochLimits, Sink, SinkContext, Target
from rowtide.core.tables import Contents, Table, TableId

log = logging.getLogger(__name__)


class KafkaSink(Sink[KafkaSinkOptions]):
    """Writes rows, changelogs or upserts to Kafka topics, at least once or exactly once."""

    options_model = KafkaSinkOptions

    def label(self) -> str:
        return self.options.topic

    def accept(self, table: Table) -> None:
        with closing(TableEncoder(table, self.options)) as encoder:
            self._check_topic(encoder.layout)
        self._accepted[table.id] = table
        if table.contents is Contents.CHANGELOG and table.id not in self._changelogs:
            self._changelogs.add(table.id)
            for risk in self._risks(table):
                log.warning("%s", risk)

    def advise(self, *, connect: bool) -> Iterator[Finding]:
        options = self.options
        yield from options.unused_properties(Side.PRODUCER)
        for name in OVERRIDDEN:
            if options.properties.get(name, "all") not in ("all", "-1"):
                message = (
                    f'The Kafka property "{name}" is overridden, so that no record is lost or overtaken.'
                )
                location = options.location_of(f"kafka.config.{name}")
                yield Finding("inapplicable-option", Severity.NOTE, message, "Remove it.", location)
        # Repeated upserts do no harm, and a Flink table gets what it would get from Flink.
        is_expected = options.upsert or options.connector
        if not (options.is_transactional or is_expected):
            message = "Kafka is written at least once: a restart may send the last checkpoint's rows again."
            fix = "Set semantics = EXACTLY_ONCE, and read with isolation.level=read_committed."
            yield Finding("at-least-once", Severity.NOTE, message, fix, options.location_of("semantics"))
        cap_ms = None
        if connect:
            connection = Connection(options, Side.PRODUCER)
            from confluent_kafka.admin import AdminClient

            cap_ms = broker_cap(connection, connection.client(AdminClient))
        if options.is_transactional:
            yield from timeout_advice(options, self.job_settings.interval_ms, cap_ms)
        for table in self._accepted.values() if connect else ():
            with closing(TableEncoder(table, options)) as encoder:
                encoder.verify()

    def epoch_limits(self) -> EpochLimits:
        return EpochLimits(seconds=self.options.buffer_interval_s or None)

    def open(self, context: SinkContext) -> Target:
        extras.require("confluent_kafka", "kafka")
        return (ExactlyOnceTarget if self.options.is_transactional else AtLeastOnceTarget)(
            self.options, context
        )

    @cached_property
    def _accepted(self) -> dict[TableId, Table]:
        return {}

    @cached_property
    def _changelogs(self) -> set[TableId]:
        return set()

    @cached_property
    def _key_owners(self) -> dict[str, Table]:
        """By topic, the table whose primary key its upserts go by."""
        return {}

    def _check_topic(self, layout: Layout) -> None:
        options, table, column = self.options, layout.table, layout.topic_column
        if column and not options.topic_field and placeholders.fill(options.topic, table) != f"${{{column}}}":
            message = (
                'As in SeaTunnel, "%s" of %s is the whole name of the topic. The rest of "%s" is ignored.'
            )
            log.warning(message, column, table.id, options.topic)
        if not options.upsert or options.key_fields or options.connector:  # those state what the key is
            return
        for topic in layout.topics:
            owner = self._key_owners.setdefault(topic, table)
            if table.merged or owner.stream != table.stream:
                sharers = (
                    f"The shards of {table.id}" if table.merged else f"{owner.source} and {table.source}"
                )
                raise JobError(
                    f"{sharers} share the topic {topic}, where equal keys would replace each other.",
                    "Give each its own topic. Or name a key that tells them apart in partition_key_fields.",
                    option="topic",
                    code="shared-keys",
                )

    def _risks(self, table: Table) -> Iterator[str]:
        options = self.options
        if options.loses_kinds:
            yield (
                f"The format {options.format} does not show the kind of a change, so deleted and old rows of "
                f"{table.id} reach Kafka as if they were new. Set upsert = true or format = debezium_json."
            )
        if options.assign_partitions:
            yield f"With assign_partitions, the changes of one row of {table.id} may be read out of order."
        if options.upsert and table.partial_rows and table.source.host:  # only databases do that
            yield (
                f"The job will stop if the source leaves a large value out of an updated row of {table.id}. "
                f"{table.partial_rows}"
            )
