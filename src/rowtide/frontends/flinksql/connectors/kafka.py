"""kafka and upsert-kafka."""

from rowtide.connectors.kafka.sink.options import KafkaSinkOptions
from rowtide.connectors.kafka.source.messages import FACT_TYPES
from rowtide.connectors.kafka.source.options import KafkaSourceOptions, Point
from rowtide.core.errors import JobError
from rowtide.core.options import Block
from rowtide.formats.messages import Format, find_format
from rowtide.formats.schema import DeclaredSchema
from rowtide.frontends.flinksql.blocks import merged, names_of
from rowtide.frontends.flinksql.connectors.formats import format_defaults, format_names
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use
from rowtide.operators.streaming.scan import Intake

_WRITTEN_FACTS = {"topic": "topic_field", "headers": "headers_field", "timestamp": "timestamp_field"}
_SET_HERE = {"schema", "upsert", "metadata_columns", "tables_configs", "table_list", *_WRITTEN_FACTS.values()}
_NAMES = names_of(KafkaSourceOptions, KafkaSinkOptions) - _SET_HERE
_WHOLE_ROWS = "Have the producer send whole old rows, as PostgreSQL does with REPLICA IDENTITY FULL."


class Kafka(Connector):
    def read(self, use: Use) -> Reading:
        from rowtide.connectors.kafka.source import KafkaSource

        block, values = self._checked(use)
        facts = use.read_metadata([*FACT_TYPES, *(f"value.{name}" for name in values.metadata_types)])
        declared = {
            "schema": DeclaredSchema.of(use.table(use.definition.physical)),
            "metadata_columns": facts,
        }
        options = use.parse(KafkaSourceOptions, merged(block, declared, self._start()), _NAMES)
        if options.start is Point.GROUP_OFFSETS and "group" not in options.model_fields_set:
            message = (
                "A table starts at its group's offsets unless told otherwise, and this one has no group."
            )
            fix = "Add 'scan.startup.mode' = 'earliest-offset', or 'properties.group.id'."
            raise use.error(message, fix, "scan.startup.mode", "missing-option")
        source = KafkaSource(options)
        [table] = source.tables(connect=False)
        mode = Mode.UPSERT if options.upsert else Mode.RETRACT if values.is_changelog else Mode.INSERTS
        return Reading(
            lambda: source, mode, Intake(whole_rows_fix=_WHOLE_ROWS), partial_rows=table.partial_rows
        )

    def write(self, use: Use) -> Writing:
        from rowtide.connectors.kafka.sink import KafkaSink

        block, values = self._checked(use)
        facts = {_WRITTEN_FACTS[key]: name for key, name in use.written_metadata(_WRITTEN_FACTS).items()}
        options = use.parse(KafkaSinkOptions, merged(block, facts, {"connector": use.connector}), _NAMES)
        mode = Mode.UPSERT if options.upsert else Mode.RETRACT if values.is_changelog else Mode.INSERTS
        fix = "Use 'connector' = 'upsert-kafka' with a PRIMARY KEY, or a format such as debezium-json."
        return Writing(KafkaSink(options), mode, fix)

    def _start(self) -> dict[str, object]:
        return {}

    def _check_key(self, use: Use, values: Format) -> None:
        if use.definition.primary_key and not values.is_changelog:
            message = f"A kafka table with the format {values.name} cannot keep a PRIMARY KEY unique."
            raise use.error(
                message, "Remove the key, or use 'connector' = 'upsert-kafka'.", code="primary-key"
            )

    def _checked(self, use: Use) -> tuple[Block, Format]:
        """The options with Flink's defaults, and the format of values."""
        options = use.options
        if "key.fields-include" in options:
            raise use.error(
                f'{use.connector} has no option "key.fields-include".',
                'Name the key\'s columns in "key.fields". "value.fields-include" says if the value has them '
                "too. Neither helps a schema to evolve.",
                "key.fields-include",
                "schema-compatibility",
            )
        if "format" in options and "value.format" in options:
            raise use.error(
                '"format" and "value.format" are both given.', "Keep one.", "format", "bad-option"
            )
        formats = {
            f"{key.removesuffix('format')}{(found := find_format(options[key], key)).name}.": found
            for key in ("format", "value.format", "key.format")
            if key in options
        }
        own = {prefix + name for prefix, each in formats.items() for name in format_names(each)}
        passed_on = (f"{prefix}{name}." for prefix in formats for name in ("properties", "logical-types"))
        use.allow(_NAMES | own, ("properties.", *passed_on))
        use.require("properties.bootstrap.servers", "format" if "format" in options else "value.format")
        values = next(iter(formats.values()))
        self._check_key(use, values)
        return merged(*(format_defaults(each, prefix) for prefix, each in formats.items()), options), values


class UpsertKafka(Kafka):
    def _start(self) -> dict[str, object]:
        return {"upsert": True, "scan.startup.mode": Point.EARLIEST}

    def _check_key(self, use: Use, values: Format) -> None:
        if not use.definition.primary_key:
            message = f"Table {use.definition.path} has no PRIMARY KEY, which upsert-kafka needs."
            fix = "Add PRIMARY KEY (...) NOT ENFORCED. It gives the fields of each message's key."
            raise JobError(message, fix, location=use.definition.location, code="primary-key")
        use.require("key.format")
        for key in use.options:
            if key == "key.fields" or key.startswith("scan.startup."):
                fix = "Remove it. The PRIMARY KEY is the key, and the topic is read from its start."
                raise use.error(f'upsert-kafka has no option "{key}".', fix, key, "unknown-option")
