"""A connection over which the server sends its binary log."""

from __future__ import annotations

import re
import struct
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from pymysql.constants import COMMAND, ER

from rowtide.core.errors import DataError, RowtideError, StateError, TransientError
from rowtide.databases.mysql import packets
from rowtide.databases.mysql.address import Address
from rowtide.databases.mysql.binlog.events import (
    CHECKSUM_SIZE,
    HEADER_SIZE,
    Block,
    CorruptEventError,
    EventType,
    find_events,
)
from rowtide.databases.mysql.binlog.gtid_events import check_gtids
from rowtide.databases.mysql.binlog.gtids import GtidSet, GtidState
from rowtide.databases.mysql.binlog.position import FIRST_OFFSET, Position
from rowtide.databases.mysql.binlog.skips import Skips
from rowtide.databases.mysql.binlog.unpacking import unpack
from rowtide.databases.mysql.connection import Connection, ServerError
from rowtide.databases.mysql.rights import missing_right

_HEARTBEAT_NS = 250_000_000
_QUIET_AFTER_S, _TROUBLE_AFTER_S, _SILENCE_LIMIT_S = 0.04, 2, 60
_STOP_AT_END, _BY_GTID = 1, 4
_FATAL_READING_LOG, _MARIADB_SAME_ID = 1236, 4052
_FILE_NAME = re.compile(r".*\.[0-9]{1,20}")


class PositionLostError(StateError):
    default_code = "position-lost"


