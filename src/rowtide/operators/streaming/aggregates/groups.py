"""The state of all of an operator's aggregate calls, by group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rowtide.core.events import Mask
from rowtide.core.tables import Table
from rowtide.operators.streaming.aggregates.accumulator import Accumulator, Home, Ranged, Rows, number
from rowtide.operators.streaming.aggregates.calls import SPREADS, Aggregate, result_columns
from rowtide.operators.streaming.aggregates.distinct import Distinct
from rowtide.operators.streaming.aggregates.extremes import Extreme
from rowtide.operators.streaming.aggregates.lists import Collect, FirstOrLast, Listed
from rowtide.operators.streaming.aggregates.picks import Pick
from rowtide.operators.streaming.aggregates.spreads import Spread
from rowtide.operators.streaming.aggregates.sums import Count, DecimalSum, Sum
from rowtide.state.buffers import fixed_values
from rowtide.state.index import Located
from rowtide.state.keyed import State
from rowtide.state.memory import Ints
from rowtide.state.table import batch

_SIZE = "$size"


class Groups:
    """Each group's row has its key, its number of rows, a timer, `fields`, and what accumulators ask for."""

    def __init__(
        self,
        state: State,
        key: pa.Schema,
        accumulators: Sequence[Accumulator],
        fields: Sequence[pa.Field] = (),
    ) -> None:
        self.accumulators = accumulators
        theirs = [field for each in accumulators for field in each.fields]
        schema = pa.schema([*key, number(_SIZE), *fields, *theirs])
        self.table = state.table("groups", schema, key=key.names, timed=True)
        self.home = Home(state, self.table, key)
        for accumulator in accumulators:
            accumulator.open(self.home)

    @property
    def sizes(self) -> Ints:
        """By slot."""
        return self.table.numbers(_SIZE)

    def add(self, located: Located, rows: pa.RecordBatch, signs: Ints | None) -> None:
        self.table.touch(located.slots)
        self.sizes[located.slots] += np.bincount(located.of_row, signs, len(located.slots)).astype(np.int64)
        for accumulator in self.accumulators:
            values, counts = arguments_of(accumulator, rows)
            given = Rows(located.slots, located.of_row, values, signs)
            accumulator.add(given if counts.all() else given.take(np.flatnonzero(counts)))

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        self.table.touch(groups)
        np.add.at(self.sizes, groups[of_source], self.sizes[sources])
        for accumulator in self.accumulators:
            accumulator.merge(sources, groups, of_source)

    def results(self, slots: Ints) -> pa.RecordBatch:
        return batch({each.call.name: each.result(slots) for each in self.accumulators}, len(slots))

    def remove(self, slots: Ints) -> None:
        if not len(slots):
            return
        if side_tables := [table for each in self.accumulators for table in each.side_tables]:
            keys = self.home.keys(slots)
            for table in side_tables:
                table.remove(table.members(keys)[1])
        self.table.remove(slots)


def accumulator_for(input: Table, call: Aggregate, *, retracts: bool, slides: bool = False) -> Accumulator:
    """One that `slides` along a frame of OVER must keep the repeats of values that it lists."""
    [result] = result_columns(input, [call])
    function = call.function
    chosen: type[Accumulator] = Listed
    if function == "COUNT":
        chosen = Count
    elif function in ("SUM", "SUM0", "AVG"):
        chosen = DecimalSum if pa.types.is_decimal(result.type) else Sum
    elif function in SPREADS:
        chosen = Spread
    elif function in ("MIN", "MAX"):
        chosen = Extreme if retracts else Pick
    elif function in ("FIRST_VALUE", "LAST_VALUE"):
        chosen = FirstOrLast if retracts else Pick
    elif function == "COLLECT":
        chosen = Collect
    accumulator = chosen(call, argument_schema(input, call), result.type, retracts)
    repeats_matter = function not in ("MIN", "MAX") and not (slides and isinstance(accumulator, Ranged))
    return Distinct(accumulator) if call.distinct and repeats_matter else accumulator


def argument_schema(input: Table, call: Aggregate) -> pa.Schema:
    """Under names that no column of a key has."""
    return pa.schema([(f"$argument{n}", input.column(name).type) for n, name in enumerate(call.arguments)])


def arguments_of(accumulator: Accumulator, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, Mask]:
    """The values, and which rows count."""
    call = accumulator.call
    columns = [rows.column(name) for name in call.arguments]
    counts = np.ones(len(rows), bool) if call.filter is None else fixed_values(rows.column(call.filter))
    for column in columns:
        if accumulator.skips_nulls and column.null_count:
            counts = counts & np.asarray(column.is_valid())
    return batch(dict(zip(accumulator.arguments.names, columns, strict=True)), len(rows)), counts
