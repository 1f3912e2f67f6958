"""Flink SQL's `print` connector: a line such as `+I[1, ada]` for each change."""

from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.console.sink import print_text
from rowtide.core.events import Changes, Event, RowKind
from rowtide.core.options import Options, Text, option
from rowtide.core.sink import Sink, SinkContext, Spool, Target, Writer
from rowtide.expressions.dialects.flink import print_rows
from rowtide.formats.java_text import join


class PrintOptions(Options):
    identifier: Text = option("print-identifier", default="", doc="Begins each line.")
    to_errors: bool = option("standard-error", default=False, doc="Prints on standard error.")


class PrintSink(Sink[PrintOptions]):
    """After a crash, rows since the last checkpoint print again."""

    options_model = PrintOptions
    warns_of_sink_types = False

    def __init__(self, options: PrintOptions, parallelism: int) -> None:
        super().__init__(options)
        self._parallelism = parallelism

    def renewed(self) -> Self:
        return type(self)(self.options, self._parallelism)

    def open(self, context: SinkContext) -> Target:
        return PrintTarget(self.options, self._parallelism)


class PrintTarget(Target):
    def __init__(self, options: PrintOptions, parallelism: int) -> None:
        self._options, self._parallelism = options, parallelism

    def writer(self, index: int, spool: Spool) -> Writer:
        number = str(index % self._parallelism + 1) if self._parallelism > 1 else ""
        prefix = ":".join(filter(None, (self._options.identifier, number)))
        return PrintWriter(prefix and f"{prefix}> ", self._options.to_errors)


class PrintWriter(Writer):
    def __init__(self, prefix: str, to_errors: bool) -> None:
        self._starts = pa.array([f"{prefix}{kind.symbol}[" for kind in RowKind])
        self._to_errors = to_errors

    def write(self, event: Event) -> None:
        if isinstance(event, Changes) and len(event):
            lines = join(self._starts.take(event.kinds), print_rows(event.rows), "]\n")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_py()
            print_text(text, to_errors=self._to_errors)
