"""Deletes some of several equal rows, where no row has an identity: a ctid is unique only within a node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rowtide.databases.writing.dialect import Dialect, Pairs
from rowtide.databases.writing.targets import TargetTable


def delete(dialect: Dialect, target: TargetTable, source: str, columns: Pairs) -> int:
    """All equal rows go, and those that were to stay are put back. Only these pass through the client."""
    table, names = dialect.qualified(target.name), [dialect.quote(column.name) for column in target.columns]
    equal = " AND ".join(_equal(f"t.{ours}", f"s.{theirs}") for ours, theirs in columns)
    texts = [_text(theirs) for _, theirs in columns]
    labelled = ", ".join(f"{text} AS {theirs}" for text, (_, theirs) in zip(texts, columns, strict=True))
    wanted = f"SELECT {labelled}, COUNT(*) AS times FROM {source} GROUP BY {', '.join(texts)}"
    group = ", ".join(f"s.{theirs}" for _, theirs in columns)
    crowded = (
        f"SELECT {group}, s.times FROM {table} t JOIN ({wanted}) s ON {equal} "
        f"GROUP BY {group}, s.times HAVING COUNT(*) > s.times"
    )
    row = ", ".join(_text(f"t.{name}") for name in names)
    found = dialect.query(
        f"SELECT {row}, s.times, COUNT(*) FROM {table} t JOIN ({crowded}) s ON {equal} "
        f"GROUP BY {row}, s.times"
    )
    deleted = dialect.execute(f"DELETE FROM {table} t USING {source} s WHERE {equal}")
    if not found:
        return deleted
    kept = np.repeat(np.arange(len(found)), _staying(found, [names.index(ours) for ours, _ in columns]))
    *values, _, _ = zip(*found, strict=True)
    dialect.load(table, names, [pa.array(column, pa.large_string()).take(kept) for column in values])
    return deleted - len(kept)


def _staying(found: Sequence[Sequence[Any]], compared: Sequence[int]) -> list[int]:
    """How many of each. Rows that count as equal may still differ in a column that is not compared."""
    gone, staying = Counter[tuple[str | None, ...]](), []
    for *values, wanted, held in found:
        group = tuple(values[place] for place in compared)
        going = min(held, wanted - gone[group])
        gone[group] += going
        staying.append(held - going)
    return staying


def _text(value: str) -> str:
    """Some types have no equality, and others a loose one."""
    return f"CAST({value} AS text)"


def _equal(ours: str, theirs: str) -> str:
    """Null equals null. The first comparison is one that the server can hash."""
    return (
        f"COALESCE({_text(ours)}, '-') = COALESCE({_text(theirs)}, '-') "
        f"AND ({ours} IS NULL AND {theirs} IS NULL OR {ours} IS NOT NULL AND {theirs} IS NOT NULL)"
    )
