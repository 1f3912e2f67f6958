"""Carries out a script's statements in order. INSERTs are gathered, to form one job."""

from collections.abc import Callable
from dataclasses import replace

from rowtide.core.errors import Finding, JobError, Location, Severity
from rowtide.core.options import Block
from rowtide.expressions.dialects.flink import parse_expression, parse_query
from rowtide.frontends.flinksql.blocks import merged
from rowtide.frontends.flinksql.script.catalogs import Catalogs
from rowtide.frontends.flinksql.script.columns import read_comment
from rowtide.frontends.flinksql.script.definitions import Insert, ObjectPath, Query, TableDefinition, View
from rowtide.frontends.flinksql.script.namespaces import already_exists, change_namespaces, refuse_lake_drop
from rowtide.frontends.flinksql.script.properties import read_properties
from rowtide.frontends.flinksql.script.settings import Settings
from rowtide.frontends.flinksql.script.statements import Statement
from rowtide.frontends.flinksql.script.tables import (
    QueryColumns,
    checked,
    read_table,
    require_columns,
    with_query_columns,
)

Describe = Callable[[Query], QueryColumns]

_QUERY_STARTS = ("SELECT", "WITH", "VALUES", "TABLE", "(")
_NO_JAVA = "Rowtide runs no Java: connectors and functions are built in. Remove this statement."
_FUNCTIONS = ("CREATE FUNCTION", "CREATE TEMPORARY FUNCTION", "CREATE TEMPORARY SYSTEM FUNCTION")
_REFUSED = {
    **dict.fromkeys((*_FUNCTIONS, "ADD JAR", "REMOVE JAR", "LOAD MODULE", "USE MODULES"), _NO_JAVA),
    **dict.fromkeys(
        ("SELECT", "WITH", "VALUES"), "Put INSERT INTO a table with 'connector' = 'print' before it."
    ),
    "ALTER": "Write the change into the CREATE statement.",
    "EXPLAIN": "Run `rowtide plan` on the script.",
    **dict.fromkeys(("UPDATE", "DELETE", "TRUNCATE", "MERGE"), "Tables are written with INSERT."),
}


