"""Fits a query's rows to the table that they go into: its columns, and its key."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from rowtide.core.errors import Finding, JobError, Severity, did_you_mean
from rowtide.expressions.dialects.flink import assign
from rowtide.frontends.flinksql.connectors import Mode, Target
from rowtide.frontends.flinksql.planner.context import blamed
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.steps import Apply, Step
from rowtide.frontends.flinksql.script import Insert, Materialization
from rowtide.operators.streaming.upserts import Materialize

_KEY = "primary-key"


@dataclass(frozen=True)
class Fitted:
    step: Step
    columns: Mapping[str, str]
    """By column of the target, that of the step."""
    key: tuple[str, ...] = ()
    """If updates go by the target's key, its columns in the step."""
    needs_old_rows: bool = True
    """False if a retraction that has only the query's key tells the target all that it needs."""


def fitted(rows: Relation, insert: Insert, target: Target) -> Fitted:
    if rows.step.updates and target.mode is Mode.INSERTS:
        message = f"The query updates and deletes rows, and {insert.table.path} takes only inserts."
        raise JobError(message, target.why_append_only, location=insert.location, code=_KEY)
    with blamed(insert.location):
        rows, given = _by_position(rows, insert, target)
        declared = {each.name: each.type for each in insert.table.stored}
        for field in rows.fields:
            assign(rows.context.dialect, field.value, declared[field.name], field.name)
    names, wanted = target.table.names, {given.get(name) for name in target.table.primary_key}
    is_unique = any(each <= wanted for each in rows.step.keys)
    takes_keys_alone = wanted == set(rows.step.table.primary_key) and all(
        each.nullable or each.name in target.table.primary_key for each in target.table.columns
    )
    rows, casts = rows.with_casts([given.get(name) for name in names], [declared[name] for name in names])
    columns = dict(zip(names, casts, strict=True))
    key = tuple(dict.fromkeys(columns[name] for name in target.table.primary_key))
    if target.mode is not Mode.UPSERT and not (insert.on_conflict and key):
        # Whoever reads a changelog with a key may apply it by that key.
        return Fitted(rows.step, columns, key if rows.step.updates and is_unique else ())
    if not _materializes(rows, insert, target, is_unique):
        needs_old_rows = target.mode is Mode.RETRACT or not takes_keys_alone
        return Fitted(rows.step, columns, key if rows.step.updates else (), needs_old_rows)
    rule = insert.on_conflict or "DEDUPLICATE"
    step = Apply(
        inputs=(rows.step,),
        make=partial(Materialize, key=key, on_conflict=rule),
        uses=frozenset(key),
        meaning={"key": ", ".join(key), "rule": rule},
        location=insert.location,
    )
    return Fitted(step, columns)


def _by_position(rows: Relation, insert: Insert, target: Target) -> tuple[Relation, dict[str, str]]:
    """With the target's names for its fields. Also gives their columns by those names."""
    table = target.table
    listed = insert.column_names or [name for name in table.names if name not in insert.partition]
    for name in listed:
        if name not in table.names or [*listed, *insert.partition].count(name) > 1:
            problem = (
                "is listed twice"
                if name in table.names
                else f"is not a column of {insert.table.path} that can be written"
            )
            raise JobError(
                f'"{name}" {problem}.',
                did_you_mean(name, set(table.names) - {name}) or "Remove it.",
                code="unknown-column",
            )
    if len(listed) != len(rows.fields):
        raise JobError(
            f"The query gives {len(rows.fields)} columns, and {insert.table.path} takes {len(listed)}: "
            f"{', '.join(listed)}.",
            "Select one for each, in that order, or list those that are given after the table's name.",
            code="bad-sql",
        )
    selected = [each.column for each in rows.fields]
    rows, constants = replace(rows, fields=()).with_columns(list(insert.partition.values()))
    given = dict(zip([*listed, *insert.partition], [*selected, *constants], strict=True))
    if lacking := next(
        (each.name for each in table.columns if not each.nullable and each.name not in given), None
    ):
        raise JobError(
            f'The column "{lacking}" is NOT NULL, and gets no value.',
            "List it, and select one.",
            code="bad-sql",
        )
    return Relation.of(rows.step, given.items(), rows.context), given


def _materializes(rows: Relation, insert: Insert, target: Target, is_unique: bool) -> bool:
    """Whether rows that share the target's key have to be kept, to choose among and to fall back on."""
    config = rows.context.config
    if not rows.step.updates:
        return insert.on_conflict in ("ERROR", "NOTHING") and not is_unique
    if is_unique:
        return config.materialization is Materialization.FORCE
    if not insert.on_conflict and config.requires_on_conflict is not False:
        own = f"is ({', '.join(sorted(rows.step.keys[0]))})" if rows.step.keys else "is not known"
        message = (
            f"The key of {insert.table.path} is ({', '.join(target.table.primary_key)}), and the query's "
            f"{own}, so rows may share a key. All are then kept in state, and the table shows the newest."
        )
        fix = "Give the table the query's key, or end the INSERT with ON CONFLICT DO DEDUPLICATE."
        if config.requires_on_conflict:
            raise JobError(message, fix, location=insert.location, code=_KEY)
        rows.context.note(Finding(_KEY, Severity.WARNING, message, fix, insert.location))
    return bool(insert.on_conflict) or config.materialization is not Materialization.NONE
