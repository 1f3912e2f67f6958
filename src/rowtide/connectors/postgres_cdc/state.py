"""What the reader keeps in a checkpoint."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rowtide.connectors.postgres_cdc.definitions import Definition
from rowtide.core import recovery
from rowtide.core.errors import StateError
from rowtide.core.events import CopyReason
from rowtide.core.source import ReaderState
from rowtide.databases.postgres.replication.messages import format_lsn, parse_lsn

FORMAT_VERSION = 1


@dataclass
class Tracked:
    """A table that the sinks have heard of, as of the reader's position."""

    definition: Definition
    settled_numbers: dict[str, int]
    """Its columns when they last came from the catalog, and not from the log."""
    is_present: bool = True
    owed: CopyReason | None = None
    """A copy that has yet to begin. Until it does, the table's rows are dropped."""
    is_outrun: bool = False
    """Whether that copy must come from one snapshot, though the table has a key to make chunks by."""
    writers: list[str] | None = None
    """Transactions that must end before that copy, as the log may lack their rows. None until looked up."""
    truncated: list[int] = field(default_factory=list)
    """The members whose TRUNCATE the log has shown, which explains their new files."""
    copied_at: tuple[str, int] | None = None
    """The snapshot of a copy in one piece, and a place in the log after all that it saw."""
    inherited_ids: dict[str, int] = field(default_factory=dict)
    """By `attnum`, the ids that columns took over from an earlier table of this name."""
    id_offset: int = 0

    @classmethod
    def new(cls, definition: Definition, owed: CopyReason | None) -> Tracked:
        return cls(definition, definition.numbers, owed=owed)

    def column_id(self, number: int) -> int:
        return self.inherited_ids.get(str(number), number + self.id_offset)


def encode_tables(tables: Iterable[Tracked]) -> bytes:
    stored = [vars(each) | {"definition": each.definition.to_json()} for each in tables]
    return json.dumps(stored, separators=(",", ":")).encode()


def decode_tables(data: bytes) -> list[Tracked]:
    def decode(stored: dict[str, Any]) -> Tracked:
        definition, owed = Definition.from_json(stored["definition"]), stored["owed"]
        stored.update(definition=definition, owed=owed and CopyReason(owed))
        return Tracked(**stored)

    return list(map(decode, json.loads(data)))


def digest_of(definitions: Iterable[Definition]) -> str:
    return recovery.digest({str(each.name): each.to_json() for each in definitions})


def require_readable(position: Mapping[str, Any]) -> None:
    if position["version"] > FORMAT_VERSION:
        raise StateError("The position of Postgres-CDC was stored by a newer release.", "Upgrade Rowtide.")


@dataclass(frozen=True)
class State:
    slot: str
    publication: str | None
    lsn: int
    tables: bytes
    """`Tracked` tables, encoded. They are many and seldom change, so the bytes are kept."""
    replayed: Sequence[int] = ()
    """The tables that a start in the past reads with no copy, until the log reaches the present."""
    unseen: Sequence[Sequence[int]] = ()
    copies: Mapping[str, Any] = field(default_factory=dict)
    digest: str | None = None
    """Of the tables' definitions, unless something is still to be done about one of them."""

    def encode(self) -> ReaderState:
        position = {
            "version": FORMAT_VERSION,
            "slot": self.slot,
            "publication": self.publication,
            "lsn": format_lsn(self.lsn),
        }
        if self.digest and not (self.copies or self.replayed):
            position[recovery.AT_REST] = self.digest
        parts = {"replayed": self.replayed, "unseen": self.unseen, "copies": self.copies}
        attachments = {name: json.dumps(part).encode() for name, part in parts.items() if part}
        return ReaderState(position, {"tables": self.tables, **attachments})

    @classmethod
    def decode(cls, state: ReaderState) -> State:
        position, attachments = state.position, dict(state.attachments)
        require_readable(position)
        tables = attachments.pop("tables")
        parts = {name: json.loads(part) for name, part in attachments.items()}
        parts["digest"] = position.get(recovery.AT_REST)
        return cls(position["slot"], position["publication"], parse_lsn(position["lsn"]), tables, **parts)
