"""Files whose lines are messages, read by the rules of the message formats."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rowtide.connectors.file.options import FileTableOptions
from rowtide.connectors.file.scans.base import (
    Part,
    Position,
    TextScan,
    Wanted,
    end_of,
    line_position,
    lines_of,
)
from rowtide.core.errors import DataError, Location
from rowtide.core.events import Changes
from rowtide.formats.messages import FormatOptions
from rowtide.formats.messages.csv_blocks import CsvBlocks
from rowtide.formats.text import LineBlock, TextFile

logger = logging.getLogger(__name__)


class MessageScan(TextScan):
    def __init__(self, options: FileTableOptions, format_options: FormatOptions) -> None:
        super().__init__(options)
        self._format = format_options

    def infer_text(self, text: TextFile) -> tuple[list[pa.Field], bool]:
        raise AssertionError("the table is declared")

    def text_parts(self, text: TextFile, wanted: Wanted, start: Position) -> Iterator[Part]:
        table, decoder = wanted.table, self._format.decoder(wanted.table)
        csv = CsvBlocks(table, self._format) if self._format.name == "csv" else None
        for block in text.blocks(line_position(start), whole=csv.whole_records if csv else None):
            if csv and (rows := csv.regular_rows(block.text)) is not None:
                yield Part(end_of(block), events=[Changes.inserts(table, rows)])
                continue
            lines = lines_of(block) if self._format.name == "raw" else _with_endings(block)
            records, firsts = csv.records(lines) if csv else (lines, range(len(lines)))
            decoded = decoder.decode(records.view(pa.binary()))
            if decoded.bad:
                index, reason, fix = decoded.bad[0]
                location = Location(block.file, block.first_line + int(firsts[index]))
                if not self._format.skips_bad:
                    fix = f"{fix} To go on anyway, set {self._format.name}.ignore-parse-errors.".strip()
                    raise DataError(reason, fix, location=location, code="bad-row")
                logger.warning("%s: %s Skipped, with %d more.", location, reason, len(decoded.bad) - 1)
            yield Part(end_of(block), events=[decoded.changes(table)])


def _with_endings(block: LineBlock) -> pa.Array:
    """The lines, over the block's own bytes."""
    data = block.text.encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    offsets = np.concatenate([[0], ends, [len(data)]]).astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
