"""ORDER BY within partitions, and the table that a ranking gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import JobError
from rowtide.core.tables import Column, Contents, Table
from rowtide.formats.type_names import type_name
from rowtide.operators.streaming.windows.arrivals import ORDER
from rowtide.state.memory import Ints


@dataclass(frozen=True)
class SortKey:
    column: str
    descending: bool = False
    nulls_first: bool = True


class Ordering:
    """A total order of rows that have an `ORDER`: ties go to the earlier arrival, unless `later_wins`."""

    def __init__(self, input: Table, keys: Sequence[SortKey], *, later_wins: bool = False) -> None:
        for key in keys:
            if pa.types.is_nested(kind := input.column(key.column).type):
                message = f"Rows cannot be ordered by a value of type {type_name(kind)}."
                raise JobError(message, "Order them by its fields or elements.", code="bad-sql")
        self._keys = (*keys, SortKey(ORDER, descending=later_wins))
        self.columns = list(dict.fromkeys(key.column for key in self._keys))
        """Those that `sort` reads. The last is `ORDER`."""

    def sort(self, partitions: Ints, rows: pa.RecordBatch) -> Ints:
        """The rows' positions, by the number of their partition and then in order. NaN is the greatest."""
        parts = [(pa.array(partitions), False)]
        for key in self._keys:
            values = rows.column(key.column)
            if values.null_count:
                parts.append((values.is_null(), key.nulls_first))
            if pa.types.is_floating(values.type) and (is_nan := pc.is_nan(values)).true_count:
                parts.append((is_nan, key.descending))
            if values.null_count < len(values):
                parts.append((values, key.descending))
        names = [str(number) for number in range(len(parts))]
        directions = ["descending" if descending else "ascending" for _, descending in parts]
        sortable = pa.record_batch([values for values, _ in parts], names)
        return np.asarray(pc.sort_indices(sortable, list(zip(names, directions, strict=True)))).view(np.int64)


def ranked_table(
    input: Table, partition: Sequence[str], rank: str | None, contents: Contents, *, is_single: bool
) -> Table:
    """For ROW_NUMBER. `is_single` says that each partition gives at most one row."""
    columns, key = input.columns, input.primary_key
    if rank is not None:
        columns, key = (*columns, Column(input.next_column_id, rank, pa.int64(), False)), (*partition, rank)
    return Table(input.id, columns, tuple(partition) if is_single and partition else key, contents=contents)


def require_inserts(input: Table, what: str) -> None:
    if input.contents is Contents.CHANGELOG:
        fix = "Apply it to a table or a query that only inserts."
        raise JobError(f"{what} cannot take updates or deletes.", fix, code="bad-sql")
