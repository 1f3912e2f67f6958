"""The sink. Printing cannot be staged, so rows since the last checkpoint print again after a crash."""

import logging
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.errors import RowtideError
from rowtide.core.events import Changes, Event, RowKind, SchemaChange, TableAdded, Truncate
from rowtide.core.options import Options, option
from rowtide.core.sink import Sink, SinkContext, Spool, Target, Writer
from rowtide.core.tables import Table, TableId
from rowtide.formats.java_text import as_text, join
from rowtide.formats.type_names import type_name

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 4096
_printing = threading.Lock()


class ConsoleOptions(Options):
    print_data: bool = option("log.print.data", default=True, doc="Whether rows are printed.")
    delay_ms: int = option("log.print.delay.ms", default=0, ge=0, doc="Milliseconds to pause after each row.")


class ConsoleSink(Sink[ConsoleOptions]):
    """Prints rows on standard output. After a crash, those since the last checkpoint print again."""

    """Prints each table's columns, and then its rows as they arrive, on standard output.

    Null prints as nothing, and a value that the source did not send as `<absent>`. After a crash, rows
    since the last checkpoint print again.
    """

    options_model = ConsoleOptions
    warns_of_sink_types = False

    def open(self, context: SinkContext) -> Target:
        return ConsoleTarget(self.options)


class ConsoleTarget(Target):
    def __init__(self, options: ConsoleOptions) -> None:
        self._options = options

    def writer(self, index: int, spool: Spool) -> Writer:
        return ConsoleWriter(self._options, index)


class ConsoleWriter(Writer):
    def __init__(self, options: ConsoleOptions, index: int) -> None:
        self._options = options
        self._index = index
        self._printed = 0
        self._headings: dict[TableId, str] = {}

    def write(self, event: Event) -> None:
        match event:
            case TableAdded(table) | SchemaChange(table):
                self._print_heading(table)
            case Truncate(table):
                logger.info("Table %s was truncated.", table.id)
            case Changes():
                self._print_rows(event)

    def _print_heading(self, table: Table) -> None:
        heading = ", ".join(f"{column.name}<{type_name(column.type)}>" for column in table.columns)
        if self._headings.get(table.id) != heading:
            self._headings[table.id] = heading
            print_text(f"output rowType: {heading}\n")

    def _print_rows(self, changes: Changes) -> None:
        delay = self._options.delay_ms / 1000
        step = 1 if delay else _ROWS_AT_A_TIME
        for start in range(0, len(changes), step):
            if self._options.print_data:
                print_text(self._lines(changes.take(np.arange(start, min(start + step, len(changes))))))
            if delay:
                time.sleep(delay)

    def _lines(self, changes: Changes) -> str:
        columns = {name: as_text(changes.rows.column(name)).fill_null("") for name in changes.table.names}
        for name, absent in changes.absent.items():
            columns[name] = pc.if_else(absent, "<absent>", columns[name])
        numbers = np.arange(len(changes)) + self._printed + 1
        self._printed += len(changes)
        lines = join(
            f"subtaskIndex={self._index}  rowIndex=",
            as_text(pa.array(numbers)),
            f":  SeaTunnelRow#tableId={changes.table.id} SeaTunnelRow#kind=",
            pa.array([kind.name for kind in RowKind]).take(changes.kinds),
            " : ",
            pc.binary_join_element_wise(*columns.values(), ", "),
            "\n",
        )
        return str(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_py())


def print_text(lines: str, *, to_errors: bool = False) -> None:
    stream = sys.stderr if to_errors else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        with _printing:
            stream.write(lines.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
    except OSError as error:
        raise RowtideError(
            f"Console cannot print: {(error.strerror or 'unknown cause').lower()}.",
            "Keep standard output open until the job ends.",
        ) from None
