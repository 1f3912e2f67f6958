"""Iceberg catalogs by Flink's options, and the tables that they hold already."""

from contextlib import closing

from rowtide.connectors.iceberg.catalog_options import CATALOG, HADOOP, CatalogOptions
from rowtide.core.errors import JobError, Location, RowtideError
from rowtide.core.options import Block, locate
from rowtide.expressions.dialects.flink import FlinkType
from rowtide.frontends.flinksql.blocks import without
from rowtide.frontends.flinksql.script.definitions import ObjectPath, PhysicalColumn, TableDefinition

UPSERTS = "write.upsert.enabled"
_OF_FLINK = ("type", "catalog-type", "default-database", "property-version", "cache-enabled", "clients")
_HADOOP_PREFIX = "fs.s3a."


def catalog_block(options: Block, name: str) -> Block:
    """For `CatalogOptions`."""
    if not {"catalog-type", "catalog-impl"} & options.keys():
        message = "Without 'catalog-type', Flink uses a Hive catalog, which is not supported."
        fix = "Add 'catalog-type': hadoop, rest, glue or jdbc."
        raise JobError(message, fix, location=options.location, code="missing-option")
    properties = dict(without(options, _OF_FLINK, (_HADOOP_PREFIX,)))
    properties |= {"type": options["catalog-type"]} if "catalog-type" in options else {}
    hadoop = {key: value for key, value in options.items() if key.startswith(_HADOOP_PREFIX)}
    block = Block({"catalog_name": name, CATALOG: properties, HADOOP: hadoop}, options.location)
    if location := locate(options, "catalog-type"):
        block.key_locations[CATALOG] = location
    return block


def load_table(options: Block, path: ObjectPath, location: Location | None) -> TableDefinition:
    """Contacts the catalog, since the script does not say what the table's columns are."""
    from rowtide.connectors.iceberg.catalog import Catalog
    from rowtide.connectors.iceberg.definitions import arrow_type
    from rowtide.connectors.iceberg.routing import TableName
    from rowtide.core.conversion import plain_type
    from rowtide.expressions.types import working_type

    at, table = location or Location(str(path)), None
    try:
        if catalog := Catalog.existing(CatalogOptions.parse(catalog_block(options, path.catalog), "iceberg")):
            with closing(catalog):
                table = catalog.find(TableName(path.database, path.name), any_version=True)
    except RowtideError as error:
        error.location = error.location or at
        raise
    if table is None:
        fix = "Correct the name, or add CREATE TABLE."
        raise JobError(f'The catalog has no table "{path}".', fix, location=at, code="unknown-table")
    schema = table.schema()
    columns = tuple(
        PhysicalColumn(
            each.name,
            at,
            FlinkType(working_type(plain_type(arrow_type(each.field_type))), None, each.optional),
        )
        for each in schema.fields
    )
    key = tuple(each.name for each in schema.fields if each.field_id in schema.identifier_field_ids)
    upserts = Block({name: value for name, value in table.properties.items() if name == UPSERTS}, at)
    return TableDefinition(path, at, columns, upserts, key, catalog_options=options)
