"""In SQLite the keys go into a temporary table, which a read-only file allows."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pyarrow as pa

from rowtide.connectors.jdbc.lookup.join import PLACE, Join, Keys
from rowtide.core.errors import JobError
from rowtide.core.tables import Column
from rowtide.databases.relations import Relation, double_quoted, subquery
from rowtide.databases.sqlite.relations import SqliteRelation, SqliteSession

_KEYS = "temp.rowtide_keys"


class SqliteJoins(SqliteSession):
    def matches(self, join: Join, keys: Keys) -> Relation:
        table = join.relation.table
        for name in join.key:
            if pa.types.is_timestamp(table.column(name).type):
                message = f'{table.id} cannot be looked in by "{name}": SQLite spells one time in many ways.'
                raise JobError(message, "Join on another column.", code="bad-lookup")
        rows = (
            (place, *(str(part) if isinstance(part, date | Decimal) else part for part in key))
            for place, key in enumerate(keys)
        )
        with self.translating_errors(), self.driver:
            self.driver.execute(f"CREATE TABLE IF NOT EXISTS {_KEYS} (place, {', '.join(join.parts)})")
            self.driver.execute(f"DELETE FROM {_KEYS}")
            self.driver.executemany(f"INSERT INTO {_KEYS} VALUES (?{', ?' * len(join.key)})", rows)
        # With the plus sign, a key is converted as a value in that column would be.
        equalities = [
            f"kept.{double_quoted(name)} = +wanted.{part}"
            for name, part in zip(join.key, join.parts, strict=True)
        ]
        placed = replace(table, columns=(Column(0, PLACE, pa.int64()), *table.columns))
        return SqliteRelation(placed, subquery(join.query(_KEYS, equalities)), {}, self)
