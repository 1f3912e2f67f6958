"""The options of the LocalFile and S3File sinks."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from pydantic import ValidationInfo, field_validator, model_validator

from rowtide.connectors.file.formats import CHANGE_EVENTS, FileFormat, event_options
from rowtide.connectors.file.s3_options import S3Options
from rowtide.core.errors import JobError
from rowtide.core.options import CommaList, Options, Text, option
from rowtide.core.save_modes import DataSaveMode, SchemaSaveMode
from rowtide.formats.java_dates import Field, parse_pattern
from rowtide.formats.writers.delimited import Quoting
from rowtide.formats.writers.values import DatePatterns

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
DELIMITED = (FileFormat.CSV, FileFormat.TEXT)
VERBATIM = (FileFormat.RAW, *CHANGE_EVENTS)
"""Their lines are made before they reach a file's encoder."""
LINES = (*DELIMITED, FileFormat.JSON, *VERBATIM)
MESSAGES = (FileFormat.CSV, FileFormat.JSON, *CHANGE_EVENTS)
CODECS = {
    **dict.fromkeys(LINES, ("gzip", "bzip2", "zstd", "lz4")),
    FileFormat.PARQUET: ("snappy", "gzip", "brotli", "zstd", "lz4"),
    FileFormat.ORC: ("snappy", "zlib", "zstd", "lz4"),
    FileFormat.AVRO: ("deflate", "bzip2", "xz"),
    FileFormat.EXCEL: (),
}
_FORMATS_BY_FIELD = {
    **dict.fromkeys(("encoding", "row_delimiter"), LINES),
    **dict.fromkeys(("field_delimiter", "null_format", "escape_formulas"), DELIMITED),
    **dict.fromkeys(("quoting", "quote"), (FileFormat.CSV,)),
    "has_header": DELIMITED,
    "format_options": MESSAGES,
    "merges_updates": CHANGE_EVENTS,
    "sheet_name": (FileFormat.EXCEL,),
    "int96": (FileFormat.PARQUET,),
}
_PATTERN_LETTERS = {"date_format": "yMd", "time_format": "HhmsSa"}


