"""Reads a table from end to end, without its log."""

from collections.abc import Iterator

from rowtide.core.events import Changes
from rowtide.databases.copying.protocols import Chunks


def walk(chunks: Chunks) -> Iterator[Changes]:
    """In short transactions, so that neither a change of schema nor the server's clean-up has to wait."""
    lower = None
    while True:
        upper = chunks.upper_bound(lower)
        yield from chunks.read(lower, upper)
        if (lower := upper) is None:
            return
