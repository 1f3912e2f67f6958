"""The options of message formats, and how they stand among a connector's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr, SecretStr, ValidationInfo, ValidatorFunctionWrapHandler, model_validator

from rowtide.core.errors import Finding, RowtideError
from rowtide.core.options import Block, Choice, Options, Secret, Text, locate, option
from rowtide.core.tables import Table
from rowtide.formats.messages.protocol import Decoder, Encoder, Role
from rowtide.formats.messages.table import FORMATS, Format, find_format


class OnError(Choice):
    FAIL = "fail"
    SKIP = "skip"


class TimestampStandard(Choice):
    SQL = "SQL"
    ISO_8601 = "ISO-8601"


class Endianness(Choice):
    BIG = "big-endian"
    LITTLE = "little-endian"


class AvroDialect(Choice):
    FLINK = "flink"
    SEATUNNEL = "seatunnel"


class AvroEncoding(Choice):
    BINARY = "binary"


class LoginSource(Choice):
    URL = "URL"
    USER_INFO = "USER_INFO"


class TokenSource(Choice):
    STATIC_TOKEN = "STATIC_TOKEN"


def _registry_option(name: str, client_name: str, doc: str, default: Any = None) -> Any:
    """Flink passes `properties` on to Confluent's client, which has its own names."""
    return option(name, f"properties.{client_name}", default=default, doc=f"avro-confluent: {doc}")


class FormatOptions(Options):
    """How keys or values are written. A name with `_` stands in the connector's block as it is. Any other
    follows the name of its format, as in `json.ignore-parse-errors` or `key.csv.field-delimiter`."""

    inapplicable: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("map-null-key.mode", "map-null-key.literal"), "a map never has a null key here"
    )

    name: Text = option("format", default="json", doc=f"One of {', '.join(FORMATS)}.")
    on_error: OnError = option(
        "format_error_handle_way", default=OnError.FAIL, doc="Whether a bad message stops the job."
    )
    ignore_parse_errors: bool = option(
        "ignore-parse-errors",
        default=False,
        doc="JSON formats and csv: skip a bad message, and read a value that does not fit as null.",
    )
    coerces: bool = option(
        "flink-values",
        default=False,
        doc="JSON formats and csv: read values by Flink's rules, which round decimals. Flink SQL sets it.",
    )

    fail_on_missing_field: bool = option(
        "fail-on-missing-field", default=False, doc="json: a message that lacks a field is bad."
    )
    timestamp_standard: TimestampStandard = option(
        "timestamp-format.standard",
        default=TimestampStandard.SQL,
        doc="JSON formats: write a space (SQL) or a T between date and time. "
        "Both are read, unless `flink-values` is set.",
    )
    plain_decimals: bool = option(
        "encode.decimal-as-plain-number", default=True, doc="JSON formats: write 100.00, and not 1E+2."
    )
    ignore_null_fields: bool = option(
        "encode.ignore-null-fields", default=False, doc="JSON formats: leave out fields that are null."
    )

    field_delimiter: Text = option(
        "field_delimiter", "field-delimiter", default=",", min_length=1, doc="csv, text: between fields."
    )
    quote: Text = option("quote-character", default='"', min_length=1, max_length=1, doc="csv: the quote.")
    disable_quote: bool = option("disable-quote-character", default=False, doc="csv: quotes are text.")
    escape: Text = option(
        "escape-character", default="", max_length=1, doc="csv: makes the next character text."
    )
    null_literal: Text | None = option("null-literal", default=None, doc="csv: the text for null.")
    allow_comments: bool = option(
        "allow-comments", default=False, doc="csv: pass over messages that begin with #."
    )
    array_delimiter: Text = option(
        "array-element-delimiter", default=";", min_length=1, doc="csv: between items of an array or a row."
    )
    scientific_decimals: bool = option(
        "write-bigdecimal-in-scientific-notation", default=False, doc="csv: write 1E+2, and not 100.00."
    )
    trim_spaces: bool = option("trim-spaces", default=False, doc="csv: drop spaces around values.")
    empty_string_as_null: bool = option(
        "empty-string-as-null", default=False, doc="csv: read an empty string as null."
    )
    fail_on_missing_columns: bool = option(
        "fail-on-missing-columns", default=False, doc="csv: skip short rows even if errors are ignored."
    )
    ignore_trailing_unmappable: bool = option(
        "ignore-trailing-unmappable", default=False, doc="csv: drop fields after the last column."
    )
    allow_trailing_comma: bool = option(
        "allow-trailing-comma", default=True, doc="csv: allow one empty field after the last column."
    )

    charset: Text = option("charset", default="UTF-8", doc="raw: the encoding of a string.")
    endianness: Endianness = option("endianness", default=Endianness.BIG, doc="raw: a number's byte order.")

    schema_include: bool | None = option(
        "schema-include",
        "debezium_record_include_schema",
        default=None,
        doc="debezium-json: write events inside a payload. Both forms are always read.",
    )
    logical_types: dict[str, Text] = option(
        "logical-types",
        default={},
        doc="debezium-json: by column, `Decimal`, `MicroTimestamp` or the like, for events without a schema.",
    )
    split_updates: bool = option(
        "encode.update-as-delete-insert",
        default=False,
        doc="Change events: write an update as a delete and an insert, as Flink and SeaTunnel do.",
    )
    database_include: Text | None = option(
        "database.include", default=None, doc="Change events: a regular expression for the databases to read."
    )
    table_include: Text | None = option(
        "table.include", default=None, doc="Change events: a regular expression for the tables to read."
    )

    avro_schema: Text | None = option(
        "schema",
        "schema-registry.schema",
        default=None,
        doc="Avro formats: the schema, as JSON. Without it, one is derived from the table.",
    )
    legacy_timestamps: bool = option(
        "timestamp_mapping.legacy",
        default=True,
        doc="Avro formats: derive timestamp-millis, and not local-timestamp-millis, for a TIMESTAMP.",
    )
    avro_dialect: AvroDialect = option(
        "dialect", default=AvroDialect.FLINK, doc="avro: the engine whose way of deriving a schema to follow."
    )
    avro_encoding: AvroEncoding = option(
        "encoding", default=AvroEncoding.BINARY, doc="avro: Avro's JSON encoding is not supported."
    )
    registry_url: SecretStr | None = option(
        "url", "schema-registry.url", default=None, doc="avro-confluent: the registry's URLs, with commas."
    )
    subject: Text | None = option(
        "subject",
        "schema-registry.subject",
        default=None,
        doc="avro-confluent: where schemas are registered, if not under TOPIC-value or TOPIC-key.",
    )
    auto_register: bool = _registry_option(
        "auto.register.schemas", "auto.register.schemas", "if false, schemas must be there already.", True
    )
    login_source: LoginSource | None = _registry_option(
        "basic-auth.credentials-source", "basic.auth.credentials.source", "where the login is written."
    )
    user_info: Secret | None = _registry_option(
        "basic-auth.user-info", "basic.auth.user.info", "the login, as user:password."
    )
    token_source: TokenSource | None = _registry_option(
        "bearer-auth.credentials-source", "bearer.auth.credentials.source", "where the token comes from."
    )
    token: Secret | None = _registry_option("bearer-auth.token", "bearer.auth.token", "a bearer token.")
    truststore: Text | None = _registry_option(
        "ssl.truststore.location",
        "schema.registry.ssl.truststore.location",
        "the authorities to trust, in a PEM or PKCS #12 file.",
    )
    truststore_password: Secret | None = _registry_option(
        "ssl.truststore.password", "schema.registry.ssl.truststore.password", "its password."
    )
    keystore: Text | None = _registry_option(
        "ssl.keystore.location",
        "schema.registry.ssl.keystore.location",
        "the client's key and certificate, in a PEM or PKCS #12 file.",
    )
    keystore_password: Secret | None = _registry_option(
        "ssl.keystore.password", "schema.registry.ssl.keystore.password", "its password."
    )

    @property
    def format(self) -> Format:
        return find_format(self.name)

    @property
    def skips_bad(self) -> bool:
        """Whether the connector is to count bad messages and go on."""
        return self.ignore_parse_errors or self.on_error is OnError.SKIP

    def decoder(self, table: Table, metadata: Sequence[str] = ()) -> Decoder:
        return self.format.decoder(table, self, metadata)

    def encoder(self, table: Table, role: Role | None = None) -> Encoder:
        return self.format.encoder(table, self, role or Role())


