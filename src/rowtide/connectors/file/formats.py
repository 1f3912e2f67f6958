"""The formats of files, for the source and the sink."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.core.options import Choice
from rowtide.formats.messages import FormatOptions, find_format


class FileFormat(Choice):
    CSV = "csv"
    TEXT = "text"
    JSON = "json"
    PARQUET = "parquet"
    ORC = "orc"
    AVRO = "avro"
    EXCEL = "excel"
    RAW = "raw"
    DEBEZIUM_JSON = "debezium_json"
    CANAL_JSON = "canal_json"
    MAXWELL_JSON = "maxwell_json"
    OGG_JSON = "ogg_json"


CHANGE_EVENTS = (
    FileFormat.DEBEZIUM_JSON,
    FileFormat.CANAL_JSON,
    FileFormat.MAXWELL_JSON,
    FileFormat.OGG_JSON,
)


def event_options(file_format: FileFormat, given: Mapping[str, Any]) -> FormatOptions:
    """Reads `format_options`, for a format that messages have too."""
    chosen = find_format(file_format)
    options = FormatOptions.parse({**given, "format": chosen.name}, "format_options")
    if idle := options.model_fields_set - {"name", *chosen.options}:
        message = f'{file_format} files have no option "{options.spellings()[min(idle)][0]}".'
        raise JobError(message, "Remove it.", option="format_options", code="bad-option")
    return options


def require_one_string(schema: pa.Schema, option: str) -> None:
    if schema.types != [pa.string()]:
        message = "Each line of a raw file is one string, so its table must have one column, of that type."
        raise JobError(message, f"Give only such a column in {option}.", option=option, code="bad-option")
