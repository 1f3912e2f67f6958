"""Lets valid rows pass, and stops at, drops or reroutes the others."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rowtide.core.errors import BadRowError, Finding, Severity
from rowtide.core.events import Changes, Event, TableAdded
from rowtide.core.tables import Table
from rowtide.operators.bad_rows import SkipNotice, partial_retractions
from rowtide.operators.base import TablePlan, TableRules, TableTransform
from rowtide.operators.base.absent import keep_matching
from rowtide.operators.data_validator.checks import Check
from rowtide.operators.data_validator.error_table import error_rows, error_table
from rowtide.operators.data_validator.options import (
    DataValidatorOptions,
    DataValidatorRule,
    InvalidRowWay,
    RuleType,
)


class DataValidator(TableTransform[DataValidatorRule]):
    """Checks each row against rules. An invalid row stops the job, is dropped, or goes to an error table.

    The error table only gets inserts. Its columns are `source_table_id`, `source_table_path`,
    `original_data` and `validation_errors` (both JSON), and `create_time`. The block's way with errors also
    holds for the rules in `table_transform`, unless they have their own.

    Where rows are dropped or routed, an update that makes a row invalid deletes it downstream, and one that
    mends it inserts it. A delete that carries only the key always passes.
    """

    options_model = DataValidatorOptions

    def __init__(self, options: TableRules) -> None:
        super().__init__(options)
        self._routed: list[Changes] = []

    def plan(self, table: Table, rule: DataValidatorRule) -> TablePlan:
        return _Validation(table, rule, self._routed.append)

    def process(self, event: Event) -> Iterable[Event]:
        self._routed.clear()
        events = [*super().process(event), *self._routed]
        if isinstance(event, TableAdded):
            targets = (_target(event.table, rule) for rule in self.options.rules_for(event.table.id))
            events += [TableAdded(table) for table in dict.fromkeys(targets) if table]
        return events

    def advise(self, *, connect: bool) -> Iterator[Finding]:
        for rule in self.options.every_rule:
            if rule.on_error is InvalidRowWay.ROUTE_TO_TABLE and not rule.error_table.strip():
                yield Finding(
                    "no-error-table",
                    Severity.WARNING,
                    "DataValidator: ROUTE_TO_TABLE has no table to route to, so invalid rows are dropped.",
                    "Set row_error_handle_way.error_table.",
                    rule.location_of("row_error_handle_way"),
                )


def _target(table: Table, rule: DataValidatorRule) -> Table | None:
    name = rule.error_table.strip()
    return error_table(table, name) if name and rule.on_error is InvalidRowWay.ROUTE_TO_TABLE else None


class _Validation:
    def __init__(self, table: Table, rule: DataValidatorRule, route: Callable[[Changes], None]) -> None:
        self.table, self._way, self._route = table, rule.on_error, route
        self._checks = [Check(table, field.name, each) for field in rule.fields for each in field.every_rule]
        self._needed = {check.column for check in self._checks if check.rule_type is not RuleType.NOT_NULL}
        self._target, self._notice = _target(table, rule), SkipNotice("DataValidator")

    def apply(self, changes: Changes) -> Changes:
        broken = np.logical_or.reduce([check.broken(changes) for check in self._checks])
        invalid = broken & ~partial_retractions(changes)
        if self._way is InvalidRowWay.FAIL:
            if invalid.any():
                row = int(invalid.argmax())
                raise BadRowError(
                    f"{changes.describe_row(row)}: {self._reasons(changes, row)}",
                    "Mend the row, or set row_error_handle_way to SKIP or ROUTE_TO_TABLE.",
                    option="field_rules",
                    code="invalid-row",
                )
            return changes
        if self._target is None:
            self._notice.tell(changes, invalid, lambda row: self._reasons(changes, row))
        elif len(new := np.flatnonzero(invalid & changes.adds)):  # an old row was recorded when it was new
            self._route(error_rows(self._target, changes.take(new), self._checks))
        return keep_matching(changes, ~invalid, self._needed)

    def _reasons(self, changes: Changes, row: int) -> str:
        one = changes.take(np.array([row]))
        found = ((check.column, check.messages(one)[0].as_py()) for check in self._checks)
        reasons = (f'"{name}": {message}' for name, message in found if message is not None)
        return f"Validation failed: {'; '.join(reasons).rstrip('.')}."
