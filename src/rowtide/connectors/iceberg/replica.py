"""Reads a mirror back, to compare it with its source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from rowtide.connectors.iceberg.catalog import Catalog
from rowtide.connectors.iceberg.definitions import arrow_type
from rowtide.connectors.iceberg.options import IcebergOptions
from rowtide.connectors.iceberg.routing import ORIGIN, Route, shard_of
from rowtide.connectors.iceberg.scan import scan
from rowtide.core.errors import SetupError
from rowtide.core.events import Changes
from rowtide.core.readback import Among, Replica


class IcebergReplica(Replica):
    def __init__(self, options: IcebergOptions, route: Route) -> None:
        place = frozenset(options.catalog_properties.items()), options.branch, route.name
        super().__init__(str(route.name), place, route.source.primary_key)
        self._options, self._route = options, route
        self._fields: dict[str, str] = {}
        if shard := shard_of(route.source):
            self.constants[ORIGIN] = shard

    def describe(self) -> Mapping[str, pa.DataType | None] | None:
        if not (catalog := Catalog.existing(self._options)):
            return None
        with closing(catalog):
            if not (table := catalog.find(self._route.name)):
                return None
        types = {field.name: arrow_type(field.field_type) for field in table.schema().fields}
        folded = {} if self._options.case_sensitive else {name.lower(): name for name in types}
        found = {
            name: name if name in types else folded.get(name.lower()) for name in self._route.source.names
        }
        self._fields = {name: field for name, field in found.items() if field}
        return {name: types[field] for name, field in self._fields.items()}

    def read(self, names: Sequence[str], among: Among) -> Iterator[Changes]:
        fields = [self._fields[name] for name in names]
        with closing(Catalog(self._options, create=False)) as catalog:
            reader = scan(catalog, self._route.name, self._options.branch)
            if not set(fields) <= set(reader.schema.names):
                raise SetupError(f"The columns of {self.name} changed while it was being read.", "Try again.")
            for rows in reader:
                yield Changes.inserts(self._route.source, rows.select(fields).rename_columns(list(names)))
