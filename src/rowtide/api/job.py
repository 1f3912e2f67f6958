"""Runs a job that was loaded from a file or built from streams."""

from __future__ import annotations

import gc
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rowtide.api.arrow_sink import ArrowSink
from rowtide.api.arrow_source import ArrowSource
from rowtide.api.streams import Link, Output, as_block
from rowtide.audit.check import refuse_unfit_tables
from rowtide.core import plan
from rowtide.core.errors import Finding, JobError, RowtideError, Severity, StateError
from rowtide.core.secrets import scrub
from rowtide.core.settings import JobSettings
from rowtide.frontends import load_job
from rowtide.frontends.seatunnel.job import plan_job
from rowtide.runtime.checkpoint_log import CheckpointLog
from rowtide.runtime.progress import Progress
from rowtide.runtime.run import run_job
from rowtide.runtime.store import Store, open_store

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one call of `Job.run` read and committed. An update counts as two rows."""

    finished: bool
    """Whether the input has ended. If not, the next call resumes."""
    read_by_table: Mapping[str, int]
    """By the full names that the sources give."""
    written_by_table: Mapping[str, int]
    """By the full names that reach the sinks. A row counts once for each sink."""

    @property
    def rows_read(self) -> int:
        return sum(self.read_by_table.values())

    @property
    def rows_written(self) -> int:
        return sum(self.written_by_table.values())


class Job:
    """A validated job. Making one contacts nothing."""

    def __init__(self, name: str, *outputs: Output, env: Mapping[str, Any] | None = None) -> None:
        """`name` is the key of the job's state. `env` holds the options of a job file's `env` block."""
        if not (name and isinstance(name, str) and outputs and all(isinstance(o, Output) for o in outputs)):
            fix = 'Write Job("name", stream.write(...)), or end the stream with collect().'
            raise JobError("A job needs a name, and then one or more outputs.", fix, code="wiring")
        links = list(dict.fromkeys(link for output in outputs for link in _upstream_first(output._link)))
        findings = [finding for link in links for finding in link.findings]
        inputs = {link.step: [each.step for each in link.inputs] for link in links}
        with _scrubbed():
            settings = JobSettings.parse(as_block(env or {}), "env", findings)
            self._adopt(plan_job(name, settings, inputs, findings))

    @property
    def name(self) -> str:
        return self._plan.name

    def run(
        self,
        *,
        state_dir: str | os.PathLike[str] | None = None,
        fresh: bool = False,
        until_caught_up: bool = False,
        stop: threading.Event | None = None,
    ) -> Result:
        """Runs or resumes the job, as `rowtide run` does. Setting `stop` makes it checkpoint and return."""
        job, progress = _with_new_plugins(self._plan), Progress()
        with _scrubbed():
            refuse_unfit_tables(job)
            store = open_store(None if state_dir is None else os.fspath(state_dir), job.name)
            with self._guarding_memory(store, fresh), _seldom_collecting():
                last = run_job(
                    job, store, fresh=fresh, until_caught_up=until_caught_up, stop=stop, progress=progress
                )
        return Result(
            finished=last.finished,
            read_by_table=dict(progress.read_by_table),
            written_by_table=dict(progress.written_by_table),
        )

    def _adopt(self, job: plan.Job) -> None:
        self._plan = job
        self._own_run: str | None = None
        for finding in job.findings:
            log.log(_log_level(finding), "%s", scrub(str(finding)))

    @contextmanager
    def _guarding_memory(self, store: Store, fresh: bool) -> Iterator[None]:
        """No checkpoint holds Arrow data that is given or collected, so only this object can resume."""
        if not any(isinstance(node.plugin, ArrowSource | ArrowSink) for node in self._plan.nodes):
            yield
            return
        stored = CheckpointLog(store).latest()
        sinks = [node.plugin for node in self._plan.sinks if isinstance(node.plugin, ArrowSink)]
        held = {self._own_run, *(sink.options.collected.run for sink in sinks)}
        if stored and stored.splits and not (fresh or stored.run_is_over or held == {stored.run}):
            raise StateError(
                f'Job "{self.name}" has an unfinished run in {store}, whose Arrow data was held in memory.',
                "Pass fresh=True to start again. An append-only table may then hold rows twice.",
            )
        try:
            yield
        finally:
            with suppress(RowtideError):  # the job's own failure says more
                latest = CheckpointLog(store).latest()
                if latest and not (stored and stored.splits and latest.run == stored.run):
                    self._own_run = latest.run


def load(
    path: str | os.PathLike[str], variables: Mapping[str, str] | None = None, *, name: str | None = None
) -> Job:
    """Reads a job file. `variables` fill its `${KEY}`, ahead of the environment's."""
    job = Job.__new__(Job)
    with _scrubbed():
        job._adopt(
            load_job(Path(path), {key: str(text) for key, text in (variables or {}).items()}, name=name)
        )
    return job


def _upstream_first(link: Link) -> Iterator[Link]:
    for each in link.inputs:
        yield from _upstream_first(each)
    yield link


def _with_new_plugins(job: plan.Job) -> plan.Job:
    """A plugin may remember what it found, such as a folder's files, which the next run must find anew."""

    def renewed(nodes: Sequence[plan.Node[Any]]) -> list[plan.Node[Any]]:
        return [replace(node, plugin=node.plugin.renewed()) for node in nodes]

    return replace(job, sources=renewed(job.sources), sinks=renewed(job.sinks))


def _log_level(finding: Finding) -> int:
    return logging.INFO if finding.severity is Severity.NOTE else logging.WARNING


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """As the command line does. A batch of Kafka's messages would set off the collector thirty times."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 500_000) if before[0] else 0, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def _scrubbed() -> Iterator[None]:
    try:
        yield
    except RowtideError as error:
        error.message, error.fix = scrub(error.message), scrub(error.fix)
        error.args = (error.message,)
        raise
