"""All that may be said to DWS. What is not listed here is refused, whether or not DWS might take it."""

import re

_STATEMENT = re.compile(
    r"(SELECT|INSERT INTO|UPDATE|DELETE FROM|MERGE INTO|CREATE (SCHEMA|(TEMPORARY )?TABLE)|(ALTER|DROP) TABLE"
    r"|DROP SCHEMA) .*|COPY .* FROM STDIN|BEGIN|COMMIT|ROLLBACK|SHOW server_encoding",
    re.S,
)
# The manual's page on COPY has this form, and its JDBC guide reads it with CopyManager.copyOut.
_COPY_OUT = re.compile(r"COPY \((SELECT .*)\) TO STDOUT \(FORMAT text\)", re.S)
_STANDARD = "select from where join on and or not in exists values as key using cast coalesce count min"
_MANUAL = "conflict hash with"
_TYPES = "varchar varying character numeric bit time timestamp interval second"
# The manual accepts psql 9.2, whose \d calls the first three. The last sets the session's parameters.
_CATALOG = "format_type pg_table_is_visible current_database set_config"
_BEFORE_A_BRACKET = {*f"{_STANDARD} {_MANUAL} {_TYPES} {_CATALOG}".split()}
_TABLE_AND_COLUMNS = re.compile(r"^(INSERT INTO|COPY|CREATE (TEMPORARY )?TABLE( IF NOT EXISTS)?) \S+")
_BEYOND = re.compile(
    r"::|[;~]|\|\||\b(LIMIT|OFFSET|OVER|RETURNING|DISTINCT|ILIKE|ARRAY|IF EXISTS|GROUP BY \d|FOR UPDATE)\b"
    r"|^UPDATE\b(?:(?!\bWHERE\b|\bSELECT\b).)*\bFROM\b|^CREATE\b.*\bAS SELECT\b",
    re.S | re.I,
)


def unconfirmed(bare):
    """The first part of a statement, without its strings and quoted names, that nothing vouches for."""
    if copied := _COPY_OUT.fullmatch(bare):
        return unconfirmed(copied[1])
    if not _STATEMENT.fullmatch(bare):
        return bare[:30]
    if beyond := _BEYOND.search(bare):
        return beyond[0]
    called = {word.lower() for word in re.findall(r"(\w+) ?\(", _TABLE_AND_COLUMNS.sub("", bare))}
    return min(called - _BEFORE_A_BRACKET, default=None)
