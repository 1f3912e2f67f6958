"""Reading a source and a target back, beside the running job, in order to compare them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.source import SourceContext
from rowtide.core.tables import Table

Among = Mapping[str, pa.Array]
"""By column, the values of the rows that are wanted, none of them null. Other rows may come too."""
Mark = Callable[[Mapping[str, Any]], bool]
"""Whether readers at these positions, by split, have read all that was visible when the mark was made."""


class IncomparableError(Exception):
    """Its text says why, as a clause."""


class Originals(ABC):
    """A source's tables as they are now, in the types that its readers give. Leaves no trace on a server."""

    tables: Sequence[Table]

    @abstractmethod
    def read(self, table: Table, among: Among) -> Iterator[Changes]:
        """Inserts, which need not come from one snapshot."""

    def mark(self, table: Table) -> Mark:
        """Without a log, nothing shows that a table is as it was when it was read."""
        return lambda positions: False

    @abstractmethod
    def close(self) -> None: ...


class Replica(ABC):
    """The target of one of the job's tables. Making one contacts nothing, and no method writes."""

    def __init__(self, name: str, place: Hashable, key: Sequence[str]) -> None:
        if not key:
            raise IncomparableError("its rows are not written by key")
        self.name, self.key = name, tuple(key)
        self.place = place
        """Equal for all that are written to this same table."""
        self.constants: dict[str, str] = {}
        """Columns that the sink adds, and what they hold in the rows of this one of the job's tables."""

    @abstractmethod
    def describe(self) -> Mapping[str, pa.DataType | None] | None:
        """By the job's names, the columns that the target has. None if the table does not exist.

        The type is what `read` gives, or None if the server rewrites such values in a way of its own.
        """

    @abstractmethod
    def read(self, names: Sequence[str], among: Among) -> Iterator[Changes]:
        """Described columns, from one snapshot."""

    def as_stored(self, name: str, values: pa.Array) -> pa.Array:
        """Evens out, on either side, what the target is known not to keep."""
        return values


@runtime_checkable
class HasOriginals(Protocol):
    def originals(self, context: SourceContext) -> Originals: ...


@runtime_checkable
class HasReplicas(Protocol):
    def replica(self, table: Table) -> Replica:
        """Of an accepted table. May raise `IncomparableError`."""
