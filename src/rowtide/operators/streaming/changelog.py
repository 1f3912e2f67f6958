"""Changelog arithmetic that operators share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask, RowKind
from rowtide.core.tables import Table
from rowtide.state.buffers import fixed_values
from rowtide.state.index import distinct
from rowtide.state.keys import same_rows
from rowtide.state.memory import Ints
from rowtide.state.table import take


def signs(changes: Changes) -> Ints:
    """1 for a row that adds, and -1 for one that retracts."""
    return 1 - 2 * (changes.kinds & 1).astype(np.int64)


def relabelled(table: Table, columns: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(list(columns), table.schema)


def removed_and_added(table: Table, removed: pa.RecordBatch, added: pa.RecordBatch) -> Changes:
    kinds = np.repeat(np.array([RowKind.DELETE, RowKind.INSERT], np.uint8), [len(removed), len(added)])
    return Changes(table, pa.concat_batches([removed, added]) if len(removed) else added, kinds)


def replacements(
    table: Table, old: pa.RecordBatch, had: Mask, new: pa.RecordBatch, has: Mask, met: Ints | None = None
) -> Changes:
    """Row i of `old` becomes row i of `new`, where `had` and `has` say which exist. Both meet `met[i]`."""
    if not had.any():
        inserts = Changes.inserts(table, new if has.all() else take(new, np.flatnonzero(has)))
        return inserts if met is None else replace(inserts, watermarks=met[has])
    both = had & has
    differs = ~_are_unchanged(old, new, both)
    places = np.flatnonzero(np.stack([had & differs, has & differs], axis=1))
    rows, is_new = places >> 1, places & 1
    kinds = np.where(both[rows], RowKind.UPDATE_BEFORE + is_new, RowKind.DELETE * (1 - is_new))
    values = pa.concat_batches([old, new]).take(rows + is_new * len(old))
    return Changes(table, values, kinds.astype(np.uint8), watermarks=None if met is None else met[rows])


def one_by_one(table: Table, held: pa.RecordBatch, is_held: Mask, changes: Changes, of_row: Ints) -> Changes:
    """Each change replaces the one before it under its key. The first of key i replaces row i of `held`."""
    order, before = np.argsort(of_row, kind="stable"), of_row.astype(np.int64)
    follows = of_row[order[1:]] == of_row[order[:-1]]
    before[order[1:][follows]] = len(held) + order[:-1][follows]
    new = changes.rows
    old, had = pa.concat_batches([held, new]).take(before), np.concatenate([is_held, changes.adds])[before]
    return replacements(table, old, had, new, changes.adds, changes.watermarks)


def _are_unchanged(old: pa.RecordBatch, new: pa.RecordBatch, among: Mask) -> Mask:
    """Integers and times are compared first, where they lie, which mostly leaves few rows to encode."""
    same = among.copy()
    for ours, theirs in zip(old.columns, new.columns, strict=True):
        if (pa.types.is_integer(ours.type) or pa.types.is_timestamp(ours.type)) and not theirs.null_count:
            same &= fixed_values(ours) == fixed_values(theirs)
    if len(rows := np.flatnonzero(same)) > len(same) // 2:
        return same & same_rows(old, new)
    if len(rows):
        same[rows] = same_rows(take(old, rows), take(new, rows))
    return same


def paired(changes: Changes, key: Sequence[str]) -> Changes:
    """Puts a net changelog, whose rows are unique by `key`, in the order that keyed sinks expect."""
    if changes.adds.all():
        return changes
    keys = distinct(changes.rows.select(list(key)))
    old, new = np.full((2, len(keys.slots)), -1)
    for places, rows in ((old, np.flatnonzero(~changes.adds)), (new, np.flatnonzero(changes.adds))):
        places[keys.of_row[rows]] = rows
    before, after = (changes.rows.take(np.maximum(places, 0)) for places in (old, new))
    return replacements(changes.table, before, old >= 0, after, new >= 0)
