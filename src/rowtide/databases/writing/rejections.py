"""Finds the row that a server has rejected. Not all have savepoints, so each try is a new transaction."""

from collections.abc import Callable, Hashable
from itertools import pairwise

import numpy as np

from rowtide.core.errors import DataError
from rowtide.core.events import Changes, RowKind
from rowtide.databases.writing.targets import RejectedError

_PARTS = 32


class NarrowedError(Exception):
    """The commit is to be tried again, and will then write the rejected rows in smaller parts."""


class Search:
    """Remembers, from one try at a commit to the next, where batches are to be cut."""

    def __init__(self) -> None:
        self._cuts: dict[Hashable, set[int]] = {}

    def apply(self, batch: Hashable, changes: Changes, write: Callable[[Changes], None]) -> None:
        cuts = self._cuts.setdefault(batch, {0, len(changes)})
        for start, end in pairwise(sorted(cuts)):
            try:
                write(changes if end - start == len(changes) else changes.take(np.arange(start, end)))
            except RejectedError as error:
                if not (finer := _cuts_between(changes, start, end)):
                    raise _blamed(changes.describe_row(end - 1), error) from None
                cuts |= finer
                raise NarrowedError from None


def _cuts_between(changes: Changes, start: int, end: int) -> set[int]:
    """The two halves of an update stay together."""
    places = np.arange(start + 1, end)
    places = places[changes.kinds[places - 1] != RowKind.UPDATE_BEFORE]
    return set(places[:: len(places) // _PARTS + 1].tolist())


def _blamed(row: str, error: RejectedError) -> DataError:
    column = f' for its value of "{error.column}"' if error.column else ""
    return DataError(
        f"{row}: the target rejects the row{column}: {error.message.rstrip('.')}.",
        error.fix or "Alter the target table so that it takes the row, and run the job again.",
        code=error.code,
    )
