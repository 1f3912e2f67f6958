"""Avro with a schema registry. A message is a zero byte, a schema's id in four bytes, and a datum."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from rowtide.core import secrets
from rowtide.core.errors import DataError, JobError, SetupError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.formats.avro.derivation import Derivation
from rowtide.formats.avro.registry import Registry
from rowtide.formats.avro.schemas import SchemaError, parse
from rowtide.formats.avro.values import MisfitError
from rowtide.formats.messages.avro import DatumReader, DatumWriter, fitting, schema_of
from rowtide.formats.messages.options import FormatOptions, LoginSource
from rowtide.formats.messages.protocol import BadMessage, Decoded, Decoder, Encoded, Encoder, Role
from rowtide.storage.http import Host, HttpClient, Tls

_HEADER_BYTES = 5
_DEFAULT_PORT = 8081
_UNFRAMED = (
    "It does not begin with a zero byte and a schema id.",
    "Avro that was written without a registry has the format avro.",
)


class ConfluentAvroDecoder(Decoder):
    def __init__(self, table: Table, options: FormatOptions, metadata: Sequence[str] = ()) -> None:
        super().__init__(table, options, metadata)
        self._registry = _registry(options)
        self._readers: dict[int, DatumReader] = {}
        with fitting(table, options):
            self._schema = schema_of(table, options)
            DatumReader(self._schema, table, self._schema)

    def decode(self, payloads: pa.Array) -> Decoded:
        has_header = pc.greater_equal(pc.binary_length(payloads), _HEADER_BYTES)
        is_framed = pc.and_(has_header, pc.equal(pc.binary_slice(payloads, 0, 1), b"\0"))
        unframed = np.flatnonzero(pc.invert(is_framed).fill_null(False))
        bad = [BadMessage(index, *_UNFRAMED) for index in unframed.tolist()]
        framed = np.flatnonzero(is_framed.fill_null(False))
        payloads = payloads.take(framed)
        ids = pc.binary_slice(payloads, 1, _HEADER_BYTES).dictionary_encode()
        datums = pc.binary_replace_slice(payloads, 0, _HEADER_BYTES, b"")
        parts, places = [pa.RecordBatch.from_pylist([], self.table.schema)], [framed[:0]]
        for number, written in enumerate(ids.dictionary.to_pylist()):
            schema_id = int.from_bytes(written, signed=True)
            chosen = np.flatnonzero(ids.indices.to_numpy() == number)
            try:
                rows, indices, faults = self._reader(schema_id).read(datums.take(chosen))
            except SchemaError as error:
                reason = f"Its schema, of id {schema_id}, cannot be used: {error}."
                fix = "Check that avro-confluent.url is the producer's registry."
                bad += [BadMessage(index, reason, fix) for index in framed[chosen].tolist()]
                continue
            except MisfitError as error:
                faults = dict.fromkeys(range(len(chosen)), str(error))
            else:
                parts.append(rows)
                places.append(framed[chosen[indices]])
            for index, fault in faults.items():
                reason = f"It cannot be read with its schema, of id {schema_id}: {fault}."
                bad.append(BadMessage(int(framed[chosen[index]]), reason, "Mend the producer or the table."))
        messages = np.concatenate(places)
        order = np.argsort(messages, kind="stable")
        return Decoded.inserts(pa.concat_batches(parts).take(order), messages[order], sorted(bad))

    def verify(self, role: Role) -> None:
        subject = _subject(self.options, role)
        try:
            if latest := self._registry.latest(subject):
                DatumReader(latest, self.table, self._schema)
        except (SchemaError, MisfitError) as error:
            raise DataError(
                f'Table {self.table.id} cannot be read from the latest schema of "{subject}": {error}.',
                "Give its columns the types of that schema, and let those that it lacks be NULL.",
                location=self.options.location_of("url"),
                code="schema-compatibility",
            ) from None

    def close(self) -> None:
        self._registry.close()

    def _reader(self, schema_id: int) -> DatumReader:
        if schema_id not in self._readers:
            self._readers[schema_id] = DatumReader(self._registry.schema(schema_id), self.table, self._schema)
        return self._readers[schema_id]


class ConfluentAvroEncoder(Encoder):
    """Registers a schema when the first row needs it."""

    def __init__(self, table: Table, options: FormatOptions, role: Role) -> None:
        super().__init__(table, options, role)
        self._subject = _subject(options, role)
        self._registry = _registry(options)
        self._registered: tuple[bytes, DatumWriter] | None = None
        with fitting(table, options):
            DatumWriter(parse(self._schema()), table)

    def encode(self, changes: Changes) -> Encoded:
        header, writer = self._registered = self._registered or self._register()
        return Encoded.one_each(pc.binary_join_element_wise(header, writer.write(changes), b""))

    def verify(self) -> None:
        schema = self._schema(self._required())
        if not self.options.auto_register:
            if self._registry.look_up(self._subject, schema) is None:
                raise self._unregistered(schema)
        elif reason := self._registry.objection(self._subject, schema):
            raise self._refused(reason)

    def alter(self, table: Table) -> None:
        super().alter(table)
        self._registered = None

    def close(self) -> None:
        self._registry.close()

    def _schema(self, required: Collection[str] | None = None) -> str:
        derivation = Derivation(self.options.legacy_timestamps, checks_names=True)
        return self.options.avro_schema or json.dumps(
            derivation.schema(self.table, required), ensure_ascii=False, separators=(",", ":")
        )

    def _required(self) -> Collection[str] | None:
        """The fields that the subject requires. Any other is nullable, or old messages could not be read.

        The registry is asked, since after a restart nothing else knows which columns were added.
        """
        with suppress(SchemaError):  # then registering fails, with the registry's reason
            if not self.options.avro_schema and (latest := self._registry.latest(self._subject)):
                fields = (field for node in latest.branches for field in node.fields.items())
                return {name for name, field in fields if not field.type.is_nullable}
        return None

    def _register(self) -> tuple[bytes, DatumWriter]:
        if not (self.options.subject or self.role.topic):  # not sooner: rows may name their topic
            raise _missing(self.options, "subject", "There is no topic to name it after.")
        required = self._required()
        with fitting(self.table, self.options, DataError):
            schema = self._schema(required)
            writer = DatumWriter(parse(schema), self.table)
        try:
            find = self._registry.register if self.options.auto_register else self._registry.look_up
            schema_id = find(self._subject, schema)
        except DataError as refusal:
            raise self._refused(refusal.message) from None
        if schema_id is None:
            raise self._unregistered(schema)
        return b"\0" + schema_id.to_bytes(4), writer

    @property
    def _described(self) -> str:
        return f'the schema of table {self.table.id} under the subject "{self._subject}"'

    def _refused(self, reason: str) -> DataError:
        return DataError(
            f"The schema registry refuses {self._described}: {reason.rstrip('.')}.",
            "Relax the subject's compatibility level, or write to another subject or topic.",
            code="schema-compatibility",
        )

    def _unregistered(self, schema: str) -> SetupError:
        message = f"The schema registry does not have {self._described}."
        fix = f"Register it, or set auto.register.schemas = true. It is: {schema}"
        return SetupError(message, fix, code="schema-compatibility")


def _subject(options: FormatOptions, role: Role) -> str:
    return options.subject or f"{role.topic}-{'key' if role.is_key else 'value'}"


def _registry(options: FormatOptions) -> Registry:
    urls = [url for url in (_revealed(options.registry_url) or "").split(",") if url.strip()]
    if not urls:
        raise _missing(options, "url", "It is the address of the schema registry.")
    hosts = [Host.parse(url, _DEFAULT_PORT, "avro-confluent.url") for url in urls]
    if options.login_source is LoginSource.USER_INFO and not options.user_info:
        raise _missing(options, "basic-auth.user-info", "Write it as user:password.")
    if options.token_source and not options.token:
        raise _missing(options, "bearer-auth.token", "STATIC_TOKEN asks for it.")
    login = None if options.login_source is LoginSource.URL else _revealed(options.user_info)
    username, _, password = (login or "").partition(":")
    secrets.remember(password)
    tls = Tls(
        truststore=options.truststore,
        truststore_password=_revealed(options.truststore_password),
        keystore=options.keystore,
        keystore_password=_revealed(options.keystore_password),
    )
    headers = {"Authorization": f"Bearer {_revealed(options.token)}".strip()} if options.token else {}
    return Registry(
        HttpClient(
            "The schema registry",
            hosts,
            username=username,
            password=password,
            headers=headers,
            tls=tls,
            read_timeout_s=60,
        )
    )


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _missing(options: FormatOptions, name: str, reason: str) -> JobError:
    message = f'The format avro-confluent needs the option "avro-confluent.{name}".'
    return JobError(message, f"Add it. {reason}", location=options.location_of(), code="missing-option")
