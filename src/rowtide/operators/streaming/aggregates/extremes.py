"""MIN and MAX of rows that may be retracted."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from rowtide.operators.streaming.aggregates.accumulator import Home, Rows
from rowtide.operators.streaming.aggregates.distinct import Counts
from rowtide.operators.streaming.aggregates.picks import Pick
from rowtide.state.keys import same_rows
from rowtide.state.memory import Ints

_SHORTLISTS = 2
_SHORT_ENOUGH = 1024
_NARROWING = 64


class Extreme(Pick):
    """Counts every value, and looks for the next best when the best has gone.

    So that this does not read all of a large group, such a group gets ever shorter shortlists. Each holds
    all the values that are at least as good as its cutoff, and so, unless it is empty, the best.
    """

    @cached_property
    def fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        return [pa.field(name, self.type) for name in (self._named("value"), *self._cutoffs)]

    @cached_property
    def _cutoffs(self) -> list[str]:
        return [self._named(f"cutoff{level}") for level in range(_SHORTLISTS)]

    def open(self, home: Home) -> None:
        super().open(home)
        self._counts = Counts(home, self._named("counts"), self.arguments)
        names = [self._named(f"shortlist{level}") for level in range(_SHORTLISTS)]
        self._shortlists = [home.side_table(name, list(self.arguments), []) for name in names]
        self.side_tables = [self._counts.table, *self._shortlists]

    def add(self, rows: Rows) -> None:
        values, changes = self._counts.add(rows)
        net = np.bincount(values.of_row, changes, len(values.slots))
        came, went = rows.take(values.firsts[net > 0]), rows.take(values.firsts[net < 0])
        for level in range(_SHORTLISTS):
            self._delist(level, self._within_cutoff(level, went))
            self._enlist(level, self._within_cutoff(level, came))
        super().add(came)
        lost = went.slots[same_rows(went.values, pa.record_batch([self.result(went.slots)], self.arguments))]
        if len(lost):
            self._keep(lost, pa.nulls(len(lost), self.type))
            self._find_best(lost)

    def merge(self, sources: Ints, groups: Ints, of_source: Ints) -> None:
        self.add(self._counts.moved(sources, groups, of_source))

    def _find_best(self, groups: Ints) -> None:
        for level in reversed(range(-1, _SHORTLISTS)):
            rows = self._counts.present(groups) if level < 0 else self._listed(level, groups)
            super().add(rows)
            sizes = np.bincount(rows.of_row, minlength=len(groups))
            large = rows.take(np.flatnonzero(sizes[rows.of_row] > _SHORT_ENOUGH))
            if len(large.of_row):
                if level == _SHORTLISTS - 1:  # the shortest list has grown long, and is cut back
                    self._delist(level, large)
                for shorter in range(min(level + 1, _SHORTLISTS - 1), _SHORTLISTS):
                    large = self._shortlist(shorter, large)
            groups = groups[sizes == 0]

    def _shortlist(self, level: int, rows: Rows) -> Rows:
        """Fills the groups' lists, which are empty, with the best of `rows`."""
        rows = rows.take(np.lexsort((~self._scores(rows.values.column(0)), rows.of_row)))
        sizes = np.bincount(rows.of_row)
        last = (np.cumsum(sizes) - sizes + sizes // _NARROWING)[rows.of_row]
        places = np.arange(len(last))
        cutoffs, best = rows.take(places[places == last]), rows.take(places[places <= last])
        self.home.table.write(cutoffs.slots, cutoffs.values.rename_columns([self._cutoffs[level]]))
        self._enlist(level, best)
        return best

    def _within_cutoff(self, level: int, rows: Rows) -> Rows:
        cutoffs = self.home.table.read(rows.slots, [self._cutoffs[level]]).column(0)
        rows = rows.take(np.flatnonzero(cutoffs.is_valid()))
        ours, theirs = np.split(self._scores(pa.concat_arrays([rows.values[0], cutoffs.drop_null()])), 2)
        return rows.take(np.flatnonzero(ours >= theirs))

    def _listed(self, level: int, groups: Ints) -> Rows:
        owners, members = self._shortlists[level].members(self.home.keys(groups))
        return Rows(groups, owners, self._shortlists[level].read(members, self.arguments.names))

    def _enlist(self, level: int, rows: Rows) -> None:
        if len(rows.of_row):
            self._shortlists[level].locate(self.home.keyed(rows))

    def _delist(self, level: int, rows: Rows) -> None:
        if len(rows.of_row):
            self._shortlists[level].remove(self._shortlists[level].find(self.home.keyed(rows)))
