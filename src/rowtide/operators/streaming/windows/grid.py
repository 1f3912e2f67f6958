"""The arithmetic of aligned windows. A window is known by its end, and a time's windows end a step apart."""

import numpy as np

from rowtide.operators.streaming.windows.shapes import Aligned, Cumulate, Hop
from rowtide.state.memory import Ints


class Grid:
    def __init__(self, shape: Aligned) -> None:
        self.size, self._offset, self.cumulates = shape.size, shape.offset, isinstance(shape, Cumulate)
        if isinstance(shape, Cumulate):
            self.step = shape.step
        else:
            self.step = shape.slide if isinstance(shape, Hop) else shape.size
        self.overlaps = self.step < self.size

    def ends(self, times: Ints) -> tuple[Ints, Ints]:
        """Of each time's first and last window. Between the windows of a sparse HOP, the last is the less."""
        if self.cumulates:
            return self._floor(times, self.step) + self.step, self._floor(times, self.size) + self.size
        last = self._floor(times, self.step) + self.size
        return (last if self.step == self.size else self.first_end_after(times)), last

    def first_end_after(self, times: Ints) -> Ints:
        return self._floor(times - self.size, self.step) + self.size + self.step

    def starts(self, ends: Ints) -> Ints:
        return self._floor(ends - 1, self.size) if self.cumulates else ends - self.size

    def each_end(self, first: Ints, limit: Ints) -> tuple[Ints, Ints]:
        """All ends from each of `first` up to its limit: which they are from, and the ends."""
        counts = np.maximum((limit - first) // self.step + 1, 0)
        owners = np.repeat(np.arange(len(first)), counts)
        return owners, first[owners] + self.step * (
            np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        )

    def _floor(self, times: Ints, length: int) -> Ints:
        return (times - self._offset) // length * length + self._offset
