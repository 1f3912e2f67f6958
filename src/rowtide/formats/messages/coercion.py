"""Where Flink reads a JSON value otherwise than the exact rules do."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.formats.json_batches import JsonValues, Misfits
from rowtide.formats.json_values import MisfitError, converter
from rowtide.formats.messages.options import TimestampStandard

_BEFORE_TIME = len('"2024-01-01')


def coerced(
    values: JsonValues, column: pa.Array, misfits: Misfits, standard: TimestampStandard | None
) -> tuple[pa.Array, Misfits]:
    """Takes what `to_column` gave. With a `standard`, a timestamp in the other one is a misfit."""
    if misfits:
        column, misfits = _second_try(values, column, misfits)
    if standard and pa.types.is_timestamp(column.type) and column.null_count < len(column):
        other = "T" if standard is TimestampStandard.SQL else " "
        marks = values.data[np.minimum(values.starts + _BEFORE_TIME, len(values.data) - 1)]
        if (is_other := (marks == ord(other)) & np.asarray(column.is_valid())).any():
            reason = f"timestamp-format.standard is {standard}"
            rows = np.flatnonzero(is_other).tolist()
            misfits = misfits | {row: MisfitError(values.value(row), column.type, reason) for row in rows}
            column = pc.if_else(is_other, None, column)
    return column, misfits


def _second_try(values: JsonValues, column: pa.Array, misfits: Misfits) -> tuple[pa.Array, Misfits]:
    convert, mended = converter(column.type, coerces=True), {}
    for row in misfits:
        with suppress(MisfitError, RecursionError):
            mended[row] = convert(values.value(row))
    places = np.arange(len(column))
    places[list(mended)] = len(column) + np.arange(len(mended))
    column = pa.concat_arrays([column, pa.array(list(mended.values()), column.type)]).take(places)
    return column, {row: error for row, error in misfits.items() if row not in mended}
