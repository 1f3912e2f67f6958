"""The source's options, in SeaTunnel's spellings and Flink's."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, field_validator, model_validator

from rowtide.connectors.kafka.options import ConnectionOptions, Names, ValueFields, as_names
from rowtide.core.errors import Finding, JobError, Location
from rowtide.core.options import Choice, Properties, Text, dotted_items, option
from rowtide.core.quantities import Duration
from rowtide.core.source import SourceOptions
from rowtide.formats.messages import WithFormats
from rowtide.formats.schema import DeclaredSchema

_FLINK_OFFSET = re.compile(r"\s*partition\s*:\s*(\d+)\s*,\s*offset\s*:\s*(\d+)\s*")


class Point(Choice):
    """A place in each partition. Flink adds `-offset` to two of the names."""

    EARLIEST = "earliest"
    LATEST = "latest"
    GROUP_OFFSETS = "group_offsets"
    TIMESTAMP = "timestamp"
    SPECIFIC_OFFSETS = "specific_offsets"


class Reset(Choice):
    EARLIEST = "earliest"
    LATEST = "latest"
    NONE = "none"


class OnLoss(Choice):
    FAIL = "fail"
    EARLIEST = "earliest"


def _as_offsets(value: Any) -> Any:
    """Flink's form names no topic, so its keys are `-PARTITION`."""
    if isinstance(value, Mapping):
        offsets = dict(dotted_items(value))
        if all(re.fullmatch(r".+-\d+", key) and str(offset).isdecimal() for key, offset in offsets.items()):
            return offsets
    elif all(pairs := [_FLINK_OFFSET.fullmatch(pair) for pair in str(value).strip("; ").split(";")]):
        return {f"-{pair[1]}": pair[2] for pair in pairs if pair}
    raise ValueError('it should be like { orders-0 = 5 } or "partition:0,offset:5;partition:1,offset:9"')


Offsets = Annotated[dict[str, int], BeforeValidator(_as_offsets)]


class TopicOptions(WithFormats):
    """One table: its topics, where to begin and end in them, and how their messages become rows."""

    topic: Text | list[Text] = option("topic", default="", doc="One or more topics, between `,` or `;`.")
    is_pattern: bool = option("pattern", default=False, doc="Whether `topic` is a regular expression.")
    topic_pattern: Text = option(
        "topic-pattern", default="", doc="In place of `topic`: a regular expression for whole names."
    )
    declared: DeclaredSchema | None = option(
        "schema", default=None, doc="The table. Without it, each value is the text of one column, `content`."
    )
    start: Point = option(
        "start_mode",
        "scan.startup.mode",
        default=Point.GROUP_OFFSETS,
        doc="Where a new job begins. Flink's `earliest-offset` and `latest-offset` are accepted too.",
    )
    start_time: int | None = option(
        "start_mode.timestamp",
        "scan.startup.timestamp-millis",
        default=None,
        ge=0,
        doc="For `timestamp`: in milliseconds since 1970.",
    )
    start_offsets: Offsets = option(
        "start_mode.offsets",
        "scan.startup.specific-offsets",
        default={},
        doc="For `specific_offsets`: `{ orders-0 = 5 }`, or `partition:0,offset:5;partition:1,offset:9`.",
    )
    bounded: Point | None = option(
        "scan.bounded.mode",
        default=None,
        doc="Where to stop. By default a batch job stops at `latest`, and a streaming job is `unbounded`.",
    )
    end_time: int | None = option(
        "scan.bounded.timestamp-millis",
        "start_mode.end_timestamp",
        default=None,
        ge=0,
        doc="Stop before each partition's first message of this time or later.",
    )
    end_offsets: Offsets = option(
        "scan.bounded.specific-offsets", default={}, doc="For `specific_offsets`: the offsets to stop before."
    )
    key_fields: Names = option("key.fields", default=[], doc="The columns that a message's key holds.")
    key_prefix: Text = option(
        "key.fields-prefix", default="", doc="Begins the names of those columns, but not of the key's fields."
    )
    value_fields: ValueFields = option(
        "value.fields-include", default=ValueFields.ALL, doc="Whether the value holds those columns too."
    )
    upsert: bool = option(
        "upsert",
        default=False,
        doc="As Flink's upsert-kafka: a value replaces the row of its key, and a tombstone deletes it.",
    )
    metadata_columns: Properties = option(
        "metadata_columns",
        default={},
        doc="`{ column = key }`, where a key is `topic`, `partition`, `offset`, `timestamp`, "
        "`timestamp-type`, `leader-epoch`, `headers`, `key`, or `value.NAME` for a format's metadata.",
    )

    @field_validator("start", "bounded", mode="before")
    @classmethod
    def _from_flink(cls, value: Any) -> Any:
        name = str(value).lower().replace("_", "-").removesuffix("-offset")
        return None if name == "unbounded" else name

    @property
    def pattern(self) -> str:
        return self.topic_pattern or (str(self.topic) if self.is_pattern else "")

    @property
    def topics(self) -> list[str]:
        """Those that are named. A pattern names none."""
        return [] if self.pattern else list(dict.fromkeys(as_names(self.topic)))

    @property
    def end(self) -> Point | None:
        return self.bounded or (None if self.end_time is None else Point.TIMESTAMP)

    def covers(self, topic: str) -> bool:
        if not self.pattern:
            return topic in self.topics
        return not topic.startswith("__") and re.fullmatch(self.pattern, topic) is not None

    def refusal(self, message: str, fix: str, name: str) -> JobError:
        return JobError(message, fix, option=name, location=self.location_of(name), code="bad-option")

    def verify(self) -> None:
        if bool(self.topics or self.pattern) == bool(self.topic and self.topic_pattern):
            raise self.refusal('Kafka needs either "topic" or "topic-pattern".', "Give one of them.", "topic")
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise self.refusal(
                f"The pattern of topics is not valid: {error}.", "Correct it.", "topic"
            ) from None
        needs = (
            (self.start is Point.TIMESTAMP, self.start_time is not None, "start_mode.timestamp"),
            (self.start is Point.SPECIFIC_OFFSETS, bool(self.start_offsets), "start_mode.offsets"),
            (self.end is Point.TIMESTAMP, self.end_time is not None, "scan.bounded.timestamp-millis"),
            (self.end is Point.SPECIFIC_OFFSETS, bool(self.end_offsets), "scan.bounded.specific-offsets"),
        )
        for is_needed, is_given, name in needs:
            if is_needed and not is_given:
                raise self.refusal(f'This mode of starting or stopping needs "{name}".', "Add it.", name)
        if self.bounded is Point.EARLIEST:
            fix = "Choose latest, timestamp, group_offsets or specific_offsets."
            raise self.refusal("A job cannot stop at the earliest offset.", fix, "scan.bounded.mode")

    def idle_options(self) -> list[str]:
        """Those that belong to a mode that is not chosen."""
        modes = {
            "start_time": self.start is Point.TIMESTAMP,
            "start_offsets": self.start is Point.SPECIFIC_OFFSETS,
            "end_time": self.end is Point.TIMESTAMP,
            "end_offsets": self.end is Point.SPECIFIC_OFFSETS,
        }
        idle = [field for field, is_on in modes.items() if field in self.model_fields_set and not is_on]
        return [self.spellings()[field][0] for field in idle]


