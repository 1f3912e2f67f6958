"""All the state of one instance of an operator."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import pyarrow as pa

from rowtide.core.sink import Spool
from rowtide.core.stateful import SavedInstance
from rowtide.state.deltas import Deltas
from rowtide.state.memory import Memory
from rowtide.state.table import StateTable


class State:
    def __init__(
        self, groups: range, key_width: int, saved: Sequence[SavedInstance], spool: Spool, memory: Memory
    ) -> None:
        self._groups, self._key_width, self._spool, self.memory = groups, key_width, spool, memory
        self._saved = [
            each for each in saved if each.groups[0] < groups.stop and groups.start < each.groups[1]
        ]
        self._tables: dict[str, tuple[StateTable, Deltas]] = {}
        self.values: dict[str, Any] = deepcopy(dict(self._saved[0].values)) if self._saved else {}
        """JSON, for an operator without a key, of which there is only ever one instance."""

    def table(
        self,
        name: str,
        schema: pa.Schema,
        *,
        key: Sequence[str] | None = None,
        chain: Sequence[str] | None = None,
        timed: bool = False,
    ) -> StateTable:
        """With the rows that the checkpoint has for it, whose columns are matched by name.

        The first columns of `schema` are the operator's key: they decide which instance a row moves to.
        """
        table = StateTable(schema, self.memory, key=key, chain=chain, timed=timed)
        deltas = Deltas(table, self._spool)
        if [each.groups for each in self._saved] == [(self._groups.start, self._groups.stop)]:
            deltas.resume(self._saved[0].tables.get(name, ()))
        elif self._saved:
            deltas.gather([each.tables.get(name, ()) for each in self._saved], self._key_width, self._groups)
        self._tables[name] = table, deltas
        return table

    @property
    def rows(self) -> int:
        return sum(len(table) for table, _ in self._tables.values())

    def save(self) -> SavedInstance:
        tables = {name: deltas.save() for name, (_, deltas) in self._tables.items()}
        return SavedInstance((self._groups.start, self._groups.stop), tables, deepcopy(self.values))
