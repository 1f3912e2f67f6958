"""The watermarks that rows meet on their way from a source through the circuit."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest

from rowtide.core.errors import DataError
from rowtide.core.events import Changes
from rowtide.core.plan import Node
from rowtide.core.tables import Column, Table, TableId
from rowtide.expressions.expr import column
from rowtide.operators.streaming.clocks import EventClock
from rowtide.operators.streaming.ranking.time_sort import TimeSort
from rowtide.runtime.run import run_job
from tests.connectors.kafka.source import harness
from tests.runtime.parts import Ledger, Paced, Scripted, make_job

TIME = pa.timestamp("ms")
EVENTS = Table(TableId(None, None, "t"), (Column(1, "n", pa.int64()), Column(2, "ts", TIME)))


def events(*times):
    return Changes.inserts(EVENTS, pa.record_batch([list(times), list(times)], schema=EVENTS.schema))


def sorting(source, table=EVENTS, **more):
    """A job that sorts by `ts`, and so drops each row that is late."""
    job = make_job(source, sink := Ledger(), settings={"checkpoint.interval": 1}, **more)
    clock = EventClock(table, "ts", column(table.schema, "ts"), 0, 0)
    operators = [
        Node("clock", "", clock, ("source",)),
        Node("sort", "", TimeSort(table, "ts", []), ("clock",)),
    ]
    return replace(job, operators=operators, sinks=[replace(job.sinks[0], inputs=("sort",))]), sink


def test_one_split_moves_time_and_a_restart_does_not_put_it_back(store):
    script = Paced([[events(1, 5, 3)], [], [], [DataError("stop"), events(4, 7)], [events(6, 8)]])
    job, sink = sorting(Scripted(script, table=EVENTS), parallelism=2)
    with pytest.raises(DataError, match="stop"):
        run_job(job, store)
    assert sink.rows == [1, 5]
    last = run_job(job, store)
    assert sink.rows == [1, 5, 7, 8]
    assert last.operators["sort"].counts["late"] == 3


@pytest.mark.parametrize("parallelism", [1, 2])
def test_no_row_of_several_finite_splits_is_late(parallelism, store):
    script = {name: [[events(n + 6, n)], [events(n + 3)]] for n, name in enumerate("abc")}
    job, sink = sorting(Scripted(script, table=EVENTS), parallelism=parallelism)
    run_job(job, store)
    assert sink.rows == list(range(9))


def test_the_slowest_endless_split_holds_time_back(store):
    script = {"a": [[events(10, 20, 30)]], "b": [[events(5, 15)]]}
    job, sink = sorting(Scripted(script, endless=True, table=EVENTS))
    run_job(job, store, until_caught_up=True)
    assert sink.rows == [5, 10, 15]


@pytest.mark.xdist_group("kafka")
def test_the_slowest_partition_of_a_topic_holds_time_back(kafka, store):
    topic = kafka.new_topic(2)
    schema = {"fields": {"n": "bigint", "ts": "timestamp"}}
    source = harness.source(harness.block(kafka, topic, schema=schema), streaming=True)
    job, sink = sorting(source, source.tables(connect=False)[0])

    def sorted_after(partition, *times):
        values = [json.dumps({"n": n, "ts": f"2024-01-01 00:00:{n:02}"}) for n in times]
        kafka.produce(topic, values, partition=partition)
        run_job(job, store, until_caught_up=True)
        return sink.rows

    assert sorted_after(0, 10, 20, 30) == []
    assert sorted_after(1, 5, 15) == [5, 10, 15]
    assert sorted_after(1, 12, 40) == [5, 10, 15, 20, 30]
