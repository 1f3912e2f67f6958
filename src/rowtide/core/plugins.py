"""What sources, transforms and sinks have in common, and how they are found by name."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from enum import StrEnum
from importlib.metadata import entry_points
from typing import Any, ClassVar, Generic, Self, TypeVar

from rowtide.core.errors import Finding, JobError, did_you_mean
from rowtide.core.missing_plugins import explain_missing
from rowtide.core.options import Options
from rowtide.core.settings import JobSettings

OptionsT = TypeVar("OptionsT", bound=Options)


class Role(StrEnum):
    SOURCE = "source"
    TRANSFORM = "transform"
    SINK = "sink"

    @property
    def entry_point_group(self) -> str:
        return f"rowtide.{self}s"


class Plugin(Generic[OptionsT]):
    """A configured step of a job. Making one is cheap, and contacts nothing."""

    options_model: ClassVar[type[Options]]

    def __init__(self, options: OptionsT) -> None:
        self.options = options
        self.job_settings = JobSettings()
        """Replaced by the job that takes this step in."""

    def renewed(self) -> Self:
        """One like it for another run, which remembers nothing that this one has found."""
        return type(self)(self.options)

    def label(self) -> str:
        """Tells this step from others of its plugin in the job's state, so it must outlive harmless edits."""
        return ""

    def needs_metadata(self) -> Collection[str]:
        """The keys of `Changes.metadata` that this step reads. Sources work out no others."""
        return ()

    def carries_literals(self) -> bool:
        """Whether this step passes `Changes.literals` on, or writes them."""
        return False

    def advise(self, *, connect: bool) -> Iterable[Finding]:
        """What `rowtide check` should say. Servers are contacted only if `connect`, and never written to."""
        return ()


def find_plugin(role: Role, name: str) -> tuple[str, type[Plugin[Any]]]:
    """The proper name and the class of a plugin, whatever the case of `name`. Imports only that one."""
    installed = {entry.name: entry for entry in entry_points(group=role.entry_point_group)}
    for proper_name, entry in installed.items():
        if proper_name.lower() == name.lower():
            return proper_name, entry.load()
    choices = f"The {role}s are: {', '.join(sorted(installed))}."
    if missing := explain_missing(role, name, installed):
        message, nearest = missing
        fix = f"The nearest is the {role} {nearest}." if nearest else choices
        raise JobError(message, fix, code="missing-plugin")
    fix = did_you_mean(name, installed) or choices
    raise JobError(f'There is no {role} "{name}".', fix, code="unknown-plugin")
