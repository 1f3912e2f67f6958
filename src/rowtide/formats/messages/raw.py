"""The `raw` format: the message is the value of the only column."""

import codecs
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import BadRowError, JobError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.formats.halving import as_utf8
from rowtide.formats.messages.options import Endianness, FormatOptions
from rowtide.formats.messages.protocol import Decoded, Decoder, Encoded, Encoder, Role
from rowtide.formats.messages.rows import Faults

_NUMBERS = {
    pa.bool_(): "u1",
    pa.int8(): "i1",
    pa.int16(): "i2",
    pa.int32(): "i4",
    pa.int64(): "i8",
    pa.float32(): "f4",
    pa.float64(): "f8",
}


class RawDecoder(Decoder):
    def __init__(self, table: Table, options: FormatOptions, metadata: Sequence[str] = ()) -> None:
        super().__init__(table, options, metadata)
        self._type, self._charset = _only_type(table), _charset(options)

    def decode(self, payloads: pa.Array) -> Decoded:
        problems: dict[int, str] = {}
        if self._type in _NUMBERS:
            size = _layout(self._type, self.options).itemsize
            wrong = pc.not_equal(pc.binary_length(payloads), size).fill_null(False)
            problems = dict.fromkeys(np.flatnonzero(wrong).tolist(), f"It is not a number of {size} bytes.")
            payloads = pc.if_else(wrong, None, payloads)
        elif pa.types.is_string(self._type):
            payloads, problems = as_utf8(payloads) if self._charset == "utf-8" else self._recoded(payloads)
        values = payloads.drop_null()
        if self._type in _NUMBERS:
            data = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), b"")[0].as_py()
            numbers = np.frombuffer(data, _layout(self._type, self.options))
            values = pa.array(numbers.astype(_NUMBERS[self._type])).cast(self._type)
        return Faults(np.flatnonzero(payloads.is_valid()), problems).decoded(self.table, [values])

    def _recoded(self, payloads: pa.Array) -> tuple[pa.Array, dict[int, str]]:
        texts, problems = [], {}
        for index, payload in enumerate(payloads.to_pylist()):
            charset = self._charset
            if charset == "utf-16" and not (payload or b"").startswith((b"\xff\xfe", b"\xfe\xff")):
                charset = "utf-16-be"  # as Java reads it
            try:
                texts.append(None if payload is None else payload.decode(charset))
            except UnicodeError:
                texts.append(None)
                problems[index] = f"It is not text in {self.options.charset}."
        return pa.array(texts, pa.string()), problems


class RawEncoder(Encoder):
    def __init__(self, table: Table, options: FormatOptions, role: Role) -> None:
        super().__init__(table, options, role)
        self._type, self._charset = _only_type(table), _charset(options)

    def alter(self, table: Table) -> None:
        self._type = _only_type(table)
        super().alter(table)

    def encode(self, changes: Changes) -> Encoded:
        values = changes.rows.column(0)
        if self._type in _NUMBERS:
            layout = _layout(self._type, self.options)
            numbers = np.asarray(values.fill_null(pa.scalar(0).cast(self._type))).astype(layout)
            packed = pa.Array.from_buffers(
                pa.binary(layout.itemsize), len(values), [None, pa.py_buffer(numbers)]
            )
            values = pc.if_else(values.is_valid(), packed.cast(pa.binary()), None)
        elif pa.types.is_string(self._type) and self._charset != "utf-8":
            texts = enumerate(values.to_pylist())
            values = pa.array([self._recoded(text, changes, row) for row, text in texts], pa.binary())
        return Encoded.one_each(values)

    def _recoded(self, text: str | None, changes: Changes, row: int) -> bytes | None:
        try:
            return None if text is None else text.encode(self._charset)
        except UnicodeError:
            problem = f'column "{self.table.names[0]}" has a character that {self.options.charset} lacks'
            raise BadRowError(
                f"{changes.describe_row(row)}: {problem}.", "Set raw.charset to UTF-8."
            ) from None


def _only_type(table: Table) -> pa.DataType:
    if len(table.columns) != 1 or table.columns[0].type not in (*_NUMBERS, pa.string(), pa.binary()):
        columns = ", ".join(f"{column.name} ({column.type})" for column in table.columns)
        raise JobError(
            f"The raw format holds one string, bytes, or plain number, but {table.id} has: {columns}.",
            "Keep one such column, or choose another format.",
            option="format",
        )
    return table.columns[0].type


def _layout(data_type: pa.DataType, options: FormatOptions) -> np.dtype[np.generic]:
    return np.dtype((">" if options.endianness is Endianness.BIG else "<") + _NUMBERS[data_type])


def _charset(options: FormatOptions) -> str:
    try:
        " ".encode(options.charset)  # refuses codecs that are not for text
    except (LookupError, ValueError):
        message, location = f'There is no charset "{options.charset}".', options.location_of("charset")
        raise JobError(
            message, "Name one such as UTF-8 or GBK.", location=location, code="bad-option"
        ) from None
    return codecs.lookup(options.charset).name
