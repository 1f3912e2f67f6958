"""A declared table, with its computed columns and its watermark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.core.options import Block
from rowtide.expressions.dialects.flink import cast, type_of
from rowtide.frontends.flinksql.connectors import Mode
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.relation import Relation, is_call, shifted
from rowtide.frontends.flinksql.planner.steps import Apply, Demand, Read, Time
from rowtide.frontends.flinksql.script import ComputedColumn, TableDefinition
from rowtide.operators.streaming.clocks import CurrentWatermark, EventClock
from rowtide.operators.streaming.upserts import Normalize

_MOST_TABLES = 500


def scan(table: TableDefinition, hints: Block, context: Context) -> Relation:
    context.columns.tables_read += 1
    if context.columns.tables_read > _MOST_TABLES:
        message = f"One INSERT reads tables more than {_MOST_TABLES} times, counting each use of a view."
        raise JobError(message, "Split it, or store a view's rows in a table.", code="too-large")
    feed = context.connectors.feed(table, hints, context.config)
    read = Read(
        origin=feed,
        given=feed.scan.table,
        names=declared_columns(table, context),
        location=table.location,
        meaning={"table": str(table.path)},
    )
    relation = with_computed(read, table, context)
    if table.watermark:
        relation = _with_clock(relation, table, feed.idle_timeout_ms)
    step = relation.step
    may_repeat = context.config.duplicate_events and step.updates and step.table.primary_key
    if feed.mode is Mode.UPSERT or may_repeat:
        normalize = Apply(
            inputs=(step,),
            make=Normalize,
            is_wanted=lambda demand: demand.old_rows,
            uses=frozenset(step.table.primary_key),
            own_times=step.times,
            location=table.location,
        )
        relation = relation.then(normalize)
    return relation


def declared_columns(table: TableDefinition, context: Context) -> dict[str, str]:
    """By its name among the steps, each stored column."""
    declare = context.columns.declare
    return {
        declare(f"{table.path.name}.{each.name}", nullable=each.type.nullable): each.name
        for each in table.stored
    }


def with_computed(read: Read, table: TableDefinition, context: Context) -> Relation:
    columns = {name: column for column, name in read.names.items()}
    computed = [each for each in table.columns if isinstance(each, ComputedColumn)]
    stored = Relation.of(read, columns.items(), context)
    relation, names = stored.with_columns([each.expression for each in computed])
    columns |= {each.name: name for each, name in zip(computed, names, strict=True)}
    return Relation.of(relation.step, [(each.name, columns[each.name]) for each in table.columns], context)


def _with_clock(relation: Relation, table: TableDefinition, idle_timeout_ms: int) -> Relation:
    assert table.watermark
    clause = table.watermark
    time = next(each for each in relation.fields if each.name == clause.column)
    with blamed(clause.location):
        value, kind = relation.bind(clause.expression), type_of(time.value)
        if not pa.types.is_timestamp(kind.arrow) or kind.precision > 3:
            message = (
                f'The time attribute "{time.name}" is {kind}, and must be TIMESTAMP(3) or TIMESTAMP_LTZ(3).'
            )
            raise JobError(message, "Declare it so, or compute a column that is.", code="watermark")
        if time.column in relation.step.times:
            message = f'"{time.name}" is a processing time, which has no watermark.'
            raise JobError(message, "Remove the WATERMARK clause.", code="watermark")
        if not pa.types.is_timestamp(value.type):
            fix = f"Write, for example, {time.name} - INTERVAL '5' SECOND."
            raise JobError(f"A watermark is a timestamp, not {type_of(value)}.", fix, code="watermark")
        watermark = cast(relation.context.dialect, value, kind)
    moment, offset = shifted(clause.expression)
    delay_ms = -offset if relation.column(moment) == time.column else None
    clock = Clock(
        inputs=(relation.step,),
        make=lambda input: EventClock(input, time.column, watermark, idle_timeout_ms, delay_ms),
        is_wanted=lambda demand: demand.watermarks,
        uses=watermark.columns | {time.column},
        meaning={"time": time.column},
        own_times={**relation.step.times, time.column: Time.EVENT},
        location=clause.location,
    )
    return relation.then(clock)


@dataclass(frozen=True, eq=False, kw_only=True)
class Clock(Apply):
    """Gives rows as they came, and keeps none."""

    def asks(self, demand: Demand, side: int = 0) -> Demand:
        return replace(super().asks(demand), watermarks=False, old_rows=demand.old_rows)


def with_watermarks(relation: Relation, nodes: Sequence[exp.Expr]) -> Relation:
    """Knows each CURRENT_WATERMARK in `nodes`."""
    for node in relation.unknown_parts(nodes):
        if is_call(node, "CURRENT_WATERMARK") and (text := relation.text(node)) not in relation.known:
            arguments = node.unnest().expressions
            if len(arguments) != 1 or relation.time(arguments[0]) is not Time.EVENT:
                fix = "Give it the column of a WATERMARK clause."
                raise refusal(node, "CURRENT_WATERMARK takes an event time attribute.", fix, "watermark")
            column = relation.context.columns.add(text)
            make = partial(CurrentWatermark, column=column, type=relation.bind(arguments[0]).type)
            step = Apply(inputs=(relation.step,), make=make, is_rowwise=True, is_timed=True)
            relation = relation.then(step, {text: column})
    return relation
