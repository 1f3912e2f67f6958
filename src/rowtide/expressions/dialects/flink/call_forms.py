"""Calls with words between their arguments. Each becomes a plain call, in which such words are strings."""

from collections.abc import Callable

from sqlglot import exp

from rowtide.expressions.dialects.flink.grammar import ValueParser
from rowtide.expressions.syntax import call_node

_text = exp.Literal.string


def _with_unit_first(parser: ValueParser, name: str) -> exp.Expr:
    unit = parser.identifier().name.upper().removeprefix("SQL_TSI_")
    return call_node(name, _text(unit), *parser.more())


def _to_unit(parser: ValueParser, name: str) -> exp.Expr:
    value = parser.value()
    return call_node(name, value, _text(parser.identifier().name.upper()) if parser.take("TO") else None)


def _overlay(parser: ValueParser, name: str) -> exp.Expr:
    return call_node(name, parser.value(), *parser.more("PLACING", "FROM", "FOR"))


def _document_and_path(parser: ValueParser) -> list[exp.Expr]:
    document = parser.value()
    parser.expect(",")
    return [document, parser.value()]


def _json_exists(parser: ValueParser, name: str) -> exp.Expr:
    arguments = _document_and_path(parser)
    if on_error := parser.one_of("TRUE", "FALSE", "UNKNOWN", "ERROR"):
        parser.expect("ON ERROR")
    return call_node(name, *arguments, _text(on_error or "FALSE"))


def _returning(parser: ValueParser) -> exp.Expr:
    """A null of that type."""
    words: list[str] = []
    if parser.take("RETURNING"):
        ends = ("", "NULL", "ERROR", "DEFAULT", "EMPTY", "WITH", "WITHOUT")
        while parser.word() not in ends and (parser.word() != ")" or words.count("(") > words.count(")")):
            words.append(parser.expect(parser.word()))
    return call_node("CAST", exp.Null(), exp.Var(this=" ".join(words) or "STRING"))


def _json_value(parser: ValueParser, name: str) -> exp.Expr:
    arguments = [*_document_and_path(parser), _returning(parser)]
    behaviours: dict[str, list[exp.Expr]] = {on: [_text("NULL"), exp.Null()] for on in ("EMPTY", "ERROR")}
    while action := parser.one_of("NULL", "ERROR", "DEFAULT"):
        default = parser.value() if action == "DEFAULT" else exp.Null()
        parser.expect("ON")
        behaviours[parser.expect(*behaviours)] = [_text(action), default]
    return call_node(name, *arguments, *behaviours["EMPTY"], *behaviours["ERROR"])


def _json_query(parser: ValueParser, name: str) -> exp.Expr:
    arguments = [*_document_and_path(parser), _returning(parser)]
    wrapper = parser.one_of("WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH")
    if wrapper:
        parser.expect("ARRAY WRAPPER", "WRAPPER")
    behaviours = dict.fromkeys(("EMPTY", "ERROR"), "NULL")
    while action := parser.one_of("NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"):
        parser.expect("ON")
        behaviours[parser.expect(*behaviours)] = action
    return call_node(name, *arguments, *map(_text, (wrapper or "WITHOUT", *behaviours.values())))


def _json_constructor(parser: ValueParser, name: str) -> exp.Expr:
    """NULL or ABSENT comes first, and then the values, each after its key if it has one."""
    is_object, on_null = name.startswith("JSON_OBJECT"), ("NULL ON NULL", "ABSENT ON NULL")
    parts: list[exp.Expr] = []
    chosen = parser.one_of(*on_null)
    while not chosen and (parser.take(",") if parts else parser.word() != ")"):
        if is_object:
            start = parser.mark()
            if parser.take("KEY") and parser.word() in ("VALUE", ":"):  # a column of that name
                parser.back_to(start)
            parts.append(parser.value())
            parser.expect("VALUE", ":")
        parts.append(parser.value())
    chosen = chosen or parser.one_of(*on_null) or on_null[not is_object]
    return call_node(name, _text(chosen.split()[0]), *parts)


CALL_FORMS: dict[str, Callable[[ValueParser, str], exp.Expr]] = {
    **dict.fromkeys(("CAST", "TRY_CAST"), ValueParser.cast),
    **dict.fromkeys(("TIMESTAMPADD", "TIMESTAMPDIFF"), _with_unit_first),
    **dict.fromkeys(("FLOOR", "CEIL", "CEILING"), _to_unit),
    **dict.fromkeys(("JSON_OBJECT", "JSON_ARRAY", "JSON_OBJECTAGG", "JSON_ARRAYAGG"), _json_constructor),
    "EXTRACT": lambda parser, _: parser.extract(),
    "POSITION": lambda parser, _: parser.position(),
    "SUBSTRING": lambda parser, _: parser.substring(),
    "TRIM": lambda parser, _: parser.trim(),
    "OVERLAY": _overlay,
    "JSON_EXISTS": _json_exists,
    "JSON_VALUE": _json_value,
    "JSON_QUERY": _json_query,
}
