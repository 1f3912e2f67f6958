"""Finds the rows of a batch of keys, asking for each distinct key once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rowtide.connectors.jdbc.endpoints import Endpoint
from rowtide.connectors.jdbc.lookup.join import PLACE, Join, JoiningSession, Keys
from rowtide.connectors.jdbc.options import JdbcOptions
from rowtide.core.conversion import DOES_NOT_FIT, convert, first_misfit
from rowtide.core.errors import DataError, JobError
from rowtide.core.lookup import Lookup, Matches
from rowtide.core.tables import Table
from rowtide.databases.mysql.address import Address as MySqlAddress
from rowtide.databases.postgres.address import Address as PostgresAddress

_KEYS_IN_A_STATEMENT = 500


class JdbcLookup(Lookup):
    """Connects when it is first asked, and again after a failure."""

    def __init__(self, endpoint: Endpoint, options: JdbcOptions, key: Sequence[str]) -> None:
        if len(options.selections) > 1 or not key:
            message = "A look-up needs one table, and at least one column to find its rows by."
            raise JobError(message, "Give one `table_path` or `query`, and join with `=`.", code="bad-lookup")
        self._endpoint, self._options, self._key = endpoint, options, key
        self._session: JoiningSession | None = None
        self._table: Table | None = None

    def find(self, keys: pa.RecordBatch) -> Matches:
        numbers: dict[tuple[object, ...], int] = {}
        written = zip(*(column.to_pylist() for column in keys.columns), strict=True)
        asked = np.array([numbers.setdefault(k, len(numbers)) if _can_match(k) else -1 for k in written], int)
        try:
            session = self._session or self._connect()
            found = list(self._select(session, list(numbers)))
        except BaseException:
            self.close()
            raise
        assert self._table
        rows = pa.concat_batches(
            [pa.RecordBatch.from_pylist([], self._table.schema), *(batch for batch, _ in found)]
        )
        places = np.concatenate([asked[:0], *(places for _, places in found)])
        order = np.argsort(places, kind="stable")
        starts, ends = (np.searchsorted(places[order], asked, side) for side in ("left", "right"))
        indices = np.repeat(np.arange(len(asked)), ends - starts)
        within = np.arange(len(indices)) - np.searchsorted(indices, indices)
        return Matches(rows.take(order[starts[indices] + within]), indices)

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def _connect(self) -> JoiningSession:
        self._session = session = _session(self._endpoint, self._options)
        [wanted] = self._options.selections.values()
        relation = session.relation(wanted.table_path, wanted.query)
        for column in map(relation.table.column, self._key):
            if pa.types.is_nested(column.type):
                message = f'{relation.table.id} cannot be looked in by "{column.name}", a {column.type}.'
                raise JobError(message, "Join on another column.", code="bad-lookup")
        # Rows keep the columns that the job began with, whatever a later connection finds.
        self._table = self._table or self._options.narrowed(relation.table)
        self._join = Join(relation, self._key, self._options.condition)
        return session

    def _select(self, session: JoiningSession, keys: Keys) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        assert self._table
        for start in range(0, len(keys), _KEYS_IN_A_STATEMENT):
            joined = session.matches(self._join, keys[start : start + _KEYS_IN_A_STATEMENT])
            joined.table = replace(joined.table, id=self._table.id)  # for errors
            names = [joined.table.column(name).name for name in (PLACE, *self._table.names)]
            for batch in joined.select(names, ""):
                yield _typed(batch, self._table), start + np.asarray(batch[PLACE], int)


def _can_match(key: tuple[object, ...]) -> bool:
    return all(part is not None and part == part for part in key)  # NaN equals nothing


def _typed(batch: pa.RecordBatch, table: Table) -> pa.RecordBatch:
    arrays = []
    for column in table.columns:
        values = batch[column.name]
        try:
            arrays.append(convert(values, column.type))
        except DOES_NOT_FIT:
            value = str(values[first_misfit(values, column.type)])[:100]
            message = f'Table {table.id}: column "{column.name}" is {value}, which is no {column.type}.'
            raise DataError(message, "Mend the value, or give a `query` that casts the column.") from None
    return pa.record_batch(arrays, schema=table.schema)


def _session(endpoint: Endpoint, options: JdbcOptions) -> JoiningSession:
    if isinstance(endpoint.address, MySqlAddress):
        from rowtide.connectors.jdbc.lookup.mysql import MySqlJoins

        return MySqlJoins(endpoint.address, options.zero_dates)
    if isinstance(endpoint.address, PostgresAddress):
        from rowtide.connectors.jdbc.lookup.postgres import PostgresJoins

        return PostgresJoins(endpoint.address)
    from rowtide.connectors.jdbc.lookup.sqlite import SqliteJoins

    return SqliteJoins(endpoint.address)
