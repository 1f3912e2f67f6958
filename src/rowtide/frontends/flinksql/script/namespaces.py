"""The statements about catalogs and databases."""

from dataclasses import replace

from rowtide.core.errors import JobError, Location
from rowtide.frontends.flinksql.script.catalogs import Catalog, Catalogs
from rowtide.frontends.flinksql.script.columns import read_comment
from rowtide.frontends.flinksql.script.properties import read_properties
from rowtide.frontends.flinksql.script.statements import Statement


def change_namespaces(catalogs: Catalogs, statement: Statement) -> Catalogs:
    """Refuses a statement of any other kind."""
    for phrase, change in _CHANGES.items():
        if statement.take(phrase):
            return change(catalogs, statement)
    fix = (
        "A script holds CREATE and DROP of TABLE, VIEW, CATALOG and DATABASE, and USE, SET, RESET and INSERT."
    )
    raise JobError("This statement cannot be run.", fix, location=statement.start, code="unsupported")


def already_exists(name: str, location: Location) -> JobError:
    fix = "Choose another name, or add IF NOT EXISTS."
    return JobError(f'"{name}" exists already.', fix, location=location, code="repeated-name")


def refuse_lake_drop(catalog: Catalog | None, location: Location) -> None:
    if catalog and catalog.iceberg is not None:
        message = "A script is read again each time its job resumes, so it cannot drop what Iceberg holds."
        raise JobError(message, "Remove this statement.", location=location, code="unsupported")


def _create_catalog(catalogs: Catalogs, statement: Statement) -> Catalogs:
    statement.usage = "Write CREATE CATALOG name WITH ('type' = 'iceberg', ...);"
    may_exist, name = statement.take("IF NOT EXISTS"), statement.name()
    read_comment(statement)
    statement.expect("WITH")
    catalog = Catalog.of(read_properties(statement))
    if name in catalogs.catalogs and not may_exist:
        raise already_exists(name, statement.start)
    return catalogs.with_catalog(name, catalogs.catalogs.get(name, catalog))


def _drop_catalog(catalogs: Catalogs, statement: Statement) -> Catalogs:
    may_lack, name = statement.take("IF EXISTS"), statement.name()
    if not may_lack:
        catalogs.catalog(name, statement.start)
    if name == catalogs.current[0]:
        raise JobError(f'Catalog "{name}" is in use.', "USE another first.", location=statement.start)
    return catalogs.with_catalog(name, None)


def _use_catalog(catalogs: Catalogs, statement: Statement) -> Catalogs:
    name = statement.name()
    return replace(catalogs, current=(name, catalogs.catalog(name, statement.start).default_database))


def _create_database(catalogs: Catalogs, statement: Statement) -> Catalogs:
    statement.usage = "Write CREATE DATABASE name;"
    may_exist, (catalog_name, name) = statement.take("IF NOT EXISTS"), _database(catalogs, statement)
    read_comment(statement)
    catalog = catalogs.catalog(catalog_name, statement.start)
    if statement.take("WITH") and read_properties(statement) and catalog.iceberg is not None:
        message = "An Iceberg namespace is made with its first table, and without properties."
        raise JobError(message, "Remove WITH.", location=statement.start, code="unsupported")
    if name in catalog.databases and not may_exist:
        raise already_exists(name, statement.start)
    return catalogs.with_catalog(catalog_name, replace(catalog, databases=catalog.databases | {name}))


def _drop_database(catalogs: Catalogs, statement: Statement) -> Catalogs:
    may_lack, (catalog_name, name) = statement.take("IF EXISTS"), _database(catalogs, statement)
    catalog = catalogs.catalog(catalog_name, statement.start)
    refuse_lake_drop(catalog, statement.start)
    if not may_lack:
        catalogs.holder(catalog_name, name, statement.start)
    emptied = catalogs.without(catalog_name, name)
    cascades = not statement.take("RESTRICT") and statement.take("CASCADE")
    if len(emptied.entries) < len(catalogs.entries) and not cascades:
        raise JobError(f'Database "{name}" is not empty.', "Add CASCADE.", location=statement.start)
    return emptied.with_catalog(catalog_name, replace(catalog, databases=catalog.databases - {name}))


def _use_database(catalogs: Catalogs, statement: Statement) -> Catalogs:
    current = _database(catalogs, statement)
    catalogs.holder(*current, statement.start)
    return replace(catalogs, current=current)


def _database(catalogs: Catalogs, statement: Statement) -> tuple[str, str]:
    first = statement.name()
    return (first, statement.name()) if statement.take(".") else (catalogs.current[0], first)


_CHANGES = {
    "CREATE CATALOG": _create_catalog,
    "DROP CATALOG": _drop_catalog,
    "USE CATALOG": _use_catalog,
    "CREATE DATABASE": _create_database,
    "DROP DATABASE": _drop_database,
    "USE": _use_database,
}