class Dump:
    """With a `server_id` it follows the log for ever. Without, it ends there, and disturbs no replica."""

    def __init__(
        self, address: Address, start: Position, server_id: int = 0, skipped: Collection[str] = ()
    ) -> None:
        self._start = start
        self._connection = connection = Connection(address)
        self.file = ""
        self.skips = Skips(skipped, lambda: self.file)
        self.file_time: int | None = None
        self.ended = self.is_quiet = False
        self._follows = bool(server_id)
        self._checksums = False
        self._has_whole_event = False
        self._heard_at = time.monotonic()
        try:
            self._account = connection.value("SELECT CURRENT_USER()")
            connection.query(
                "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "
                f"@master_heartbeat_period = {_HEARTBEAT_NS}, @source_heartbeat_period = {_HEARTBEAT_NS}, "
                "@mariadb_slave_capability = 4"
            )
            self._stream = packets.PacketStream(connection, *self._request(server_id))
        except BaseException:
            self.close()
            raise

    def _request(self, server_id: int) -> tuple[int, bytes]:
        start, flags = self._start, 0 if server_id else _STOP_AT_END
        if isinstance(start.gtids, GtidSet):
            gtids = start.gtids.encode()
            head = struct.pack("<HIIQI", flags | _BY_GTID, server_id, 0, FIRST_OFFSET, len(gtids))
            return COMMAND.COM_BINLOG_DUMP_GTID, head + gtids
        if isinstance(start.gtids, GtidState):
            self._connection.query("SET @slave_connect_state = %s", str(start.gtids))
            start = Position()
        return COMMAND.COM_BINLOG_DUMP, struct.pack(
            "<IHI", start.offset, flags, server_id
        ) + start.file.encode()

    def poll(self, timeout: float) -> Iterator[Block]:
        """The events that have come, which are all from `self.file`, and valid until the next call."""
        with self._explaining_errors():
            if not self._has_whole_event and not self._stream.fill(timeout):
                silence = time.monotonic() - self._heard_at
                self.is_quiet = bool(self.file) and _QUIET_AFTER_S < silence < _TROUBLE_AFTER_S
                if silence > _SILENCE_LIMIT_S:
                    raise TransientError(f"MySQL at {self._connection.address} has fallen silent.")
                return
            try:
                block, size = find_events(self._stream.data, in_packets=True, checksums=self._checksums)
            except CorruptEventError:
                self._pass_over_corrupt(self._stream.take_packet()[1:])
                self._has_whole_event = self._starts_with_packet()
                return
            self._stream.consume(size)
            if not size and self._starts_with_packet():
                block = self._take_unusual_packet()
            self._has_whole_event = self._starts_with_packet()
            self.is_quiet &= bool((block.types == EventType.HEARTBEAT).all())
            for plain in unpack(block):
                check_gtids(plain)
                yield plain
            self._heard_at = time.monotonic()

    def __iter__(self) -> Iterator[Block]:
        while not self.ended:
            yield from self.poll(1)

    def _starts_with_packet(self) -> bool:
        data = self._stream.data
        size = int.from_bytes(data[:3].tobytes(), "little")
        return len(data) > packets.HEADER_SIZE and (
            size == packets.MAX_PAYLOAD or len(data) >= packets.HEADER_SIZE + size
        )

    def _take_unusual_packet(self) -> Block:
        payload = self._stream.take_packet()
        event, checksums = payload[1:], self._checksums
        if payload[0] == packets.END:
            if self._follows:
                raise TransientError(f"MySQL at {self._connection.address} has ended the binlog stream.")
            self.ended = True
        elif len(event) < HEADER_SIZE:
            raise CorruptEventError
        elif event[4] == EventType.ROTATE:
            # The first one comes before the server has said whether events have checksums.
            checksums = zlib.crc32(event[:-CHECKSUM_SIZE]) == int.from_bytes(event[-CHECKSUM_SIZE:], "little")
            name = event[HEADER_SIZE + 8 : -CHECKSUM_SIZE if checksums else None].decode(errors="replace")
            if not _FILE_NAME.fullmatch(name):  # as when a checksum that does not match is left at its end
                raise CorruptEventError
            self.file, self.file_time = name, None
        elif event[4] == EventType.FORMAT_DESCRIPTION:
            self._checksums, checksums = bool(event[-CHECKSUM_SIZE - 1]), False
            self.file_time = int.from_bytes(event[:4], "little")
        data = np.frombuffer(bytearray(event), np.uint8)
        try:
            return find_events(data, in_packets=False, checksums=checksums)[0]
        except CorruptEventError:
            self._pass_over_corrupt(event)
            return find_events(data[:0], in_packets=False, checksums=False)[0]

    def _pass_over_corrupt(self, event: bytes) -> None:
        if not self._checksums:
            raise CorruptEventError
        self.skips.pass_over_corrupt(event, self._corrupt())

    def _corrupt(self) -> DataError:
        return DataError(
            f"An event in {self.file} from MySQL at {self._connection.address} is corrupt.",
            "If `mysqlbinlog --verify-binlog-checksum` finds the same, run with --fresh.",
            code="corrupt-log",
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except CorruptEventError:
            raise self._corrupt() from None
        except ServerError as error:
            raise self._explain(error) from None

    def _explain(self, error: ServerError) -> RowtideError:
        address = self._connection.address
        if error.number in (ER.SPECIFIC_ACCESS_DENIED_ERROR, ER.ACCESS_DENIED_ERROR):
            return missing_right(self._account, "REPLICATION SLAVE", "*.*", "read the binary log")
        if error.number == _MARIADB_SAME_ID or "same server_uuid/server_id" in error.text:
            return TransientError(f"Another reader of MySQL at {address} has connected with our `server-id`.")
        if error.number == _FATAL_READING_LOG:
            return PositionLostError(
                f"MySQL at {address} cannot send its binary log from {self._start}: {error.text}.",
                "If that part has been purged, its changes are gone: run with --fresh, or with "
                "`lost-position.policy = resync`, to copy the tables again, and keep the log for longer "
                "(binlog_expire_logs_seconds; on RDS, "
                "CALL mysql.rds_set_configuration('binlog retention hours', 168)).",
            )
        return error

    def close(self) -> None:
        self._connection.abort()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
