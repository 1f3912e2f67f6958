"""The statement of a look-up, of which each database supplies the table of keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rowtide.databases.relations import Relation, Session

PLACE = "rowtide_place"

Keys = Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Join:
    relation: Relation
    key: Sequence[str]
    condition: str | None

    @property
    def parts(self) -> list[str]:
        """The columns that the table of keys has after `place`."""
        return [f"k{number}" for number in range(len(self.key))]

    def query(self, keys: str, equalities: Sequence[str]) -> str:
        """`equalities` compare columns of `kept` with those of `wanted`, which is the table `keys`."""
        where = f" WHERE ({self.condition}\n)" if self.condition else ""
        return (
            f"SELECT wanted.place AS {PLACE}, kept.* FROM {keys} wanted "
            f"CROSS JOIN (SELECT * FROM {self.relation.source}{where}) kept WHERE {' AND '.join(equalities)}"
        )


class JoiningSession(Session, Protocol):
    """Serves one `Join`."""

    def matches(self, join: Join, keys: Keys) -> Relation:
        """Until the next call, the rows that the keys match, each after its key's place in `keys`."""
