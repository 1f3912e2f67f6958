"""The `json` format: an object for each row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes, Mask
from rowtide.formats.json_batches import JsonValues, parse, to_column
from rowtide.formats.messages.coercion import coerced
from rowtide.formats.messages.json_writing import json_objects
from rowtide.formats.messages.protocol import Decoded, Decoder, Encoded, Encoder, Indices
from rowtide.formats.messages.rows import MEND_VALUE, Faults


class JsonDecoder(Decoder):
    def decode(self, payloads: pa.Array) -> Decoded:
        documents, problems = parse(payloads, self.table.names)
        records, messages = _records(documents)
        faults = Faults(messages, problems)
        faults.mark(~records.begins_with("{"), "It is neither a JSON object nor an array of objects.")
        if self.options.fail_on_missing_field and not self.options.ignore_parse_errors:
            for name, lacks in _missing_fields(records, self.table.schema):
                faults.mark(lacks, f'It has no field "{name}".', "Send it, or unset fail-on-missing-field.")
        columns = []
        for column, values in zip(self.table.columns, records.members(self.table.names), strict=True):
            converted, misfits = to_column(values, column.type)
            if self.options.coerces:
                converted, misfits = coerced(values, converted, misfits, self.options.timestamp_standard)
            columns.append(converted)
            for row, error in () if self.options.ignore_parse_errors else misfits.items():
                error.path.insert(0, column.name)
                faults.add(row, error.describe(), MEND_VALUE)
        return faults.decoded(self.table, columns)


class JsonEncoder(Encoder):
    def encode(self, changes: Changes) -> Encoded:
        return Encoded.one_each(json_objects(changes.rows, self.options))


def _records(documents: JsonValues) -> tuple[JsonValues, Indices]:
    """Each document, or each item if it is an array, and the index of its message."""
    is_array = documents.begins_with("[")
    messages = np.flatnonzero(documents.is_valid & ~is_array)
    records = documents if len(messages) == len(documents) else documents.take(messages)
    if not is_array.any():
        return records, messages
    items, offsets = documents.items()
    messages = np.concatenate([messages, np.repeat(np.arange(len(documents)), np.diff(offsets))])
    starts, ends = np.concatenate([records.starts, items.starts]), np.concatenate([records.ends, items.ends])
    order = np.argsort(messages, kind="stable")
    return JsonValues(documents.data, starts[order], ends[order]), messages[order]


def _missing_fields(records: JsonValues, fields: pa.Schema | pa.StructType) -> Iterator[tuple[str, Mask]]:
    for field, values in zip(fields, records.members(fields.names), strict=True):
        yield field.name, records.begins_with("{") & ~values.is_present
        if pa.types.is_struct(field.type):
            yield from (
                (f"{field.name}.{name}", lacks) for name, lacks in _missing_fields(values, field.type)
            )
