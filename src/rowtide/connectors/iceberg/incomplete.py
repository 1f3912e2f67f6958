"""Rows with absent values wait in the spool, and are completed at commit from their earlier versions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.iceberg.draft import Draft
from rowtide.connectors.iceberg.index import KeyIndex
from rowtide.connectors.iceberg.keys import MISSING, Integers
from rowtide.connectors.iceberg.layout import Layout
from rowtide.connectors.iceberg.receipts import Chunk
from rowtide.core.bad_rows import Rejections
from rowtide.core.errors import BadRowError
from rowtide.core.events import Changes, CopyReason, Mask, RowKind


def pack(changes: Changes, earlier_keys: pa.RecordBatch) -> pa.Table:
    parts = {
        "row": changes.rows,
        "absent": pa.record_batch(dict(changes.absent)),
        "earlier_key": earlier_keys,
    }
    return pa.table({name: part.to_struct_array() for name, part in parts.items()})


def complete(
    packed: pa.Table,
    layout: Layout,
    draft: Draft,
    index: KeyIndex,
    chunk: Chunk,
    rejections: Rejections | None,
) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """The whole rows, and the keys of those that are set aside or that an open copy has yet to bring."""
    rows, absent, earlier_keys = (
        pa.RecordBatch.from_struct_array(packed[name].combine_chunks())
        for name in ("row", "absent", "earlier_key")
    )
    rows, names = layout.convert(rows), absent.schema.names
    places = index.find(layout.convert(earlier_keys))
    orphans = places == MISSING
    left_out = orphans & (chunk.open_copy is CopyReason.RESYNC)
    if chunk.open_copy not in (CopyReason.RESYNC, CopyReason.BACKFILL):
        kinds = np.full(len(rows), RowKind.UPDATE_AFTER, np.uint8)
        updates = Changes(layout.source, rows, kinds, {name: np.asarray(absent[name]) for name in names})
        left_out = _set_aside(updates, orphans, layout, chunk.incomplete or "", rejections)
    if not orphans.all():
        earlier, donors = _earlier_values(places, names, layout, draft, index)
        for name, values in zip(names, earlier.columns, strict=True):
            # The earlier values follow the rows' own, and one `take` picks from both.
            choice = np.where(np.asarray(absent[name]) & ~orphans, len(rows) + donors, np.arange(len(rows)))
            filled = pc.take(pa.concat_arrays([rows[name], values]), choice)
            rows = rows.set_column(rows.schema.get_field_index(name), name, filled)
    whole = rows.filter(~left_out)
    layout.check_nulls(Changes.inserts(layout.source, whole), names)
    return whole, rows.select(layout.key).filter(left_out)


def _set_aside(
    updates: Changes, orphans: Mask, layout: Layout, batch: str, rejections: Rejections | None
) -> Mask:
    """Raises unless the job may. An earlier try at the commit may have set some aside already."""
    earlier = np.zeros(len(updates), bool)
    earlier[list(rejections.rows_of(batch) if rejections else ())] = True
    for row in np.flatnonzero(orphans & ~earlier).tolist():
        fault = layout.bad_value(
            updates.rows,
            row,
            next(name for name, mask in updates.absent.items() if mask[row]),
            "was not sent by the source, and the table has no earlier version of the row to take it from",
            f"Run with --fresh to copy the table again. {layout.source.partial_rows or ''}".strip(),
        )
        if not rejections:
            raise fault
        rejections.add(batch, updates, row, BadRowError(fault.message, fault.fix))
    if rejections:
        rejections.store()
    return orphans | earlier


def _earlier_values(
    places: Integers, names: Sequence[str], layout: Layout, draft: Draft, index: KeyIndex
) -> tuple[pa.RecordBatch, Integers]:
    """The rows at `places`, and for each place its index among them."""
    parts, donors, count = [], np.zeros(len(places), np.int64), 0
    for path, positions, indices in index.by_file(places):
        file = draft.files[path]
        wanted = np.zeros(file.rows, bool)
        wanted[positions] = True
        parts += [rows for _, rows in draft.reader.batches(file, layout.fields_of(names), wanted)]
        distinct, ranks = np.unique(positions, return_inverse=True)
        donors[indices] = count + ranks
        count += len(distinct)
    return pa.concat_batches(parts), donors
