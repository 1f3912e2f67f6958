"""The operators of a SQL job: what each reads, what it keeps, and what it gives."""

from dataclasses import dataclass, field
from typing import Any

from rowtide.audit.wiring import downstream, upstream
from rowtide.core.operator import PlannedOperator
from rowtide.core.plan import Job, Node
from rowtide.core.quantities import spoken
from rowtide.core.sink import Sink
from rowtide.core.tables import Contents, Table
from rowtide.operators.streaming.joins.regular import RegularJoin
from rowtide.state.operator import StatefulOperator

_NOT_CLEARED_BY_TIME = (
    *("GroupAggregate", "OverAggregate", "RegularJoin", "TemporalJoin", "TopN", "Deduplicate", "Versions"),
    *("Normalize", "Materialize"),
)
_WRITING_EVERY_CHANGE = ("print", "blackhole", "filesystem", "kafka")


@dataclass(frozen=True)
class Kept:
    keeps: str
    key: list[str]
    """What its rows are shared out by."""
    expires: str
    """Empty if it is bounded without a TTL."""


@dataclass(frozen=True)
class Described:
    id: str
    kind: str
    inputs: list[str]
    detail: str = ""
    changelog: str | None = None
    """Of the edges that leave it, or of what a sink writes: `insert-only`, `upsert` or `retract`."""
    key: list[str] = field(default_factory=list)
    state: Kept | None = None


@dataclass(frozen=True)
class DescribedQuery:
    name: str
    line: int | None
    operators: list[Described]
    """Each comes after its inputs."""


def describe_queries(job: Job) -> list[DescribedQuery]:
    described = []
    for name, query in job.queries.items():
        own = [node for node in job.operators if node.id.startswith(f"{name}/")]
        ids = {node.id for node in (*upstream(job, *own), *own, *downstream(job, own))}
        operators = [_describe(job, node, ids) for node in job.nodes if node.id in ids]
        described.append(DescribedQuery(name, query.location.line if query.location else None, operators))
    return described


def _describe(job: Job, node: Node[Any], ids: set[str]) -> Described:
    plugin, inputs = node.plugin, [each for each in node.inputs if each in ids]
    if isinstance(plugin, PlannedOperator):
        detail = str(plugin.table.id) if node.plugin_name == "Scan" else plugin.detail
        state = _kept(node) if isinstance(plugin, StatefulOperator) else None
        key = list(plugin.table.primary_key)
        return Described(node.id, node.plugin_name, inputs, detail, _mode(plugin.table), key, state)
    if not isinstance(plugin, Sink):
        return Described(node.id, "Source", inputs, node.plugin_name)
    last = next(each.plugin for each in job.operators if each.id == inputs[0])
    assert isinstance(last, PlannedOperator)
    key = [] if node.plugin_name in _WRITING_EVERY_CHANGE else list(last.table.primary_key)
    detail = f"{node.plugin_name} {last.table.id}"
    return Described(node.id, "Sink", inputs, detail, "upsert" if key else _mode(last.table), key)


def _mode(table: Table) -> str:
    if table.contents is not Contents.CHANGELOG:
        return "insert-only"
    return "upsert" if table.partial_rows else "retract"


def _kept(node: Node[Any]) -> Kept:
    plugin = node.plugin
    ttls = plugin.ttls if isinstance(plugin, RegularJoin) and plugin.ttls else (plugin.ttl,)
    spans = (f"for {spoken(ttl)} after the last change" if ttl else "for ever" for ttl in dict.fromkeys(ttls))
    is_unbounded = node.plugin_name in _NOT_CLEARED_BY_TIME
    return Kept(plugin.keeps, list(plugin.keys[0]), " and ".join(spans) if is_unbounded else "")