class Session:
    def __init__(self, describe: Describe, findings: list[Finding]) -> None:
        self.tables: list[TableDefinition] = []
        self.views: list[View] = []
        self.inserts: list[Insert] = []
        self.settings = Settings(findings)
        self.open_set: Location | None = None
        """Where a statement set began that has not ended."""
        self._describe, self._findings = describe, findings
        self._catalogs = Catalogs()

    def run(self, statement: Statement) -> None:
        if not self.open_set and any(
            map(statement.take, ("EXECUTE STATEMENT SET BEGIN", "BEGIN STATEMENT SET"))
        ):
            self.open_set = statement.start
            if statement.ended:
                return
        if statement.take("INSERT") or statement.take("EXECUTE INSERT"):
            self._insert(statement)
        elif self.open_set:
            statement.usage = "A statement set holds only INSERTs, and ends with END;"
            statement.expect("END")
            self.open_set = None
        else:
            self._declare(statement)
        statement.finish()

    def _declare(self, statement: Statement) -> None:
        if refused := next(filter(statement.sees, _REFUSED), None):
            message = f"A statement that begins with {refused} cannot be run."
            raise JobError(message, _REFUSED[refused], location=statement.start, code="unsupported")
        for temporary in ("TEMPORARY", ""):
            if statement.take(f"CREATE {temporary} TABLE"):
                return self._create_table(statement, bool(temporary))
            if statement.take(f"CREATE {temporary} VIEW"):
                return self._create_view(statement, bool(temporary))
            for word, kind in (("TABLE", TableDefinition), ("VIEW", View)):
                if statement.take(f"DROP {temporary} {word}"):
                    return self._drop(statement, kind, bool(temporary))
        if statement.take("SET"):
            self._set(statement)
        elif statement.take("RESET"):
            self.settings.reset(None if statement.ended else _setting_text(statement))
        elif any(map(statement.sees, ("SHOW", "DESCRIBE", "DESC"))):
            self._pass_over(statement)
        else:
            self._catalogs = change_namespaces(self._catalogs, statement)
        return None

    def _set(self, statement: Statement) -> None:
        statement.usage = "Write SET 'key' = 'value';"
        if statement.ended:
            return self._pass_over(statement)
        location, key = statement.location, _setting_text(statement, "=")
        statement.expect("=")
        return self.settings.set(key, _setting_text(statement), location)

    def _pass_over(self, statement: Statement) -> None:
        statement.at, message = (
            len(statement.tokens),
            "This statement only shows something, and is passed over.",
        )
        self._findings.append(Finding("idle-statement", Severity.NOTE, message, "", statement.start))

    def _new_path(self, statement: Statement, is_temporary: bool) -> tuple[ObjectPath, bool]:
        """And whether it is free."""
        may_exist, location = statement.take("IF NOT EXISTS"), statement.location
        path = self._catalogs.path_of(statement.dotted_name(), location)
        if not is_temporary:
            self._catalogs.holder(path.catalog, path.database, location)
        if (exists := (path, is_temporary) in self._catalogs.entries) and not may_exist:
            raise already_exists(str(path), location)
        return path, not exists

    def _create_table(self, statement: Statement, is_temporary: bool) -> None:
        statement.usage = "Write CREATE TABLE name (column type, ...) WITH ('connector' = '...');"
        path, is_free = self._new_path(statement, is_temporary)
        table, elements = read_table(statement, path, self._catalogs)
        if not is_temporary:
            table = replace(table, catalog_options=self._catalogs.catalogs[path.catalog].iceberg)
        query = self._query(statement) if statement.take("AS") else None
        given = self._describe(query) if query else ()
        table = with_query_columns(table, elements.order, given) if query else table
        table = checked(table, elements.key_location)
        if is_free:
            self.tables.append(table)
            self._catalogs = self._catalogs.with_entry(table, is_temporary)
            if query:
                self.inserts.append(Insert(table, statement.start, query, tuple(name for name, _ in given)))

    def _create_view(self, statement: Statement, is_temporary: bool) -> None:
        statement.usage = "Write CREATE VIEW name AS SELECT ...;"
        path, is_free = self._new_path(statement, is_temporary)
        names = statement.listed(statement.name) if statement.sees("(") else []
        require_columns(names, names, "The view", statement.start)
        read_comment(statement)
        statement.expect("AS")
        view = View(path, statement.start, self._query(statement), tuple(names))
        if is_free:
            self.views.append(view)
            self._catalogs = self._catalogs.with_entry(view, is_temporary)

    def _drop(self, statement: Statement, kind: type, is_temporary: bool) -> None:
        may_lack, location = statement.take("IF EXISTS"), statement.location
        path = self._catalogs.path_of(statement.dotted_name(), location)
        if kind is TableDefinition and not is_temporary:
            refuse_lake_drop(self._catalogs.catalogs.get(path.catalog), location)
        if isinstance(self._catalogs.entries.get((path, is_temporary)), kind):
            self._catalogs = self._catalogs.without(*path, is_temporary=is_temporary)
        elif not may_lack:
            fix = "Add IF EXISTS, or check the words TEMPORARY, TABLE and VIEW."
            raise JobError(
                f'There is no such "{path}" to drop.', fix, location=location, code="unknown-table"
            )

    def _insert(self, statement: Statement) -> None:
        statement.usage = "Write INSERT INTO table [PARTITION (column = value)] [(column, ...)] query;"
        overwrites = statement.choice("INTO", "OVERWRITE") == "OVERWRITE"
        statement.take("TABLE")
        location = statement.location
        table = self._catalogs.find(statement.dotted_name(), location)
        if isinstance(table, View):
            raise JobError(f"{table.path} is a view.", "Insert into a table.", location=location)
        hints, partition = _read_hints(statement), {}
        if statement.take("PARTITION"):
            pairs = statement.listed(
                lambda: (statement.name(), statement.take("=") and statement.text(",", ")"))
            )
            require_columns([name for name, _ in pairs], table.partition_keys, "PARTITION", location)
            partition = {name: parse_expression(*value) for name, value in pairs if value}
        is_listed = statement.sees("(") and not any(statement.sees(f"( {word}") for word in _QUERY_STARTS)
        names = tuple(statement.listed(statement.name)) if is_listed else ()
        query = self._query(statement)
        rule = (
            statement.choice("ERROR", "NOTHING", "DEDUPLICATE") if statement.take("ON CONFLICT DO") else None
        )
        self.inserts.append(Insert(table, statement.start, query, names, partition, hints, overwrites, rule))

    def _query(self, statement: Statement) -> Query:
        text, start = statement.text("ON CONFLICT DO")
        return Query(parse_query(text, start), start, self._catalogs, self.settings.table_config())


def _read_hints(statement: Statement) -> Block:
    hints = Block()
    if statement.take("/*+"):
        while not statement.take("*/"):
            statement.expect("OPTIONS")
            hints = merged(hints, read_properties(statement))
            statement.take(",")
    return hints


def _setting_text(statement: Statement, *stops: str) -> str:
    """Older scripts write keys and values without quotes."""
    is_quoted = not statement.ended and statement.tokens[statement.at].text.startswith("'")
    return statement.string() if is_quoted else " ".join(statement.text(*stops)[0].split())
