"""Windows are laid out on a wall clock, but the watermark of a TIMESTAMP_LTZ counts instants."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import DataError, JobError
from rowtide.core.tables import Column, Table
from rowtide.expressions.java.zones import UTC, machine_zone, zone_of
from rowtide.state.buffers import fixed_values
from rowtide.state.memory import Ints

_IN_A_SECOND = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}
_BOUND = pa.timestamp("us")
_CALENDAR = 1 << 48
"""Beyond the year 9999. Watermarks go further, at the beginning and the end of time."""


def time_type(table: Table, time: str) -> pa.DataType:
    kind = table.column(time).type
    if not pa.types.is_timestamp(kind):
        raise JobError(
            f'Column "{time}" is not a time attribute.', "Name the column of the WATERMARK clause."
        )
    return kind


def milliseconds(rows: pa.RecordBatch, time: str) -> Ints:
    column = rows.column(time)
    if column.null_count:
        raise DataError(f'The time attribute "{time}" is NULL in a row.', "Give it a value with COALESCE.")
    values, ticks = fixed_values(column), _IN_A_SECOND[column.type.unit]
    return values // (ticks // 1000) if ticks > 1 else values * 1000


class WallClock:
    """Of one time column. For a TIMESTAMP, instants and readings of the clock are the same."""

    def __init__(self, table: Table, time: str, zone: str | None) -> None:
        """`zone` is a Java zone id, or None for the machine's."""
        self._time_type = pa.timestamp("us", time_type(table, time).tz)
        try:
            self._zone = UTC if self._time_type.tz is None else zone_of(zone) if zone else machine_zone()
        except ValueError as error:
            raise JobError(f"{error}.") from None

    def columns(self, first_id: int, names: Sequence[str]) -> list[Column]:
        """A window's start, end and time."""
        kinds = zip(names, (_BOUND, _BOUND, self._time_type), strict=True)
        return [Column(first_id + n, *each, nullable=False, length=3) for n, each in enumerate(kinds)]

    def values(self, starts: Ints, ends: Ints, times: Ints | None = None) -> list[pa.Array]:
        """For `columns`."""
        times = self.instants(ends - 1) if times is None else times
        parts = zip((starts, ends, times), (_BOUND, _BOUND, self._time_type), strict=True)
        return [pa.array(values * 1000).view(kind) for values, kind in parts]

    def readings(self, instants: Ints) -> Ints:
        if self._zone.offset is not None:
            return instants + 1000 * self._zone.offset if self._zone.offset else instants
        return fixed_values(pc.local_timestamp(pa.array(instants).view(pa.timestamp("ms", self._zone.id))))

    def instants(self, readings: Ints) -> Ints:
        """When the clock shows each for the last time, or jumps over it."""
        if self._zone.offset is not None:
            return readings - 1000 * self._zone.offset
        naive = pa.array(readings).view(pa.timestamp("ms"))
        return fixed_values(
            pc.assume_timezone(naive, self._zone.id, ambiguous="latest", nonexistent="latest")
        )

    def passed(self, watermarks: Ints) -> Ints:
        """The latest readings whose `instants` the watermarks have reached."""
        if self._zone.offset is not None:
            return self.readings(watermarks)
        clipped = np.clip(watermarks, -_CALENDAR, _CALENDAR)
        passed = self.readings(clipped).copy()
        excess = self.instants(passed) - clipped
        # Where the clock will be put back, search for the last reading before those that come again.
        again = np.flatnonzero(excess > 0)
        low, high = passed[again] - excess[again], passed[again]
        while (high - low > 1).any():
            middle = (low + high) // 2
            is_over = self.instants(middle) <= clipped[again]
            low, high = np.where(is_over, middle, low), np.where(is_over, high, middle)
        passed[again] = low
        return passed + (watermarks - clipped)
