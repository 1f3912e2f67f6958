"""Windows: the table functions, and the older form in GROUP BY."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

from sqlglot import exp

from rowtide.expressions.dialects.flink import TableArgument, interval_of, locate
from rowtide.frontends.flinksql.planner.context import blamed, refusal
from rowtide.frontends.flinksql.planner.relation import Relation, is_call
from rowtide.frontends.flinksql.planner.scans import Clock
from rowtide.frontends.flinksql.planner.steps import Apply, Time, Window
from rowtide.operators.streaming.clocks import ProcessingClock
from rowtide.operators.streaming.windows.assign import AssignWindows
from rowtide.operators.streaming.windows.sessions import SessionWindows
from rowtide.operators.streaming.windows.shapes import (
    WINDOW_COLUMNS,
    Aligned,
    Cumulate,
    Hop,
    Session,
    Shape,
    Tumble,
)

SHAPES: dict[str, tuple[Callable[..., Shape], tuple[str, ...]]] = {
    "TUMBLE": (Tumble, ("SIZE", "OFFSET")),
    "HOP": (Hop, ("SLIDE", "SIZE", "OFFSET")),
    "CUMULATE": (Cumulate, ("STEP", "SIZE", "OFFSET")),
    "SESSION": (Session, ("GAP",)),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Assign(Apply):
    """An aggregate may take its place, and then gives a row to one slice and not to each window."""

    shape: Aligned


def window_function(call: exp.Expr, plan_table: Callable[[exp.Expr], Relation]) -> Relation:
    function = call.name.upper()
    parameters = ("DATA", "TIMECOL", *SHAPES[function][1])
    data, descriptor, *lengths = _arguments(call, parameters, "TABLE t, DESCRIPTOR(time)")
    if not is_call(descriptor, "DESCRIPTOR") or len(descriptor.expressions) != 1:
        raise refusal(
            descriptor, f"{function} needs to be told the time column.", "Write DESCRIPTOR(column)."
        )
    table, keys = (data.this, data.args["partition_by"]) if isinstance(data, TableArgument) else (data, [])
    if keys and function != "SESSION":
        raise refusal(keys[0], f"{function} takes no PARTITION BY.", "Put those columns in GROUP BY.")
    rows = plan_table(table)
    if taken := next((each.name for each in rows.fields if each.name in WINDOW_COLUMNS), None):
        raise refusal(
            call, f'The rows have a column "{taken}" before {function} adds it.', "Rename it in a view."
        )
    step = _windowed(rows, call, descriptor.expressions[0], lengths, keys).step
    assert step.window
    added = zip(WINDOW_COLUMNS, (step.window.start, step.window.end, step.window.time), strict=True)
    return Relation.of(step, [*((each.name, each.column) for each in rows.fields), *added], rows.context)


def group_window(
    rows: Relation, call: exp.Expr, others: Sequence[exp.Expr]
) -> tuple[Relation, dict[str, str]]:
    """Also gives the window's columns, by the text of TUMBLE_START and its like."""
    function = call.name.upper()
    time, *lengths = _arguments(call, ("TIMECOL", *SHAPES[function][1]), "time")
    windowed = _windowed(rows, call, time, lengths, others)
    window = windowed.step.window
    assert window
    bounds = {"START": window.start, "END": window.end, "ROWTIME": window.time, "PROCTIME": window.time}
    arguments = rows.text(call).removeprefix(function)
    return windowed, {f"{function}_{bound}{arguments}": column for bound, column in bounds.items()}


def with_event_time(rows: Relation, node: exp.Expr, what: str) -> tuple[Relation, str]:
    """Rows whose watermark follows the time attribute `node`, and its column."""
    rows, [column] = rows.with_columns([node])
    if column not in rows.step.times:
        raise refusal(
            node,
            f"{what} needs a time attribute, and {node.sql()} is none, so it would never end.",
            "Declare WATERMARK FOR the column in its table, and pass it on unchanged. Or use PROCTIME().",
            "watermark",
        )
    if rows.step.times[column] is Time.EVENT:
        return rows, column
    make = partial(ProcessingClock, column=column)
    clock = Clock(
        inputs=(rows.step,),
        make=make,
        uses=frozenset([column]),
        own_times={column: Time.PROCESSING},
        location=locate(node),
    )
    return rows.then(clock), column


def _windowed(
    rows: Relation, call: exp.Expr, time: exp.Expr, lengths: Sequence[exp.Expr], keys: Sequence[exp.Expr]
) -> Relation:
    function, zone = call.name.upper(), rows.context.config.zone
    with blamed(call):
        shape = SHAPES[function][0](*map(_milliseconds, lengths))
    rows, column = with_event_time(rows, time, f"The window of {function}")
    start, end, last = names = [rows.context.columns.add(name) for name in WINDOW_COLUMNS]
    window = Window(start, end, last, column, has_ended=isinstance(shape, Session))
    meaning = {"window": f"{function}({', '.join(f'{each} ms' for each in astuple(shape))}) of {column}"}
    if rows.step.table.column(column).type.tz:
        meaning["time zone"] = zone or "the machine's"
    step = Apply(
        inputs=(rows.step,),
        make=SessionWindows,
        uses=frozenset([column]),
        meaning=meaning,
        own_times={**rows.step.times, last: Time.EVENT},
        own_window=window,
        location=locate(call),
    )
    if not isinstance(shape, Session):
        assign = partial(AssignWindows, time=column, shape=shape, zone=zone, names=names)
        return rows.then(replace(step, make=assign).as_kind(Assign, shape=shape))
    rows, partition = rows.with_columns(keys)
    partition = list(dict.fromkeys(partition))
    step = replace(
        step,
        inputs=(rows.step,),
        make=partial(
            SessionWindows, partition=partition, time=column, gap_ms=shape.gap, zone=zone, names=names
        ),
        uses=frozenset([column, *partition]),
        meaning={**meaning, "partition": ", ".join(partition)},
        own_times={last: Time.EVENT},
        is_timed=True,
        drops_late=True,
    )
    return rows.then(step, {rows.text(key): name for key, name in zip(keys, partition, strict=False)})


def _arguments(call: exp.Expr, parameters: Sequence[str], first: str) -> list[exp.Expr]:
    """In the order of `parameters`, of which only OFFSET may be left out."""
    given = {}
    for at, argument in enumerate(call.expressions):
        is_named = isinstance(argument, exp.Kwarg)
        name = argument.name if is_named else parameters[at] if at < len(parameters) else ""
        given[name] = argument.expression if is_named else argument
    if (
        len(given) != len(call.expressions)
        or given.keys() - {"OFFSET"} != set(parameters) - {"OFFSET"}
        or given.keys() - set(parameters)
    ):
        function = call.name.upper()
        lengths = ", ".join(name.lower() for name in SHAPES[function][1] if name != "OFFSET")
        raise refusal(
            call, f"These are not the arguments of {function}.", f"Write {function}({first}, {lengths})."
        )
    return [given[name] for name in parameters if name in given]


def _milliseconds(node: exp.Expr) -> int:
    interval = interval_of(node)
    if interval.months:
        raise refusal(
            node, "A window cannot be measured in months or years.", "Use days, or GROUP BY DATE_FORMAT."
        )
    return interval.milliseconds