class WithFormats(Options):
    """A base for a connector's options, which takes those of its formats out of the block."""

    format: Text = option(
        "format", "value.format", default="json", doc=f"The format of values: {', '.join(FORMATS)}."
    )
    key_format: Text | None = option("key.format", default=None, doc="The format of keys.")

    _values: FormatOptions = PrivateAttr()
    _keys: FormatOptions | None = PrivateAttr(None)

    @property
    def value_options(self) -> FormatOptions:
        return self._values

    @property
    def key_options(self) -> FormatOptions | None:
        """None unless `key.format` is given."""
        return self._keys

    @model_validator(mode="wrap")
    @classmethod
    def _read_formats(cls, block: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Self:
        if not isinstance(block, Mapping):
            return validate(block)  # type: ignore[no-any-return]
        owner, findings = info.context or (cls.__name__, [])
        own = {name for names in cls.spellings().values() for name in names}
        paths = {f"{side}{name}.*" for name in FORMATS for side in ("", "key.", "value.")}
        rest = Block(location=locate(block))
        for name, (value, location) in cls._flatten(block, own | paths).items():
            rest[name] = value
            rest.key_locations |= {name: location} if location else {}
        named = "format" if "format" in rest else "value.format"
        values = _take(rest, named, ("value.", ""), own, owner, findings)
        keys = _take(rest, "key.format", ("key.",), own, owner, findings) if rest.get("key.format") else None
        options: Self = validate(rest)
        options._values, options._keys = values, keys
        return options


def _take(
    block: Block, named: str, sides: Sequence[str], own: set[str], owner: str, findings: list[Finding]
) -> FormatOptions:
    """Removes the options of the format that the key `named` names, except those in `own`."""
    try:
        chosen = find_format(str(block.get(named) or "json"), named)
    except RowtideError as error:
        error.location = locate(block, named)
        raise
    spellings = FormatOptions.spellings()
    heeded = {name for field in (*chosen.options, "on_error") for name in spellings[field]}
    heeded |= FormatOptions.inapplicable.keys()
    taken = Block({"format": chosen.name}, locate(block, named))
    for key in list(block):
        prefix = next((p for side in sides if key.startswith(p := f"{side}{chosen.name}.")), "")
        name = key.removeprefix(prefix)
        is_bare = not prefix and "" in sides and "_" in name and name in heeded
        # An object or a map may be written whole, or a key at a time.
        parent = next((whole for whole in heeded if name.startswith(f"{whole}.")), None)
        is_path = isinstance(block[key], Mapping) and any(n.startswith(f"{name}.") for n in heeded)
        if not (is_bare or (prefix and (name in heeded or parent or is_path))):
            continue
        value = block[key] if key in own else block.pop(key)
        if parent and name not in heeded:
            taken[parent] = {**taken.get(parent, {}), name.removeprefix(f"{parent}."): value}
        else:
            taken[name] = value
        if location := locate(block, key):
            taken.key_locations[name] = location
    return FormatOptions.parse(taken, f"{owner}, format {chosen.name}", findings)
