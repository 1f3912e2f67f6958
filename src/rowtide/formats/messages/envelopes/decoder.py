"""Turns a batch of change events into rows."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core import json_text
from rowtide.core.errors import JobError, did_you_mean
from rowtide.core.events import Changes, Mask, RowKind
from rowtide.core.tables import Column, Table
from rowtide.formats.json_batches import JsonValues, Misfits
from rowtide.formats.messages.coercion import coerced
from rowtide.formats.messages.envelopes.batch import Batch, Rows
from rowtide.formats.messages.envelopes.encodings import LATIN, Encodings, assumed_encodings, read_encodings
from rowtide.formats.messages.envelopes.envelope import Envelope, Omitted, Op
from rowtide.formats.messages.envelopes.values import placeholders, read_column
from rowtide.formats.messages.options import FormatOptions
from rowtide.formats.messages.protocol import BadMessage, Decoded, Decoder, Indices

logger = logging.getLogger(__name__)

Written = Sequence[tuple[Encodings, Mask]]
"""Each way that a batch's values are written, and the rows that it holds for."""

_TRUNCATES = (
    "This message empties the table, which cannot be put in order with other partitions' messages.",
    "Empty the target yourself, and then skip the message.",
)


class EnvelopeDecoder(Decoder):
    envelope: ClassVar[Envelope]

    def __init__(self, table: Table, options: FormatOptions, metadata: Sequence[str] = ()) -> None:
        super().__init__(table, options, metadata)
        envelope = self.envelope
        if unknown := next((name for name in metadata if name not in envelope.metadata), None):
            fix = f"It has: {', '.join(envelope.metadata)}."
            raise JobError(f'Format {options.name} has no metadata "{unknown}".', fix, code="bad-option")
        patterns = {envelope.database: options.database_include, envelope.table: options.table_include}
        self._filters = {fact: _compiled(pattern) for fact, pattern in patterns.items() if pattern}
        self._assumed = assumed_encodings(table, options.logical_types)
        self._origins: set[str] = set()
        self._forgiven: set[str] = set()
        self._names_compared = False

    def decode(self, payloads: pa.Array) -> Decoded:
        decoded, truncates = self.read(payloads, lambda _: f"Table {self.table.id}")
        bad = [*decoded.bad, *(BadMessage(index, *_TRUNCATES) for index in truncates.tolist())]
        return replace(decoded, bad=sorted(bad))

    def read(self, payloads: pa.Array, place: Callable[[int], object]) -> tuple[Decoded, Indices]:
        """For messages in one order, so it also gives those that truncate. `place` begins a warning."""
        batch = Batch(payloads, self.envelope)
        operations = batch.operations(self._included(batch.events))
        rows = batch.rows(operations, has_key=bool(self.table.primary_key))
        changes, messages = self._changes(batch, rows), rows.messages
        for index, warning in (*self._other_tables(batch, messages), *self._missing_fields(rows)):
            logger.warning("%s: %s", place(index), warning)
        if batch.bad:
            good = np.flatnonzero(~np.isin(messages, list(batch.bad)))
            changes, messages = changes.take(good), messages[good]
        times = pc.coalesce(*(fact.read(batch.events) for fact in self.envelope.times)).take(messages)
        decoded = Decoded(
            changes.rows,
            changes.kinds,
            messages,
            sorted(batch.bad.values()),
            {name: self._metadata(batch, name).take(messages) for name in self.metadata},
            changes.absent,
            None if times.null_count else np.asarray(times.view(pa.int64())),
        )
        return decoded, np.flatnonzero(operations == Op.TRUNCATE)

    def _included(self, events: JsonValues) -> Mask:
        """A message that names no table passes."""
        included = np.ones(len(events), bool)
        for fact, pattern in self._filters.items():
            names = fact.read(events)
            others = [name for name in names.unique().drop_null().to_pylist() if not pattern.fullmatch(name)]
            included &= ~np.asarray(pc.is_in(names, pa.array(others, pa.string())))
        return included

    def _metadata(self, batch: Batch, name: str) -> pa.Array:
        return self.envelope.metadata[name].read(batch.documents if name == "schema" else batch.events)

    def _changes(self, batch: Batch, rows: Rows) -> Changes:
        table, envelope, written = self.table, self.envelope, list(self._written(batch, rows.messages))
        columns, absent = [], {}
        fields = rows.fields(table.names, table.primary_key, envelope.omitted)
        for column, (field, is_new) in zip(table.columns, fields, strict=True):
            values, misfits = _converted(field, column, written)
            if self.options.coerces:
                values, misfits = coerced(field, values, misfits, None)
            for row, error in misfits.items():
                error.path[:0] = envelope.new if is_new[row] else envelope.old, column.name
                self._misfit(batch, rows.messages[row : row + 1], column, error.describe())
            lacks = (
                ~field.is_present & (rows.kinds != RowKind.INSERT) & (envelope.omitted is Omitted.NOT_LOGGED)
            )
            if envelope.placeholder and (lacks := placeholders(values, envelope.placeholder)).any():
                values = values.take(pa.array(np.arange(len(lacks)), mask=lacks))
            if lacks.any():
                absent[column.name] = lacks
            is_key = column.name in table.primary_key
            if values.null_count and (is_key or not column.nullable):
                # An old row may hold its key alone.
                nulls = np.asarray(values.is_null()) & (is_key | ((rows.kinds % 2 == 0) & ~lacks))
                rule = "is part of the primary key" if is_key else "is not nullable"
                reason = f'Field "{column.name}" is null or missing, but it {rule}.'
                batch.refuse(
                    rows.messages[nulls], reason, "Give it a value, or correct the column in the schema."
                )
            columns.append(values)
        return Changes(table, pa.RecordBatch.from_arrays(columns, schema=table.schema), rows.kinds, absent)

    def _written(self, batch: Batch, messages: Indices) -> Iterator[tuple[Encodings, Mask]]:
        schemas = batch.schemas.texts()[0].fill_null("null").dictionary_encode()
        numbers, is_latin = (
            np.asarray(schemas.indices)[messages],
            batch.having(self.envelope.latin_mark)[messages],
        )
        if is_latin.any():
            yield {c.name: LATIN for c in self.table.columns if c.type == pa.binary()}, is_latin
        for number in np.unique(numbers[~is_latin]).tolist():
            rows = (numbers == number) & ~is_latin
            try:
                yield (
                    {**self._assumed, **read_encodings(json_text.loads(schemas.dictionary[number].as_py()))},
                    rows,
                )
            except (ValueError, RecursionError):
                batch.refuse(
                    messages[rows], 'Field "schema" is not a Kafka Connect schema.', "Correct or remove it."
                )

    def _misfit(self, batch: Batch, messages: Indices, column: Column, reason: str) -> None:
        if not self.options.ignore_parse_errors:
            batch.refuse(messages, reason, "Correct the value, or the column's type in the schema.")
        elif column.name not in self._forgiven:
            self._forgiven.add(column.name)
            logger.warning(
                "Table %s: %s Such values are null, as ignore-parse-errors asks.", self.table.id, reason
            )

    def _other_tables(self, batch: Batch, messages: Indices) -> Iterator[tuple[int, str]]:
        if self.options.table_include or len(self._origins) > 1:
            return
        origins = self.envelope.table.read(batch.events).take(messages)
        for origin in filter(str.isprintable, origins.unique().drop_null().to_pylist()):
            if len(self._origins) == 1 and origin not in self._origins:
                yield (
                    int(messages[pc.index(origins, origin).as_py()]),
                    f'There are changes to two tables, "{min(self._origins)}" and "{origin}". '
                    f"All are read as changes to {self.table.id}, unless table.include chooses.",
                )
            self._origins.add(origin)

    def _missing_fields(self, rows: Rows) -> Iterator[tuple[int, str]]:
        """A missing field is null, so a misspelt column would otherwise go unnoticed."""
        if self._names_compared or not len(first := np.flatnonzero(rows.new.begins_with("{"))[:1]):
            return
        self._names_compared = True
        keys, lacks = rows.new.take(first).entries()[0].texts()
        written = set(keys.filter(~lacks).to_pylist())
        for name in (name for name in self.table.names if name not in written):
            hint = did_you_mean(name, written.difference(self.table.names))
            yield int(rows.messages[first[0]]), f'The row has no field "{name}", so it is null. {hint}'


def _converted(field: JsonValues, column: Column, written: Written) -> tuple[pa.Array, Misfits]:
    parts, places, misfits = [pa.nulls(1, column.type)], np.zeros(len(field), np.int64), Misfits()
    for encodings, is_so in written:
        if is_so.all():
            return read_column(field, column.type, encodings.get(column.name))
        rows = np.flatnonzero(is_so)
        values, found = read_column(field.take(rows), column.type, encodings.get(column.name))
        places[rows] = sum(map(len, parts)) + np.arange(len(rows))
        parts.append(values)
        misfits |= {int(rows[row]): error for row, error in found.items()}
    return pa.concat_arrays(parts).take(places), misfits


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        message = f'The filter "{pattern}" is not a regular expression: {error}.'
        raise JobError(message, "Correct it.", code="bad-option") from None
