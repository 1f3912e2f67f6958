"""A script's statements, but for what is inside its queries."""

from rowtide.frontends.flinksql.script.config import Materialization, TableConfig
from rowtide.frontends.flinksql.script.definitions import (
    ColumnDefinition,
    ComputedColumn,
    Insert,
    MetadataColumn,
    ObjectPath,
    PhysicalColumn,
    Query,
    Scope,
    Script,
    StoredColumn,
    TableDefinition,
    View,
    Watermark,
)
from rowtide.frontends.flinksql.script.properties import hint_options
from rowtide.frontends.flinksql.script.reading import read_script

__all__ = [
    "ColumnDefinition",
    "ComputedColumn",
    "Insert",
    "Materialization",
    "MetadataColumn",
    "ObjectPath",
    "PhysicalColumn",
    "Query",
    "Scope",
    "Script",
    "StoredColumn",
    "TableConfig",
    "TableDefinition",
    "View",
    "Watermark",
    "hint_options",
    "read_script",
]
