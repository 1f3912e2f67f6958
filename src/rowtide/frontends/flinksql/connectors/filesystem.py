"""filesystem: files on disk or on S3."""

import re
from dataclasses import replace
from typing import Any, ClassVar

from rowtide.connectors.file.declared import (
    DEFAULT_PARTITION,
    FACT_TYPES,
    FilesystemOptions,
    FilesystemSource,
)
from rowtide.connectors.file.formats import CHANGE_EVENTS, FileFormat
from rowtide.connectors.file.s3_options import S3Options
from rowtide.core.errors import did_you_mean
from rowtide.core.options import Block, Options, Text, option, subset
from rowtide.core.quantities import Duration
from rowtide.core.sink import Sink
from rowtide.core.tables import Contents
from rowtide.formats.messages import FormatOptions, find_format
from rowtide.frontends.flinksql.blocks import merged, names_of, renamed, without
from rowtide.frontends.flinksql.connectors.formats import format_block, format_names
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use
from rowtide.operators.streaming.scan import Intake

_LINES = ("csv", "json", "raw", "debezium-json", "canal-json", "maxwell-json", "ogg-json")
_CODEC_OPTIONS = {"parquet": "parquet.compression", "orc": "orc.compress", "avro": "avro.codec"}
_NO_CODEC = ("uncompressed", "null")
_POLICY, _TRIGGER, _DELAY, _SUCCESS_FILE = (
    f"sink.partition-commit.{name}" for name in ("policy.kind", "trigger", "delay", "success-file.name")
)


class _SinkOnly(Options):
    inapplicable: ClassVar = {
        **dict.fromkeys(
            (
                *(f"sink.rolling-policy.{name}-interval" for name in ("rollover", "inactivity", "check")),
                *("sink.rolling-policy.file-size", "auto-compaction", "compaction.file-size"),
            ),
            "a file ends at each checkpoint, or after a million rows",
        ),
        **dict.fromkeys(
            (
                "sink.partition-commit.watermark-time-zone",
                *(f"partition.time-extractor.{name}" for name in ("kind", "timestamp-pattern")),
                "partition.time-extractor.timestamp-formatter",
            ),
            "partitions are not committed by their time",
        ),
        "sink.shuffle-by-partition.enable": "each worker writes the rows that it has",
    }

    policy: Text = option(_POLICY, default="", doc="`success-file` marks partitions that have files.")
    trigger: Text = option(_TRIGGER, default="process-time", doc="When it does.")
    delay: Duration = option(_DELAY, default=0, doc="How much later.")
    success_file: Text = option(_SUCCESS_FILE, default="_SUCCESS", doc="The mark's name.")


class Filesystem(Connector):
    def read(self, use: Use) -> Reading:
        name, definition = _checked_format(use), use.definition
        options = use.parse(FilesystemOptions, subset(use.options, names_of(FilesystemOptions)))
        messages = None
        if name in _LINES:
            messages = use.parse(FormatOptions, merged(format_block(use, name), {"format": name}))
        is_changelog = options.format in CHANGE_EVENTS
        table = use.table(definition.physical, Contents.CHANGELOG if is_changelog else Contents.INSERTS)
        if messages:
            messages.decoder(replace(table, primary_key=()) if definition.partition_keys else table)
        s3 = S3Options.parse(bucket, "filesystem") if (bucket := _bucket(use)) else None
        facts = use.read_metadata(FACT_TYPES)
        source = FilesystemSource(options, table, definition.partition_keys, facts, messages, s3)
        fix = "Have the producer send whole old rows, as PostgreSQL does with REPLICA IDENTITY FULL."
        return Reading(
            lambda: source, Mode.RETRACT if is_changelog else Mode.INSERTS, Intake(whole_rows_fix=fix)
        )

    def write(self, use: Use) -> Writing:
        name, keys = _checked_format(use), list(use.definition.partition_keys)
        use.written_metadata()
        block = merged(
            {"partition.default-name": DEFAULT_PARTITION},
            renamed(use.options, {"path": "path", "format": "file_format_type"}),
            subset(use.options, ["partition.default-name"]),
            {"have_partition": True, "partition_by": keys} if keys else {},
            {"data_save_mode": "DROP_DATA"} if use.overwrites else {},
            _success_file(use),
            _encoding(use, name),
        )
        mode = Mode.RETRACT if FileFormat(name) in CHANGE_EVENTS else Mode.INSERTS
        fix = "Write the changes with 'format' = 'debezium-json', or use a table that has a key."
        table = replace(use.table(use.writable), primary_key=())
        return Writing(_sink(use, block), mode, fix, table, overwrites=not keys)


