"""Makes this process act at a step of the protocol. Occasions are counted once rows have been read."""

import os
import threading
from pkgutil import resolve_name

from rowtide.runtime.stage import Stage

_COORDINATOR, _RUNNER = "runtime.coordinator:Coordinator", "runtime.local_runner:LocalRunner"
_CATALOG, _DIALECT = "connectors.iceberg.catalogs.pointer:PointerCatalog", "databases.writing.dialect:Dialect"

ENGINE_STEPS = {
    "while staging": ("runtime.stage:Stage", "write", "after"),
    "staged": (_COORDINATOR, "_store", "before"),
    "stored, before clean-up": ("runtime.store:Store", "put_if_absent", "after"),
    "stored": (_COORDINATOR, "_store", "after"),
    "committed": (_RUNNER, "confirm", "before"),
    "confirmed": (_RUNNER, "confirm", "after"),
}
ICEBERG_STEPS = {
    "with a table's files written": (_CATALOG, "commit_table", "before"),
    "with one table committed": (_CATALOG, "commit_table", "after"),
}
SQL_STEPS = {
    "with a transaction's rows written": (_DIALECT, "commit", "before"),
    "with one transaction committed": (_DIALECT, "commit", "after"),
}
KAFKA_STEPS = {
    "with a transaction's records sent": ("connectors.kafka.sink.sender:Sender", "commit", "before"),
    "with Kafka's transaction committed": ("connectors.kafka.sink.sender:Sender", "commit", "after"),
}
BETWEEN_WRITERS = "between two writers' commits"


def arm(step, occasion, act, patch=setattr):
    if step == BETWEEN_WRITERS:
        _arm_between_writers(act, patch)
        return
    path, name, when = (ENGINE_STEPS | ICEBERG_STEPS | SQL_STEPS | KAFKA_STEPS)[step]
    owner = resolve_name(f"rowtide.{path}")
    original, write, passes, rows_seen = getattr(owner, name), Stage.write, [], []

    def note_rows(stage, event):
        rows_seen.extend([1] if hasattr(event, "rows") else [])
        return write(stage, event)

    def reach(moment):
        if moment == when and rows_seen:
            passes.append(1)
            if len(passes) == occasion:
                act()

    def wrapped(*arguments):
        reach("before")
        result = (note_rows if original is write else original)(*arguments)
        reach("after")
        return result

    patch(Stage, "write", note_rows)
    patch(owner, name, wrapped)


def _arm_between_writers(act, patch):
    """Of the writers that share a table's rows, one commits while the others are held back."""
    owner = resolve_name("rowtide.databases.writing.target:_Commit")
    original, turn = owner._run_part, threading.Lock()

    def wrapped(commit, number, round_, writer):
        with turn:
            original(commit, number, round_, writer)
            if any(task.writer is None for task in round_.tasks):
                act()

    patch(owner, "_run_part", wrapped)


def signal_at(number, step, occasion):
    arm(step, occasion, lambda: os.kill(os.getpid(), number))
