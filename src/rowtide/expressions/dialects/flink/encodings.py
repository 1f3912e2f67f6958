"""Digests, charsets, base64 and URLs."""

import codecs
import hashlib
import re
from functools import partial
from urllib.parse import quote_plus, unquote_plus

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal, sql
from rowtide.expressions.dialects.flink.hash_maps import is_hashed, java_hash
from rowtide.expressions.dialects.flink.types import type_of
from rowtide.expressions.dialects.flink.varying import varying
from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, literal, per_row
from rowtide.expressions.library.dates import known_text, known_word
from rowtide.expressions.types import BIGINT, BYTES, INT, STRING

_CHARSETS = ("UTF-8", "UTF-16", "UTF-16BE", "UTF-16LE", "ISO-8859-1", "US-ASCII", "GBK", "GB18030")
_URL = (
    r"^([A-Za-z][A-Za-z0-9+.-]*):(?://((?:([^/?#@]*)@)?(\[[^\]]*\]|[^/?#:]*)(?::\d*)?))?"
    r"(((?:/[^?#]*)?)(?:\?([^#]*))?)(?:#(.*))?$"
)
_URL_PARTS = ("PROTOCOL", "AUTHORITY", "USERINFO", "HOST", "FILE", "PATH", "QUERY", "REF")
"""In the order of the groups of `_URL`."""


def _digest(name: str, text: Expr) -> Expr:
    if name in ("md5", "sha1", "sha256"):
        return call(STRING, f"{name}({{0}})", text)
    data = text if text.type == BYTES else call(BYTES, "encode({0})", text)
    return per_row(STRING, lambda each: hashlib.new(name, each).hexdigest(), data)


def _sha2(text: Expr, bits: Expr) -> Expr:
    if (size := constant(bits, "length of a digest")) not in (224, 256, 384, 512):
        raise refusal(f"SHA2 has no digest of {size} bits.", "Give 224, 256, 384 or 512.")
    return _digest(f"sha{size}", text)


def _charset(name: Expr) -> str:
    is_alias = known_text(name, "charset").upper() == "UTF8"
    return "UTF-8" if is_alias else known_word(name, "charset", _CHARSETS)


def _encode(text: Expr, charset: Expr) -> Expr:
    name = _charset(charset)
    if name == "UTF-8":
        return call(BYTES, "encode({0})", text)
    if name == "UTF-16":  # Java's is big-endian on every machine
        return per_row(BYTES, lambda each: (each and f"\ufeff{each}").encode("utf-16-be"), text)
    return per_row(BYTES, lambda each: each.encode(name, "replace"), text)


def _decode(dialect: Dialect, data: Expr, charset: Expr) -> Expr:
    def decoded(each: bytes) -> str:
        is_unmarked = name == "UTF-16" and each[:2] not in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
        return each.decode("utf-16-be" if is_unmarked else name, "replace")

    name = _charset(charset)
    return dialect.cast(data, STRING) if name == "UTF-8" else per_row(STRING, decoded, data)


def _from_base64(dialect: Dialect, text: Expr) -> Expr:
    return dialect.cast(call(BYTES, "from_base64({0} || repeat('=', -length({0}) & 3))", text), STRING)


def _to_base64(dialect: Dialect, value: Expr) -> Expr:
    return call(STRING, "to_base64({0})", dialect.cast(value, BYTES))


def _unhex(text: Expr) -> Expr:
    even = "if(length({0}) % 2 = 1, '00' || {0}[2:], {0})"
    return call(BYTES, f"CASE WHEN regexp_full_match({{0}}, '[0-9a-fA-F]*') THEN unhex({even}) END", text)


def _hash_code(value: Expr) -> Expr:
    def code(each: object) -> int:
        signed = (java_hash(value.type, each) ^ 2**31) - 2**31
        return abs(signed) if isinstance(each, str) and signed > -(2**31) else signed

    if not is_hashed(value.type) or pa.types.is_date(value.type):
        raise refusal(f"HASH_CODE needs a number, a boolean or a string, not {type_of(value)}.", "CAST it.")
    return per_row(INT, code, value)


def _address_number(text: str) -> int | None:
    """Of fewer than four parts, the last is still the lowest byte."""
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,3}){0,3}", text):
        return None
    *first, last = parts = list(map(int, text.split(".")))
    return int.from_bytes([*first, 0, 0, 0][:3]) << 8 | last if max(parts) < 256 else None


def _url_encoded(text: str) -> str:
    return quote_plus(text, "*").replace("~", "%7E")


def _url_decoded(text: str) -> str | None:
    return None if re.search("%(?![0-9a-fA-F]{2})", text) else unquote_plus(text)


def _parse_url(dialect: Dialect, url: Expr, part: Expr, key: Expr | None = None) -> Expr:
    name = known_word(part, "part of a URL", _URL_PARTS)
    found = dialect.call("REGEXP_EXTRACT", url, literal(_URL), literal(_URL_PARTS.index(name) + 1))
    if key is None:
        return found
    if name != "QUERY":
        return literal(None, STRING)
    pair = "list_filter(string_split({0}, '&'), lambda pair: prefix(pair, {1} || '='))[1]"
    return call(STRING, f"substring({pair}, length({{1}}) + 2)", found, key)


_TEXT = "text: string"
_OCTETS = ", ".join(f"({{0}} >> {shift}) & 255" for shift in (24, 16, 8, 0))
_ADDRESS = f"CASE WHEN {{0}} >> 32 = 0 THEN concat_ws('.', {_OCTETS}) END"

FUNCTIONS = [
    Function("DECODE", "value: bytes, charset: string", "Bytes as text.", _decode, True),
    Function(
        "ENCODE", "text: string, charset: string", f"Text as bytes, in {', '.join(_CHARSETS)}.", _encode
    ),
    Function("FROM_BASE64", _TEXT, "The text that it encodes.", _from_base64, True),
    Function(
        "HASH_CODE",
        "value: any",
        "Java's hash of a number or a boolean, or without its sign of a string.",
        _hash_code,
    ),
    *(
        Function(name, "value: data", "The digest, in hexadecimal.", partial(_digest, name.lower()))
        for name in ("MD5", "SHA1", "SHA224", "SHA256", "SHA384", "SHA512")
    ),
    varying(
        Function("SHA2", "value: data, bits: integer", "The digest of 224, 256, 384 or 512 bits.", _sha2),
        bits=256,
    ),
    Function(
        "INET_ATON",
        _TEXT,
        "The number of an IPv4 address, or null.",
        partial(per_row, BIGINT, _address_number),
    ),
    Function("INET_NTOA", "number: integer", "The IPv4 address of a number, or null.", sql(STRING, _ADDRESS)),
    Function(
        "PARSE_URL",
        "url: string, part: string, key?: string",
        f"One of {', '.join(_URL_PARTS)}, or with QUERY the value of `key`.",
        _parse_url,
        True,
    ),
    Function("TO_BASE64", "value: data", "In base64.", _to_base64, True),
    Function("UNHEX", _TEXT, "The bytes of hexadecimal digits, or null.", _unhex),
    Function(
        "URL_DECODE", _TEXT, "Reads a form's encoding, or gives null.", partial(per_row, STRING, _url_decoded)
    ),
    Function("URL_ENCODE", _TEXT, "In a form's encoding.", partial(per_row, STRING, _url_encoded)),
    Function("UUID", "", "A random UUID, as a string.", sql(STRING, "uuid()", volatile=True)),
]
