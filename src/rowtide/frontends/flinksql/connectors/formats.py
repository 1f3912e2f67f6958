"""Message formats with Flink's defaults, where ours differ."""

from rowtide.core.options import Block
from rowtide.formats.messages import Format, FormatOptions, find_format
from rowtide.frontends.flinksql.blocks import merged, under
from rowtide.frontends.flinksql.connectors.use import Use

_DEFAULTS = {"coerces": True, "plain_decimals": False, "scientific_decimals": True, "split_updates": True}


def format_names(chosen: Format) -> set[str]:
    """Its options, without a prefix."""
    spellings = FormatOptions.spellings()
    return {name for field in chosen.options for name in spellings[field]}.union(FormatOptions.inapplicable)


def format_defaults(chosen: Format, prefix: str = "") -> dict[str, bool]:
    spellings = FormatOptions.spellings()
    return {prefix + spellings[field][0]: _DEFAULTS[field] for field in chosen.options if field in _DEFAULTS}


def format_block(use: Use, name: str) -> Block:
    """The options of a table's one format, without their prefix."""
    return merged(format_defaults(find_format(name)), under(use.options, f"{name}."))
