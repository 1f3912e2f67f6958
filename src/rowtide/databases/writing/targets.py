"""Tables as a target's catalog shows them, and the ways in which a target refuses a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from rowtide.core.errors import DataError


class Name(NamedTuple):
    schema: str | None
    """None is the connection's default. MySQL's databases are schemas here."""
    table: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table


@dataclass(frozen=True)
class TargetColumn:
    name: str
    declared: str
    """Its type in the target's words: enough to create a column that holds and compares the same."""
    type: pa.DataType | None = None
    """Values are converted to this, exactly, before they are encoded. None leaves them as they come."""
    nullable: bool = True
    has_default: bool = False
    """Whether an insert may leave it out, even if it is not nullable."""
    length: int | None = None
    """As in `Column`. A longer text, or a time with more digits, is refused before the server can cut it."""


@dataclass(frozen=True)
class TargetTable:
    name: Name
    columns: tuple[TargetColumn, ...]
    unique_keys: tuple[tuple[str, ...], ...] = ()
    """Those that an upsert can name, the primary key among them."""
    key_name: str | None = None
    """The name of the primary key's constraint, if it has one."""
    blocks_writers: bool = False
    """Whether connections that write different rows of it may block each other."""


class MisfitError(ValueError):
    """A value that its column cannot hold exactly. The writer adds table, key and column."""

    def __init__(self, row: int, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.row, self.fix = row, fix


class RejectedError(DataError):
    """The server refused a statement for a value or a constraint. The writer then looks for the row."""

    default_code = "rejected-row"

    def __init__(self, reason: str, column: str | None = None) -> None:
        super().__init__(reason)
        self.column = column
