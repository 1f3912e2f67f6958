"""The hints that follow SELECT."""

from dataclasses import dataclass, field

from sqlglot import exp

from rowtide.core.errors import Finding, Severity, did_you_mean
from rowtide.core.options import Block
from rowtide.expressions.dialects.flink import locate
from rowtide.frontends.flinksql.planner.context import Context, blamed, refusal
from rowtide.frontends.flinksql.planner.relation import Relation
from rowtide.frontends.flinksql.planner.steps import LateTable
from rowtide.frontends.flinksql.script import Insert, MetadataColumn, Query, TableConfig, TableDefinition


@dataclass
class Hints:
    ttls: dict[str, int] = field(default_factory=dict)
    """Milliseconds, by a table's name or alias."""
    late_rows: exp.Expr | None = None

    def ttl_of(self, rows: Relation) -> int | None:
        names = {each.qualifiers[-1:] for each in rows.fields}
        return self.ttls.get("".join(*names)) if len(names) == 1 else None


def read_hints(select: exp.Select, context: Context) -> Hints:
    hints = Hints()
    for hint in select.args["hint"].expressions if select.args.get("hint") else ():
        name = hint.name.upper()
        if name == "STATE_TTL":
            hints.ttls |= dict(_ttl(pair, select) for pair in hint.expressions)
        elif name == "LATE_ROWS":
            hints.late_rows = hint
        else:
            note_idle_hint(hint, ("STATE_TTL", "LATE_ROWS"), context)
    return hints


def note_idle_hint(hint: exp.Expr, heeded: tuple[str, ...], context: Context) -> None:
    name = hint.name.upper()
    message, fix = f"The hint {name} has no effect here.", did_you_mean(name, heeded) or "Remove it."
    context.note(Finding("inapplicable-option", Severity.NOTE, message, fix, locate(hint)))


def _ttl(pair: exp.Expr, select: exp.Select) -> tuple[str, int]:
    if not (isinstance(pair, exp.EQ) and pair.right.is_string):
        raise refusal(pair, "This is not a time to live.", "Write /*+ STATE_TTL('table' = '1d') */.")
    sources = [select.args.get("from_"), *(select.args.get("joins") or ())]
    known = [each.this.alias_or_name for each in sources if each]
    if pair.left.name not in known:
        fix = did_you_mean(pair.left.name, known) or "Where a table has an alias, give that."
        raise refusal(pair, f'STATE_TTL names "{pair.left.name}", which this query does not read.', fix)
    with blamed(pair):
        config = TableConfig.parse(Block({"table.exec.state.ttl": pair.right.name}), "STATE_TTL")
    return pair.left.name, round(config.state_ttl * 1000)


def late_table(hint: exp.Expr, rows: Relation) -> LateTable:
    """Its columns are found by name, among those that the hinted query reads."""
    context = rows.context
    if len(hint.expressions) != 1:
        raise refusal(hint, "LATE_ROWS names one table.", "Write /*+ LATE_ROWS('table') */.")
    location = locate(hint)
    assert location
    table = context.scope.find(hint.expressions[0].name.split("."), location)
    if not isinstance(table, TableDefinition):
        raise refusal(hint, f"{table.path} is a view.", "Name a table.")
    given = {each.name: each.column for each in reversed(rows.fields)}
    for each in table.physical:
        if each.name not in given:
            fix = did_you_mean(each.name, given) or f"Their columns are: {', '.join(reversed(given))}."
            raise refusal(hint, f'Late rows have no column "{each.name}", which {table.path} declares.', fix)
    writable = (each for each in table.stored if not (isinstance(each, MetadataColumn) and each.is_virtual))
    columns = {each.name: given[each.name] for each in writable if each.name in given}
    query = Query(hint, location, context.scope, context.config)
    return LateTable(Insert(table, location, query, tuple(columns)), columns)
