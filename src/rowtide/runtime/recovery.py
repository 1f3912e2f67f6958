"""Makes a lost checkpoint again from the markers in a job's targets.

Nothing is replayed, so it needs proof that the targets hold the whole of their newest epoch.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rowtide.core.markers import Marker
from rowtide.core.plan import Job
from rowtide.core.recovery import Recovers, ShowsMarkers, UnrecoverableError
from rowtide.core.source import SchemaPolicy
from rowtide.core.tables import Table
from rowtide.runtime.checkpoint import Checkpoint, SplitState
from rowtide.runtime.checkpoint_log import CheckpointLog
from rowtide.runtime.graph import Graph
from rowtide.runtime.shards import announce
from rowtide.runtime.store import Store

log = logging.getLogger(__name__)

TablesBySink = Mapping[str, Sequence[Table]]


def recover(job: Job, store: Store) -> None:
    """Leaves alone a state that knows all that the targets hold."""
    _require_recoverable(job)
    checkpoints, tables = CheckpointLog(store), _tables_by_sink(job)
    stored = checkpoints.latest()
    markers = _markers(job, stored or Checkpoint.begin_run(job.name, None, fresh=False), tables)
    if not markers:
        raise UnrecoverableError(f'none of them has been written by a job called "{job.name}"')
    run, epoch = max((marker.run, marker.epoch) for marker in markers)
    if stored and (stored.epoch >= epoch if stored.run == run else stored.run > run and stored.fresh):
        return
    last = next((m for m in markers if (m.run, m.epoch) == (run, epoch) and m.ends_epoch), None)
    if last is None:
        raise UnrecoverableError(f"they may hold only a part of epoch {epoch}")
    _require_targets(job, tables)
    took_over = any(marker.run < run for marker in markers)
    checkpoints.append(Checkpoint(job.name, run, epoch, took_over, splits=_splits(job, last), committed=True))
    log.info("The state is made again from the targets, which hold epoch %d.", epoch)


def spare_holdings(job: Job, start: Checkpoint) -> None:
    """A new run replaces the job's slots. If its targets are sure to refuse it, it stops before that."""
    if start.fresh or not any(source.plugin.holdings(job.name) for source in job.sources):
        return
    for found in _markers(job, start, _tables_by_sink(job)):
        start.marker(found.sink).is_committed(found, f"The target of {found.sink}")


def _require_recoverable(job: Job) -> None:
    if job.circuit:
        raise UnrecoverableError("its queries keep state of their own")
    for source in job.sources:
        if not (source.plugin.endless and isinstance(source.plugin, Recovers)):
            raise UnrecoverableError(f"{source.plugin_name} does not follow a database's log without end")
        if source.plugin.options.schema_policy is SchemaPolicy.IGNORE:
            raise UnrecoverableError("only the state knows which columns `schema-changes.policy` has kept")
    for sink in job.sinks:
        if not isinstance(sink.plugin, ShowsMarkers):
            raise UnrecoverableError(f"the sink {sink.plugin_name} cannot show how far it has come")


def _tables_by_sink(job: Job) -> TablesBySink:
    tables = defaultdict(list)
    for source in job.sources:
        graph = Graph(job, source.id)
        with source.blamed():
            for table in source.plugin.tables(connect=True):
                for sink, delivered in announce(graph, table):
                    tables[sink.id].append(delivered)
    return tables


def _markers(job: Job, ours: Checkpoint, tables: TablesBySink) -> list[Marker]:
    markers = []
    for sink in job.sinks:
        if isinstance(sink.plugin, ShowsMarkers):
            with sink.blamed():
                markers += sink.plugin.markers(ours.marker(sink.id), tables[sink.id])
    return markers


def _require_targets(job: Job, tables: TablesBySink) -> None:
    for sink in job.sinks:
        with sink.blamed():
            for plan in sink.plugin.plan_targets(tables[sink.id]) or ():
                if not plan.exists:
                    raise UnrecoverableError(f"{plan.name} does not exist")


def _splits(job: Job, last: Marker) -> dict[str, dict[str, SplitState]]:
    splits = {}
    for source in job.sources:
        assert isinstance(source.plugin, Recovers)
        with source.blamed():
            if not (positions := last.positions.get(source.id)):
                raise UnrecoverableError(f"they have no position for {source.id}")
            splits[source.id] = {
                split: SplitState(source.plugin.recover(split, position))
                for split, position in positions.items()
            }
    return splits
