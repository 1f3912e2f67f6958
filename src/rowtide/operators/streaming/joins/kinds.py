"""What a join asks for, and the table that it gives."""

from dataclasses import dataclass, replace
from enum import StrEnum

from rowtide.core.errors import JobError
from rowtide.core.tables import Contents, Table
from rowtide.expressions.expr import Expr

LEFT, RIGHT = SIDES = (0, 1)


class JoinKind(StrEnum):
    INNER = "INNER"
    LEFT = "LEFT"
    RIGHT = "RIGHT"
    FULL = "FULL"
    SEMI = "SEMI"
    ANTI = "ANTI"

    @property
    def gives_pairs(self) -> bool:
        return self not in (JoinKind.SEMI, JoinKind.ANTI)

    def gives_unmatched(self, side: int) -> bool:
        if side == LEFT:
            return self in (JoinKind.LEFT, JoinKind.FULL, JoinKind.ANTI)
        return self in (JoinKind.RIGHT, JoinKind.FULL)

    def gives_alone(self, side: int) -> bool:
        """Whether rows of this side may be in the answer without a row of the other."""
        return self.gives_unmatched(side) or (self is JoinKind.SEMI and side == LEFT)


@dataclass(frozen=True)
class JoinSpec:
    kind: JoinKind
    left_key: tuple[str, ...]
    right_key: tuple[str, ...]
    """Pair by pair of the same types as `left_key`. Both may be empty."""
    condition: Expr | None = None
    """The rest of ON, over the columns of both sides."""
    null_safe: tuple[bool, ...] = ()
    """For each pair of keys, whether NULL equals NULL."""

    @property
    def keys(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.left_key, self.right_key


def joined_table(left: Table, right: Table, spec: JoinSpec, contents: Contents) -> Table:
    """The left columns, and then the right ones if the join gives pairs."""
    columns = list(left.columns)
    if spec.kind.gives_pairs:
        if spec.kind.gives_unmatched(RIGHT):
            columns = [replace(each, nullable=True) for each in columns]
        is_padded = spec.kind.gives_unmatched(LEFT)
        columns += [
            replace(each, id=left.next_column_id + n, nullable=each.nullable or is_padded)
            for n, each in enumerate(right.columns)
        ]
    return Table(left.id, tuple(columns), _unique_key(left, right, spec), contents=contents)


def require_inserts(name: str, *inputs: Table) -> None:
    for table in inputs:
        if table.contents is Contents.CHANGELOG:
            raise JobError(
                f"{name} takes only inserts, but the rows of {table.id} are updated or deleted.",
                "Join inputs that only add rows, or cast the times to TIMESTAMP to have a regular join.",
                code="bad-sql",
            )


def require_inner_or_left(name: str, spec: JoinSpec) -> None:
    if spec.kind not in (JoinKind.INNER, JoinKind.LEFT):
        raise JobError(f"{name} cannot be a {spec.kind} join.", "Write JOIN or LEFT JOIN.", code="bad-sql")


def _unique_key(left: Table, right: Table, spec: JoinSpec) -> tuple[str, ...]:
    def matches_once(table: Table, key: tuple[str, ...]) -> bool:
        return bool(table.primary_key) and set(table.primary_key) <= set(key)

    kind = spec.kind
    if not kind.gives_pairs:
        return left.primary_key
    if left.primary_key and matches_once(right, spec.right_key) and not kind.gives_unmatched(RIGHT):
        return left.primary_key
    if right.primary_key and matches_once(left, spec.left_key) and not kind.gives_unmatched(LEFT):
        return right.primary_key
    if kind is JoinKind.INNER and left.primary_key and right.primary_key:
        return left.primary_key + right.primary_key
    return ()
