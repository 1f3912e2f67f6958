"""Cells of delimited text as columns, with every value that does not fit accounted for."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import BadRowError, DataError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.formats.halving import convert_or_halve
from rowtide.formats.json_values import MisfitError
from rowtide.formats.messages.protocol import Encoded, Indices
from rowtide.formats.messages.rows import MEND_VALUE, Faults
from rowtide.formats.text_values import FEW_VALUES, TextValues, cast_exactly
from rowtide.formats.writers.delimited import Delimited


def typed_columns(
    cells: Sequence[pa.Array], table: Table, spelling: TextValues, faults: Faults | None
) -> list[pa.Array]:
    """A misfit is null, and is added to `faults`. Strings are left as they are."""
    columns = []
    for column, texts in zip(table.columns, cells, strict=True):
        values, misfits = (
            (texts, {}) if pa.types.is_string(column.type) else _typed(texts, column.type, spelling)
        )
        columns.append(values)
        for row, error in misfits.items():
            if faults:
                faults.add(row, f'Column "{column.name}": {error}.', MEND_VALUE)
    return columns


def _typed(
    texts: pa.Array, data_type: pa.DataType, spelling: TextValues
) -> tuple[pa.Array, dict[int, MisfitError]]:
    texts = spelling.with_nulls(texts, data_type)
    values = convert_or_halve(texts, partial(cast_exactly, data_type=data_type), data_type, FEW_VALUES)
    if values.null_count == texts.null_count:
        return values, {}
    rows = np.flatnonzero(pc.and_(values.is_null(), texts.is_valid()))
    distinct, convert = pc.dictionary_encode(texts.take(rows)), spelling.converter(data_type)
    converted, errors = [], {}
    for index, text in enumerate(distinct.dictionary.to_pylist()):
        try:
            converted.append(convert(text))
        except MisfitError as error:
            converted.append(None)
            errors[index] = error
    indices, places = np.asarray(distinct.indices), np.arange(len(texts))
    places[rows] = len(texts) + indices
    misfits = {int(rows[at]): errors[indices[at]] for at in np.flatnonzero(np.isin(indices, list(errors)))}
    return pa.concat_arrays([values, pa.array(converted, data_type)]).take(places), misfits


def delimited_payloads(changes: Changes, writer: Delimited) -> Encoded:
    try:
        return Encoded.one_each(writer.lines(changes.rows))
    except DataError as error:
        fault, first, count = error, 0, len(changes)
    while count > 1:  # the writer knows the column at fault, but not the row
        try:
            writer.lines(changes.rows.slice(first, count // 2))
            first, count = first + count // 2, count - count // 2
        except DataError:
            count //= 2
    try:
        writer.lines(changes.rows.slice(first, count))
    except DataError as error:
        fault = error
    if not count:
        raise DataError(f"Table {changes.table.id}: {fault.message}", fault.fix, code=fault.code)
    raise BadRowError(f"{changes.describe_row(first)}: {fault.message}", fault.fix, code=fault.code)


def with_content(texts: pa.Array, table: Table) -> Indices:
    """The messages that give a row. With one column, an empty message is an empty value."""
    return np.flatnonzero(
        texts.is_valid() if len(table.columns) == 1 else pc.not_equal(texts, "").fill_null(False)
    )


def null_if(texts: pa.Array, text: str | None) -> pa.Array:
    return texts if text is None else pc.if_else(pc.equal(texts, text), None, texts)
