"""The join of each row with what a table elsewhere holds for its key just now."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowtide.core.errors import JobError
from rowtide.core.events import Changes, Event, RowKind, TableAdded
from rowtide.core.lookup import Lookup
from rowtide.core.operator import PlannedOperator
from rowtide.core.tables import Table
from rowtide.expressions.expr import Expr
from rowtide.operators.base.computed import Computed
from rowtide.operators.streaming.joins.kinds import JoinSpec, joined_table, require_inner_or_left
from rowtide.operators.streaming.joins.pairing import Pairing
from rowtide.state.memory import Ints


class LookupJoin(PlannedOperator):
    """The look-up gives the columns of `looked_in` but for the last ones, which are `computed` from those."""

    def __init__(
        self,
        input: Table,
        looked_in: Table,
        spec: JoinSpec,
        open_lookup: Callable[[], Lookup],
        computed: Mapping[str, Expr] = {},
    ) -> None:
        require_inner_or_left("A look-up join", spec)
        if any(spec.null_safe):
            raise JobError(
                "A look-up cannot find rows by IS NOT DISTINCT FROM.",
                "Compare the key with =.",
                code="bad-sql",
            )
        super().__init__(joined_table(input, looked_in, spec, input.contents))
        self._input, self._looked_in, self._spec, self._computed = input, looked_in, spec, computed
        self._stored = Table(looked_in.id, looked_in.columns[: len(looked_in.columns) - len(computed)])
        self._open_lookup = open_lookup
        self._lookup: Lookup | None = None

    def process(self, event: Event) -> Iterable[Event]:
        if not isinstance(event, Changes):
            return [TableAdded(self.table)] if isinstance(event, TableAdded) else []
        return [joined] if event and (joined := self._join(event)) else []

    def close(self) -> None:
        lookup, self._lookup = self._lookup, None
        if lookup:
            lookup.close()

    @cached_property
    def _pairing(self) -> Pairing:
        return Pairing([self._input, self._looked_in], self._spec, self.table)

    @cached_property
    def _compute(self) -> Computed:
        return Computed(self._stored, self._computed)

    def _join(self, changes: Changes) -> Changes:
        self._lookup = self._lookup or self._open_lookup()
        found = self._lookup.find(changes.rows.select(self._spec.left_key))
        rows = pa.record_batch(found.rows.columns, self._stored.schema)
        computed = self._compute(Changes.inserts(self._stored, rows))
        columns = [*rows.columns, *(computed[name] for name in self._looked_in.names[rows.num_columns :])]
        rows = pa.record_batch(columns, self._looked_in.schema)
        places, joined = self._pairing.each_left(changes.rows, found.key_indices, rows)
        return replace(changes.take(places), table=self.table, rows=joined, kinds=_kinds(changes, places))


def _kinds(changes: Changes, places: Ints) -> NDArray[np.uint8]:
    """An update stays one only if each half gives one row."""
    kinds, is_single = changes.kinds.copy(), np.bincount(places, minlength=len(changes)) == 1
    is_update = (kinds[:-1] == RowKind.UPDATE_BEFORE) & (kinds[1:] == RowKind.UPDATE_AFTER)
    is_broken = is_update & ~(is_single[:-1] & is_single[1:])
    kinds[:-1][is_broken], kinds[1:][is_broken] = RowKind.DELETE, RowKind.INSERT
    return kinds[places]
