"""Jobs over scripted changes, and their dead letters as DuckDB reads them."""

import json
from dataclasses import replace

import duckdb

from rowtide.core.plan import Node
from rowtide.core.plugins import Role, find_plugin
from rowtide.runtime.progress import Progress
from rowtide.runtime.run import run_job
from tests.runtime.parts import Paced, Scripted, make_job


class CrashError(Exception):
    pass


def crash():
    raise CrashError


def plugin(role, name, options):
    _, kind = find_plugin(Role(role), name)
    return kind(kind.options_model.parse(options, name))


def run(store, sink, *epochs, limit=100, query=None):
    """Each epoch is one batch, or a list of them. Returns the job's progress."""
    script = Paced(each if isinstance(each, list) else [each] for each in epochs)
    settings = {"bad-rows.limit": limit, "checkpoint.interval": 5}
    job = make_job(Scripted(script, table=script[0][0].table), sink, settings=settings)
    if query:
        sql = Node("sql", "Sql", plugin("transform", "Sql", {"query": query}), ("source",))
        job = replace(job, operators=[sql], sinks=[replace(job.sinks[0], inputs=("sql",))])
    run_job(job, store, progress=(progress := Progress()))
    return progress


def letters(store):
    if not store.names("dead-letters"):
        return []
    with duckdb.connect() as reader:
        found = reader.execute("FROM read_ndjson_objects(?)", [f"{store}/dead-letters/*.jsonl"]).fetchall()
    return [json.loads(text) for (text,) in found]


def set_aside(store):
    """Each letter as its kind, and then its values."""
    return sorted(((each["kind"], *each["row"].values()) for each in letters(store)), key=lambda row: row[1])
