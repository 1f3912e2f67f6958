"""SET and RESET: each key is heeded, noted as idle, or refused."""

from difflib import get_close_matches

from rowtide.core.errors import Finding, JobError, Location, Severity, did_you_mean
from rowtide.core.options import Block, Options, Text, option, subset
from rowtide.core.quantities import Duration
from rowtide.core.settings import JobSettings
from rowtide.frontends.flinksql.script.config import TableConfig

_MISSPELLED = 0.9
_OWN_STATE = "state is kept under --state-dir, and a job resumes from it by itself"
_NO_CLUSTER = "Rowtide has no JVM or cluster"
_IDLE = {
    "execution.checkpointing.mode": "checkpoints are always exactly once",
    "execution.checkpointing.dir": _OWN_STATE,
    "execution.checkpointing.": "a checkpoint is taken between two batches, and only the newest is kept",
    "execution.runtime-mode": "a query always runs as a stream, so that print shows its updates",
    "execution.savepoint.": _OWN_STATE,
    "execution.state-recovery.": _OWN_STATE,
    "state.": _OWN_STATE,
    "pipeline.auto-watermark-interval": "the watermark advances after every row",
    "restart-strategy": "passing faults are retried, with a wait that doubles",
    "table.dml-sync": "all the INSERTs of a script form one job",
    "table.exec.mini-batch.": "rows always travel in batches",
    "table.optimizer.": "it tunes Flink's optimizer",
    **dict.fromkeys(("jobmanager.", "taskmanager.", "yarn.", "kubernetes.", "rest.", "env."), _NO_CLUSTER),
    **dict.fromkeys(("pipeline.", "execution.", "classloader.", "sql-client."), _NO_CLUSTER),
}
"""By the start of a key, the reason. The first that matches counts."""
_ALWAYS = {
    "execution.checkpointing.mode": "exactly_once",
    "execution.runtime-mode": "streaming",
    "table.dynamic-table-options.enabled": "true",
}
_FIXED = {
    "table.sql-dialect": "default",
    "table.exec.legacy-cast-behaviour": "disabled",
    "table.exec.emit.early-fire.enabled": "false",
    "table.exec.emit.late-fire.enabled": "false",
}
"""With another value, these would change results."""


class PipelineOptions(Options):
    name: Text | None = option(
        "pipeline.name", default=None, min_length=1, doc="Names the job and its state."
    )
    interval: Duration = option(
        "execution.checkpointing.interval", default=0, doc="The time between checkpoints."
    )
    restarts: Text = option(
        "restart-strategy.type", "restart-strategy", default="", doc="`none` turns retries off."
    )
    attempts: int | None = option(
        "restart-strategy.fixed-delay.attempts", default=None, ge=0, doc="How often a fault is retried."
    )
    delay: Duration = option("restart-strategy.fixed-delay.delay", default=0, doc="The wait between retries.")
    bad_rows_limit: int = option(
        "bad-rows.limit", default=0, ge=0, doc="How many rows a run may set aside as dead letters."
    )


def _names(model: type[Options]) -> set[str]:
    return {name for names in model.spellings().values() for name in names}


class Settings:
    def __init__(self, findings: list[Finding]) -> None:
        self.written = Block()
        self._findings = findings
        self._known = _names(TableConfig) | _names(PipelineOptions)

    def set(self, key: str, value: str, location: Location) -> None:
        if key in _FIXED and value.lower() != _FIXED[key]:
            message = f"'{key}' can only be '{_FIXED[key]}' here."
            raise JobError(message, "Remove this statement.", location=location, code="unsupported")
        self.written[key], self.written.key_locations[key] = value, location
        if key in self._known:
            self.job_settings()
        elif value.lower() != (_ALWAYS | _FIXED).get(key):
            self._note(key, location)

    def reset(self, key: str | None) -> None:
        self.written = subset(self.written, self.written.keys() - {key} if key else ())

    def table_config(self) -> TableConfig:
        return TableConfig.parse(subset(self.written, _names(TableConfig)), "SET")

    def job_settings(self) -> JobSettings:
        pipeline = PipelineOptions.parse(subset(self.written, _names(PipelineOptions)), "SET")
        values = {
            "job.name": pipeline.name,
            "parallelism": self.table_config().parallelism,
            "checkpoint.interval": round(pipeline.interval * 1000) or None,
            "bad-rows.limit": pipeline.bad_rows_limit,
            "job.retry.times": 0 if pipeline.restarts in ("none", "off", "disable") else pipeline.attempts,
            "job.retry.interval.seconds": pipeline.delay or None,
        }
        return JobSettings.parse(values, "SET")

    def _note(self, key: str, location: Location) -> None:
        reason = next((reason for start, reason in _IDLE.items() if key.startswith(start)), None)
        is_listed = key in _IDLE or not get_close_matches(key, self._known, cutoff=_MISSPELLED)
        if is_listed:
            message = f"'{key}' has no effect: {reason or 'Rowtide has no such setting'}."
            finding = Finding("inapplicable-option", Severity.NOTE, message, "Remove it.", location)
        else:
            message, fix = f"There is no setting '{key}'; it is ignored.", did_you_mean(key, self._known)
            finding = Finding("unknown-option", Severity.WARNING, message, fix, location)
        self._findings.append(finding)
