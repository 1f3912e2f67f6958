"""The catalogs, databases, tables and views of a script. Each change gives a new `Catalogs`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rowtide.core.errors import JobError, Location, did_you_mean
from rowtide.core.options import Block, locate
from rowtide.frontends.flinksql.script.definitions import (
    DEFAULT_CATALOG,
    DEFAULT_DATABASE,
    ObjectPath,
    TableDefinition,
    View,
)

Entry = TableDefinition | View
_IN_MEMORY, _ICEBERG = "generic_in_memory", "iceberg"


@dataclass(frozen=True, eq=False)
class Catalog:
    default_database: str
    databases: frozenset[str]
    iceberg: Block | None = None
    """Its options. Such a catalog may hold databases and tables that the script does not create."""
    loaded: dict[ObjectPath, TableDefinition] = field(default_factory=dict)

    @staticmethod
    def of(options: Block) -> Catalog:
        kind = options.get("type", "")
        if kind not in (_ICEBERG, _IN_MEMORY):
            message = f"A catalog's 'type' has to be '{_ICEBERG}' or '{_IN_MEMORY}'."
            fix = "Declare the tables of other systems with CREATE TABLE."
            raise JobError(message, fix, location=locate(options, "type"), code="unsupported")
        database = options.get("default-database", "default")
        return Catalog(database, frozenset([database]), options if kind == _ICEBERG else None)


@dataclass(frozen=True, eq=False)
class Catalogs:
    catalogs: Mapping[str, Catalog] = field(
        default_factory=lambda: {DEFAULT_CATALOG: Catalog(DEFAULT_DATABASE, frozenset([DEFAULT_DATABASE]))}
    )
    entries: Mapping[tuple[ObjectPath, bool], Entry] = field(default_factory=dict)
    """By path and by whether it is temporary. A temporary one hides the other."""
    current: tuple[str, str] = (DEFAULT_CATALOG, DEFAULT_DATABASE)

    def find(self, parts: Sequence[str], location: Location | None) -> Entry:
        path = self.path_of(parts, location)
        if found := self.entries.get((path, True)) or self.entries.get((path, False)):
            return found
        catalog = self.catalogs.get(path.catalog)
        if catalog and catalog.iceberg is not None:
            from rowtide.frontends.flinksql.script.lake_tables import load_table

            if path not in catalog.loaded:
                catalog.loaded[path] = load_table(catalog.iceberg, path, location)
            return catalog.loaded[path]
        fix = did_you_mean(str(path), (str(known) for known, _ in self.entries)) or "Create it first."
        raise JobError(f'There is no table or view "{path}".', fix, location=location, code="unknown-table")

    def path_of(self, parts: Sequence[str], location: Location | None) -> ObjectPath:
        if len(parts) > len(ObjectPath._fields):
            raise JobError("This name has too many parts.", "Write catalog.db.table.", location=location)
        return ObjectPath(*self.current[: len(ObjectPath._fields) - len(parts)], *parts)

    def catalog(self, name: str, location: Location) -> Catalog:
        if name not in self.catalogs:
            fix = did_you_mean(name, self.catalogs) or "Add CREATE CATALOG."
            raise JobError(f'There is no catalog "{name}".', fix, location=location, code="unknown-table")
        return self.catalogs[name]

    def holder(self, catalog_name: str, database: str, location: Location) -> Catalog:
        """The catalog of a database that has to exist."""
        catalog = self.catalog(catalog_name, location)
        if catalog.iceberg is None and database not in catalog.databases:
            fix = did_you_mean(database, catalog.databases) or "Add CREATE DATABASE."
            raise JobError(
                f'There is no database "{database}".', fix, location=location, code="unknown-table"
            )
        return catalog

    def with_catalog(self, name: str, catalog: Catalog | None) -> Catalogs:
        if catalog:
            return replace(self, catalogs={**self.catalogs, name: catalog})
        others = {key: each for key, each in self.catalogs.items() if key != name}
        return replace(self, catalogs=others).without(name)

    def with_entry(self, entry: Entry, is_temporary: bool) -> Catalogs:
        return replace(self, entries={**self.entries, (entry.path, is_temporary): entry})

    def without(self, *prefix: str, is_temporary: bool = False) -> Catalogs:
        """Drops the entries whose paths begin so."""
        kept = {
            (path, temporary): entry
            for (path, temporary), entry in self.entries.items()
            if (path[: len(prefix)], temporary) != (prefix, is_temporary)
        }
        return replace(self, entries=kept)
