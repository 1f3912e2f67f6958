"""Turns steps into the nodes of a job, with only the columns, watermarks and old rows that are needed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rowtide.core.errors import JobError, Location
from rowtide.core.operator import PlannedOperator
from rowtide.core.plan import Node, Query
from rowtide.core.secrets import scrub
from rowtide.core.source import Source
from rowtide.core.tables import Contents, Table
from rowtide.frontends.flinksql.connectors import Feed
from rowtide.frontends.flinksql.planner.context import Context, blamed, masked
from rowtide.frontends.flinksql.planner.inserts import fitted
from rowtide.frontends.flinksql.planner.ranking import Ranking
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.scans import Clock
from rowtide.frontends.flinksql.planner.steps import Apply, Demand, LateTable, Read, Step, narrowed
from rowtide.frontends.flinksql.script import Insert
from rowtide.operators.streaming.rowwise import Calc
from rowtide.operators.streaming.upserts import Pair
from rowtide.state.operator import LateRows, StatefulOperator


class Nodes:
    """Those of a whole script. Only the scans of tables are shared among its INSERTs."""

    def __init__(self) -> None:
        self.sources: list[Node[Source[Any]]] = []
        self.operators: list[Node[Any]] = []
        self.queries: dict[str, Query] = {}
        self.scans: dict[int, str] = {}
        self._taken: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name} #{self._taken[name]}"


@dataclass(frozen=True)
class _Wire:
    node: str
    table: Table
    history: tuple[str, ...] = ()
    """What has decided its rows since the last step that holds any."""
    is_net: bool = False
    """Whether some of its batches are the answers of a stateful step, whose order means nothing."""


class Lowering:
    """Of one INSERT."""

    def __init__(self, nodes: Nodes, insert: Insert, context: Context) -> None:
        self._nodes, self._insert, self._context = nodes, insert, context
        self._name = nodes.unique(f"INSERT INTO {insert.table.path}")
        self._stateful: list[str] = []

    def run(self, rows: Relation) -> None:
        sink = self._write(rows, self._insert)
        self._nodes.queries[self._name] = Query(sink, tuple(self._stateful), self._insert.location)

    def run_without_target(self, rows: Relation) -> None:
        """This and `run_without_query` keep half of a faulty INSERT, so that it can be checked."""
        self._lower(rows.step, Demand(frozenset(each.column for each in rows.fields), False, True))

    def run_without_query(self) -> None:
        connectors, insert = self._context.connectors, self._insert
        table = connectors.target(insert).table
        connectors.connect(insert, table, lambda operator: self._add(operator, [], insert.location).node)

    def _write(self, rows: Relation, insert: Insert) -> str:
        connectors = self._context.connectors
        with blamed(insert.location):
            target = connectors.target(insert)
            fit = fitted(rows, insert, target)
            wire = self._lower(fit.step, Demand(frozenset(fit.columns.values()), False, fit.needs_old_rows))
            wire = self._add(Calc(wire.table, fit.columns), [wire], insert.location)
            if fit.key and wire.is_net:
                wire = self._add(Pair(wire.table, target.table.primary_key), [wire], insert.location)
            wires = [wire]

            def add(operator: PlannedOperator) -> str:
                wires.append(self._add(operator, wires[-1:], insert.location))
                return wires[-1].node

            return connectors.connect(insert, wire.table, add)

    def _lower(self, step: Step, demand: Demand) -> _Wire:
        if isinstance(step, Ranking):
            if isinstance(step.unlimited, JobError):
                raise step.unlimited
            return self._lower(step.unlimited, demand)
        if demand.late and len(step.inputs) != 1:
            message = (
                "LATE_ROWS stands on a query with no window, OVER or deduplication that drops late rows."
            )
            raise JobError(
                message,
                "Move it to the SELECT that has one.",
                location=demand.late.insert.location,
                code="bad-sql",
            )
        late = demand.late if step.drops_late else None
        asked = replace(demand, late=None) if late else demand
        demands = [step.asks(asked, side) for side in range(len(step.inputs))]
        if demand.late:
            demands = [each.plus(frozenset(demand.late.columns.values())) for each in demands]
        wires = [self._lower(*each) for each in zip(step.inputs, demands, strict=True)]
        wires = [self._origin(step)] if isinstance(step, Read) else wires
        with blamed(step.location):
            operator = step.build(demand, *(each.table for each in wires))
            if operator is None:
                return wires[0]
            if not isinstance(operator, StatefulOperator):
                return self._add(operator, wires, step.location, step)
            wires = [self._trimmed(*each) for each in zip(wires, demands, strict=True)]
            wire = self._add_stateful(step, demand, wires)
        if late:
            self._write_late(late, replace(wire, table=wires[0].table, is_net=False))
        return wire

    def _origin(self, step: Read) -> _Wire:
        origin, nodes = step.origin, self._nodes
        if isinstance(origin, str):
            return _Wire(origin, step.given)
        if not isinstance(origin, Feed):
            nodes.sources.append(Node(nodes.unique(f"{self._name}/Values"), "Values", origin))
            return _Wire(nodes.sources[-1].id, step.given)
        if id(origin) not in nodes.scans:
            name = nodes.scans[id(origin)] = nodes.unique(f"Scan {step.meaning['table']}")
            nodes.operators.append(Node(name, "Scan", origin.scan, (origin.source_id,)))
        return _Wire(nodes.scans[id(origin)], step.given)

    def _trimmed(self, wire: _Wire, demand: Demand) -> _Wire:
        """State holds what is needed, whatever else the steps above happen to pass."""
        if all(map(demand.wants, wire.table.names)):
            return wire
        return self._add(
            narrowed(wire.table, {name: name for name in wire.table.names}, demand), [wire], None
        )

    def _add_stateful(self, step: Step, demand: Demand, inputs: Sequence[_Wire]) -> _Wire:
        operator = step.build(demand, *(each.table for each in inputs))
        assert isinstance(operator, StatefulOperator)
        operator.is_timed_below = demand.watermarks
        columns, wire = self._context.columns, self._add(operator, inputs, step.location, step)
        self._stateful.append(wire.node)
        operator.meaning = {label: masked(text) for label, text in step.meaning.items()}
        if isinstance(step, Clock):
            return wire
        history = "; ".join(part for each in inputs for part in each.history)
        operator.meaning = {**operator.meaning, "input": masked(history)}
        keys = [
            ", ".join(each.primary_key) for each in operator.inputs if each.contents is Contents.CHANGELOG
        ]
        if any(keys) and not (isinstance(step, Apply) and step.is_summary):  # held rows are found by it
            operator.meaning = {**operator.meaning, "input's key": "; ".join(keys)}
        operator.ttl = round(self._context.config.state_ttl * 1000) if step.ttl is None else step.ttl
        held = (name for table in (*operator.inputs, operator.table) for name in table.names)
        operator.origins = {name: columns.origins.get(name, frozenset()) for name in held}
        operator.declared = sorted(columns.declared)
        return replace(wire, history=(), is_net=True)

    def _add(
        self,
        operator: PlannedOperator,
        inputs: Sequence[_Wire],
        location: Location | None,
        step: Step | None = None,
    ) -> _Wire:
        kind, parts = (
            type(operator).__name__,
            [f"{label} {text}" for label, text in (step.meaning if step else {}).items() if text],
        )
        operator.detail = scrub(", ".join(parts))
        name, parallelism = self._nodes.unique(f"{self._name}/{kind}"), self._context.config.parallelism
        self._nodes.operators.append(
            Node(name, kind, operator.at(location), tuple(each.node for each in inputs), parallelism)
        )
        history = (*(part for each in inputs for part in each.history), *parts)
        return _Wire(name, operator.table, history, any(each.is_net for each in inputs))

    def _write_late(self, late: LateTable, dropping: _Wire) -> None:
        if lacking := next(
            (name for name, each in late.columns.items() if each not in dropping.table.names), None
        ):
            message = f'Rows are dropped as late before they have the column "{lacking}".'
            raise JobError(
                message,
                f"Remove it from {late.insert.table.path}.",
                location=late.insert.location,
                code="bad-sql",
            )
        wire = self._add(LateRows(dropping.table), [dropping], late.insert.location)
        read = Read(origin=wire.node, given=wire.table, names={name: name for name in wire.table.names})
        self._write(Relation.of(read, late.columns.items(), self._context), late.insert)
