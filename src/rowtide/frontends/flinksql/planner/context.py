"""What a query is planned within."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from sqlglot import exp

from rowtide.core.errors import Finding, JobError, Location
from rowtide.expressions.dialect import Dialect
from rowtide.expressions.dialects.flink import flink_dialect, locate
from rowtide.frontends.flinksql.connectors import Connectors
from rowtide.frontends.flinksql.script import Scope, TableConfig

if TYPE_CHECKING:
    from rowtide.frontends.flinksql.planner.relation import Relation

_LONGEST_NAME = 80
_PLAIN = re.compile(r"[\w.#]+")
_STRING = re.compile(r"'(?:[^']|'')*'")
_dialect_in = cache(flink_dialect)


class Columns:
    """Names the columns of one INSERT by how they are worked out, so that state survives edits."""

    def __init__(self) -> None:
        self.origins: dict[str, frozenset[str]] = {}
        """By column, any nullable columns of tables without all of which it has no value."""
        self.declared: set[str] = set()
        self.tables_read = 0

    def add(self, text: str, origins: Iterable[str] = ()) -> str:
        name = masked(text)
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 12]}...{_digest(name)}"
        first, count = name, 1
        while name in self.origins:
            count += 1
            name = f"{first}#{count}"
        parts = [self.origins[each] for each in origins]
        self.origins[name] = frozenset().union(*parts) if all(parts) else frozenset()
        return name

    def spelled(self, name: str) -> str:
        """Within the text of an expression, where a column named `COUNT(*)` is not that call."""
        return name if name in self.declared and _PLAIN.fullmatch(name) else f"[{name}]"

    def declare(self, text: str, *, nullable: bool) -> str:
        name = self.add(text)
        self.declared.add(name)
        self.origins[name] = frozenset([name] if nullable else [])
        return name


@dataclass(frozen=True)
class Context:
    scope: Scope
    config: TableConfig
    connectors: Connectors
    columns: Columns
    findings: list[Finding]
    plan: Callable[[exp.Expr, Context], Relation]
    """Plans a query that stands within another."""
    named: Mapping[str, tuple[exp.CTE, Context]] = field(default_factory=dict)
    """What WITH has defined."""

    @property
    def dialect(self) -> Dialect:
        return _dialect_in(self.config.zone)

    def note(self, finding: Finding) -> None:
        if finding not in self.findings:  # a view is planned at each use
            self.findings.append(finding)


def masked(text: str) -> str:
    """For a checkpoint, since a string in a query may be a secret."""
    return _STRING.sub(lambda string: f"<{_digest(string[0])}>", text)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=4).hexdigest()


def refusal(node: exp.Expr, message: str, fix: str, code: str = "bad-sql") -> JobError:
    return JobError(message, fix, location=locate(node), code=code)


@contextmanager
def blamed(place: exp.Expr | Location | None) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        error.location = error.location or (locate(place) if isinstance(place, exp.Expr) else place)
        raise
