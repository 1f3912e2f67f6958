"""The plan: the typed job graph that every front door produces and the runtime runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from rowtide.core.errors import Finding, Location, RowtideError
from rowtide.core.operator import Operator, PlannedOperator
from rowtide.core.plugins import Plugin
from rowtide.core.settings import JobSettings
from rowtide.core.sink import Sink
from rowtide.core.source import Source

PluginT = TypeVar("PluginT", bound=Plugin[Any], covariant=True)


@dataclass(frozen=True)
class Node(Generic[PluginT]):
    id: str
    """Unique in the job, and the key of the node's state, so it stays the same when others are added."""
    plugin_name: str
    plugin: PluginT
    inputs: tuple[str, ...] = ()
    parallelism: int = 1

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives errors raised inside the place where this node was declared."""
        try:
            yield
        except RowtideError as error:
            error.location = error.location or self.plugin.options.location_of(error.option)
            raise


@dataclass(frozen=True)
class Query:
    """One INSERT of a SQL job."""

    sink: str
    stateful: tuple[str, ...]
    """The ids of the stateful operators that its result depends on."""
    location: Location | None = None


@dataclass(frozen=True)
class Job:
    name: str
    settings: JobSettings
    sources: Sequence[Node[Source[Any]]]
    operators: Sequence[Node[Operator[Any]]]
    """Each comes after its inputs."""
    sinks: Sequence[Node[Sink[Any]]]
    findings: Sequence[Finding] = ()
    """What the front door noticed, short of errors."""
    queries: Mapping[str, Query] = field(default_factory=dict)
    """By a name that outlives harmless edits, such as `INSERT INTO totals`."""

    def __post_init__(self) -> None:
        for node in self.nodes:
            node.plugin.job_settings = self.settings
        for source in self.sources:
            source.plugin.job_name, source.plugin.step_id = self.name, source.id
        for sink in self.sinks:
            sink.plugin.is_union = len(sink.inputs) > 1

    @property
    def nodes(self) -> list[Node[Plugin[Any]]]:
        return [*self.sources, *self.operators, *self.sinks]

    @property
    def is_sql(self) -> bool:
        """Whether a SQL planner made it."""
        return any(isinstance(node.plugin, PlannedOperator) for node in self.operators)

    @cached_property
    def circuit(self) -> frozenset[str]:
        """The ids of the stateful operators, and of all operators below them."""
        inside: set[str] = set()
        for node in self.operators:
            if node.plugin.is_stateful or inside.intersection(node.inputs):
                inside.add(node.id)
        return frozenset(inside)

    def sources_above(self, node_id: str) -> frozenset[str]:
        return self._sources_above[node_id]

    @cached_property
    def _sources_above(self) -> dict[str, frozenset[str]]:
        above: dict[str, frozenset[str]] = {}
        for node in self.nodes:
            above[node.id] = frozenset().union(*(above[each] for each in node.inputs)) or frozenset([node.id])
        return above
