"""Passes on only what was committed: rollbacks, savepoints and two-phase transactions end here."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from rowtide.core.errors import DataError
from rowtide.databases.mysql.binlog.dump import Dump
from rowtide.databases.mysql.binlog.events import (
    GROUP_STARTS,
    HEADER_SIZE,
    NEXT,
    OFFSET,
    ROWS,
    TABLE_ID,
    TIME,
    Block,
    EventType,
    event_types,
)
from rowtide.databases.mysql.binlog.gtid_events import add_gtids
from rowtide.databases.mysql.binlog.held import HeldEvents, blocks_from_bytes
from rowtide.databases.mysql.binlog.position import FIRST_OFFSET, Position

_COMMITS = event_types(EventType.XID, EventType.COMMIT)
# What accompanies statements and marks files, and says nothing about rows.
_INERT = event_types(3, 5, 9, 11, 13, 14, 15, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164)
_ORDINARY = ROWS | GROUP_STARTS | _COMMITS | _INERT | event_types(EventType.TABLE_MAP, EventType.BEGIN)
_CONTROL = re.compile(
    rb"(SAVEPOINT|ROLLBACK TO|ROLLBACK|XA START|XA END|XA COMMIT|XA ROLLBACK)\b ?(.*)", re.S
)
_IGNORABLE_FLAG = 0x80
_MARIADB_STANDALONE = 1
_OFFSET_RANGE = 1 << 32


@dataclass(frozen=True)
class Gap:
    """Something was committed that this log does not show, in tables that it does not name."""

    cause: str


class Transactions:
    """Reads a dump, and knows the position after the last whole transaction."""

    def __init__(self, dump: Dump, start: Position, prepared: Mapping[str, bytes] | None = None) -> None:
        self._dump = dump
        self.position = start
        self.prepared = dict(prepared or {})
        """By id, the events of XA transactions that await their outcome. They belong to the position."""
        self.last_commit_time: int | None = None
        """In seconds, by the server's clock."""
        self._open: HeldEvents | None = None
        self._gtids_with_open = start.gtids
        self._is_multi_statement = False
        self._savepoints: dict[bytes, int] = {}
        self._offset = start.offset
        self._limit_met = False
        self._xa_commits = 0

    def poll(self, timeout: float, limit: Position | None = None) -> Iterator[Block | Gap]:
        """Committed events. Blocks are valid until the next call. Those past `limit` are dropped for good."""
        for block in self._dump.poll(timeout):
            if limit and limit.file_number == self.position.file_number:
                for beyond in np.flatnonzero(block.index[:, NEXT] > limit.offset)[:1]:
                    block, self._limit_met = block[:beyond], True
            done = 0
            for number in np.flatnonzero(~_ORDINARY[block.types]).tolist():
                yield from self._take_ordinary(block[done:number])
                yield from self._take_special(block[number : number + 1])
                done = number + 1
            yield from self._take_ordinary(block[done:])
            if self._limit_met:
                return

    def has_reached(self, limit: Position) -> bool:
        return self._limit_met or self.position.has_reached(limit)

    @property
    def is_at_end(self) -> bool:
        """Whether the server seems to have no more to send."""
        return self._open is None and self._dump.is_quiet

    @property
    def is_resumable(self) -> bool:
        """A dump cannot begin past 4 GiB. But the server begins a new file as soon as one is that large."""
        return self.position.offset < _OFFSET_RANGE

    def close(self) -> None:
        self._discard_open()
        self._dump.close()

    def _take_ordinary(self, block: Block) -> Iterator[Block]:
        """Any number of transactions at once; the first may have begun, and the last may be unfinished."""
        if len(commits := np.flatnonzero(_COMMITS[block.types])):
            whole, block = block[: commits[-1] + 1], block[commits[-1] + 1 :]
            self._note_gtids(whole)
            yield from self._open or ()
            yield whole
            self._end_transaction(whole)
        if self._open is None:
            starts = np.flatnonzero(~_INERT[block.types])
            first = starts[0] if len(starts) else len(block)
            self._skip(block[:first])
            block = block[first:]
        if len(block):
            self._note_gtids(block)
            flags = block[block.types == EventType.MARIADB_GTID].field(HEADER_SIZE + 12, "u1")
            if (block.types == EventType.BEGIN).any() or (~flags & _MARIADB_STANDALONE).any():
                self._is_multi_statement = True
            self._held().append(block)

    def _take_special(self, event: Block) -> Iterator[Block | Gap]:
        kind, body = event.types[0], event.body(0)
        if kind == EventType.QUERY:
            yield from self._take_query(
                event, body[13 + int.from_bytes(body[11:13], "little") + body[8] + 1 :]
            )
        elif kind == EventType.XA_PREPARE:
            is_one_phase, form, *sizes = struct.unpack_from("<?iii", body)
            branch = 13 + sizes[0]
            if is_one_phase:
                yield from self._held()
            else:
                xid = f"x'{body[13:branch].hex()}',x'{body[branch : branch + sizes[1]].hex()}',{form}"
                self.prepared[xid] = self._held().to_bytes()
            self._end_transaction(event)
        elif kind == EventType.ROTATE:
            self._discard_open()  # only a server that crashed leaves one unfinished
            self._offset = int.from_bytes(body[:8], "little")
            self.position = Position(self._dump.file, self._offset, self.position.gtids)
        elif kind == EventType.HEARTBEAT:
            if self._open is None and body.decode(errors="replace") == self.position.file:
                self._skip(event)
        elif kind == EventType.INCIDENT:
            yield Gap("the server has noted in its log that events were lost")
            self._end_transaction(event)
        elif not event.field(17, "<u2")[0] & _IGNORABLE_FLAG:
            error = DataError(
                f"The event after {self.position} is of the unknown type {kind}, and may hold rows.",
                "Upgrade Rowtide, or switch off the server feature that writes it and run with --fresh.",
                code="unknown-event",
            )
            self._dump.skips.pass_over(event, error)

    def _take_query(self, event: Block, text: bytes) -> Iterator[Block | Gap]:
        control = _CONTROL.fullmatch(text)
        verb, name = (control[1], control[2].lower()) if control else (b"", b"")
        if verb == b"XA START":
            self._is_multi_statement = True
        elif verb == b"SAVEPOINT":
            self._savepoints[name.strip(b'`"')] = len(self._held())
        elif verb == b"ROLLBACK TO":
            self._roll_back_to(name.strip(b'`"'))
        elif verb in (b"XA COMMIT", b"XA ROLLBACK"):
            prepared = self.prepared.pop(name.decode(errors="replace"), None)
            if verb == b"XA COMMIT" and prepared is None:
                yield Gap("an XA transaction that was prepared before the job's first position has committed")
            elif verb == b"XA COMMIT" and prepared:
                yield from self._held()  # the GTID of the commit
                yield from self._as_of_commit(blocks_from_bytes(prepared), event)
            self._end_transaction(event)
        elif verb == b"ROLLBACK":
            self._end_transaction(event)
        elif not verb and self._is_multi_statement:
            self._held().append(event)
        elif not verb:
            yield event
            self._end_transaction(event)

    def _roll_back_to(self, savepoint: bytes) -> None:
        """A savepoint that was set before the first write is not logged. Then only the GTID stays."""
        held = self._held()
        if savepoint in self._savepoints:
            held.truncate(self._savepoints[savepoint])
        elif first := next(iter(held), None):
            held.truncate(0)
            if start := first[GROUP_STARTS[first.types]]:
                held.append(start)

    def _as_of_commit(self, blocks: Iterator[Block], commit: Block) -> Iterator[Block]:
        """Prepared events, moved to the place where they take effect.

        The server may have restarted since they were logged, and given their table ids to other tables.
        """
        self._xa_commits = self._xa_commits % 0x7FFF + 1
        for block in blocks:
            block.index[:, TABLE_ID] |= self._xa_commits << 48
            block.index[:, [NEXT, OFFSET]] = commit.index[0, [NEXT, OFFSET]]
            if rest := block[~GROUP_STARTS[block.types]]:
                yield rest

    def _held(self) -> HeldEvents:
        if self._open is None:
            self._open = HeldEvents()
        return self._open

    def _note_gtids(self, block: Block) -> None:
        if self._gtids_with_open is not None:
            self._gtids_with_open = add_gtids(self._gtids_with_open, block)

    def _skip(self, block: Block) -> None:
        """Between transactions every event moves the position, so that it keeps up with a quiet log."""
        if len(block):
            self._offset = max(self._offset, int(block.index[:, NEXT].max()), FIRST_OFFSET)
            self.position = replace(self.position, offset=self._offset, file_time=self._dump.file_time)

    def _end_transaction(self, ending: Block) -> None:
        self._offset += (
            int(ending.index[-1, NEXT]) - self._offset
        ) % _OFFSET_RANGE  # events hold 32 bits of it
        self.position = replace(self.position, offset=self._offset, gtids=self._gtids_with_open)
        self.last_commit_time = int(ending.index[-1, TIME])
        self._discard_open()

    def _discard_open(self) -> None:
        if self._open is not None:
            self._open.close()
        self._open, self._is_multi_statement, self._savepoints = None, False, {}
        self._gtids_with_open = self.position.gtids
