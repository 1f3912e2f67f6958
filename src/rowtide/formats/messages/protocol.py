"""What connectors and message formats know of each other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowtide.core.events import Changes, Mask
from rowtide.core.tables import Table

if TYPE_CHECKING:
    from rowtide.formats.messages.options import FormatOptions

Indices = NDArray[np.int64]


class BadMessage(NamedTuple):
    """A message that gives no rows. The connector knows where it came from, and reports or skips it."""

    message: int
    reason: str
    """A whole sentence."""
    fix: str = ""


@dataclass(frozen=True, eq=False)
class Decoded:
    rows: pa.RecordBatch
    """With the table's schema, in the order of their messages."""
    kinds: NDArray[np.uint8]
    messages: Indices
    """For each row, the index of its message. A message may give no row, or several."""
    bad: Sequence[BadMessage] = ()
    """In the order of the messages."""
    metadata: Mapping[str, pa.Array] = field(default_factory=dict)
    """What the decoder was asked for, with a value for each row."""
    absent: Mapping[str, Mask] = field(default_factory=dict)
    event_times: NDArray[np.int64] | None = None

    @classmethod
    def inserts(cls, rows: pa.RecordBatch, messages: Indices, bad: Sequence[BadMessage] = ()) -> Decoded:
        return cls(rows, np.zeros(len(messages), np.uint8), messages, bad)

    def changes(self, table: Table) -> Changes:
        return Changes(table, self.rows, self.kinds, self.absent, self.event_times, metadata=self.metadata)


@dataclass(frozen=True, eq=False)
class Encoded:
    payloads: pa.Array
    """Binary. Null is a tombstone."""
    rows: Indices
    """For each payload, the index of its row: the new one, where a payload holds both halves of an update."""

    @classmethod
    def one_each(cls, payloads: pa.Array) -> Encoded:
        return cls(payloads.cast(pa.binary()), np.arange(len(payloads), dtype=np.int64))


class Role(NamedTuple):
    """What an encoder's payloads are. Schema registries name their subjects after it."""

    topic: str = ""
    is_key: bool = False


class Decoder(ABC):
    """Making one raises `JobError` if the format cannot give the table, and opens no connection."""

    metadata_types: ClassVar[Mapping[str, pa.DataType]] = {}
    """The metadata that may be asked for, by Flink's names."""

    def __init__(self, table: Table, options: FormatOptions, metadata: Sequence[str] = ()) -> None:
        self.table, self.options, self.metadata = table, options, metadata

    @abstractmethod
    def decode(self, payloads: pa.Array) -> Decoded:
        """`payloads` is binary. A null one is a tombstone, which gives no row and is not bad."""

    def verify(self, role: Role) -> None:  # noqa: B027
        """Raises if a schema registry shows that the table cannot be read. Changes nothing there."""

    def close(self) -> None:  # noqa: B027
        """Frees connections, if the format has any."""


class Encoder(ABC):
    """Writes one table. Making one raises `JobError` if the format cannot hold it, and opens no connection.

    A format that is no changelog writes one payload for each row, whatever its kind.
    """

    def __init__(self, table: Table, options: FormatOptions, role: Role) -> None:
        self.table, self.options, self.role = table, options, role

    @abstractmethod
    def encode(self, changes: Changes) -> Encoded:
        """Raises `DataError` for a value that the format cannot hold."""

    def verify(self) -> None:  # noqa: B027
        """Raises if a schema registry would refuse the table. Changes nothing there."""

    def alter(self, table: Table) -> None:
        """From here on, rows have the columns of `table`."""
        self.table = table

    def close(self) -> None:  # noqa: B027
        """Frees connections, if the format has any."""
