"""LAG, ROW_NUMBER, RANK and DENSE_RANK, which look at a row's place in its partition and not at its frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.core.tables import Table
from rowtide.operators.streaming.aggregates.accumulator import number, running_totals
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.state.buffers import items_of, spread
from rowtide.state.memory import Ints
from rowtide.state.table import StateTable


@dataclass(frozen=True)
class Line:
    """A step's new rows, by partition and then in order."""

    partitions: Ints
    """Their slots."""
    of_row: Ints
    rows: pa.RecordBatch
    first_peers: Ints
    """For each row, the first that has its partition and time."""
    current: Ints
    """For each row, the last of its frame."""


class Rank:
    def __init__(self, call: Aggregate) -> None:
        self._function, self.field = call.function, number(f"{call.name}$rank")

    def advance(self, table: StateTable, line: Line) -> pa.Array:
        places = np.arange(len(line.of_row))
        steps = line.first_peers == places if self._function == "DENSE_RANK" else np.ones_like(places)
        ranks = running_totals(line.partitions[line.of_row], steps, table.numbers(self.field.name))
        return pa.array(ranks[line.first_peers] if self._function == "RANK" else ranks)


class Lag:
    """Keeps a list of each partition's last values. Under RANGE, rows of one time all count from the last."""

    def __init__(self, input: Table, call: Aggregate) -> None:
        [self._column] = call.arguments
        kind = input.column(self._column).type
        self._offset: int = call.constants[0] if call.constants else 1
        self._default = _as_array(call.constants[1] if len(call.constants) > 1 else None, kind)
        self.field = pa.field(f"{call.name}$last", pa.list_(kind))

    def advance(self, table: StateTable, line: Line) -> pa.Array:
        held, held_sizes = items_of(table.read(line.partitions, [self.field.name]).column(0))
        owners = np.append(np.repeat(np.arange(len(held_sizes)), held_sizes), line.of_row)
        order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(held_sizes))
        values = pa.concat_arrays([held, line.rows.column(self._column), self._default])
        ends, kept = np.cumsum(sizes), np.minimum(sizes, self._offset)
        last = pa.ListArray.from_arrays(
            np.append(0, np.cumsum(kept)), values.take(order[spread(ends - kept, kept)])
        )
        table.write(line.partitions, pa.record_batch({self.field.name: last}))
        places = line.current + np.cumsum(held_sizes)[line.of_row] - self._offset
        exists = places >= (ends - sizes)[line.of_row]
        return values.take(np.where(exists, order[places * exists], len(values) - 1))


def position_for(input: Table, call: Aggregate) -> Rank | Lag:
    return Lag(input, call) if call.function == "LAG" else Rank(call)


def _as_array(default: Any, kind: pa.DataType) -> pa.Array:
    try:
        return pa.nulls(1, kind) if default is None else pa.repeat(default, 1).cast(kind)
    except pa.ArrowException:
        raise JobError(
            f"The default of LAG, {default}, is not a value of type {kind}.", "CAST it, or the argument."
        ) from None
