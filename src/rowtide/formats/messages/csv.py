"""The `csv` format: one record in each message, and no header."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import JobError
from rowtide.core.events import Changes, Mask
from rowtide.core.tables import Table
from rowtide.formats.delimited import Cells, Dialect
from rowtide.formats.halving import as_utf8
from rowtide.formats.messages.cells import delimited_payloads, null_if, typed_columns, with_content
from rowtide.formats.messages.options import FormatOptions
from rowtide.formats.messages.protocol import Decoded, Decoder, Encoded, Encoder, Role
from rowtide.formats.messages.rows import Faults
from rowtide.formats.text_values import NESTED_DELIMITERS, TextValues, is_number
from rowtide.formats.writers.delimited import Delimited, Quoting
from rowtide.formats.writers.values import holds_any


class CsvDecoder(Decoder):
    def __init__(self, table: Table, options: FormatOptions, metadata: Sequence[str] = ()) -> None:
        super().__init__(table, options, metadata)
        self._dialect = dialect_of(options)
        self._spelling = TextValues(
            options.null_literal, nested_delimiters=_nested_delimiters(options), coerces=options.coerces
        )

    def decode(self, payloads: pa.Array) -> Decoded:
        options, (texts, problems) = self.options, as_utf8(payloads)
        texts = pc.ascii_rtrim(pc.utf8_ltrim(texts, "\ufeff"), "\r\n")
        if options.allow_comments:
            texts = pc.if_else(pc.starts_with(pc.ascii_ltrim(texts, " "), "#"), None, texts)
        messages = with_content(texts, self.table)
        faults = Faults(messages, problems)
        cells = self._cells(texts.take(messages), faults)
        self._check_widths(cells, faults)
        columns = [pc.ascii_trim(texts, " \t") if options.trim_spaces else texts for texts in cells.columns]
        columns = [null_if(texts, options.null_literal) for texts in columns]
        columns = [null_if(texts, "" if options.empty_string_as_null else None) for texts in columns]
        misfits = None if options.ignore_parse_errors else faults
        if misfits and options.coerces:
            self._refuse_empty(columns, faults)
        return faults.decoded(self.table, typed_columns(columns, self.table, self._spelling, misfits))

    def _cells(self, texts: pa.Array, faults: Faults) -> Cells:
        """Only messages that are one whole record are joined, so none can run into the next."""
        dialect, width = self._dialect, len(self.table.columns)
        special = np.asarray(holds_any(texts, *filter(None, (dialect.quote, dialect.escape, "\r", "\n"))))
        if special.any():
            broken = special & ~is_one_record(texts, dialect)
            reason = "It is not one CSV record: a quote is out of place, or a line break is outside quotes."
            faults.mark(broken, reason, "Mend the producer, or check quote-character and escape-character.")
            special = special & ~broken
        plain = Cells.of_lists(pc.split_pattern(texts.filter(~special), dialect.delimiter), width)
        if not special.any():
            return plain
        quoted = dialect.cells(_joined(texts.filter(special)), width)
        order = np.argsort(np.argsort(special, kind="stable"))
        return Cells(
            [pa.concat_arrays(pair).take(order) for pair in zip(plain.columns, quoted.columns, strict=True)],
            np.concatenate([plain.widths, quoted.widths])[order],
            np.concatenate([plain.extents, quoted.extents])[order],
        )

    def _refuse_empty(self, columns: Sequence[pa.Array], faults: Faults) -> None:
        for column, texts in zip(self.table.columns, columns, strict=True):
            if is_number(column.type) or pa.types.is_temporal(column.type):
                is_empty = np.asarray(pc.equal(texts, "").fill_null(False))
                faults.mark(
                    is_empty, f'Column "{column.name}" is empty.', "To read null, set null-literal to ''."
                )

    def _check_widths(self, cells: Cells, faults: Faults) -> None:
        options, width = self.options, len(self.table.columns)
        if not options.ignore_trailing_unmappable:
            long = (cells.extents > width) | (cells.widths > width + options.allow_trailing_comma)
            fix = "Add columns to schema, or set ignore-trailing-unmappable."
            faults.mark(long, f"It has more fields than the table's {width} columns.", fix)
        if options.fail_on_missing_columns or not options.ignore_parse_errors:
            fix = "Mend the producer, or check field-delimiter."
            faults.mark(cells.widths < width, f"It has fewer fields than the table's {width} columns.", fix)


class CsvEncoder(Encoder):
    def __init__(self, table: Table, options: FormatOptions, role: Role) -> None:
        super().__init__(table, options, role)
        dialect = dialect_of(options)
        self._writer = Delimited(
            dialect.delimiter,
            quoting=Quoting.MINIMAL if dialect.quote else Quoting.NONE,
            quote=dialect.quote,
            escape=dialect.escape,
            null=options.null_literal or "",
            nested_delimiters=_nested_delimiters(options),
            nested_null=options.null_literal or "",
            scientific_decimals=options.scientific_decimals,
        )

    def encode(self, changes: Changes) -> Encoded:
        return delimited_payloads(changes, self._writer)


def dialect_of(options: FormatOptions) -> Dialect:
    """As in Flink, the delimiter may be written as a Java escape."""
    delimiter = options.field_delimiter
    if re.fullmatch(r"\\(t|u[0-9a-fA-F]{4}|[0-7]{1,3})", delimiter):
        delimiter = delimiter.encode().decode("unicode_escape")
    quote = "" if options.disable_quote else options.quote
    escape = "" if options.escape == quote else options.escape
    if len(delimiter) != 1 or delimiter in ("\r", "\n", quote, escape) or not (quote + escape).isascii():
        raise JobError(
            "The csv format needs one character between fields, and others, in ASCII, to quote and escape.",
            "Check field-delimiter, quote-character and escape-character, or choose the text format.",
            location=options.location_of("field_delimiter"),
            code="bad-option",
        )
    return Dialect(delimiter, quote, escape)


def _nested_delimiters(options: FormatOptions) -> tuple[str, ...]:
    return options.array_delimiter, *NESTED_DELIMITERS[1:]


def is_one_record(texts: pa.Array, dialect: Dialect) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, f"(?s)^{record_form(dialect)}$"))


def record_form(dialect: Dialect) -> str:
    """`Dialect`'s grammar, in the regular expressions that Arrow takes."""
    delimiter, quote, escape = (
        mark and f"\\x{{{ord(mark):x}}}" for mark in (dialect.delimiter, dialect.quote, dialect.escape)
    )
    escaped = f"|{escape}." if escape else ""
    others = rf"{delimiter}{escape}\r\n"
    cell = f"(?:(?:[^{others}{quote}]{escaped})(?:[^{others}]{escaped})*)?"
    if quote:
        cell = f"(?:{quote}(?:[^{quote}{escape}]|{quote}{quote}{escaped})*{quote}|{cell})"
    return f"{cell}(?:{delimiter}{cell})*"


def _joined(texts: pa.Array) -> str:
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")[0].as_py())
