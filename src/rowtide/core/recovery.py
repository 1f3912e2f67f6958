"""What lets a job whose state is lost go on from the markers in its targets."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from rowtide.core.errors import StateError
from rowtide.core.markers import Marker
from rowtide.core.source import ReaderState
from rowtide.core.tables import Table

AT_REST = "at_rest"
"""In a position that is all its reader needs, with no copy under way: a digest of the tables there."""


class UnrecoverableError(StateError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The job cannot go on from its targets: {reason}.",
            "Restore its state, or run with --fresh to read the source again.",
            code="unrecoverable",
        )


@runtime_checkable
class ShowsMarkers(Protocol):
    """A sink."""

    def markers(self, ours: Marker, tables: Sequence[Table]) -> list[Marker]:
        """What the job and sink of `ours` have left in the targets of these tables, in any run."""


@runtime_checkable
class Recovers(Protocol):
    """A source."""

    def recover(self, split: str, position: Any) -> ReaderState:
        """The state of a reader that was at this position. Changes nothing on any server."""


def digest(tables: object) -> str:
    return hashlib.sha256(json.dumps(tables, sort_keys=True).encode()).hexdigest()[:16]


def require_same_tables(position: Any, today: str) -> None:
    if AT_REST not in position:
        raise UnrecoverableError(
            "at their last commit, a copy, a schema change or an XA transaction was open"
        )
    if position[AT_REST] != today:
        raise UnrecoverableError("since their last commit, the source's tables have come, gone or changed")
