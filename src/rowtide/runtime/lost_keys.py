"""Keeps an update that leaves values out from being completed with those of an outdated row."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import Family, family, plain
from rowtide.core.errors import BadRowError
from rowtide.core.events import Changes, RowKind


class LostKeys:
    """The keys of one table whose newest row was set aside in this epoch.

    A sink merges an epoch's changes by key, and would fill the gaps from the version that it still holds.
    In later epochs that version is deleted, and the sink finds for itself that it has none.
    """

    def __init__(self) -> None:
        self._keys: set[tuple[bytes, ...]] = set()

    def add(self, changes: Changes, row: int) -> None:
        if changes.table.partial_rows and changes.table.primary_key and changes.adds[row]:
            self._keys.add(_key(_texts(changes.take(np.array([row]))), 0))

    def guard(self, attempt: Callable[[Changes], object], changes: Changes) -> None:
        remaining = self._after(changes) if self._keys else self._keys
        attempt(changes)
        self._keys = remaining

    def _after(self, changes: Changes) -> set[tuple[bytes, ...]]:
        keys, texts, rows = set(self._keys), _texts(changes), np.arange(len(changes))
        follows_old_row = np.roll(changes.kinds == RowKind.UPDATE_BEFORE, 1) & (rows > 0)
        earlier = rows - follows_old_row
        may_be_lost = np.asarray(pc.is_in(texts[0], pa.array([key[0] for key in keys], texts[0].type)))
        for row in np.flatnonzero(changes.adds & (may_be_lost | may_be_lost[earlier])).tolist():
            absent = [name for name, mask in changes.absent.items() if mask[row]]
            if absent and _key(texts, earlier[row]) in keys:
                raise BadRowError(
                    f'{changes.describe_row(row)}: an update left out "{absent[0]}", and the row to take '
                    "that from was set aside.",
                    changes.table.partial_rows or "",
                    code="absent-value",
                )
            keys.discard(_key(texts, row))
        return keys


def _texts(changes: Changes) -> list[pa.Array]:
    """The key's columns in a form that outlives a change of their types."""
    columns = map(changes.rows.column, changes.table.primary_key)
    return [
        each.cast(pa.binary())
        if family(each.type) is Family.BYTES
        else each.cast(pa.string()).cast(pa.binary())
        for each in map(plain, columns)
    ]


def _key(texts: list[pa.Array], row: int) -> tuple[bytes, ...]:
    return tuple(column[row].as_py() for column in texts)
