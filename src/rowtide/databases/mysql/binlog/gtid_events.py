"""Reads GTIDs from the events that carry them."""

import struct
from collections.abc import Iterator
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.databases.mysql.binlog.events import HEADER_SIZE, Block, CorruptEventError, EventType
from rowtide.databases.mysql.binlog.gtids import Gtids, GtidSet, GtidState, Interval, Origin


def add_gtids(gtids: Gtids, block: Block) -> Gtids:
    """`gtids` and those of the transactions that begin in `block`."""
    if isinstance(gtids, GtidSet):
        tagged = (_tagged(block.body(n)) for n in block.numbers_of(EventType.TAGGED_GTID))
        return gtids.adding([*_intervals(block[block.types == EventType.GTID]), *tagged])
    newest_first = block[block.types == EventType.MARIADB_GTID][::-1]
    domains, last = np.unique(newest_first.field(HEADER_SIZE + 8, "<u4"), return_index=True)
    servers, numbers = newest_first[last].field(5, "<u4"), newest_first[last].field(HEADER_SIZE, "<u8")
    return gtids.adding(zip(domains.tolist(), servers.tolist(), numbers.tolist(), strict=True))


def check_gtids(block: Block) -> None:
    """Raises for one that could not be stored as a position. Only reading a tagged one shows that."""
    if (block[block.types == EventType.GTID].field(HEADER_SIZE + 17, "<i8") < 0).any():
        raise CorruptEventError
    for number in block.numbers_of(EventType.TAGGED_GTID):
        try:
            (_, tag), _ = _tagged(block.body(number))
        except (IndexError, ValueError):
            raise CorruptEventError from None
        if not (tag.isascii() and tag.isidentifier()):
            raise CorruptEventError


def gtids_before_file(block: Block) -> Gtids | None:
    """What the event at the head of every file says, if `block` has it."""
    for number in block.numbers_of(EventType.PREVIOUS_GTIDS):
        return GtidSet.decode(block.body(number))
    for number in block.numbers_of(EventType.MARIADB_GTID_LIST):
        body = block.body(number)
        count = int.from_bytes(body[:4], "little") & 0x0FFFFFFF
        return GtidState({}).adding(struct.iter_unpack("<IIQ", body[4 : 4 + 16 * count]))
    return None


def gtid_texts(starts: Block) -> pa.Array:
    """For events that each begin a transaction, its GTID as the server prints it, or null."""
    texts = pa.nulls(len(starts), pa.string())
    for kind, spell in _SPELLINGS.items():
        if (chosen := starts.types == kind).any():
            texts = pc.replace_with_mask(texts, pa.array(chosen), spell(starts[chosen]))
    return texts


def _digits(events: Block, offset: int, dtype: str) -> pa.Array:
    return pa.array(events.field(offset, dtype)).cast(pa.string())


def _mysql_texts(events: Block) -> pa.Array:
    servers, which = np.unique(events.field(HEADER_SIZE + 1, "V16"), return_inverse=True)
    names = pa.array([str(UUID(bytes=server.tobytes())) for server in servers])
    return pc.binary_join_element_wise(names.take(which), _digits(events, HEADER_SIZE + 17, "<i8"), ":")


def _tagged_texts(events: Block) -> pa.Array:
    gtids = (_tagged(events.body(number)) for number in range(len(events)))
    return pa.array([f"{server}:{tag}:{number}" for (server, tag), (number, _) in gtids])


def _mariadb_texts(events: Block) -> pa.Array:
    domain, server = _digits(events, HEADER_SIZE + 8, "<u4"), _digits(events, 5, "<u4")
    return pc.binary_join_element_wise(domain, server, _digits(events, HEADER_SIZE, "<u8"), "-")


_SPELLINGS = {
    EventType.GTID: _mysql_texts,
    EventType.TAGGED_GTID: _tagged_texts,
    EventType.MARIADB_GTID: _mariadb_texts,
}


def _intervals(events: Block) -> Iterator[tuple[Origin, Interval]]:
    if not len(events):
        return
    servers, numbers = events.field(HEADER_SIZE + 1, "V16"), events.field(HEADER_SIZE + 17, "<i8")
    breaks = np.flatnonzero((servers[1:] != servers[:-1]) | (np.diff(numbers) != 1)).tolist()
    for first, last in zip([0, *(at + 1 for at in breaks)], [*breaks, -1], strict=True):
        yield (UUID(bytes=servers[first].tobytes()), ""), (int(numbers[first]), int(numbers[last]))


def _tagged(body: bytes) -> tuple[Origin, Interval]:
    """This event is a list of numbered fields, whose integers show their length in their low bits."""
    at = 0

    def integer() -> int:
        nonlocal at
        size = (~body[at] & body[at] + 1).bit_length()
        value = int.from_bytes(body[at : at + size], "little") >> min(size, 8)
        at += size
        return value

    for _ in ("format", "size", "last required field", "field 0", "flags", "field 1"):
        integer()
    server = UUID(bytes=bytes(integer() for _ in range(16)))
    _, signed_number, _, tag_size = (integer() for _ in range(4))
    return (server, body[at : at + tag_size].decode()), (signed_number >> 1, signed_number >> 1)
