"""datagen, print and blackhole."""

from dataclasses import replace

from rowtide.connectors.blackhole import BlackholeSink
from rowtide.connectors.console.flink import PrintOptions, PrintSink
from rowtide.connectors.datagen import DatagenOptions, DatagenSource
from rowtide.core.options import Options
from rowtide.frontends.flinksql.blocks import without
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Reading, Writing
from rowtide.frontends.flinksql.connectors.use import Use


class Datagen(Connector):
    def read(self, use: Use) -> Reading:
        use.read_metadata()
        own = without(use.options, prefixes=("fields.",))
        table = use.table(use.definition.physical)
        source = DatagenSource(use.parse(DatagenOptions, own), table, without(use.options, own))
        return Reading(lambda: source)


class Print(Connector):
    def write(self, use: Use) -> Writing:
        use.written_metadata()
        sink = PrintSink(use.parse(PrintOptions, use.options), use.common.writers or use.config.parallelism)
        return Writing(sink, Mode.RETRACT, table=replace(use.table(use.writable), primary_key=()))


class Blackhole(Connector):
    def write(self, use: Use) -> Writing:
        use.written_metadata()
        sink = BlackholeSink(use.parse(Options, use.options))
        return Writing(sink, Mode.RETRACT, table=replace(use.table(use.writable), primary_key=()))
