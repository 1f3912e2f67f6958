"""A step's options, by the names that they have in job files."""

from typing import Any, NamedTuple

from rowtide.core.errors import Location
from rowtide.core.plan import Node


class Written(NamedTuple):
    value: Any
    is_set: bool
    location: Location | None


def written(node: Node[Any], *names: str) -> Written | None:
    """The step's option that goes by one of `names`, if it has one."""
    options = node.plugin.options
    for field, spellings in options.spellings().items():
        if set(names).intersection(spellings):
            location = options.location_of(spellings[0])
            return Written(getattr(options, field), field in options.model_fields_set, location)
    return None
