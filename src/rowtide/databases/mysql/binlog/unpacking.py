"""Replaces compressed and wrapped events with the plain ones inside them."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from rowtide.databases.cells import MAX_BYTES
from rowtide.databases.mysql.binlog.events import (
    HEADER_SIZE,
    NEXT,
    OFFSET,
    Block,
    CorruptEventError,
    EventType,
    event_types,
    find_events,
)

_COMPRESSED_QUERY = 165
_COMPRESSED_ROWS = {166: 23, 167: 24, 168: 25, 169: 30, 170: 31, 171: 32}  # MariaDB's, to the plain types
_PACKED = event_types(
    EventType.TRANSACTION_PAYLOAD, EventType.EXECUTE_LOAD_QUERY, _COMPRESSED_QUERY, *_COMPRESSED_ROWS
)
_QUERY_POST_HEADER = 13
_COMPRESSION_FIELD, _ZSTD, _UNCOMPRESSED = 2, 0, 255
_PIECE_SIZE = 4 << 20


def unpack(block: Block) -> Iterator[Block]:
    done = 0
    for number in np.flatnonzero(_PACKED[block.types]).tolist():
        if done < number:
            yield block[done:number]
        try:
            for inner in _unpack_event(block.event(number)):
                inner.index[:, [NEXT, OFFSET]] = block.index[number, [NEXT, OFFSET]]
                yield inner
        except (zlib.error, IndexError):
            raise CorruptEventError from None
        done = number + 1
    if done < len(block):
        yield block[done:]


def _unpack_event(event: bytes) -> Iterator[Block]:
    kind, body = event[4], event[HEADER_SIZE:]
    if kind == EventType.TRANSACTION_PAYLOAD:
        yield from _unpack_payload(body)
        return
    if kind == EventType.EXECUTE_LOAD_QUERY:  # a query with thirteen more bytes about its file
        kind, body = EventType.QUERY, body[:_QUERY_POST_HEADER] + body[2 * _QUERY_POST_HEADER :]
    elif kind == _COMPRESSED_QUERY:
        text = _QUERY_POST_HEADER + int.from_bytes(body[11:13], "little") + body[8] + 1
        kind, body = EventType.QUERY, body[:text] + _inflate(body[text:])
    else:
        kind = _COMPRESSED_ROWS[kind]
        columns, at = _packed_integer(body, 8 + (int.from_bytes(body[8:10], "little") if kind >= 30 else 0))
        at += (columns + 7) // 8 * (2 if kind in (24, 31) else 1)
        body = body[:at] + _inflate(body[at:])
    header = event[:4] + bytes([kind]) + event[5:9] + struct.pack("<I", HEADER_SIZE + len(body))
    yield _find_plain(header + event[13:HEADER_SIZE] + body)[0]


def _unpack_payload(body: bytes) -> Iterator[Block]:
    """A whole transaction, which is inflated piece by piece."""
    import zstandard

    at, compression = 0, _UNCOMPRESSED
    while field := body[at]:
        size, at = _packed_integer(body, at + 1)
        if field == _COMPRESSION_FIELD:
            compression = _packed_integer(body, at)[0]
        at += size
    pieces: Iterator[bytes] = iter([body[at + 1 :]])
    if compression == _ZSTD:
        reader = zstandard.ZstdDecompressor().stream_reader(body[at + 1 :], read_across_frames=True)
        pieces = iter(lambda: reader.read(_PIECE_SIZE), b"")
    elif compression != _UNCOMPRESSED:
        raise CorruptEventError
    rest = bytearray()
    try:
        for piece in pieces:
            rest += piece
            while len(rest) >= HEADER_SIZE and len(rest) >= _stated_size(rest):
                block, size = _find_plain(rest)
                yield block
                del rest[:size]
    except zstandard.ZstdError:
        raise CorruptEventError from None
    if rest:
        raise CorruptEventError


def _stated_size(event: bytearray) -> int:
    if (size := int.from_bytes(event[9:13], "little")) > MAX_BYTES:
        raise CorruptEventError
    return size


def _find_plain(data: bytes | bytearray) -> tuple[Block, int]:
    # Writable like the socket's buffer, or Numba would compile every kernel a second time.
    return find_events(np.frombuffer(bytearray(data), np.uint8), in_packets=False, checksums=False)


def _inflate(data: bytes) -> bytes:
    """The first byte gives the size of the length that follows it."""
    content_at = 1 + (data[0] & 7)
    size, inflater = int.from_bytes(data[1:content_at]), zlib.decompressobj()
    if size > MAX_BYTES:
        raise CorruptEventError
    plain = inflater.decompress(data[content_at:], size + 1)
    if len(plain) != size or not inflater.eof:
        raise CorruptEventError
    return plain


def _packed_integer(data: bytes, at: int) -> tuple[int, int]:
    if (size := {252: 2, 253: 3, 254: 8}.get(data[at])) is None:
        return data[at], at + 1
    return int.from_bytes(data[at + 1 : at + 1 + size], "little"), at + 1 + size
