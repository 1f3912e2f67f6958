"""Passes over events that cannot be read, where a job names their places."""

import logging
import zlib
from collections.abc import Callable, Collection

import numpy as np

from rowtide.core.errors import DataError
from rowtide.databases.cells import Integers
from rowtide.databases.mysql.binlog.events import CHECKSUM_SIZE, HEADER_SIZE, NEXT, OFFSET, ROWS, Block

log = logging.getLogger(__name__)

_OFFSET_RANGE = 1 << 32
_DAMAGED = "damaged-binlog"


class Skips:
    """A place is heeded only once its event has failed, so on another server it costs no readable row."""

    def __init__(self, places: Collection[str], current_file: Callable[[], str]) -> None:
        self._places, self._current_file = places, current_file

    def pass_over(self, event: Block, error: DataError) -> None:
        """Raises `error` unless the job names the event."""
        if not event.index[0, NEXT]:  # from MariaDB 11.4, most events do not say where they are
            raise error
        self._pass_over(int(event.index[0, OFFSET]), error)

    def pass_over_corrupt(self, event: bytes, error: DataError) -> None:
        """Only rows can be done without. Other events say where transactions and tables begin and end."""
        end = int.from_bytes(event[13:17], "little")
        is_intact = zlib.crc32(event[:-CHECKSUM_SIZE]) == int.from_bytes(event[-CHECKSUM_SIZE:], "little")
        if len(event) < HEADER_SIZE or is_intact or not (end and ROWS[event[4]]):
            raise error
        self._pass_over(end - len(event), error)

    def readable(self, events: Block, read: Callable[[int], object], fault: DataError) -> Integers:
        """Of rows events that have failed together with `fault`, the numbers of those that can be read."""
        if fault.code != _DAMAGED:
            raise fault
        kept = np.ones(len(events), bool)
        for number in range(len(events)):
            try:
                read(number)
            except DataError as error:
                if error.code != _DAMAGED:
                    raise
                self.pass_over(events[number : number + 1], error)
                kept[number] = False
        if kept.all():
            raise fault
        return np.flatnonzero(kept)

    def _pass_over(self, offset: int, error: DataError) -> None:
        place = f"{self._current_file()}:{offset % _OFFSET_RANGE}"
        if place not in self._places:
            error.fix += f' Or go on without that event\'s rows: add "{place}" to `skip-events`.'
            raise error from None
        log.warning("Skipping the event at %s, so its rows are lost. %s", place, error.message)
