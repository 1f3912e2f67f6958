"""The open sink."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from rowtide.connectors.iceberg.faults import explained
from rowtide.connectors.iceberg.lake import Lake
from rowtide.connectors.iceberg.options import IcebergOptions
from rowtide.connectors.iceberg.receipts import Staged, TableSteps
from rowtide.connectors.iceberg.routing import Router, TableName
from rowtide.connectors.iceberg.writer import IcebergWriter
from rowtide.core.events import CopyReason
from rowtide.core.markers import Marker
from rowtide.core.sink import Receipt, SinkContext, Spool, Target, Writer


class IcebergTarget(Target):
    def __init__(self, options: IcebergOptions, router: Router, context: SinkContext) -> None:
        self._router = router
        self._lake = Lake(options, context)
        self._restoring = True

    def writer(self, index: int, spool: Spool) -> Writer:
        self._restoring = False
        return IcebergWriter(self._lake, self._router, spool)

    def commit(self, receipts: Sequence[Receipt], marker: Marker) -> None:
        """Commits are atomic for each table. After a failure, the tables' markers tell which remain."""
        stagings = [Staged.of(receipt) for receipt in receipts]
        if self._restoring:
            self._lake.restore(stagings)
        by_table: dict[TableName, list[TableSteps]] = defaultdict(list)
        for table in (table for staged in stagings for table in staged.tables):
            by_table[table.name].append(table)
        outdated: dict[TableName, set[str]] = defaultdict(set)
        for copied, copy in (pair for each in stagings for pair in (*each.copies, *each.unclaimed_copies)):
            if copy and (marker.fresh or copy.reason is CopyReason.RESYNC):
                outdated[copied.name].add(copied.shard)
        self._lake.shared.upkeep.budget.begin_epoch()
        # The tables take turns to come first, and so to have the whole budget for their upkeep.
        tables = deque(self._lake.known.items())
        tables.rotate(marker.epoch - 1)
        last = next((name for name, _ in reversed(tables) if name in by_table), None)
        for name, known in tables:
            if name in by_table or marker.finished:
                self._lake.committer(name).overlaps.outdated = outdated[name]
                own = replace(marker, ends_epoch=marker.ends_epoch and name == last)
                with explained(f"table {name}"):
                    self._lake.committer(name).commit(known, by_table.get(name, []), own)
            if name in by_table:
                self._lake.note_written(name, marker.epoch)
        for name in self._lake.known if marker.finished else ():
            self._lake.committer(name).overlaps.refuse_standing()

    def close(self) -> None:
        self._lake.close()
