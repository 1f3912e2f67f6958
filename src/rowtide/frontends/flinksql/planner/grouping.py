"""GROUP BY, with grouping sets and over windows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, islice, product

from sqlglot import exp

from rowtide.core.errors import Finding, Location, Severity
from rowtide.expressions.dialects.flink import column_of, locate
from rowtide.expressions.expr import Expr, call, literal
from rowtide.expressions.types import BIGINT
from rowtide.frontends.flinksql.planner.calls import with_arguments
from rowtide.frontends.flinksql.planner.context import refusal
from rowtide.frontends.flinksql.planner.relation import Relation, is_call, parts_of
from rowtide.frontends.flinksql.planner.steps import Apply, Compute, Demand, Step, Time
from rowtide.frontends.flinksql.planner.windows import SHAPES, Assign, group_window
from rowtide.operators.streaming.aggregates.calls import Aggregate
from rowtide.operators.streaming.aggregates.group import GroupAggregate
from rowtide.operators.streaming.rowwise import Expand
from rowtide.operators.streaming.windows.aggregate import WindowAggregate

_MOST_SETS = 256

Set = tuple[exp.Expr, ...]


def grouped(
    rows: Relation,
    select: exp.Select,
    calls: Sequence[exp.Expr],
    outputs: Sequence[exp.Expr],
    ttl: int | None,
) -> Relation:
    """Knows the keys, the aggregates `calls`, and GROUPING as it is used in `outputs`."""
    group = select.args.get("group")
    items, known, bounds = list(group.expressions) if group else [], dict[str, str](), []
    if legacy := next((each for each in items if is_call(each, *SHAPES)), None):
        items.remove(legacy)
        rows, known = group_window(rows, legacy.unnest(), items)
        bounds = list(dict.fromkeys(known.values()))
    sets = _sets(items)
    nodes = {rows.text(node): node for node in chain(*sets)}
    rows, columns = rows.with_columns(list(nodes.values()))
    keys = dict(zip(nodes, columns, strict=True))
    unique = {rows.text(each): each for each in calls}
    rows, aggregates = with_arguments(rows, list(unique.values()), list(unique))
    named_sets = [frozenset(keys[rows.text(node)] for node in each) for each in sets]
    step, copies, number = _expanded(rows, columns, named_sets)
    key = [*bounds, *(copies.get(name, name) for name in columns), *number]
    step = replace(aggregation(rows.then(step), key, aggregates, locate(group or select)), ttl=ttl)
    known |= {text: copies.get(name, name) for text, name in keys.items()}
    known |= {text: each.name for text, each in zip(unique, aggregates, strict=True)}
    result = replace(rows, known={}).then(step, known)
    flags = {
        rows.text(node): _grouping(
            node, rows, keys, named_sets, [column_of(step.table, each) for each in number]
        )
        for node in parts_of(outputs)
        if isinstance(node, exp.Anonymous) and is_call(node, "GROUPING", "GROUPING_ID")
    }
    return replace(result, known={**result.known, **flags})


def aggregation(
    rows: Relation, key: Sequence[str], aggregates: Sequence[Aggregate], location: Location | None
) -> Apply:
    source, window, key = rows.step, rows.step.window, list(dict.fromkeys(key))
    inputs = frozenset(name for each in aggregates for name in each.inputs)
    step = Apply(
        inputs=(source,),
        make=partial(GroupAggregate, key=key, aggregates=aggregates),
        uses=inputs.union(key),
        meaning={"key": ", ".join(key)},
        is_summary=True,
        is_one_row=not key,
        own_times={
            name: kind for name, kind in source.times.items() if name in key and kind is Time.PROCESSING
        },
        location=location,
    )
    if window is None or not {window.start, window.end} <= set(key):
        if window and {window.start, window.end} & set(key):
            message = (
                "GROUP BY has only one bound of the window, so its groups never end and are kept for ever."
            )
            fix = "Group by both window_start and window_end."
            rows.context.note(Finding("watermark", Severity.WARNING, message, fix, location))
        return step
    names, base = (window.start, window.end, window.time), source.base
    step = replace(
        step,
        is_timed=True,
        drops_late=not window.has_ended,
        own_times={window.time: Time.EVENT},
        own_window=replace(window, has_ended=True),
    )
    make = partial(WindowAggregate, aggregates=aggregates, zone=rows.context.config.zone, names=names)
    own_key = [name for name in key if name not in names]
    if isinstance(base, Assign) and not _reads(source, inputs.union(own_key)).intersection(names):
        return replace(
            step,
            inputs=(_without(source, names).rebased(base.inputs[0]),),
            make=partial(make, key=own_key, time=window.row_time, shape=base.shape),
            uses=inputs.union(own_key, [window.row_time]),
            meaning={"key": ", ".join(own_key), **base.meaning},
        )
    make = partial(make, key=[*own_key, *names], time=window.time, shape=None)
    return replace(step, make=make, uses=step.uses.union(names))


def _reads(step: Step, columns: frozenset[str]) -> frozenset[str]:
    """What has to be asked of its base."""
    demand = Demand(columns)
    for each in step.rowwise_steps():
        demand = each.asks(demand)
    return demand.columns or frozenset()


def _without(step: Step, names: Sequence[str]) -> Step:
    """Less what is worked out from these columns, which nothing wants."""
    return step if not step.is_rowwise else _rebuilt(step, _without(step.inputs[0], names), set(names))


def _rebuilt(step: Step, source: Step, names: set[str]) -> Step:
    if not isinstance(step, Compute):
        return replace(step, inputs=(source,))
    present = set(source.table.names) - names
    computed = {
        name: each
        for name, each in step.computed.items()
        if present >= (each.columns if isinstance(each, Expr) else {each})
    }
    return replace(step, inputs=(source,), computed=computed)


def _sets(items: Sequence[exp.Expr]) -> list[Set]:
    sets: list[Set] = [()]
    for item in items:
        sets = [(*left, *right) for left, right in product(sets, _choices(item))]
        if len(sets) > _MOST_SETS:
            raise refusal(
                item, f"There are more than {_MOST_SETS} grouping sets.", "Group by fewer.", "too-large"
            )
    return sets


def _choices(item: exp.Expr) -> list[Set]:
    if isinstance(item, exp.GroupingSets):
        return [each for part in item.expressions for each in _choices(part)]
    if not isinstance(item, exp.Rollup | exp.Cube):
        return [tuple(item.expressions) if isinstance(item, exp.Tuple) else (item,)]
    units = [_choices(each)[0] for each in item.expressions]
    sizes = range(len(units), -1, -1)
    if isinstance(item, exp.Rollup):
        return [tuple(chain(*units[:size])) for size in sizes]
    chosen = (each for size in sizes for each in combinations(units, size))
    return [tuple(chain(*each)) for each in islice(chosen, _MOST_SETS + 1)]


def _expanded(
    rows: Relation, columns: Sequence[str], sets: Sequence[frozenset[str]]
) -> tuple[Step, dict[str, str], list[str]]:
    """Also gives the copies of the keys that some sets lack, and any column with the number of the set."""
    if len(sets) == 1:
        return rows.step, {}, []
    add, optional = (
        rows.context.columns.add,
        [name for name in columns if not all(name in each for each in sets)],
    )
    copies, number = {name: add(f"grouped {name}") for name in optional}, add("grouping set")
    step = Apply(
        inputs=(rows.step,),
        make=partial(Expand, copies={copy: name for name, copy in copies.items()}, sets=sets, number=number),
        uses=frozenset(optional),
        meaning={"grouping sets": ", ".join(f"({', '.join(sorted(each))})" for each in sets)},
        is_rowwise=True,
    )
    return step, copies, [number]


def _grouping(
    node: exp.Expr,
    rows: Relation,
    keys: dict[str, str],
    sets: Sequence[frozenset[str]],
    number: Sequence[Expr],
) -> Expr:
    """A bit for each argument, set where the row's grouping set lacks it."""
    if not node.expressions or not all(rows.text(each) in keys for each in node.expressions):
        raise refusal(node, "GROUPING takes expressions of GROUP BY.", "Write them as they stand there.")
    columns = [keys[rows.text(each)] for each in reversed(node.expressions)]
    flags = [sum(1 << bit for bit, name in enumerate(columns) if name not in each) for each in sets]
    return call(BIGINT, f"{flags}[{{0}} + 1]", *(number or [literal(0)]))
