"""Changes with absent values that a copy cannot simply replay."""

from __future__ import annotations

import numpy as np

from rowtide.core.collapse import Indices
from rowtide.core.events import Changes, RowKind
from rowtide.databases.writing.keys import differ


def inserts_partial_rows(changes: Changes) -> bool:
    """Then nobody downstream has an earlier row from which to take the values."""
    return any((absent & (changes.kinds == RowKind.INSERT)).any() for absent in changes.absent.values())


def partial_moves(changes: Changes) -> Indices:
    """The `+U` rows whose absent values are to be found under another key."""
    if not changes.absent:
        return np.empty(0, np.intp)
    is_partial = np.any([*changes.absent.values()], axis=0)
    afters = np.flatnonzero(is_partial & (changes.kinds == RowKind.UPDATE_AFTER))
    keys = changes.rows.select(changes.table.primary_key)
    old, new = keys.take(afters - 1), keys.take(afters)
    return afters[:0] if old.equals(new) else afters[differ(old, new)]
