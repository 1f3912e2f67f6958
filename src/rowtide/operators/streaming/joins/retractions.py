"""Turns a step's changes into the held rows that go, and the new rows that stand at its end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.operators.streaming.changelog import signs
from rowtide.state.buffers import spread
from rowtide.state.chains import Chains
from rowtide.state.index import Located, distinct
from rowtide.state.keys import encode
from rowtide.state.memory import Ints, Memory
from rowtide.state.table import ARRIVAL, StateTable

_ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Effect:
    gone: Ints
    """Slots."""
    added: Ints
    """Places in the batch."""
    renewed: Ints
    """The slots of rows that were retracted and added again."""


class Retractions:
    """Finds the row that a retraction means: by the input's unique key, or else by all its values.

    One that means no held row, as after a row has expired, does nothing.
    """

    def __init__(self, input: Table, key: Sequence[str], held: StateTable, memory: Memory) -> None:
        self._is_keyed = bool(input.primary_key)
        self._identity = list(dict.fromkeys([*key, *(input.primary_key or input.names)]))
        self._chains = Chains(memory)
        slots = held.live()
        slots = slots[np.argsort(held.numbers(ARRIVAL)[slots])]
        for part in np.array_split(slots, 1 + len(slots) // _ROWS_AT_ONCE):
            self._chains.add(part, encode(held.read(part, self._identity)))

    def note(self, slots: Ints, rows: pa.RecordBatch) -> None:
        self._chains.add(slots, encode(rows.select(self._identity)))

    def forget(self, slots: Ints) -> None:
        self._chains.remove(slots)

    def effect(self, changes: Changes) -> Effect:
        identities = changes.rows.select(self._identity)
        groups = distinct(identities)
        keys = encode(identities.take(groups.firsts))
        held = self._chains.sizes(keys)
        gone, renewed, added = (_by_key if self._is_keyed else _by_values)(changes, groups, held)
        owners, slots = self._chains.oldest(keys, gone + renewed)
        is_gone = spread(np.zeros_like(gone), gone + renewed) < gone[owners]
        return Effect(slots[is_gone], np.sort(added), slots[~is_gone])


def _by_values(changes: Changes, groups: Located, held: Ints) -> tuple[Ints, Ints, Ints]:
    """For each group, how many held rows go and how many are renewed; and the rows to add."""
    total, lowest = _walk(groups, signs(changes))
    retracted = np.minimum(-lowest, held)
    added = total - lowest
    renewed = np.minimum(retracted, added)
    return retracted - renewed, renewed, np.repeat(groups.firsts, added - renewed)


def _by_key(changes: Changes, groups: Located, held: Ints) -> tuple[Ints, Ints, Ints]:
    """Likewise. A key's new row may come before or after the retraction of its old one."""
    if changes.adds.all():
        return held, np.zeros_like(held), groups.lasts
    weights, count = signs(changes), len(held)
    total = np.bincount(groups.of_row, weights, count)
    stands = (total > 0) | ((total == 0) & ((held > 0) | ~changes.adds[groups.firsts]))
    equals = distinct(changes.rows)
    net = np.bincount(equals.of_row, weights)[equals.of_row]
    is_same = (held > 0) & (np.bincount(groups.of_row, net != 0, count) == 0)
    # The last row that was added and not taken back, or else the last that was added.
    best, adds = np.full(count, -1), np.flatnonzero(changes.adds)
    np.maximum.at(best, groups.of_row[adds], adds + len(changes) * (net[adds] > 0))
    return held * ~is_same, held * is_same, best[stands & ~is_same] % len(changes)


def _walk(groups: Located, weights: Ints) -> tuple[Ints, Ints]:
    """Each group's sum, and the lowest that it falls to on the way there from zero."""
    sizes = np.bincount(groups.of_row)
    starts = np.cumsum(sizes) - sizes
    sums = np.concatenate([[0], np.cumsum(weights[np.argsort(groups.of_row, kind="stable")])])
    lowest = np.minimum.reduceat(sums[1:], starts) - sums[starts]
    return sums[starts + sizes] - sums[starts], np.minimum(lowest, 0)
