"""A database's publication. The job keeps its own in step with its tables, and only checks another's."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rowtide.connectors.postgres_cdc.catalog import CatalogTable
from rowtide.connectors.postgres_cdc.definitions import quoted
from rowtide.core.errors import SetupError
from rowtide.core.tables import TableId
from rowtide.databases.postgres.connection import Connection, literal
from rowtide.databases.relations import double_quoted

_MADE_BY = "Made by Rowtide for "
_WITH_SLOT = ", with the slot "


@dataclass(frozen=True)
class Publication:
    name: str
    exists: bool = False
    is_own: bool = True
    """Its comment says so, which outlasts the job's state. One that does not exist yet will be."""
    own_slot: str | None = None
    """The slot that the job made with it."""
    omitted_operations: Sequence[str] = ()
    members: Mapping[int, int] = field(default_factory=dict)
    """By the tables that it lists, or whose schema it does, a number that is new each time one is added."""
    covered: Mapping[tuple[str | None, str], Collection[str] | None] = field(default_factory=dict)
    """By schema and name, the tables whose every row it sends; and their columns, where the server tells."""
    stamp: int = 0
    """Changes with its settings, such as the operations that it sends."""

    def require_all_operations(self) -> None:
        if self.omitted_operations:
            raise SetupError(
                f"The publication {self.name} leaves out {' and '.join(self.omitted_operations)}.",
                f"Run: ALTER PUBLICATION {double_quoted(self.name)} "
                "SET (publish = 'insert, update, delete, truncate');",
                code="publication",
            )

    def gap(self, table: CatalogTable, leaf: CatalogTable) -> SetupError | None:
        """Why it does not send all of `leaf`, which is `table` or a partition of it."""
        wanted = {each.name for each in leaf.attributes}
        for each in (each for each in table.family() if each is leaf or each.is_partitioned):
            name = each.name.schema, each.name.name
            is_whole = name in self.covered and wanted.issubset(self.covered[name] or wanted)
            if is_whole and any(below is leaf for below in each.family()):
                return None
        add = f"ALTER PUBLICATION {double_quoted(self.name)} ADD TABLE {quoted(leaf.name)};"
        if leaf.oid in self.members or table.oid in self.members:
            message = f"The publication {self.name} sends only some rows or columns of {leaf.name}."
            return SetupError(message, "Publish it with no WHERE and no column list.", code="publication")
        message = f"The publication {self.name} does not include {leaf.name}."
        return SetupError(message, f"Leave it out, or have its owner run: {add}", code="publication")


def read_publication(connection: Connection, version: int, name: str, owner: str) -> Publication:
    """`owner` names the job, its source block and the database."""
    found = connection.query(
        "SELECT oid, xmin::text::int8, obj_description(oid, 'pg_publication'), pubinsert, pubupdate, "
        f"pubdelete, {'pubtruncate' if version >= 110000 else 'true'} "
        f"FROM pg_publication WHERE pubname = {literal(name)}"
    )
    if not found:
        return Publication(name)
    oid, stamp, comment, *publishes = found[0]
    maker, _, slot = (comment or "").partition(_WITH_SLOT)
    is_own = maker == _MADE_BY + owner
    omitted = [
        each for each, on in zip(("INSERT", "UPDATE", "DELETE", "TRUNCATE"), publishes, strict=True) if not on
    ]
    members = dict(connection.query(f"SELECT prrelid, oid FROM pg_publication_rel WHERE prpubid = {oid}"))
    if is_own:
        return Publication(name, True, True, slot or None, omitted, members, stamp=stamp)
    if version >= 150000:
        by_schema = connection.query(
            "SELECT c.oid, p.oid FROM pg_publication_namespace p JOIN pg_class c ON relnamespace = pnnspid "
            f"WHERE pnpubid = {oid} AND relkind IN ('r', 'p')"
        )
        members = {table: number for table, number in by_schema} | members  # noqa: C416
    columns, is_whole = ("attnames::text[]", "rowfilter IS NULL") if version >= 150000 else ("NULL", "true")
    rows = connection.query(
        f"SELECT schemaname, tablename, {columns} FROM pg_publication_tables "
        f"WHERE pubname = {literal(name)} AND {is_whole}"
    )
    covered = {(schema, table): names for schema, table, names in rows}
    return Publication(name, True, False, None, omitted, members, covered, stamp)


def statements_to_publish(
    publication: Publication, wanted: Mapping[int, TableId], names: Mapping[int, TableId], owner: str
) -> list[str]:
    """What makes the job's own publication list just the `wanted` tables."""
    name, statements = double_quoted(publication.name), []
    if not publication.exists:
        statements += [f"CREATE PUBLICATION {name}", comment_statement(publication.name, owner, None)]
    added = [table for oid, table in wanted.items() if oid not in publication.members]
    removed = [names[oid] for oid in publication.members if oid not in wanted and oid in names]
    for verb, tables in (("DROP", removed), ("ADD", added)):
        if tables:
            listed = ", ".join(f"ONLY {quoted(table)}" for table in tables)
            statements.append(f"ALTER PUBLICATION {name} {verb} TABLE {listed}")
    return statements


def comment_statement(name: str, owner: str, slot: str | None) -> str:
    comment = _MADE_BY + owner + (_WITH_SLOT + slot if slot else "")
    return f"COMMENT ON PUBLICATION {double_quoted(name)} IS {literal(comment)}"
