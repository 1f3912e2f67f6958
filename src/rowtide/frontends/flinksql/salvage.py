"""Plans as much of a faulty INSERT as can be planned, so that one check finds more than its first fault."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from rowtide.core.errors import JobError
from rowtide.frontends.flinksql.script import TableDefinition

_OF_SURPLUS_OPTIONS = ("unknown-option", "schema-compatibility")


class Part(Enum):
    WHOLE = auto()
    QUERY = auto()
    TARGET = auto()


def salvage(lower: Callable[[Part], None], tables: Sequence[TableDefinition]) -> list[JobError]:
    """Options that do not exist are taken out of `tables`, once they are reported."""
    errors: list[JobError] = []

    def succeeds(part: Part) -> bool:
        while True:
            try:
                lower(part)
                return True
            except JobError as error:
                errors.append(error)
                if not _removes_option(error, tables):
                    return False

    if not succeeds(Part.WHOLE):
        succeeds(Part.QUERY)
        succeeds(Part.TARGET)
    # A misspelled option is reported once, and not again as missing.
    is_misspelled = any(error.code in _OF_SURPLUS_OPTIONS for error in errors)
    return [error for error in errors if not (is_misspelled and error.code == "missing-option")]


def _removes_option(error: JobError, tables: Sequence[TableDefinition]) -> bool:
    blamed = [
        (table.options, key)
        for table in (tables if error.code in _OF_SURPLUS_OPTIONS else ())
        for key in table.options
        if error.location and table.options.key_locations.get(key) == error.location
    ]
    for options, key in blamed:
        del options[key]
    return bool(blamed)
