"""Lists of `'key' = 'value'`: the options of a table or a catalog, and OPTIONS hints."""

from collections.abc import Iterable

from sqlglot import exp

from rowtide.core.errors import JobError
from rowtide.core.options import Block
from rowtide.expressions.dialects.flink import locate
from rowtide.frontends.flinksql.script.statements import Statement


def read_properties(statement: Statement) -> Block:
    """As in Flink, the last of a repeated key counts."""
    block = Block(location=statement.location)

    def read_pair() -> None:
        location, key = statement.location, statement.string()
        statement.expect("=")
        block[key], block.key_locations[key] = statement.string(), location

    if not statement.take("( )"):
        statement.listed(read_pair)
    return block


def hint_options(hints: Iterable[exp.Expr] | None) -> Block:
    """From the hints that follow a table's name in a query."""
    block = Block()
    for hint in hints or ():
        for pair in hint.expressions if hint.name.upper() == "OPTIONS" else ():
            if not (isinstance(pair, exp.EQ) and pair.left.is_string and pair.right.is_string):
                fix = "Write /*+ OPTIONS('key' = 'value') */."
                raise JobError("This is not an option.", fix, location=locate(pair), code="syntax")
            block[pair.left.name] = pair.right.name
            if location := locate(pair):
                block.key_locations[pair.left.name] = location
    return block
