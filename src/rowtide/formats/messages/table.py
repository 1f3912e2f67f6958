"""The message formats, by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import pyarrow as pa

from rowtide.core.errors import JobError, did_you_mean

if TYPE_CHECKING:
    from rowtide.formats.messages.protocol import Decoder, Encoder


@dataclass(frozen=True)
class Format:
    name: str
    """As Flink spells it, and as its options are prefixed."""
    module: str
    stem: str
    """The module has the classes `<stem>Decoder` and `<stem>Encoder`."""
    options: tuple[str, ...]
    """The fields of `FormatOptions` that it heeds."""
    is_changelog: bool = False

    @property
    def decoder(self) -> "type[Decoder]":
        found: type[Decoder] = self._load("Decoder")
        return found

    @property
    def encoder(self) -> "type[Encoder]":
        found: type[Encoder] = self._load("Encoder")
        return found

    @property
    def metadata_types(self) -> Mapping[str, pa.DataType]:
        return self.decoder.metadata_types

    def _load(self, suffix: str) -> type:
        found: type = getattr(import_module(f"{__package__}.{self.module}"), self.stem + suffix)
        return found


_JSON = (
    "ignore_parse_errors",
    "coerces",
    "timestamp_standard",
    "plain_decimals",
    "ignore_null_fields",
)
_CSV = (
    "ignore_parse_errors",
    "coerces",
    "field_delimiter",
    "quote",
    "disable_quote",
    "escape",
    "null_literal",
    "allow_comments",
    "array_delimiter",
    "scientific_decimals",
    "trim_spaces",
    "empty_string_as_null",
    "fail_on_missing_columns",
    "ignore_trailing_unmappable",
    "allow_trailing_comma",
)
_CHANGES = (*_JSON, "database_include", "table_include", "split_updates")
_DEBEZIUM = (*_CHANGES, "schema_include", "logical_types")
_AVRO = ("avro_schema", "legacy_timestamps", "avro_dialect", "avro_encoding")
_AVRO_CONFLUENT = (
    *("avro_schema", "legacy_timestamps", "registry_url", "subject", "auto_register"),
    *("login_source", "user_info", "token_source", "token"),
    *("truststore", "truststore_password", "keystore", "keystore_password"),
)

FORMATS = {
    entry.name: entry
    for entry in (
        Format("json", "json", "Json", (*_JSON, "fail_on_missing_field")),
        Format("csv", "csv", "Csv", _CSV),
        Format("text", "text", "Text", ("field_delimiter",)),
        Format("raw", "raw", "Raw", ("charset", "endianness")),
        Format("debezium-json", "debezium", "Debezium", _DEBEZIUM, is_changelog=True),
        Format("canal-json", "canal", "Canal", _CHANGES, is_changelog=True),
        Format("maxwell-json", "maxwell", "Maxwell", _CHANGES, is_changelog=True),
        Format("ogg-json", "ogg", "Ogg", _CHANGES, is_changelog=True),
        Format("avro", "avro", "Avro", _AVRO),
        Format("avro-confluent", "avro_confluent", "ConfluentAvro", _AVRO_CONFLUENT),
    )
}


def find_format(name: str, option: str = "format") -> Format:
    """In any case, and with `_` for `-`."""
    if found := FORMATS.get(name.strip().lower().replace("_", "-")):
        return found
    fix = f"{did_you_mean(name, FORMATS)} The formats are: {', '.join(FORMATS)}.".lstrip()
    raise JobError(f'There is no message format "{name}".', fix, option=option, code="bad-option")
