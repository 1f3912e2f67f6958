"""In PostgreSQL the keys go into a setting of the session, since COPY takes no parameters."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa

from rowtide.connectors.jdbc.lookup.join import Join, Keys
from rowtide.databases.postgres import catalog
from rowtide.databases.postgres.address import Address
from rowtide.databases.postgres.connection import Connection
from rowtide.databases.postgres.relations import PostgresSession
from rowtide.databases.relations import Relation, double_quoted

_KEYS = (
    "(SELECT ordinality - 1 AS place, value FROM "
    "json_array_elements(current_setting('rowtide.keys')::json) WITH ORDINALITY)"
)


class _KeyedConnection(Connection):
    def hold(self, keys: str) -> None:
        with self.translating_errors():
            self._driver.run("SELECT set_config('rowtide.keys', :keys, false) IS NULL", keys=keys)


class PostgresJoins(PostgresSession):
    def __init__(self, address: Address) -> None:
        self._connection: _KeyedConnection = _KeyedConnection(address)
        self._joined: Relation | None = None

    def matches(self, join: Join, keys: Keys) -> Relation:
        self._connection.hold(json.dumps([list(map(_text, key)) for key in keys], ensure_ascii=False))
        self._joined = self._joined or self.relation(None, join.query(_KEYS, self._equalities(join)))
        return self._joined

    def _equalities(self, join: Join) -> list[str]:
        oids = {field.name: field.type_oid for field in self._connection.fields(join.relation.source)}
        types = catalog.type_names(self._connection, set(oids.values()))
        equalities = []
        for number, name in enumerate(join.key):
            # A key beyond the range of a narrow integer is only one that matches nothing.
            is_integer = pa.types.is_integer(join.relation.table.column(name).type)
            kind = "bigint" if is_integer else types[oids[name]]
            equalities.append(f"kept.{double_quoted(name)} = (wanted.value ->> {number})::{kind}")
        return equalities


def _text(value: Any) -> str | None:
    """The server refuses text with a zero byte, so no row holds such a key."""
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return None if "\0" in (text := str(value)) else text
