"""Makes one value of each group's items. `owners` gives each item's group, and never falls."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import DataError
from rowtide.formats.java_text import join
from rowtide.formats.writers.json_lines import as_json
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.operators.streaming.aggregates.picks import ranks
from rowtide.state.memory import Ints


def omits_nulls(call: Aggregate) -> bool:
    return bool(call.constants[0]) if call.constants else call.function == "JSON_ARRAYAGG"


def collected(call: Aggregate, items: pa.RecordBatch, owners: Ints, count: int) -> pa.Array:
    values, offsets = items.column(0), _offsets(owners, count)
    sizes = np.diff(offsets)
    if call.function == "JSON_OBJECTAGG":
        return _json_objects(call, items, owners, count)
    if call.function == "JSON_ARRAYAGG":
        return join("[", pc.binary_join(pa.ListArray.from_arrays(offsets, as_json(values)), ","), "]")
    if call.function == "PERCENTILE":
        return _percentiles(call.constants[0], values, owners, offsets)
    if call.function == "SINGLE_VALUE":
        if (sizes > 1).any():
            raise DataError(
                f"A subquery that stands for one value gave {sizes.max()} rows.",
                "Aggregate its rows, or narrow them to one.",
            )
        return values.take(pa.array(offsets[:-1], mask=sizes == 0))
    lists = pa.ListArray.from_arrays(offsets, values, mask=pa.array(sizes == 0))
    return lists if call.function == "ARRAY_AGG" else pc.binary_join(lists, (*call.constants, ",")[0])


def multisets(values: pa.Array, counts: Ints, owners: Ints, count: int, *, retracts: bool) -> pa.Array:
    """In order of arrival, as in Flink. With retractions that depends on batches, so they are sorted."""
    if retracts and not pa.types.is_nested(values.type):
        order = np.lexsort((ranks(values), owners))
        values, counts = values.take(order), counts[order]
    return pa.MapArray.from_arrays(_offsets(owners, count), values, pa.array(counts.astype(np.int32)))


def _percentiles(given: Any, values: pa.Array, owners: Ints, offsets: Ints) -> pa.Array:
    """Each lies on the line between the two values that are nearest to its place."""
    numbers, sizes = np.asarray(values.cast(pa.float64(), safe=False)), np.diff(offsets)
    ordered = np.append(numbers[np.lexsort((numbers, owners))], 0)  # one more, for an empty last group
    shares = np.array(given, np.float64, ndmin=1)
    places, starts = np.outer(np.maximum(sizes - 1, 0), shares), offsets[:-1, None]
    low, high = np.floor(places).astype(np.int64), np.ceil(places).astype(np.int64)
    with np.errstate(invalid="ignore"):
        between = (high - places) * ordered[starts + low] + (places - low) * ordered[starts + high]
    found = np.where(low == high, ordered[starts + low], between).ravel()
    if not isinstance(given, list):
        return pa.array(found, mask=sizes == 0)
    return pa.ListArray.from_arrays(np.arange(len(offsets)) * len(shares), found, mask=pa.array(sizes == 0))


def _json_objects(call: Aggregate, items: pa.RecordBatch, owners: Ints, count: int) -> pa.Array:
    if items.column(0).null_count:
        raise DataError("A key of JSON_OBJECTAGG is NULL.", "Filter such rows out, or use COALESCE.")
    if omits_nulls(call):
        is_given = np.asarray(items.column(1).is_valid())
        items, owners = items.filter(is_given), owners[is_given]
    places = ranks(items.column(0))
    order = np.lexsort((places, owners))
    keys, values = items.take(order).columns
    if len(repeats := np.flatnonzero((np.diff(places[order]) == 0) & (np.diff(owners) == 0))):
        raise DataError(
            f'JSON_OBJECTAGG got the key "{keys[repeats[0]]}" twice in one group.',
            "Aggregate the values of each key first.",
        )
    members = pa.ListArray.from_arrays(_offsets(owners, count), join(as_json(keys), ":", as_json(values)))
    return join("{", pc.binary_join(members, ","), "}")


def _offsets(owners: Ints, count: int) -> Ints:
    return np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
