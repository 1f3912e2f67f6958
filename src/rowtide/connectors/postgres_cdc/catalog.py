"""Reads all that capture needs of a database's catalog, in a few queries that work from version 9.4 on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rowtide.connectors.postgres_cdc.definitions import Attribute
from rowtide.core.tables import TableId
from rowtide.databases.postgres.connection import Connection

_IS_USER_TABLE = (
    "c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' "
    "AND n.nspname NOT IN ('pg_catalog', 'information_schema')"
)
_TABLES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
# DDL writes new versions of catalog rows, so their xmin tells of changes that leave no other trace.
_COLUMNS_STAMP = (
    "(SELECT coalesce(sum(a.xmin::text::int8), 0) FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0)"
)
_STAMP = (
    f"(c.xmin::text::int8 + n.xmin::text::int8 + {_COLUMNS_STAMP} + "
    "(SELECT coalesce(sum(i.xmin::text::int8), 0) FROM pg_inherits i WHERE inhparent = c.oid))"
)


class UniqueIndex(NamedTuple):
    name: str
    columns: tuple[str, ...]
    is_primary: bool
    is_identity: bool


@dataclass
class CatalogTable:
    """A table or a partition."""

    oid: int
    name: TableId
    kind: str
    parent: int | None
    """Of a partition. A table that only inherits from another has none."""
    is_logged: bool
    identity: str
    file: int
    last_number: int
    stamp: int
    columns_stamp: int
    is_owned: bool
    is_readable: bool
    hides_rows: bool
    was_born_attached: bool
    attachment: int
    comment: str | None
    attributes: list[Attribute] = field(default_factory=list)
    generated: dict[str, int] = field(default_factory=dict)
    indexes: list[UniqueIndex] = field(default_factory=list)
    """Those that hold at every moment, for every row. The primary key comes first."""
    partitions: list[CatalogTable] = field(default_factory=list)

    @property
    def is_partitioned(self) -> bool:
        return self.kind == "p"

    @property
    def identity_columns(self) -> tuple[str, ...] | None:
        """What the log holds of an old row. None if the server has nothing to put there."""
        if self.identity == "f":
            return tuple(each.name for each in self.attributes)
        for index in self.indexes:
            if (self.identity == "d" and index.is_primary) or (self.identity == "i" and index.is_identity):
                return index.columns
        return None

    def family(self) -> Iterator[CatalogTable]:
        yield self
        for partition in self.partitions:
            yield from partition.family()

    def leaves(self) -> list[CatalogTable]:
        return [each for each in self.family() if not each.is_partitioned]


@dataclass(frozen=True)
class Catalog:
    names: dict[int, TableId]
    """Of every table, selected or not."""
    selected: list[CatalogTable]
    """A partition is among them only if no table above it is."""


def read_catalog(connection: Connection, version: int, selects: Callable[[TableId], bool]) -> Catalog:
    """Call it in a transaction with one snapshot."""
    tables = {table.oid: table for table in _tables(connection, version)}
    for table in tables.values():
        if table.parent in tables:
            tables[table.parent].partitions.append(table)
    matching = [table for table in tables.values() if table.kind != "f" and selects(table.name)]
    below = {each.oid for table in matching for each in table.family() if each is not table}
    if wanted := below | {table.oid for table in matching}:
        _add_columns_and_indexes(connection, version, {oid: tables[oid] for oid in wanted})
    names = {oid: table.name for oid, table in tables.items()}
    return Catalog(names, [table for table in matching if table.oid not in below])


def read_stamp(connection: Connection, oids: Collection[int]) -> int:
    """The sum of these tables' stamps."""
    sql = f"SELECT coalesce(sum({_STAMP}), 0) FROM {_TABLES} WHERE c.oid IN ({_listed(oids)})"
    return int(connection.query(sql)[0][0])


