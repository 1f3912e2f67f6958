"""Applies a batch of changes to a table, in a few statements."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from rowtide.core.collapse import Indices, collapse
from rowtide.core.errors import BadRowError, SetupError
from rowtide.core.events import Changes, Mask
from rowtide.core.tables import Column
from rowtide.databases.writing.dialect import Pairs, matching
from rowtide.databases.writing.keys import differ
from rowtide.databases.writing.layout import Layout, only_appends
from rowtide.databases.writing.ledger import own_column
from rowtide.databases.writing.session import Session, places
from rowtide.databases.writing.settings import WriteMode
from rowtide.databases.writing.side_tables import Copy, CopyState, Origins
from rowtide.databases.writing.targets import RejectedError, TargetColumn

log = logging.getLogger(__name__)

_ROWS_WORTH_TRYING = 500


class RowWriter:
    def __init__(self, session: Session, layout: Layout) -> None:
        self._session, self._dialect, self._layout = session, session.dialect, layout
        self._route = route = layout.route
        self._table = self._dialect.qualified(route.name)
        self._key = list(route.key)
        self._others = [name for name in route.table.names if name not in route.key]
        self._names = self._key + self._others
        self._copy = Copy(session, route)
        self._origins = Origins(session, route) if route.shard and route.key else None

    def apply(self, changes: Changes) -> None:
        if only_appends(self._route, self._session.settings):
            self._register(changes)
            self._append(changes)
        elif self._key:
            self._apply_by_key(changes)
        else:
            self._apply_to_bag(changes)
        for name, count in (+self._layout.replaced).items():
            log.warning('Replaced NUL characters in %d values of "%s" of %s.', count, name, self._route.name)

    def _append(self, changes: Changes) -> None:
        rows = self._layout.encode(changes, self._names)
        self._session.append(self._table, self._layout.quoted(self._names), rows)

    def _apply_to_bag(self, changes: Changes) -> None:
        """Inserts come first, since a retraction may be of one of them."""
        self._append(changes.take(np.flatnonzero(changes.adds)))
        retracted = changes.take(np.flatnonzero(~changes.adds))
        for sent, rows in self._by_columns_sent(retracted):
            staged = self._session.stage(
                self._columns(sent), self._layout.encode(retracted.take(rows), sent), 0
            )
            deleted = self._dialect.delete_equal(self._layout.target, staged, self._pairs(sent))
            if missing := len(rows) - deleted:
                log.warning("%d rows that were to be deleted are not in %s.", missing, self._route.name)

    def _apply_by_key(self, changes: Changes) -> None:
        net = collapse(changes, self._key)
        whole, is_new, moved = net.upserts, net.is_new, None
        if net.fill_from is not None:
            is_partial = np.logical_or.reduce(list(net.upserts.absent.values()))
            has_moved = is_partial & differ(net.upserts.rows.select(self._key), net.fill_from)
            whole, is_new = net.upserts.take(np.flatnonzero(~is_partial)), is_new[~is_partial]
            # Before anything is written, because a row's old key may be another's new one.
            if len(movers := np.flatnonzero(has_moved)):
                moved = self._complete(net.upserts.take(movers), net.fill_from.take(movers))
        is_hopeful = self._is_hopeful(len(whole))
        with ThreadPoolExecutor(1, "rowtide-encoding") as ahead:  # while the server is busy
            if is_hopeful:
                encoded = [ahead.submit(self._pack, whole, chosen) for chosen in (is_new, ~is_new)]
            else:
                encoded = [ahead.submit(self._layout.encode, whole, self._names)]
            self._delete(Changes.inserts(changes.table, net.deletes))
            self._register(net.upserts)
            if net.fill_from is not None:
                self._update(net.upserts.take(np.flatnonzero(is_partial & ~has_moved)))
            if moved:
                self._upsert_from(moved)
            writes = [self._load_new, self._update_old] if is_hopeful else [self._upsert]
            for write, rows in zip(writes, encoded, strict=True):
                write(rows.result())

    def _upsert(self, encoded: Sequence[pa.Array]) -> None:
        for rows in self._session.slices(encoded):
            if self._session.settings.mode is WriteMode.COPY:
                self._upsert_from(self._session.stage(self._columns(self._names), rows, len(self._key)))
            else:
                self._dialect.upsert(self._table, self._columns(self._names), rows, self._on_conflict)

    def _is_hopeful(self, rows: int) -> bool:
        """Whether to count on the table having just the keys that the source had."""
        is_possible = self._session.settings.mode is WriteMode.COPY and self._dialect.loads_hopefully
        may_differ = self._route.name in self._session.surprising or self._copy.state is CopyState.TRACKED
        return is_possible and not may_differ and rows >= _ROWS_WORTH_TRYING

    def _pack(self, changes: Changes, chosen: Mask) -> list[pa.Array]:
        return self._layout.pack(changes.take(np.flatnonzero(chosen)), self._names)

    def _load_new(self, encoded: Sequence[pa.Array]) -> None:
        """COPY straight into a table is faster than an upsert. It fails if a key is there after all."""
        if not len(encoded[0]):
            return
        self._dialect.execute("SAVEPOINT rowtide_new")
        try:
            self._session.append(self._table, self._layout.quoted(self._names), encoded)
            # Somebody may have altered a type, and packed values would be misread. Now the table is locked.
            [today] = self._dialect.describe([self._route.name]).values()
            is_loaded = today.columns == self._layout.target.columns
        except (RejectedError, SetupError):  # the upsert will meet any fault but a conflict again
            is_loaded = False
        if not is_loaded:
            self._dialect.execute("ROLLBACK TO SAVEPOINT rowtide_new")
            self._session.surprising.add(self._route.name)
            self._upsert(encoded)
        self._dialect.execute("RELEASE SAVEPOINT rowtide_new")

    def _update_old(self, encoded: Sequence[pa.Array]) -> None:
        """An upsert would lock each row before it updates it."""
        key, values = self._pairs(self._key), self._pairs(self._others, len(self._key))
        for rows in self._session.slices(encoded):
            staged = self._session.stage(self._columns(self._names), rows, len(self._key))
            update = self._dialect.update_from(self._table, staged, key, values)
            if not values or self._dialect.execute(update) < len(rows[0]):
                self._session.surprising.add(self._route.name)
                self._upsert_from(staged, self._dialect.on_conflict(self._layout.quoted(self._key), ()))

    @property
    def _on_conflict(self) -> str:
        table, layout = self._route.table, self._layout
        is_source_key = not table.merged and set(self._key) == set(table.primary_key)
        alike = [n for n in self._key if self._dialect.compares_alike(table.column(n), layout.columns[n])]
        parts = self._key, self._others, alike if is_source_key else []
        return self._dialect.upsert_suffix(self._table, *map(layout.quoted, parts))

    def _upsert_from(self, staged: str, on_conflict: str = "") -> None:
        self._dialect.execute(
            f"INSERT INTO {self._table} ({', '.join(self._layout.quoted(self._names))}) "
            f"SELECT {', '.join(f's.{column}' for column in places(len(self._names)))} FROM {staged} s "
            f"WHERE 1 = 1 {on_conflict or self._on_conflict}"
        )

    def _delete(self, keys: Changes) -> None:
        [column, *others], kind = self._layout.quoted(self._key), self._layout.key[0].type
        is_plain = not (others or self._origins) and kind and pa.types.is_integer(kind)
        for rows in self._sliced_keys(keys):
            if not (is_plain and (delete := self._dialect.delete_integers(self._table, column, rows[0]))):
                staged = self._session.stage(self._layout.key, rows, len(self._key))
                if self._origins:
                    self._origins.release(staged)
                delete = self._dialect.delete_from(self._table, staged, self._pairs(self._key))
            self._dialect.execute(delete)

    def _register(self, upserts: Changes) -> None:
        is_tracked = self._copy.state is CopyState.TRACKED
        for rows in self._sliced_keys(upserts) if self._origins or is_tracked else ():
            staged = self._session.stage(self._layout.key, rows, len(self._key))
            if self._origins:
                self._origins.claim(staged)
            if is_tracked:
                self._copy.saw(staged)

    def _sliced_keys(self, changes: Changes) -> Iterable[list[pa.Array]]:
        return self._session.slices(self._layout.encode(changes, self._key)) if len(changes) else ()

    def _update(self, partial: Changes) -> None:
        """Sets the values that were sent, and leaves the others alone."""
        for sent, rows in self._by_columns_sent(partial):
            group = partial.take(rows)
            staged = self._stage_partial(group, group, sent)
            values, updated = self._pairs(sent, len(self._key)), 0
            if values:
                update = self._dialect.update_from(self._table, staged, self._pairs(self._key), values)
                updated = self._dialect.execute(update)
            if updated < len(group):
                self._require_earlier_rows(staged, group, sent)

    def _complete(self, partial: Changes, old_keys: pa.RecordBatch) -> str:
        """A temporary table of whole rows, whose absent values come from the rows under their old keys."""
        moved = self._session.temporary("moved", self._columns(self._names), len(self._key))
        for others_sent, rows in self._by_columns_sent(partial):
            group, sent = partial.take(rows), self._key + others_sent
            staged = self._stage_partial(Changes.inserts(partial.table, old_keys.take(rows)), group, sent)
            given = dict(zip(sent, places(len(sent), len(self._key)), strict=True))
            values = [
                f"s.{given[name]}" if name in given else f"t.{quoted}"
                for name, quoted in zip(self._names, self._layout.quoted(self._names), strict=True)
            ]
            found = self._dialect.execute(
                f"INSERT INTO {moved} ({', '.join(places(len(values)))}) SELECT {', '.join(values)} "
                f"FROM {staged} s JOIN {self._table} t ON {matching(self._pairs(self._key))}"
            )
            if found < len(group):
                self._require_earlier_rows(staged, group, sent)
        return moved

    def _by_columns_sent(self, partial: Changes) -> Iterator[tuple[list[str], Indices]]:
        if not len(partial):
            return
        if not partial.absent:
            yield self._others, np.arange(len(partial))
            return
        masks = np.stack(list(partial.absent.values()), axis=1)
        packed = np.ascontiguousarray(np.packbits(masks, axis=1))
        _, firsts, patterns = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        size = self._session.settings.statement_rows
        for pattern, first in enumerate(firsts):
            absent = {name for name, mask in partial.absent.items() if mask[first]}
            rows = np.flatnonzero(patterns == pattern)
            for start in range(0, len(rows), size):
                yield [name for name in self._others if name not in absent], rows[start : start + size]

    def _stage_partial(self, keys: Changes, group: Changes, sent: Sequence[str]) -> str:
        """Its columns are the key to look for, the values, and the row's number."""
        number = own_column(self._dialect, Column(0, "number", pa.int64()))
        rows = [
            *self._layout.encode(keys, self._key),
            *self._layout.encode(group, sent),
            self._dialect.encode(pa.array(np.arange(len(group))), number),
        ]
        return self._session.stage([*self._layout.key, *self._columns(sent), number], rows, len(self._key))

    def _require_earlier_rows(self, staged: str, group: Changes, sent: Sequence[str]) -> None:
        if self._copy.is_open:
            return  # it will bring them
        [(orphan,)] = self._dialect.query(
            f"SELECT MIN(s.c{len(self._key) + len(sent)}) FROM {staged} s WHERE NOT EXISTS "
            f"(SELECT 1 FROM {self._table} t WHERE {matching(self._pairs(self._key))})"
        )
        if orphan is not None:
            absent = ", ".join(f'"{name}"' for name in self._others if name not in sent)
            raise BadRowError(
                f"{group.describe_row(int(orphan))}: an update left out {absent}, and "
                f"{self._route.name} has no earlier row to take that from.",
                f"Run with --fresh to copy the table first. {group.table.partial_rows or ''}".rstrip(),
                code="absent-value",
            )

    def _columns(self, names: Sequence[str]) -> list[TargetColumn]:
        return [self._layout.columns[name] for name in names]

    def _pairs(self, names: Sequence[str], start: int = 0) -> Pairs:
        return list(zip(self._layout.quoted(names), places(len(names), start), strict=True))
