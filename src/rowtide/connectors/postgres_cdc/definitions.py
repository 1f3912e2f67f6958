"""A captured table at one moment. Columns are known by their `attnum`, which outlives renames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rowtide.core.tables import TableId
from rowtide.databases.relations import double_quoted

UNSETTLED = 0
"""The stamp of a definition that was pieced together from the log."""
UNKNOWN_FILE = -1


def quoted(table: TableId) -> str:
    return f"{double_quoted(table.schema or '')}.{double_quoted(table.name)}"


class Attribute(NamedTuple):
    number: int
    name: str
    type_oid: int
    modifier: int
    is_required: bool = False
    fills_old_rows: bool = False
    """Whether rows older than the column show a default that was never written to them."""
    comment: str | None = None
    base_oid: int = 0
    """With `base_modifier`, the type that it is read as."""
    base_modifier: int = -1


class Member(NamedTuple):
    """The table itself, or one of its partitions."""

    schema: str
    name: str
    identity: str
    file: int
    """0 if it only has partitions, and no rows of its own."""
    membership: int
    """Differs whenever it has been out of the publication."""
    is_followed: bool
    was_born_attached: bool
    attachment: int
    """Differs whenever it has been detached from its parent."""


@dataclass(frozen=True)
class Definition:
    oid: int
    name: TableId
    attributes: tuple[Attribute, ...]
    generated: Mapping[str, int]
    """The numbers of the generated columns, which are left out."""
    last_number: int
    key: tuple[int, ...]
    unique_keys: tuple[tuple[int, ...], ...]
    partial_rows: str | None
    comment: str | None
    family: Mapping[int, Member]
    stamp: int
    """Changes with any DDL on the family."""
    columns_stamp: int
    publication_stamp: int

    @property
    def is_partitioned(self) -> bool:
        return not self.family[self.oid].file

    @property
    def leaves(self) -> dict[int, Member]:
        """Where the rows are."""
        return {oid: each for oid, each in self.family.items() if each.file and each.is_followed}

    @property
    def by_number(self) -> dict[int, Attribute]:
        return {each.number: each for each in self.attributes}

    @property
    def numbers(self) -> dict[str, int]:
        return {each.name: each.number for each in self.attributes}

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"name": [*vars(self.name).values()], "family": [*self.family.items()]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Definition:
        restored: dict[str, Any] = {
            "name": TableId(*stored["name"]),
            "attributes": tuple(Attribute(*each) for each in stored["attributes"]),
            "key": tuple(stored["key"]),
            "unique_keys": tuple(map(tuple, stored["unique_keys"])),
            "family": {oid: Member(*each) for oid, each in stored["family"]},
        }
        return cls(**stored | restored)