def read_fingerprint(connection: Connection, version: int) -> str:
    """Changes whenever a table, an index or a publication does. Far cheaper than reading them."""
    catalogs = ["pg_index JOIN pg_class c ON c.oid = indrelid AND c.relpersistence <> 't'"]
    catalogs += ["pg_publication", "pg_publication_rel"] if version >= 100000 else []
    catalogs += ["pg_publication_namespace"] if version >= 150000 else []
    sums = [f"(SELECT sum({each.split()[0]}.xmin::text::int8) FROM {each})" for each in catalogs]
    sums.append(f"(SELECT sum({_STAMP}) FROM {_TABLES} WHERE {_IS_USER_TABLE})")
    return str(connection.query(f"SELECT {', '.join(sums)}"))


def read_writers(connection: Connection, oids: Collection[int]) -> dict[int, set[str]]:
    """By table, the transactions that may have written to it and that others cannot see yet."""
    writers = defaultdict(set)
    for oid, transaction in connection.query(
        "SELECT relation, virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' AND granted "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
        f"AND relation IN ({_listed(oids)})"
    ):
        writers[oid].add(transaction)
    return writers


def _listed(oids: Collection[int]) -> str:
    return ",".join(map(str, oids)) or "NULL"


def _tables(connection: Connection, version: int) -> Iterator[CatalogTable]:
    is_partition = "c.relispartition" if version >= 100000 else "false"
    hides_rows = "c.relrowsecurity AND row_security_active(c.oid)" if version >= 90500 else "false"
    # ATTACH PARTITION rewrites the columns' rows as it links the table; PARTITION OF writes them earlier.
    was_born_attached = (
        "i.inhrelid IS NOT NULL AND i.xmax::text = '0' AND EXISTS (SELECT 1 FROM pg_attribute a "
        "WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND a.xmin = i.xmin "
        "AND a.xmax::text = '0' AND a.cmin::text::int8 < i.cmin::text::int8)"
    )
    for oid, schema, name, *facts in connection.query(
        "SELECT c.oid, n.nspname, c.relname, c.relkind::text, i.inhparent, c.relpersistence = 'p', "
        f"c.relreplident::text, c.relfilenode, c.relnatts, {_STAMP}::int8, {_COLUMNS_STAMP}::int8, "
        "pg_has_role(c.relowner, 'USAGE'), "
        "(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) IS NOT FALSE, "
        f"{hides_rows}, {was_born_attached}, coalesce(i.xmin::text::int8, 0), "
        "obj_description(c.oid, 'pg_class') "
        f"FROM {_TABLES} LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND {is_partition} "
        f"WHERE {_IS_USER_TABLE} ORDER BY 2, 3"
    ):
        yield CatalogTable(oid, TableId(connection.address.database, schema, name), *facts)


def _add_columns_and_indexes(connection: Connection, version: int, tables: dict[int, CatalogTable]) -> None:
    names = {}
    generated = "attgenerated <> ''" if version >= 120000 else "false"
    for oid, is_generated, number, name, *facts in connection.query(
        f"SELECT attrelid, {generated}, attnum, attname, "
        f"atttypid, atttypmod, attnotnull, {'atthasmissing' if version >= 110000 else 'false'}, description "
        "FROM pg_attribute LEFT JOIN pg_description "
        "ON objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum "
        f"WHERE attrelid IN ({_listed(tables)}) AND attnum > 0 AND NOT attisdropped ORDER BY 1, 3"
    ):
        names[oid, str(number)] = name
        if is_generated:
            tables[oid].generated[name] = number
        else:
            tables[oid].attributes.append(Attribute(number, name, *facts))
    for oid, name, numbers, count, is_primary, is_identity in connection.query(
        f"SELECT indrelid, relname, indkey::text, {'indnkeyatts' if version >= 110000 else 'indnatts'}, "
        "indisprimary, indisreplident FROM pg_index JOIN pg_class c ON c.oid = indexrelid "
        f"WHERE indrelid IN ({_listed(tables)}) AND indisunique AND indimmediate AND indisvalid "
        "AND indpred IS NULL AND indexprs IS NULL ORDER BY indisprimary DESC, indisreplident DESC, indexrelid"
    ):
        columns = tuple(names.get((oid, number), "") for number in numbers.split()[:count])
        tables[oid].indexes.append(UniqueIndex(name, columns, is_primary, is_identity))
