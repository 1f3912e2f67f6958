"""UNNEST: a row for each item of an array, or each entry of a map."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.events import Changes, RowKind
from rowtide.core.tables import Column, Table
from rowtide.operators.streaming.rowwise import RowOperator, extended


class Unnest(RowOperator):
    """`added` are the item, or else the fields of a row or an entry, and then any number of the item.

    If `is_outer`, a row with no item is given once, with NULL.
    """

    def __init__(
        self, input: Table, collection: str, added: Sequence[Column], *, is_numbered: bool, is_outer: bool
    ) -> None:
        super().__init__(extended(input, added))
        self._collection, self._is_numbered, self._is_outer = collection, is_numbered, is_outer

    def apply(self, changes: Changes) -> Changes:
        lists = changes.rows.column(self._collection)
        if pa.types.is_map(lists.type):
            lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
        sizes = np.asarray(pc.list_value_length(lists).fill_null(0))
        counts = np.maximum(sizes, 1) if self._is_outer else sizes
        rows = np.repeat(np.arange(len(changes)), counts)
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        is_padding = sizes[rows] == 0
        items = lists.values.take(pa.array(np.asarray(lists.offsets)[rows] + places, mask=is_padding))
        added = items.flatten() if pa.types.is_struct(items.type) else [items]
        if self._is_numbered:
            added.append(pa.array((places + 1).astype(np.int32), mask=is_padding))
        kinds = np.where(changes.adds, RowKind.INSERT, RowKind.DELETE).astype(np.uint8)
        repeated = replace(changes, kinds=kinds).take(rows)  # the halves of an update are now apart
        return self.with_columns(repeated, [*repeated.rows.columns, *added])
