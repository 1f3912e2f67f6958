"""The `csv` format over the lines of a file. Arrow reads a regular block; `CsvDecoder` any other."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rowtide.core.errors import DataError, Location
from rowtide.core.tables import Table
from rowtide.formats.messages.csv import dialect_of, is_one_record, record_form
from rowtide.formats.messages.options import FormatOptions
from rowtide.formats.messages.protocol import Indices


class CsvBlocks:
    def __init__(self, table: Table, options: FormatOptions) -> None:
        self._table, self._dialect = table, dialect_of(options)
        self._nulls = {options.null_literal, "" if options.empty_string_as_null else None} - {None}
        self._is_plain = not (
            options.allow_comments
            or options.trim_spaces
            or not self._dialect.delimiter.isascii()
            or any(pa.types.is_nested(kind) or kind == pa.binary() for kind in table.schema.types)
        )
        self._is_in_order = False
        """Whether the quotes of the last block were."""

    def whole_records(self, text: str, start: Location, is_last: bool) -> int:
        """As `TextFile.blocks` asks, before each block. A broken record is left for the decoder to report."""
        record = record_form(self._dialect)
        form = rf"(?s)^(?:{record}\r?\n)*{f'(?:{record})?' if is_last else ''}$"
        self._is_in_order = not self._has_marks(text) or pc.match_substring_regex(text, form).as_py()
        if not (self._is_in_order or is_last):
            with suppress(DataError):
                size = self._dialect.whole_records(text, start, is_last)
                self._is_in_order = True
                return size
        return len(text)

    def regular_rows(self, text: str) -> pa.RecordBatch | None:
        """None unless every record has all its fields, in their usual forms."""
        if not (self._is_plain and self._is_in_order):
            return None
        data, table, dialect = text.encode(), self._table, self._dialect
        try:
            read = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=table.names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=self._has_marks(text),
                    ignore_empty_lines=len(table.columns) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=table.schema,
                    null_values=list(self._nulls),
                    strings_can_be_null=True,
                ),
            )
            columns = [
                each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in read.columns
            ]
            for values in filter(lambda each: pa.types.is_decimal(each.type), columns):
                values.validate(full=True)  # Arrow's reader lets a rescaled decimal overflow
        except pa.ArrowInvalid:
            return None
        if any(
            values.null_count and not it.nullable for it, values in zip(table.columns, columns, strict=True)
        ):
            return None
        return pa.record_batch(columns, table.schema)

    def records(self, lines: pa.Array) -> tuple[pa.Array, Indices]:
        """Joins the lines that a quoted value spans. Also gives the line on which each record begins."""
        quote, firsts = self._dialect.quote, np.arange(len(lines))
        if not quote or (is_whole := is_one_record(pc.ascii_rtrim(lines, "\r\n"), self._dialect)).all():
            return lines, firsts
        unescaped = lines
        if escape := self._dialect.escape:
            unescaped = pc.replace_substring_regex(lines, rf"(?s)\x{{{ord(escape):x}}}.", "")
        odd = np.flatnonzero(np.asarray(pc.count_substring(unescaped, quote)) % 2).tolist()
        begins = np.ones(len(lines), bool)
        for opening, closing in pairwise(odd):
            if begins[opening] and not is_whole[opening]:
                joined = "".join(lines[opening : closing + 1].to_pylist()).rstrip("\r\n")
                begins[opening + 1 : closing + 1] = not is_one_record(pa.array([joined]), self._dialect)[0]
        firsts = firsts[begins]
        spans = pa.ListArray.from_arrays(np.append(firsts, len(lines)).astype(np.int32), lines)
        return pc.binary_join(spans, ""), firsts

    def _has_marks(self, text: str) -> bool:
        return any(mark and mark in text for mark in (self._dialect.quote, self._dialect.escape))
