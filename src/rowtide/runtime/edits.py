"""Compares a job with the checkpoint that it is to resume from."""

from collections.abc import Iterator
from typing import Any

from rowtide.core.errors import Finding, Severity, StateError
from rowtide.core.operator import Operator
from rowtide.core.plan import Job, Node
from rowtide.core.stateful import SavedOperator
from rowtide.core.tables import Contents
from rowtide.runtime.checkpoint import Checkpoint
from rowtide.state.operator import StatefulOperator

_CODE = "schema-compatibility"
_WAYS_FORWARD = "Undo that edit to resume, or run with --fresh to work everything out again."


def compare_with_state(job: Job, checkpoint: Checkpoint) -> list[Finding]:
    """Refuses edits to the job file with which a resume would lose or double rows, and warns of others."""
    sources, sinks = {source.id for source in job.sources}, {sink.id for sink in job.sinks}
    gone = [source for source, splits in checkpoint.splits.items() if splits and source not in sources]
    if gone and (new := sorted(sources - checkpoint.splits.keys())):
        raise StateError(
            f'The unfinished run of job "{job.name}" read from {gone[0]}, but the file now has {new[0]}.',
            "Give the source its earlier name to resume, or run with --fresh to start again.",
            location=next(each for each in job.sources if each.id == new[0]).plugin.options.location_of(),
            code=_CODE,
        )
    for sink, receipts in checkpoint.receipts.items():
        if receipts and not checkpoint.committed and sink not in sinks:
            raise StateError(
                f'The unfinished run of job "{job.name}" has rows staged for {sink}, which the file lacks.',
                "Put that sink back for one run and stop it cleanly, or run with --fresh to start again.",
                code=_CODE,
            )
    if not checkpoint.receipts or checkpoint.finished:
        return []
    return [*_new_sinks(job, checkpoint), *_changed_queries(job, checkpoint)]


def _new_sinks(job: Job, checkpoint: Checkpoint) -> Iterator[Finding]:
    for sink in job.sinks:
        if sink.id not in checkpoint.receipts and job.sources_above(sink.id) & checkpoint.splits.keys():
            yield Finding(
                "new-sink",
                Severity.WARNING,
                f"{sink.id} is new to this run, so it gets only what is read from now on.",
                "Run with --fresh to read everything again.",
                sink.plugin.options.location_of(),
            )


def _changed_queries(job: Job, checkpoint: Checkpoint) -> Iterator[Finding]:
    """An INSERT may come or go whole. One that stays keeps its stateful steps, and what they mean."""
    for node in job.operators:
        if node.id in checkpoint.operators:
            with node.blamed():
                yield from _require_same(node, checkpoint.operators[node.id])
    for name, before in checkpoint.queries.items():
        query = job.queries.get(name)
        if query and (differing := sorted(set(before) ^ set(query.stateful))):
            what = "no longer has" if differing[0] in before else "now has"
            raise StateError(
                f"The {name} cannot resume from its checkpoint: it {what} the step {differing[0]}.",
                _WAYS_FORWARD,
                location=query.location,
                code=_CODE,
            )
    for name, query in job.queries.items():
        if name not in checkpoint.queries and query.sink in checkpoint.receipts:
            message = f"The {name} is new to this run, so it gets only what is read from now on."
            fix = "Run with --fresh to read everything again."
            yield Finding("new-sink", Severity.WARNING, message, fix, query.location)


def _require_same(node: Node[Operator[Any]], saved: SavedOperator) -> Iterator[Finding]:
    assert isinstance(node.plugin, StatefulOperator)
    differences = list(_differences(node.plugin, saved))
    if differences:
        message = f"The step {node.id} cannot resume from its checkpoint: {'; '.join(differences)}."
        raise StateError(message, _WAYS_FORWARD, code=_CODE)
    updated = (
        name for each in node.plugin.inputs if each.contents is Contents.CHANGELOG for name in each.names
    )
    if new := [name for name in updated if name in node.plugin.origins and name not in saved.columns]:
        yield Finding(
            _CODE,
            Severity.WARNING,
            f"The step {node.id} takes {', '.join(new)} to be NULL in all earlier rows. "
            "If one of those had a value, its update or delete will leave a wrong result.",
            "Unless the column is new in the source too, run with --fresh.",
            node.plugin.options.location_of(),
        )


def _differences(operator: StatefulOperator, saved: SavedOperator) -> Iterator[str]:
    planned = operator.unstarted
    for label in {**saved.meaning, **planned.meaning}:
        before, now = (each.meaning.get(label) or "none" for each in (saved, planned))
        if before != now:
            yield f"its {label} was {before}, and is now {now}"
    for name, kind in planned.columns.items():
        origins = set(operator.origins[name])
        if name not in saved.columns and (not origins or origins.intersection(saved.declared)):
            yield f"it has not kept {name} of the earlier rows"
        elif saved.columns.get(name, kind) != kind:
            yield f"the column {name} was {saved.columns[name]}, and is now {kind}"
