"""What a sink writes into its target, in the same transaction as the rows, to commit exactly once."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from rowtide.core.errors import StateError

FORMAT_VERSION = 1

_WAYS_FORWARD = (
    "Point --state-dir at the state that wrote it, or restore that state; or resume a CDC job with "
    "--from-targets; or run with --fresh to read the "
    "source again, after which a keyed table is right and an append-only one holds its rows twice."
)


@dataclass(frozen=True)
class Marker:
    """Says that everything up to `epoch` of one run of a job is in the target."""

    job: str
    run: str
    """Begins with the time the run began, so runs sort by age."""
    sink: str
    epoch: int
    writer: int = 0
    """Tells apart the parts of one sink that commit to one target independently."""
    finished: bool = False
    positions: dict[str, Any] = field(default_factory=dict)
    """By source and split, how far the sources had been read."""
    ends_epoch: bool = field(default=False, compare=False)
    """Whether this is the job's last commit of the epoch, and so shows that every target has all of it."""
    fresh: bool = field(default=False, compare=False)
    """Whether the run was told to take the target over from unfinished runs. Not stored."""

    def dumps(self) -> str:
        stored = {"version": FORMAT_VERSION, **asdict(self)}
        del stored["fresh"]
        return json.dumps(stored, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str, target: str) -> Marker:
        try:
            stored = json.loads(text)
            if (version := stored.pop("version")) > FORMAT_VERSION:
                raise StateError(
                    f"The marker in {target} has format {version}, which is newer than this release.",
                    "Upgrade Rowtide.",
                )
            return cls(**stored)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StateError(
                f"The marker in {target} is damaged.", "Restore it, or remove it and run with --fresh."
            ) from None

    def is_committed(self, found: Marker | None, target: str) -> bool:
        """Whether this epoch is already in `target`, where this job and sink's marker is `found`.

        Raises if `found` shows work that this run's state does not know of. So a sink also asks this,
        of the marker it was opened with, before it first stages anything for a target.
        """
        if found is None:
            return False
        if found.run == self.run and found.epoch > self.epoch:
            raise StateError(
                f'{target} holds epoch {found.epoch} of job "{self.job}", but this copy of the job is at '
                f"epoch {self.epoch}: its state was rolled back, or another copy has taken over.",
                _WAYS_FORWARD,
            )
        if found.run > self.run or (found.run < self.run and not (found.finished or self.fresh)):
            raise StateError(
                f'{target} was written by a run of job "{self.job}" that this state does not know '
                f"({found.run}): the state was lost or rolled back.",
                _WAYS_FORWARD,
            )
        return found.run == self.run and found.epoch == self.epoch