class KafkaSourceOptions(TopicOptions, ConnectionOptions, SourceOptions):
    inapplicable: ClassVar = {
        "poll.timeout": "the reader waits a twentieth of a second at most",
        "reader_cache_queue_size": "the queue is sized by its bytes",
        "strip_schema_registry_header": "the format avro-confluent reads that header",
        "scan.parallelism": "one consumer reads every partition",
    }

    entries: list[TopicOptions] = option(
        "tables_configs",
        "table_list",
        default=[],
        doc="Several tables, each with the options from `format` to `metadata_columns`.",
    )
    group: Text = option(
        "consumer.group",
        "properties.group.id",
        default="SeaTunnel-Consumer-Group",
        min_length=1,
        doc="The group whose offsets are committed, and which `group_offsets` reads.",
    )
    commits: bool = option(
        "commit_on_checkpoint",
        "properties.commit.offsets.on.checkpoint",
        default=True,
        doc="Whether the group's offsets follow each checkpoint, for lag monitors.",
    )
    reset: Reset = option(
        "properties.auto.offset.reset",
        default=Reset.LATEST,
        doc="Where `group_offsets` begins if the group has none. With Flink's spellings the default is "
        "`none`, which stops the job.",
    )
    discovery_s: Duration = option(
        "partition-discovery.interval-millis",
        "scan.topic-partition-discovery.interval",
        default="5 min",
        doc="How often to look for new partitions and topics. With 0 or less, only when the job starts.",
    )
    on_loss: OnLoss = option(
        "lost_offsets",
        default=OnLoss.FAIL,
        doc="When unread messages are gone from a topic: stop, or warn and go on from the `earliest` left.",
    )

    @classmethod
    def _gather(
        cls, block: Mapping[str, Any], owner: str, findings: list[Finding]
    ) -> tuple[dict[str, Any], dict[str, Location | None]]:
        values, locations = super()._gather(block, owner, findings)
        if "properties.bootstrap.servers" in block:  # Flink's defaults
            values.setdefault("properties.auto.offset.reset", Reset.NONE)
            values.setdefault("commit_on_checkpoint", "consumer.group" in values)
        return values, locations

    @property
    def discovery_ms(self) -> int:
        return round(1000 * self.discovery_s)

    @property
    def tables(self) -> Sequence[TopicOptions]:
        return self.entries or [self]

    @model_validator(mode="after")
    def _has_tables(self) -> Self:
        for table in self.tables:
            table.verify()
        return self
