"""OVER clauses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from sqlglot import exp

from rowtide.core.errors import JobError, did_you_mean
from rowtide.expressions.dialects.flink import interval_of, locate
from rowtide.frontends.flinksql.planner.calls import with_arguments
from rowtide.frontends.flinksql.planner.context import refusal
from rowtide.frontends.flinksql.planner.ranking import Ranking, sorted_by, whole_number
from rowtide.frontends.flinksql.planner.relation import Relation, is_call, parts_of
from rowtide.frontends.flinksql.planner.steps import Apply, Time
from rowtide.frontends.flinksql.planner.windows import with_event_time
from rowtide.operators.streaming.aggregates.calls import RANKS
from rowtide.operators.streaming.over import Frame, OverAggregate


def with_over(rows: Relation, select: exp.Select, nodes: Sequence[exp.Expr]) -> Relation:
    """Knows each call with OVER in `nodes`. Ranks come last, where a condition on them can find them."""
    named = {each.name: each for each in select.args.get("windows") or ()}
    calls = {rows.text(each): each for each in parts_of(nodes) if isinstance(each, exp.Window)}
    alike, ranks = defaultdict[str, list[exp.Window]](list), []
    for node in calls.values():
        clause = _clause(node, named)
        if is_call(node.this, *RANKS):
            ranks.append((node, clause))
        else:
            alike[_text(rows, clause)].append(node)
    for group in alike.values():
        rows = _over(rows, group, _clause(group[0], named))
    for node, clause in ranks:
        rows = _rank(rows, node, clause)
    return rows


def _over(rows: Relation, calls: Sequence[exp.Window], clause: exp.Window) -> Relation:
    order = _order(clause)
    if len(order) != 1 or order[0].args.get("desc") or not rows.time(order[0].this):
        raise refusal(
            order[0] if order else calls[0],
            "OVER runs in the order of one time attribute, ascending.",
            "Order by the column of a WATERMARK clause, or PROCTIME(). For a top-N, filter on ROW_NUMBER.",
            "watermark",
        )
    rows, [time, *partition] = rows.with_columns([order[0].this, *(clause.args.get("partition_by") or ())])
    frame, over, texts = _frame(clause), _text(rows, clause), [rows.text(each) for each in calls]
    if rows.step.times[time] is Time.PROCESSING and frame.range_ms is not None:
        rows, time = with_event_time(rows, order[0].this, "RANGE")
    is_timed = rows.step.times[time] is Time.EVENT or frame.range_ms is not None
    functions = [each.this for each in calls]
    rows, aggregates = with_arguments(
        rows, functions, [f"{rows.text(each)} OVER" for each in functions], is_over=True
    )
    partition = list(dict.fromkeys(partition))
    step = Apply(
        inputs=(rows.step,),
        make=partial(
            OverAggregate,
            partition=partition,
            time=time if is_timed else None,
            frame=frame,
            aggregates=aggregates,
        ),
        uses=frozenset(
            [*[time] * is_timed, *partition, *(name for each in aggregates for name in each.inputs)]
        ),
        meaning={"window": over},
        is_timed=is_timed,
        drops_late=is_timed,
        own_times=rows.step.times,
        location=locate(calls[0]),
    )
    return rows.then(step, {text: each.name for text, each in zip(texts, aggregates, strict=True)})


def _rank(rows: Relation, node: exp.Window, clause: exp.Window) -> Relation:
    if not _order(clause):
        raise refusal(node, f"{node.this.name.upper()} needs an order.", "Add ORDER BY to its OVER clause.")
    text = rows.text(node)
    try:
        unlimited: Relation | JobError = _over(rows, [node], clause)
    except JobError as error:  # right only if a condition on the rank follows
        unlimited = error
    rows, partition = rows.with_columns(clause.args.get("partition_by") or ())
    rows, order = sorted_by(rows, _order(clause))
    if isinstance(unlimited, JobError):
        column = rows.context.columns.add(f"{node.this.name.upper()}()")
    else:
        [column] = unlimited.known[text].columns
    step = Ranking(
        inputs=(rows.step,),
        function=node.this.name.upper(),
        column=column,
        partition=tuple(dict.fromkeys(partition)),
        order=order,
        unlimited=unlimited if isinstance(unlimited, JobError) else unlimited.step,
        own_times=rows.step.times,
        location=locate(node),
    )
    return rows.then(step, {text: column})


def _clause(node: exp.Window, named: Mapping[str, exp.Window]) -> exp.Window:
    """With what it takes from the WINDOW clause."""
    if not node.alias:
        return node
    if node.alias not in named:
        fix = did_you_mean(node.alias, named) or f"Add WINDOW {node.alias} AS (...)."
        raise refusal(node, f'There is no window "{node.alias}".', fix)
    others = {name: each for name, each in named.items() if name != node.alias}
    merged = _clause(named[node.alias], others).copy()
    for part in ("partition_by", "order", "spec"):
        if node.args.get(part):
            merged.set(part, node.copy().args[part])
    return merged


def _order(clause: exp.Window) -> list[exp.Ordered]:
    return clause.args["order"].expressions if clause.args.get("order") else []


def _text(rows: Relation, clause: exp.Window) -> str:
    partition, order = (
        ", ".join(map(rows.text, each)) for each in (clause.args.get("partition_by") or (), _order(clause))
    )
    return f"{f'PARTITION BY {partition} ' if partition else ''}ORDER BY {order}, {_frame(clause)}"


def _frame(clause: exp.Window) -> Frame:
    if not (spec := clause.args.get("spec")):
        return Frame()
    if spec.args.get("exclude") and spec.text("exclude") != "NO OTHERS":
        raise refusal(clause, "A frame cannot EXCLUDE rows.", "Subtract them from the result.")
    start, by_rows = spec.args["start"], spec.text("kind").upper() == "ROWS"
    is_current = start == "CURRENT ROW"
    if spec.args.get("end") not in (None, "CURRENT ROW") or not (
        is_current or spec.text("start_side").upper() == "PRECEDING"
    ):
        raise refusal(
            clause,
            "A stream's frame ends at the current row.",
            "Write BETWEEN ... PRECEDING AND CURRENT ROW.",
        )
    if start == "UNBOUNDED":
        return Frame(by_rows=by_rows)
    if by_rows:
        return Frame(rows=0 if is_current else whole_number(start, "ROWS"))
    if not is_current and interval_of(start).months:
        raise refusal(start, "A frame cannot be measured in months or years.", "Use days.")
    return Frame(range_ms=0 if is_current else interval_of(start).milliseconds)
