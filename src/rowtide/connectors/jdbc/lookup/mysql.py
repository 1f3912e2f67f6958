"""In MySQL the keys are parameters of a derived table, which needs no right besides SELECT."""

from __future__ import annotations

from datetime import timedelta

from rowtide.connectors.jdbc.lookup.join import Join, Keys
from rowtide.databases.mysql.definitions import ColumnDefinition, TableName, quote
from rowtide.databases.mysql.relations import MySqlSession
from rowtide.databases.relations import Relation, subquery


class MySqlJoins(MySqlSession):
    _joined: Relation | None = None

    def matches(self, join: Join, keys: Keys) -> Relation:
        if not self._joined:
            described = self._describe_result(TableName("", ""), join.relation.source)
            columns = {column.name: column for column in described.columns}
            self._equalities = [
                _equality(columns[name], f"wanted.{part}")
                for name, part in zip(join.key, join.parts, strict=True)
            ]
        row = "SELECT %s AS place" + "".join(f", %s AS {part}" for part in join.parts)
        with self._connection.driver.cursor() as cursor:
            rows = [cursor.mogrify(row, (place, *map(_parameter, key))) for place, key in enumerate(keys)]
        query = join.query(f"({' UNION ALL '.join(rows)})", self._equalities)
        self._joined = self._joined or self.relation(None, query)
        self._joined.source = subquery(query)
        return self._joined


def _parameter(value: object) -> object:
    """The driver misspells a negative time."""
    if not isinstance(value, timedelta):
        return value
    seconds = abs(value) // timedelta(seconds=1)
    sign = "-" if value.days < 0 else ""
    return f"{sign}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{abs(value).microseconds:06}"


def _equality(column: ColumnDefinition, key: str) -> str:
    """Text takes the column's collation, and so its index. A character that it lacks would become `?`."""
    if column.type == "time":
        key = f"CAST({key} AS TIME(6))"
    if not (column.charset and column.collation):
        return f"kept.{quote(column.name)} = {key}"
    converted = f"CONVERT({key} USING {quote(column.charset)})"
    return (
        f"kept.{quote(column.name)} = {converted} COLLATE {quote(column.collation)} "
        f"AND HEX(CONVERT({converted} USING utf8mb4)) = HEX(CONVERT({key} USING utf8mb4))"
    )
