"""What operators that remember rows have in common with the runtime: time, and their part of a checkpoint."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

KEYED_STATE_VERSION = 1
"""Covers the layout of each operator's tables, the hash of keys and the number of key groups."""

# Both leave room to add any interval without overflow.
BEFORE_TIME = -(1 << 62)
"""The watermark before any row has moved it."""
END_OF_TIME = 1 << 62
"""The watermark once the input has ended."""


@dataclass(frozen=True)
class Tick:
    """The time at the end of a step. All times are milliseconds since 1970."""

    watermark: int
    """The least of the inputs that are not idle. It never falls."""
    now: int
    partitions: Collection[str] | None = None
    """Straight below a source: the names of what is being read side by side, once every reader knows."""


@dataclass(frozen=True)
class SavedInstance:
    groups: tuple[int, int]
    """The range of key groups that it owned."""
    tables: Mapping[str, Sequence[Sequence[str]]]
    """By table, the files of each run of changes."""
    values: Mapping[str, Any]


@dataclass(frozen=True)
class SavedOperator:
    meaning: Mapping[str, str]
    """What the state is the state of. A job that differs in this cannot use it."""
    columns: Mapping[str, str]
    """The types of the columns that it holds."""
    declared: Sequence[str] = ()
    """The columns of the tables that its query read. Any other was NULL in every row so far."""
    watermarks: tuple[int, int] = (BEFORE_TIME, BEFORE_TIME)
    """Of its input and its output."""
    instances: Sequence[SavedInstance] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    """`late`: the rows that it has dropped. `rows`: those that it holds."""

    @property
    def files(self) -> list[str]:
        runs = (run for each in self.instances for table in each.tables.values() for run in table)
        return [name for run in runs for name in run]
