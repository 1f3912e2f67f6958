"""A table whose columns are kept from another, or worked out from it."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rowtide.core.errors import JobError
from rowtide.core.events import Changes
from rowtide.core.tables import Column, Contents, Table
from rowtide.operators.base.absent import derived_absent

# Sources number their columns upward from 1, and never get this far.
_DERIVED_IDS = 1 << 30


@dataclass(frozen=True)
class Kept:
    """A column of the input, under its own name or another."""

    source: str
    name: str


@dataclass(frozen=True)
class Derived:
    name: str
    type: pa.DataType
    inputs: Collection[str]
    """The columns that its value depends on."""
    nullable: bool = True
    length: int | None = None
    varies: bool = False
    """Whether the same inputs may give another value."""


Output = Kept | Derived
Compute = Callable[[Changes], Mapping[str, pa.Array]]


def kept_columns(table: Table) -> list[Output]:
    return [Kept(name, name) for name in table.names]


def with_derived(table: Table, added: Iterable[Output]) -> list[Output]:
    """All the table's columns. One of `added` takes the place of a column of its name, or else comes last."""
    return list({output.name: output for output in [*kept_columns(table), *added]}.values())


class Reshape:
    """A `TablePlan` that keeps ids, keys and absent values right. `compute` gives the derived columns."""

    def __init__(self, table: Table, outputs: Sequence[Output], compute: Compute = lambda _: {}) -> None:
        self._outputs, self._compute = outputs, compute
        self.table = _reshaped(table, outputs)

    def apply(self, changes: Changes) -> Changes:
        return self.assemble(changes, self._compute(changes))

    def assemble(self, changes: Changes, derived: Mapping[str, pa.Array]) -> Changes:
        arrays, absent = [], {}
        for output in self._outputs:
            if isinstance(output, Kept):
                arrays.append(changes.rows.column(output.source))
                mask = changes.absent.get(output.source)
            else:
                mask = derived_absent(changes, output.inputs, output.name)
                values = derived[output.name]
                arrays.append(
                    values if mask is None else values.take(pa.array(np.arange(len(mask)), mask=mask))
                )
            if mask is not None:
                absent[output.name] = mask
        rows = pa.record_batch(arrays, schema=self.table.schema)
        return replace(changes, table=self.table, rows=rows, absent=absent)


def _reshaped(table: Table, outputs: Sequence[Output]) -> Table:
    if not outputs:
        raise JobError(f"No column of {table.id} would be left.", "Keep at least one.", code="no-columns")
    for name, count in Counter(output.name for output in outputs).items():
        if count > 1:
            message = f'Table {table.id} would have {count} columns named "{name}".'
            raise JobError(message, "Give each a name of its own.", code="column-exists")
    # Of several copies of a column, the one under its own name, or else the first, carries it on.
    kept = [output for output in reversed(outputs) if isinstance(output, Kept)]
    heirs = {each.source: each.name for each in sorted(kept, key=lambda each: each.source == each.name)}
    for name in table.primary_key:
        if name not in heirs and table.partial_rows and table.contents is Contents.CHANGELOG:
            raise JobError(
                f'Changes to {table.id} may name a row by its key alone, so "{name}" has to stay as it is.',
                f"Keep that column. Or: {table.partial_rows}",
                code="partial-rows",
            )

    def followed(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(heirs[name] for name in names) if all(name in heirs for name in names) else ()

    key = followed(table.primary_key)
    return replace(
        table,
        columns=_columns(table, outputs, heirs),
        varying=frozenset(output.name for output in outputs if _varies(table, output)),
        primary_key=key,
        key_name=table.key_name if key else None,
        unique_keys=tuple(filter(None, map(followed, table.unique_keys))),
        indexes=tuple(
            replace(index, columns=names, descending=frozenset(followed(index.descending)))
            for index in table.indexes
            if (names := followed(index.columns))
        ),
    )


def _varies(table: Table, output: Output) -> bool:
    if isinstance(output, Kept):
        return output.source in table.varying
    return output.varies or not table.varying.isdisjoint(output.inputs)


def _columns(table: Table, outputs: Sequence[Output], heirs: Mapping[str, str]) -> tuple[Column, ...]:
    """A new column's id comes from its name, so that it is the same in every version of the table."""
    taken, columns = {column.id for column in table.columns}, []
    for output in outputs:
        if isinstance(output, Kept) and heirs[output.source] == output.name:
            columns.append(replace(table.column(output.source), name=output.name))
            continue
        if isinstance(output, Derived) and output.name in output.inputs and output.name not in heirs:
            column_id = table.column(output.name).id  # it is that column, with other values
        else:
            column_id = _DERIVED_IDS + zlib.crc32(output.name.encode()) % (_DERIVED_IDS // 2)
            while column_id in taken:
                column_id += 1
            taken.add(column_id)
        if isinstance(output, Kept):
            columns.append(replace(table.column(output.source), id=column_id, name=output.name))
        else:
            columns.append(Column(column_id, output.name, output.type, output.nullable, output.length))
    return tuple(columns)
