"""Where time comes from: the rows of a source, or the wall clock."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.core.errors import DataError
from rowtide.core.events import Changes, Event, Mask
from rowtide.core.kernels import kernel
from rowtide.core.metadata import READ_PARTITION
from rowtide.core.operator import PlannedOperator
from rowtide.core.stateful import BEFORE_TIME, END_OF_TIME, Tick
from rowtide.core.tables import Column, Table
from rowtide.expressions.expr import Expr
from rowtide.operators.base.computed import Computed
from rowtide.operators.streaming.windows.wall_clock import milliseconds, time_type
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.operator import StatefulOperator

_LONGEST_COUNTED_STEP_MS = 1000
"""A job that stalls has not heard from its partitions, which does not show that they are silent."""
_LAST_TIMESTAMP_MS = 253_402_300_799_999


class EventClock(StatefulOperator):
    """Gives each row the watermark that it met, as if that advanced after every row.

    The watermark is the least of the maxima of the partitions that are not idle. It stands still while
    the partitions are unknown, or one of them has had no row.
    """

    keeps = "the watermark of each partition"

    def __init__(
        self, input: Table, time: str, watermark: Expr, idle_timeout_ms: int, delay_ms: int | None = None
    ) -> None:
        """`delay_ms` says that `watermark` is the time less so much, which is far quicker to work out."""
        super().__init__([input], [()], input)
        time_type(input, time)
        self.time, self._expression, self.delay_ms = time, watermark, delay_ms
        self.idle_timeout_ms = idle_timeout_ms

    @property
    def watches_the_clock(self) -> bool:
        return self.idle_timeout_ms > 0

    def needs_metadata(self) -> Collection[str]:
        return [READ_PARTITION]

    @cached_property
    def _computed(self) -> Computed:
        return Computed(self.table, {"WATERMARK": self._expression})

    def open(self, state: State) -> None:
        self._saved = state.values
        self._saved.setdefault("watermark", BEFORE_TIME)
        self._saved.setdefault("maxima", {})
        self._silences: dict[str, int] = {}
        self._last_step: int | None = None

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes], known = inputs, self._saved["maxima"]
        heard, of_row = _partitions_of(changes)
        # Those with rows come first, as `of_row` numbers them.
        names = list(dict.fromkeys([*heard, *(known if tick.partitions is None else tick.partitions)]))
        maxima = np.array([known.get(name, BEFORE_TIME) for name in names], np.int64)
        is_active = self._are_active(names, len(heard), tick.now)
        self.is_idle = tick.partitions is not None and self.idle_timeout_ms > 0 and not is_active.any()
        can_move = tick.partitions is not None and is_active.any()
        waited_for = maxima[len(heard) :][is_active[len(heard) :]]
        limit = int(waited_for.min(initial=END_OF_TIME)) if can_move else BEFORE_TIME
        met = _advance(self.proposals(changes), of_row, maxima[: len(heard)])
        np.clip(met, self._saved["watermark"], max(limit, self._saved["watermark"]), out=met)
        self._saved.update(watermark=int(met[-1]), maxima=dict(zip(names, maxima.tolist(), strict=True)))
        metadata = {key: values for key, values in changes.metadata.items() if key != READ_PARTITION}
        return replace(changes, watermarks=met[:-1], metadata=metadata)

    def output_watermark(self, tick: Tick) -> int:
        return END_OF_TIME if tick.watermark >= END_OF_TIME else int(self._saved["watermark"])

    def _are_active(self, names: Sequence[str], heard: int, now: int) -> Mask:
        """The first `heard` of `names` have rows in this step."""
        if not self.idle_timeout_ms:
            return np.ones(len(names), bool)
        passed = 0 if self._last_step is None else min(now - self._last_step, _LONGEST_COUNTED_STEP_MS)
        silences = [0] * heard + [self._silences.get(name, -passed) + passed for name in names[heard:]]
        self._silences, self._last_step = dict(zip(names, silences, strict=True)), now
        return np.array(silences, np.int64) < self.idle_timeout_ms

    def proposals(self, changes: Changes) -> Ints:
        """The value of the WATERMARK clause for each row."""
        if not changes:
            return np.empty(0, np.int64)
        if changes.rows.column(self.time).null_count:
            self._require_times(changes)
        elif self.delay_ms is not None:
            return milliseconds(changes.rows, self.time) - self.delay_ms
        values = self._computed(changes)["WATERMARK"]
        if not values.null_count:
            return milliseconds(pa.record_batch({self.time: values}), self.time)
        proposals = np.full(len(values), BEFORE_TIME)
        present = pa.record_batch({self.time: values.drop_null()})
        proposals[np.asarray(values.is_valid())] = milliseconds(present, self.time)
        return proposals

    def _require_times(self, changes: Changes) -> None:
        """A delete may carry only its key."""
        if (lacks := np.asarray(changes.rows.column(self.time).is_null()) & changes.adds).any():
            raise DataError(
                f'{changes.describe_row(int(lacks.argmax()))}: the time attribute "{self.time}" is NULL.',
                "Put the WATERMARK on a computed column that gives such rows a time with COALESCE.",
                code="null-value",
            )


class ProcessingClock(StatefulOperator):
    """Stamps rows with the time of their step. The watermark follows just behind, so that none is late."""

    keeps = "the time of the last step"

    def __init__(self, input: Table, column: str) -> None:
        super().__init__([input], [()], input)
        self._column, self._type = column, time_type(input, column)

    @property
    def watches_the_clock(self) -> bool:
        return True

    def open(self, state: State) -> None:
        self._saved = state.values

    def step(self, inputs: Sequence[Changes], tick: Tick) -> Changes | None:
        [changes] = inputs
        # The machine's clock may have been put back since the checkpoint.
        now = self._saved["now"] = max(tick.now, self._saved.get("now", tick.now))
        stamps = pa.repeat(_timestamps(np.array([now]), self._type)[0], len(changes))
        rows = changes.rows.set_column(self.table.names.index(self._column), self._column, stamps)
        return replace(changes, rows=rows, watermarks=np.full(len(changes), now - 1))

    def output_watermark(self, tick: Tick) -> int:
        return END_OF_TIME if tick.watermark >= END_OF_TIME else int(self._saved["now"]) - 1


class CurrentWatermark(PlannedOperator):
    """Appends the watermark that each row met, which is NULL before the first."""

    def __init__(self, input: Table, column: str, type: pa.DataType) -> None:
        self._column = Column(input.next_column_id, column, type, length=3)
        super().__init__(replace(input, columns=(*input.columns, self._column)))

    def process(self, event: Event) -> Iterable[Event]:
        if not isinstance(event, Changes):
            return [replace(event, table=self.table)]
        rows = event.rows.append_column(
            self._column.name, _timestamps(event.met_watermarks, self._column.type)
        )
        return [replace(event, table=self.table, rows=rows)]


def _timestamps(times: Ints, kind: pa.DataType) -> pa.Array:
    values = pa.array(np.minimum(times, _LAST_TIMESTAMP_MS), mask=times <= BEFORE_TIME)
    return values.view(pa.timestamp("ms", kind.tz)).cast(kind)


def _partitions_of(changes: Changes) -> tuple[list[str], Ints | None]:
    """The names of those that have rows and, if there are several, which of them each row is from."""
    labels = changes.metadata.get(READ_PARTITION)
    if labels is None or not changes:
        return [""] if changes else [], None
    if len(labels.dictionary) == 1:
        return labels.dictionary.to_pylist(), None
    codes = np.asarray(labels.indices)
    has_rows = np.bincount(codes, minlength=len(labels.dictionary)) > 0
    names = labels.dictionary.filter(has_rows).to_pylist()
    return names, (np.cumsum(has_rows) - 1)[codes] if len(names) > 1 else None


def _advance(proposals: Ints, of_row: Ints | None, maxima: Ints) -> Ints:
    """Raises `maxima` row by row. Gives the least of them before each row, and after the last."""
    least = np.empty(len(proposals) + 1, np.int64)
    least[0], least[1:] = maxima.min(initial=END_OF_TIME), proposals
    if of_row is None:
        np.maximum.accumulate(least, out=least)
        maxima[:] = least[-1]
    else:
        _advance_several(of_row, maxima, least[1:])
    return least


@kernel
def _advance_several(of_row: Ints, maxima: Ints, times: Ints) -> None:
    """Replaces each time by the least maximum after its row. Searches only when the slowest overtakes."""
    slowest, others = 0, BEFORE_TIME - 1
    for row in range(len(times)):
        maxima[of_row[row]] = max(maxima[of_row[row]], times[row])
        if maxima[slowest] > others:
            slowest, others = 0, END_OF_TIME
            for each in range(1, len(maxima)):
                others = min(others, max(maxima[each], maxima[slowest]))
                if maxima[each] < maxima[slowest]:
                    slowest = each
        times[row] = maxima[slowest]
