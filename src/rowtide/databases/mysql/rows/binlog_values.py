"""Plain decoders of the binlog's values, one cell at a time."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from decimal import Decimal
from uuid import UUID

from rowtide.databases.cells import MAX_BYTES
from rowtide.databases.mysql.rows.calendar import (
    SECOND,
    ZeroDateError,
    plain_days,
    plain_duration,
    plain_moment,
)
from rowtide.databases.mysql.rows.table_map import BYTES_OF_DIGITS, Cursor, digit_groups

# Microseconds in one unit of a fraction that is stored in so many bytes.
FRACTION_UNITS = (0, 10_000, 100, 1)


def integer(cell: bytes, *, signed: bool) -> int:
    return int.from_bytes(cell, "little", signed=signed)


def year(cell: bytes) -> int:
    return cell[0] and 1900 + cell[0]


def bits(cell: bytes, width: int) -> int:
    value = int.from_bytes(cell)
    if value >> width:
        raise ValueError(f"it has more than {width} bits")
    return bool(value) if width == 1 else value


def real(cell: bytes) -> float:
    return float(struct.unpack("<f" if len(cell) == 4 else "<d", cell)[0])


def decimal(cell: bytes, precision: int, scale: int) -> Decimal:
    """Big-endian groups of digits. The top bit is set unless it is negative; then all bits are inverted."""
    negative = cell[0] < 0x80
    magnitude = bytes([cell[0] ^ 0x80]) + cell[1:]
    cursor = Cursor(bytes(byte ^ 0xFF for byte in magnitude) if negative else magnitude)
    unscaled = 0
    for digits in digit_groups(precision, scale):
        group = int.from_bytes(cursor.take(BYTES_OF_DIGITS[digits]))
        if group >= 10**digits:
            raise ValueError("it is not a decimal")
        unscaled = unscaled * 10**digits + group
    return Decimal(f"{-unscaled if negative else unscaled}e-{scale}")


def date(cell: bytes) -> int:
    packed = int.from_bytes(cell, "little")
    return plain_days(packed >> 9, packed >> 5 & 15, packed & 31)


def datetime(cell: bytes) -> int:
    packed = int.from_bytes(cell[:5]) ^ 1 << 39
    return plain_moment(*datetime_parts(packed), _fraction(cell[5:]))


def datetime_parts(packed: int) -> tuple[int, int, int, int, int, int]:
    years, month = divmod(packed >> 22, 13)
    return years, month, packed >> 17 & 31, packed >> 12 & 31, packed >> 6 & 63, packed & 63


def timestamp(cell: bytes) -> int:
    return _since_epoch(int.from_bytes(cell[:4]), _fraction(cell[4:]))


def time(cell: bytes) -> int:
    """The whole cell is one signed number, offset so that it sorts as bytes."""
    signed = int.from_bytes(cell) - (1 << 8 * len(cell) - 1)
    magnitude = abs(signed).to_bytes(len(cell))
    packed = int.from_bytes(magnitude[:3])
    micros = plain_duration(packed >> 12, packed >> 6 & 63, packed & 63, _fraction(magnitude[3:]))
    return -micros if signed < 0 else micros


def old_datetime(cell: bytes) -> int:
    day, clock = divmod(int.from_bytes(cell, "little"), 1_000_000)
    return plain_moment(*_digit_pairs(day), *_digit_pairs(clock), 0)


def old_timestamp(cell: bytes) -> int:
    return _since_epoch(int.from_bytes(cell, "little"), 0)


def old_time(cell: bytes) -> int:
    signed = integer(cell, signed=True)
    micros = plain_duration(*_digit_pairs(abs(signed)), 0)
    return -micros if signed < 0 else micros


def enum_label(number: int, labels: Sequence[str]) -> str:
    if number > len(labels):
        raise ValueError(f"it is label {number}, and the column has {len(labels)}")
    return labels[number - 1] if number else ""


def set_labels(members: int, labels: Sequence[str]) -> str:
    if members >> len(labels):
        raise ValueError(f"it has a member beyond the column's {len(labels)}")
    # The server writes no comma after an empty label that comes first.
    return ",".join(label for bit, label in enumerate(labels) if members >> bit & 1).removeprefix(",")


def uuid(cell: bytes) -> str:
    return str(UUID(bytes=cell.ljust(16, b"\0")))


def inet4(cell: bytes) -> str:
    return ".".join(map(str, cell.ljust(4, b"\0")))


def inet6(cell: bytes) -> str:
    """As MariaDB writes it, which shortens even a single zero group."""
    cell = cell.ljust(16, b"\0")
    groups = struct.unpack(">8H", cell)
    if not any(groups[:5]) and (groups[5] == 0xFFFF or (not groups[5] and groups[6])):
        return f"::{'ffff:' if groups[5] else ''}{inet4(cell[12:])}"
    text = "".join(f":{group:x}" for group in groups) + ":"
    for zeros in range(8, 0, -1):
        before, gap, after = text.partition(":0" * zeros + ":")
        if gap:
            return f"{before[1:]}::{after[:-1]}"
    return text[1:-1]


def decompressed(cell: bytes) -> bytes:
    """The value of a MariaDB COMPRESSED column. Its first byte says how the rest is stored."""
    if not cell or not cell[0]:
        return cell[1:]
    method, is_raw, content_at = cell[0] >> 4, cell[0] & 8, 1 + (cell[0] & 7)
    if method != 8:
        raise ValueError(f"it is compressed by the unknown method {method}")
    size = int.from_bytes(cell[1:content_at])
    if size > MAX_BYTES:
        raise ValueError("it claims to hold more than 2 GB")
    inflater = zlib.decompressobj(-zlib.MAX_WBITS if is_raw else zlib.MAX_WBITS)
    try:
        value = inflater.decompress(cell[content_at:], size + 1)
    except (zlib.error, OverflowError) as error:
        raise ValueError(f"it cannot be decompressed ({error})") from None
    if len(value) != size:
        raise ValueError("it does not decompress to its stated size")
    return value


def _fraction(stored: bytes) -> int:
    return int.from_bytes(stored) * FRACTION_UNITS[len(stored)]


def _since_epoch(seconds: int, micros: int) -> int:
    if micros >= SECOND:
        raise ValueError("it is not a time")
    if not seconds and not micros:
        raise ZeroDateError("0000-00-00 is not in the calendar")
    return seconds * SECOND + micros


def _digit_pairs(number: int) -> tuple[int, int, int]:
    return number // 10_000, number // 100 % 100, number % 100
