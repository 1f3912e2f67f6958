"""What the options make of a file: its encoder, its extension and its size."""

import sys

import pyarrow as pa

from rowtide.connectors.file.formats import CHANGE_EVENTS, FileFormat
from rowtide.connectors.file.sink.options import LINES, VERBATIM, FileSinkOptions
from rowtide.formats.writers import excel
from rowtide.formats.writers.avro import AvroEncoder
from rowtide.formats.writers.columnar import OrcEncoder, ParquetEncoder
from rowtide.formats.writers.delimited import Delimited, Quoting
from rowtide.formats.writers.json_lines import JsonLines
from rowtide.formats.writers.lines import LineEncoder, LineLayout, Verbatim
from rowtide.formats.writers.protocol import Encoder, Output

_EXTENSIONS = {FileFormat.TEXT: "txt", FileFormat.RAW: "txt", FileFormat.EXCEL: "xlsx"}
_EXTENSIONS |= dict.fromkeys(CHANGE_EVENTS, "json")
_CODEC_SUFFIXES = {"gzip": ".gz", "bzip2": ".bz2", "zstd": ".zst", "lz4": ".lz4"}


def extension(options: FileSinkOptions) -> str:
    suffix = _CODEC_SUFFIXES[options.codec] if options.codec and options.format in LINES else ""
    return _plain_extension(options) + suffix


def extensions(options: FileSinkOptions) -> tuple[str, ...]:
    """Those of this format's files, whatever the codec."""
    return tuple(_plain_extension(options) + suffix for suffix in ("", *_CODEC_SUFFIXES.values()))


def stream_codec(name: str) -> str | None:
    """Arrow's name for the compression that a file's name shows."""
    codec = next((codec for codec, suffix in _CODEC_SUFFIXES.items() if name.endswith(suffix)), None)
    return "bz2" if codec == "bzip2" else codec


def most_rows(options: FileSinkOptions) -> int:
    rows = sys.maxsize if options.single_file else options.rows_per_file
    return min(rows, excel.MAX_ROWS) if options.format is FileFormat.EXCEL else rows


def encoder(options: FileSinkOptions, output: Output, schema: pa.Schema) -> Encoder:
    match options.format:
        case FileFormat.PARQUET:
            return ParquetEncoder(output, schema, options.codec, int96=options.int96)
        case FileFormat.ORC:
            return OrcEncoder(output, schema, options.codec)
        case FileFormat.AVRO:
            return AvroEncoder(output, schema, options.codec)
        case FileFormat.EXCEL:
            return excel.ExcelEncoder(output, schema, options.sheet_name, options.patterns)
    codec = stream_codec(extension(options)) if options.codec else None
    return LineEncoder(output, schema, _line_layout(options), options.encoding, codec)


def _plain_extension(options: FileSinkOptions) -> str:
    return "." + (options.extension or _EXTENSIONS.get(options.format, options.format)).lstrip(".")


def _line_layout(options: FileSinkOptions) -> LineLayout:
    if options.format in VERBATIM or options.as_messages:
        return Verbatim(options.row_delimiter)
    if options.format is FileFormat.JSON:
        return JsonLines(options.row_delimiter, options.patterns)
    return Delimited(
        field_delimiter=options.delimiter,
        row_delimiter=options.row_delimiter,
        quoting=options.quoting if options.format is FileFormat.CSV else Quoting.NONE,
        quote=options.quote,
        null=options.null_format,
        has_header=options.has_header,
        escape_formulas=options.escape_formulas,
        patterns=options.patterns,
    )
