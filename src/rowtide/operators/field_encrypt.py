"""FieldEncrypt: AES over string columns, in SeaTunnel's layout: base64 of the IV and then the ciphertext."""

import base64
import os
from collections.abc import Callable
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.padding import PKCS7
from pydantic import model_validator

from rowtide.core import secrets
from rowtide.core.errors import BadRowError, JobError
from rowtide.core.events import Changes
from rowtide.core.options import Choice, CommaList, Options, Secret, Text, option
from rowtide.core.tables import Contents, Table
from rowtide.formats.type_names import type_name
from rowtide.formats.writers.values import is_text
from rowtide.operators.bad_rows import partial_retractions
from rowtide.operators.base import Derived, Reshape, TableTransform, with_derived


class Algorithm(Choice):
    AES_GCM = "AES_GCM"
    AES_CBC = "AES_CBC"


class Mode(Choice):
    ENCRYPT = "ENCRYPT"
    DECRYPT = "DECRYPT"


class FieldEncryptRule(Options):
    fields: CommaList[Text] = option("fields", min_length=1, doc="The string columns to work on.")
    key: Secret = option("key", doc="16, 24 or 32 bytes in base64, which may follow `base64:`.")
    algorithm: Algorithm = option(
        "algorithm",
        default=Algorithm.AES_GCM,
        doc="Only AES_GCM is sure to notice a wrong key or a changed value.",
    )
    mode: Mode = option("mode", default=Mode.ENCRYPT, doc="Whether to encrypt or to decrypt.")
    max_length: int = option(
        "max_field_length", default=10 << 20, gt=0, doc="A value with more characters stops the job."
    )

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        self.key_bytes()
        return self

    def key_bytes(self) -> bytes:
        text = self.key.get_secret_value().removeprefix("base64:")
        secrets.remember(text)
        try:
            key = _from_base64(text)
        except ValueError:
            key = b""
        if len(key) not in (16, 24, 32):
            message = "FieldEncrypt: the key is not 16, 24 or 32 bytes in base64."
            fix = "Correct it. `openssl rand -base64 32` makes a new one."
            raise JobError(message, fix, option="key", code="bad-option")
        return key


class FieldEncrypt(TableTransform[FieldEncryptRule]):
    """Encrypts or decrypts string columns with AES. SeaTunnel reads what it writes, and the other way round.

    Null stays null. Each value gets a random IV, so equal values do not look equal afterwards. A changelog
    therefore needs a primary key, and that key cannot be encrypted.
    """

    rule_model = FieldEncryptRule

    def plan(self, table: Table, rule: FieldEncryptRule) -> Reshape:
        columns = [table.column(name) for name in rule.fields]
        for column in columns:
            if not is_text(column.type):
                kind = type_name(column.type).lower()
                message = f'FieldEncrypt works on strings, and "{column.name}" of {table.id} is {kind}.'
                raise JobError(message, "Cast it in a Sql transform first.", option="fields", code="bad-type")
        if rule.mode is Mode.ENCRYPT and table.contents is Contents.CHANGELOG:
            _require_plain_key(table, rule)
        convert = _converter(rule)
        outputs = [
            Derived(
                column.name, pa.string(), [column.name], column.nullable, varies=rule.mode is Mode.ENCRYPT
            )
            for column in columns
        ]
        return Reshape(
            table,
            with_derived(table, outputs),
            lambda changes: {name: _column(changes, name, convert, rule) for name in rule.fields},
        )


def _require_plain_key(table: Table, rule: FieldEncryptRule) -> None:
    reason = "a value is encrypted differently each time, so updates and deletes would not find their row"
    if not table.primary_key:
        message = f"FieldEncrypt cannot take the changes of {table.id}, which has no primary key: {reason}."
        fix = "Give the table a key, or keep the history of changes with RowKindExtractor first."
        raise JobError(message, fix, option="fields", code="unstable-key")
    for name in table.primary_key:
        if name in rule.fields:
            message = f'FieldEncrypt cannot encrypt "{name}", which is in the key of {table.id}: {reason}.'
            raise JobError(message, "Leave it out of fields.", option="fields", code="unstable-key")


def _column(changes: Changes, name: str, convert: Callable[[str], str], rule: FieldEncryptRule) -> pa.Array:
    values = changes.rows.column(name)
    if (row := pc.index(pc.greater(pc.utf8_length(values), rule.max_length), True).as_py()) >= 0:
        message = f'{changes.describe_row(row)}: "{name}" has more than {rule.max_length} characters.'
        raise BadRowError(message, "Raise max_field_length.", option="max_field_length", code="bad-row")
    spared, converted = partial_retractions(changes), []
    for row, text in enumerate(values.to_pylist()):
        try:
            converted.append(None if text is None else convert(text))
        except (ValueError, InvalidTag):
            if not spared[row]:
                message = f'{changes.describe_row(row)}: "{name}" cannot be decrypted with {rule.algorithm}.'
                fix = "Give the key and the algorithm that it was encrypted with."
                raise BadRowError(message, fix, option="key", code="bad-row") from None
            converted.append(None)
    return pa.array(converted, pa.string())


def _converter(rule: FieldEncryptRule) -> Callable[[str], str]:
    cipher = (_Gcm if rule.algorithm is Algorithm.AES_GCM else _Cbc)(rule.key_bytes())

    def encrypt(text: str) -> str:
        iv = os.urandom(cipher.iv_size)
        return base64.b64encode(iv + cipher.encrypt(iv, text.encode())).decode()

    def decrypt(text: str) -> str:
        if not text.strip():  # some versions of SeaTunnel leave blank values unencrypted
            return text
        data = _from_base64(text)
        return cipher.decrypt(data[: cipher.iv_size], data[cipher.iv_size :]).decode()

    return encrypt if rule.mode is Mode.ENCRYPT else decrypt


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


class _Gcm:
    iv_size = 12

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def encrypt(self, iv: bytes, data: bytes) -> bytes:
        return self._aes.encrypt(iv, data, None)

    def decrypt(self, iv: bytes, data: bytes) -> bytes:
        return self._aes.decrypt(iv, data, None)


class _Cbc:
    iv_size = 16

    def __init__(self, key: bytes) -> None:
        self._aes, self._padding = algorithms.AES(key), PKCS7(128)

    def encrypt(self, iv: bytes, data: bytes) -> bytes:
        padder, cipher = self._padding.padder(), Cipher(self._aes, modes.CBC(iv)).encryptor()
        return cipher.update(padder.update(data) + padder.finalize()) + cipher.finalize()

    def decrypt(self, iv: bytes, data: bytes) -> bytes:
        unpadder, cipher = self._padding.unpadder(), Cipher(self._aes, modes.CBC(iv)).decryptor()
        return unpadder.update(cipher.update(data) + cipher.finalize()) + unpadder.finalize()