def _checked_format(use: Use) -> str:
    """Checks the names of all options on the way."""
    name, known = use.options.get("format", ""), (*_LINES, *_CODEC_OPTIONS)
    if name and name not in known:
        fix = f"{did_you_mean(name, known)} The formats of files are: {', '.join(known)}.".lstrip()
        raise use.error(f'There is no format "{name}".', fix, "format", "bad-option")
    own = {f"{name}.{each}" for each in format_names(find_format(name))} if name in _LINES else set()
    own |= {_CODEC_OPTIONS[name]} if name in _CODEC_OPTIONS else set()
    use.allow({*names_of(FilesystemOptions, _SinkOnly), *own}, () if name else tuple(known))
    use.require("path", "format")
    return str(name)


def _success_file(use: Use) -> Block:
    options = use.parse(_SinkOnly, subset(use.options, names_of(_SinkOnly)))
    if not (options.policy and use.definition.partition_keys):
        for key in (_POLICY, _TRIGGER, _DELAY, _SUCCESS_FILE):
            use.note(key, "a partition is committed only with PARTITIONED BY and a policy")
        return Block()
    faults = {
        _POLICY: options.policy.lower() != "success-file",
        _TRIGGER: options.trigger.lower() != "process-time",
        _DELAY: options.delay > 0,
    }
    for key in filter(faults.get, faults):
        fix = "A success file can be written with each checkpoint: by process-time, with no delay."
        raise use.error(f'This "{key}" is not supported.', fix, key)
    return merged({_SUCCESS_FILE: options.success_file}, subset(use.options, [_SUCCESS_FILE]))


def _encoding(use: Use, name: str) -> Block:
    if name == "raw":
        if (charset := use.options.get("raw.charset")) is None:
            return Block()
        return Block({"encoding": charset})
    if name in _LINES:
        block = format_block(use, name)
        use.parse(FormatOptions, merged(block, {"format": name}))
        return Block({"format_options": without(block, FormatOptions.inapplicable)})
    codec = renamed(use.options, {_CODEC_OPTIONS[name]: "compress_codec"})
    if codec.get("compress_codec", "").lower() in _NO_CODEC:
        return Block()
    return codec if name == "avro" else merged({"compress_codec": "snappy"}, codec)


def _bucket(use: Use) -> dict[str, Any]:
    """The options for S3, if the path is there."""
    scheme = re.match(r"(\w+)://([^/]*)", use.options["path"])
    if not scheme or scheme[1] == "file":
        return {}
    if scheme[1] not in ("s3", "s3a", "s3n"):
        raise use.error(f"Files cannot be reached by {scheme[1]}://.", "Use a local path, or s3://.", "path")
    config = use.config
    keys = {"access_key": config.s3_access_key, "secret_key": config.s3_secret_key}
    return {"bucket": scheme[2], "fs.s3a.endpoint": config.s3_endpoint, **keys}


def _sink(use: Use, block: Block) -> Sink[Any]:
    from rowtide.connectors.file.sink.options import FileSinkOptions, S3FileSinkOptions
    from rowtide.connectors.file.sink.plugin import LocalFileSink, S3FileSink

    if bucket := _bucket(use):
        return S3FileSink(use.parse(S3FileSinkOptions, merged(block, bucket)))
    return LocalFileSink(use.parse(FileSinkOptions, block))
