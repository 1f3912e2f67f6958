"""Turns a statement for DWS into what PostgreSQL 9.6 is to run in its place: the same, or a refusal."""

import re

from tests.servers.dws_grammar import unconfirmed

_STRING = re.compile(r"\bE'(?:[^'\\]|\\.|'')*+'|'[^']*+'|(\"[^\"]*+\")", re.S)
_NAME = r'(?:"(?:[^"]|"")*"|\w+)'
_TABLE = rf"{_NAME}(?:\.{_NAME})?"
_CREATE = re.compile(
    rf"(?P<plain>CREATE (?:TEMPORARY )?TABLE (?:IF NOT EXISTS )?(?P<table>{_TABLE}) \(.*?\))"
    r"(?: WITH \((?P<options>orientation = (?P<orientation>row|column)(?:, enable_hstore(?:_opt)? = on)?)\))?"
    r"(?P<on_commit> ON COMMIT DELETE ROWS)?"
    r"(?: DISTRIBUTE BY (?P<how>HASH|REPLICATION|ROUNDROBIN)(?: \((?P<hashed>.*)\))?)?",
    re.S | re.I,
)
_ALTER = re.compile(rf"ALTER TABLE (?P<table>{_TABLE}) ", re.I)
_ABSENT = re.compile(
    r"\b(LATERAL|WITH ORDINALITY|to_regclass|ADD COLUMN IF NOT EXISTS|ON COMMIT DROP|GENERATED|attidentity"
    r"|attgenerated|indisreplident|indnkeyatts|CREATE (EXTENSION|DOMAIN|RULE|COLLATION|CAST)|INHERITS|LISTEN"
    r"|NOTIFY|DISCARD|FORMAT binary|idle_in_transaction_session_timeout|ctid"
    r"|PLAN|LESS|MINUS|MODIFY|REJECT|INTERNAL|PERFORMANCE|SYSDATE|BUCKETS)\b",
    re.I,
)
_MERGE = re.compile(r"MERGE INTO (.+) t USING (.+) s ON \((.+)\) WHEN MATCHED THEN UPDATE SET (.+)", re.S)
_BAD_UPSERT = re.compile(
    r"^WITH\b.*\bON CONFLICT\b|\bON CONFLICT\b.*\b(SELECT|ON DUPLICATE KEY)\b", re.S | re.I
)


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def refusal(reason):
    return f"SELECT dws.refuse({literal(reason)})"


def translated(sql, mode):
    bare = _STRING.sub("?", sql)
    if absent := _ABSENT.search(bare):
        return refusal(f"{absent[0]} is not supported")
    if form := unconfirmed(bare):
        return refusal(f"{form} is not known to work")
    if merge := _MERGE.fullmatch(sql):
        return merge.expand(r"UPDATE \1 t SET \4 FROM \2 s WHERE \3")
    if "reloptions" in bare:
        return sql.replace("reloptions", "(SELECT options FROM dws.tables WHERE id = pg_class.oid)", 1)
    if "ON CONFLICT" in bare and _BAD_UPSERT.search(bare):
        return refusal("this form of upsert is not supported")
    if "datcompatibility" in bare:
        return sql.replace(
            "pg_database", f"(SELECT *, '{mode}'::name AS datcompatibility FROM pg_database) d"
        )
    if create := _CREATE.fullmatch(sql):
        table = literal(create["table"])
        names = [name.strip('"').replace('""', '"') for name in re.findall(_NAME, create["hashed"] or "")]
        hashed = f"ARRAY[{', '.join(map(literal, names))}]::name[]"
        how, orientation = literal((create["how"] or "").upper()), literal(create["orientation"] or "row")
        options = literal("{" + (create["options"] or "").replace(" ", "") + "}")
        distribute = f"dws.distribute({table}, {how}, {hashed}, {orientation}, {options})"
        sql = f"{create['plain']}{create['on_commit'] or ''}; {_quietly(distribute)}"
    if changed := create or _ALTER.match(sql):
        conform = f"dws.conform({literal(changed['table'])}, {mode == 'ORA'})"
        return f"{sql}; {_quietly(conform)}"
    return sql


def _quietly(call):
    return f"DO {literal(f'BEGIN PERFORM {call}; END')}"
