"""Numbers rows as they come, so that those that wait in a table can be put in order again."""

import numpy as np

from rowtide.state.memory import Ints
from rowtide.state.table import StateTable

ORDER = "$order"


class Arrivals:
    def __init__(self, *tables: StateTable) -> None:
        """Goes on from the rows that `tables` have, in a column `ORDER`."""
        self._next = 1 + max(int(each.numbers(ORDER)[each.live()].max(initial=0)) for each in tables)

    def number(self, count: int) -> Ints:
        self._next += count
        return np.arange(self._next - count, self._next)
