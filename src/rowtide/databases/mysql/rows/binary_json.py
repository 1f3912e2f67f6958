"""MySQL's binary JSON, read into Python values and written as the text that SELECT gives."""

from __future__ import annotations

import base64
import math
import struct
from dataclasses import dataclass
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from rowtide.databases.mysql.rows import binlog_values
from rowtide.databases.mysql.rows.table_map import Stored

_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_STRING, _OPAQUE = 12, 15
_LITERALS = (None, True, False)
_NUMBERS = {code: struct.Struct(f"<{letter}") for code, letter in enumerate("hHiIqQd", 5)}
_VAR_STRING = 253
MAX_DEPTH = 150
"""The server allows 100."""


@dataclass(frozen=True)
class Opaque:
    """A value of an SQL type that JSON does not have."""

    type: int
    content: bytes


def parse(document: bytes) -> Any:
    # An empty value is what a NOT NULL column gets when an insert leaves it out.
    try:
        return _value(document[0], memoryview(document)[1:]) if document else None
    except (IndexError, KeyError, struct.error):
        raise ValueError("it is not binary JSON") from None


def _value(kind: int, data: memoryview, depth: int = 0) -> Any:
    if kind == _STRING:
        return str(_sized(data), "utf-8")
    if kind <= _LARGE_ARRAY:
        return _container(kind, data, depth + 1)
    if kind == _LITERAL:
        return _LITERALS[data[0]]
    if kind == _OPAQUE:
        return Opaque(data[0], bytes(_sized(data[1:])))
    return _NUMBERS[kind].unpack_from(data)[0]


def _container(kind: int, data: memoryview, depth: int) -> list[Any] | dict[str, Any]:
    """A count and a size, an entry for each key, an entry for each value, then the keys and the values."""
    word, width = ("I", 4) if kind in (_LARGE_OBJECT, _LARGE_ARRAY) else ("H", 2)
    count, size = struct.unpack_from(f"<2{word}", data)
    keys_at = 2 * width
    values_at = keys_at + (count * (width + 2) if kind <= _LARGE_OBJECT else 0)
    entries_end = values_at + count * (width + 1)
    if not entries_end <= size <= len(data) or depth > MAX_DEPTH:
        raise IndexError
    # Members that shared their bytes would let a small document stand for an enormous one.
    data, values, room = data[:size], [], size - entries_end
    for at in range(values_at, entries_end, width + 1):
        member, entry = data[at], data[at + 1 : at + 1 + width]
        if member == _LITERAL or (member in _NUMBERS and _NUMBERS[member].size <= width):
            values.append(_value(member, entry))
        elif (offset := int.from_bytes(entry, "little")) >= entries_end:
            values.append(_value(member, data[offset:], depth))
            if (room := room - _least_size(member, data, offset, values[-1])) < 0:
                raise IndexError
        else:
            raise IndexError
    if kind > _LARGE_OBJECT:
        return values
    entries = list(struct.iter_unpack(f"<{word}H", data[keys_at:values_at]))
    if sum(length for _, length in entries) > room:
        raise IndexError
    keys = [str(_part(data, offset, length), "utf-8") for offset, length in entries]
    return dict(zip(keys, values, strict=True))


def _least_size(kind: int, data: memoryview, at: int, value: Any) -> int:
    if kind == _STRING:
        return len(value)
    if kind <= _LARGE_ARRAY:
        return int(struct.unpack_from("<2I" if kind in (_LARGE_OBJECT, _LARGE_ARRAY) else "<2H", data, at)[1])
    return len(value.content) if kind == _OPAQUE else 0


def _sized(data: memoryview) -> memoryview:
    """Bytes that follow their count, which is written seven bits at a time."""
    size = 0
    for at in range(5):
        size |= (data[at] & 0x7F) << 7 * at
        if data[at] < 0x80:
            return _part(data, at + 1, size)
    raise IndexError


def _part(data: memoryview, start: int, size: int) -> memoryview:
    if start + size > len(data):
        raise IndexError
    return data[start : start + size]


@dataclass(frozen=True)
class JsonPrinter:
    version: tuple[int, ...]
    """Of the server whose SELECT it is to match."""

    def text(self, document: bytes) -> str:
        return self.print(parse(document))

    def print(self, value: Any) -> str:
        match value:
            case str():
                return self._string(value)
            case dict():
                members = [f"{self._string(key)}: {self.print(member)}" for key, member in value.items()]
                return "{" + ", ".join(members) + "}"
            case list():
                return "[" + ", ".join(map(self.print, value)) + "]"
            case None:
                return "null"
            case bool():
                return "true" if value else "false"
            case float():
                return self._double(value)
            case Opaque():
                return self._opaque(value)
        return str(value)

    def _string(self, text: str) -> str:
        if "\x1f" in text and self.version < (8,):  # which forgets to escape it
            return '"' + "\x1f".join(encode_basestring(part)[1:-1] for part in text.split("\x1f")) + '"'
        return encode_basestring(text)

    def _double(self, number: float) -> str:
        if not math.isfinite(number):
            raise ValueError("it is not binary JSON")
        shortest = Decimal(repr(number)).normalize()
        exponent, is_whole = shortest.adjusted(), number.is_integer()
        if exponent < -15 or (exponent >= 15 and is_whole):
            return f"{shortest:e}".replace("e+", "e")
        return f"{shortest:f}.0" if is_whole and self.version >= (8,) else f"{shortest:f}"

    def _opaque(self, value: Opaque) -> str:
        content = value.content
        if value.type == Stored.DECIMAL:
            if len(content) < 3:
                raise ValueError("it is not binary JSON")
            return f"{binlog_values.decimal(content[2:], content[0], content[1]):f}"
        if value.type in (Stored.DATE, Stored.OLD_TIME, Stored.OLD_DATETIME, Stored.OLD_TIMESTAMP):
            return f'"{_temporal(value.type, int.from_bytes(content, "little", signed=True))}"'
        if self.version >= (8,) and value.type == _VAR_STRING:
            return self._string(content.decode())
        text = f"base64:type{value.type}:{base64.encodebytes(content).decode().rstrip()}"
        return self._string(text) if self.version >= (8,) else f'"{text}"'


def _temporal(kind: int, signed: int) -> str:
    packed, micros = divmod(abs(signed), 1 << 24)
    year, month, day, hour, minute, second = binlog_values.datetime_parts(packed)
    date, rest = f"{year:04}-{month:02}-{day:02}", f"{minute:02}:{second:02}.{micros:06}"
    if kind == Stored.OLD_TIME:
        return f"{'-' if signed < 0 else ''}{packed >> 12:02}:{rest}"
    return date if kind == Stored.DATE else f"{date} {hour:02}:{rest}"
