"""Picks, renames and merges options, which keep the places where they were written."""

from collections.abc import Collection, Mapping
from typing import Any

from rowtide.core.options import Block, Options, locate, subset


def names_of(*models: type[Options]) -> set[str]:
    spelled = {name for model in models for names in model.spellings().values() for name in names}
    return spelled.union(*(model.inapplicable for model in models))


def without(block: Block, names: Collection[str] = (), prefixes: tuple[str, ...] = ()) -> Block:
    return subset(block, [key for key in block if key not in names and not key.startswith(prefixes)])


def under(block: Block, prefix: str) -> Block:
    """The options that begin with `prefix`, without it."""
    return renamed(block, {key: key.removeprefix(prefix) for key in block if key.startswith(prefix)})


def renamed(block: Block, names: Mapping[str, str]) -> Block:
    """Only those in `names`. They still know where they were written."""
    part = Block({new: block[old] for old, new in names.items() if old in block}, block.location)
    part.key_locations = {
        new: block.key_locations[old] for old, new in names.items() if old in block.key_locations
    }
    return part


def merged(*parts: Mapping[str, Any]) -> Block:
    """Later ones win."""
    whole = Block(location=next(filter(None, map(locate, parts)), None))
    for part in parts:
        whole |= part
        whole.key_locations |= part.key_locations if isinstance(part, Block) else {}
    return whole