class FileSinkOptions(Options):
    inapplicable: ClassVar = {
        "is_enable_transaction": "files always appear on commit, and never before",
        "multi_table_sink_replica": "each worker writes the tables that it reads",
        "max_rows_in_memory": "a workbook is always written in constant memory",
    }

    path: Text = option("path", min_length=1, doc="The folder. It may hold `${table_name}` and its kin.")
    tmp_path: Text | None = option(
        "tmp_path", default=None, min_length=1, doc="Where files wait for the commit. By default in `path`."
    )
    format: FileFormat = option("file_format_type", default=FileFormat.CSV, doc="The format of the files.")
    format_options: dict[str, Any] = option(
        "format_options",
        default={},
        doc="The message format's options, without a prefix. With them, a line of csv or json is a message.",
    )
    merges_updates: bool = option(
        "merge_update_event", default=True, doc="For change events: an update is one line, and not two."
    )
    codec: Text | None = option("compress_codec", default=None, doc="Each format has its own codecs.")
    columns: CommaList[Text] = option(
        "sink_columns", default=[], doc="Which to write, in order. By default all."
    )
    rows_per_file: int = option("batch_size", default=1_000_000, ge=1, doc="The most rows in one file.")
    single_file: bool = option(
        "single_file_mode", default=False, doc="One file for each worker, in a job of one checkpoint."
    )
    create_empty_file: bool = option(
        "create_empty_file_when_no_data", default=False, doc="Writes a file for a table that had no rows."
    )
    schema_save_mode: SchemaSaveMode = option(
        "schema_save_mode",
        default=SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST,
        doc="What a new run does about the folder.",
    )
    data_save_mode: DataSaveMode = option(
        "data_save_mode", default=DataSaveMode.APPEND_DATA, doc="What a new run does about earlier files."
    )

    custom_filename: bool = option("custom_filename", default=False, doc="Turns on `file_name_expression`.")
    name_expression: Text = option(
        "file_name_expression",
        default="${transactionId}",
        doc="It may hold `${now}`, `${uuid}`, `${transactionId}` and `${table_name}`.",
    )
    name_time_format: Text = option("filename_time_format", default="yyyy.MM.dd", doc="Of `${now}`.")
    extension: Text | None = option(
        "filename_extension", default=None, pattern=r"^\.?\w[\w.-]*$", doc="Replaces the format's own."
    )

    have_partition: bool = option("have_partition", default=False, doc="Turns on `partition_by`.")
    partition_by: CommaList[Text] = option("partition_by", default=[], doc="Columns that name subfolders.")
    partition_expression: Text | None = option(
        "partition_dir_expression", default=None, doc="By default `${k0}=${v0}/${k1}=${v1}` and so on."
    )
    null_partition: Text = option(
        "partition.default-name",
        default=NULL_PARTITION,
        pattern=r"^[\w.-]+$",
        doc="Names the folder for null.",
    )
    success_file: Text | None = option(
        "sink.partition-commit.success-file.name",
        default=None,
        pattern=r"^[_.][\w.-]*\w$",
        doc="An empty file, such as `_SUCCESS`, to put in each folder that a commit has added to.",
    )
    partition_in_file: bool = option(
        "is_partition_field_write_in_file", default=False, doc="Keeps those columns in the files too."
    )

    encoding: Text = option(
        "encoding", default="UTF-8", doc="`UTF-8-SIG` adds the mark that Excel looks for."
    )
    field_delimiter: Text | None = option(
        "field_delimiter", default=None, min_length=1, doc="By default a comma, and U+0001 in text."
    )
    row_delimiter: Text = option("row_delimiter", default="\n", min_length=1, doc="Ends each row.")
    has_header: bool = option("enable_header_write", default=False, doc="Begins each file with the names.")
    quoting: Quoting = option(
        "csv_string_quote_mode", default=Quoting.MINIMAL, doc="Which values get quotes."
    )
    quote: Text = option("quote_char", default='"', min_length=1, max_length=1, doc="One character.")
    null_format: Text = option("null_format", default="", doc="What stands for null.")
    escape_formulas: bool = option(
        "escape_formulas", default=False, doc="Puts `'` before text that a spreadsheet would run."
    )
    date_format: Text | None = option("date_format", default=None, doc="A Java pattern.")
    time_format: Text | None = option("time_format", default=None, doc="A Java pattern.")
    datetime_format: Text | None = option("datetime_format", default=None, doc="A Java pattern.")
    sheet_name: Text = option("sheet_name", default="Sheet1", doc="Of a workbook's one sheet.")
    int96: bool = option(
        "parquet_avro_write_timestamp_as_int96", default=False, doc="For old versions of Hive and Impala."
    )

    @property
    def patterns(self) -> DatePatterns:
        if self.format in (*DELIMITED, FileFormat.JSON, FileFormat.EXCEL):
            return DatePatterns(self.date_format, self.time_format, self.datetime_format)
        return DatePatterns()

    @property
    def as_messages(self) -> bool:
        return self.format in CHANGE_EVENTS or (self.format in MESSAGES and bool(self.format_options))

    @property
    def delimiter(self) -> str:
        return self.field_delimiter or ("," if self.format is FileFormat.CSV else "\x01")

    @property
    def drops_data(self) -> bool:
        recreates = self.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA
        return recreates or self.data_save_mode is DataSaveMode.DROP_DATA

    def unused(self) -> Iterator[tuple[str, str]]:
        """The options that were given and that others leave without effect, each with the reason."""
        other_format = f"with {self.format} files"
        reasons = {name: other_format for name, used in _FORMATS_BY_FIELD.items() if self.format not in used}
        if self.patterns == DatePatterns():
            reasons |= dict.fromkeys(("date_format", "time_format", "datetime_format"), other_format)
        if not self.custom_filename:
            reasons |= dict.fromkeys(
                ("name_expression", "name_time_format"), "without custom_filename = true"
            )
        if not self.have_partition:
            partitioning = ("partition_by", "partition_expression", "partition_in_file")
            reasons |= dict.fromkeys(partitioning, "without have_partition = true")
        if self.single_file:
            reasons["rows_per_file"] = "with single_file_mode = true"
        for name in sorted(self.model_fields_set & reasons.keys()):
            yield self.spellings()[name][0], reasons[name]

    @field_validator("codec")
    @classmethod
    def _known_codec(cls, written: str, info: ValidationInfo) -> str | None:
        codec, file_format = written.lower(), info.data.get("format", FileFormat.CSV)
        if codec not in ("none", *CODECS[file_format]):
            raise JobError(
                f"Rowtide cannot compress {file_format} files with {written}.",
                f"Choose from: {', '.join(('none', *CODECS[file_format]))}.",
                option="compress_codec",
                code="bad-option",
            )
        return None if codec == "none" else codec

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError("there is no such encoding") from None
        return name

    @field_validator("date_format", "time_format", "datetime_format", "name_time_format")
    @classmethod
    def _fitting_pattern(cls, pattern: str, info: ValidationInfo) -> str:
        allowed = _PATTERN_LETTERS.get(info.field_name or "")
        for piece in parse_pattern(pattern):
            if allowed and isinstance(piece, Field) and piece.letter not in allowed:
                raise ValueError(f"such a value has no {piece.letter * piece.count}")
        return pattern

    @field_validator("sheet_name")
    @classmethod
    def _legal_sheet_name(cls, name: str) -> str:
        if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", name):
            raise ValueError(
                "it should have 1 to 31 characters, none of [ ] : * ? / \\ and no ' at either end"
            )
        return name

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.have_partition and not self.partition_by:
            raise JobError("have_partition needs partition_by.", "List the columns.", option="have_partition")
        if self.as_messages:
            event_options(self.format, self.format_options)
        if self.format in CHANGE_EVENTS:
            for name in ("have_partition", "custom_filename"):
                if getattr(self, name):
                    message = f"With {name}, the names of files would not show the order of their changes."
                    raise JobError(message, "Remove it.", option=name, code="bad-option")
        if self.format in DELIMITED:
            marks = [self.delimiter, self.row_delimiter, self.null_format]
            marks += [self.quote] * (self.format is FileFormat.CSV)
            if sum(len(set(mark)) for mark in marks) > len(set("".join(marks))):
                raise JobError(
                    "Two of field_delimiter, row_delimiter, quote_char and null_format share a character.",
                    "Give each its own, or the files could not be read back.",
                    code="bad-option",
                )
        return self


class S3FileSinkOptions(FileSinkOptions, S3Options):
    pass
