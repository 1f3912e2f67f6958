"""JSON paths, and the text of what they find: keys in order, and numbers with their written digits."""

import json
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NoReturn

from rowtide.expressions.dialect import refusal

_INDEX = "-?[0-9]{1,9}"
_TEST = re.compile(
    r"""\s*@((?:\.\w+)*)\s*(?:(==|!=|<=|>=|<|>)\s*(-?[0-9]+(?:\.[0-9]+)?|true|false|null|'[^']*'|"[^"]*"))?\s*"""
)
_STEP = re.compile(
    rf"(?P<every>\.\*|\.?\[\*\])|(?P<size>\.(?:length|size)\(\)$)|\.?\[(?P<index>{_INDEX})\]"
    rf"|\[(?P<several>{_INDEX}(?:, *{_INDEX})+)\]|\[(?P<slice>(?:{_INDEX})?:(?:{_INDEX})?)\]"
    r"|\[\?\((?P<filter>.*?)\)\]"
    r"""|\.?\[(?P<quote>['"])(?P<quoted>[^'"]+)(?P=quote)\]|\.\.(?P<deep>[^.\[*( ]+)|\.(?P<name>[^.\[*( ]+)"""
)
_DEFINITE = ("index", "name", "quoted", "size")
_OF_ARRAYS = ("several", "slice", "filter")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ABSENT = object()


@dataclass(frozen=True)
class JsonPath:
    steps: tuple[tuple[str, str], ...]
    """Each is the name of a group of `_STEP`, and its text."""
    is_lax: bool

    @staticmethod
    def parse(written: str) -> "JsonPath":
        mode = re.match(r"\s*(?:(?i:(lax)|strict)\s+)?", written)
        assert mode
        path = written[mode.end() :]
        path = path[1:] if path.startswith("$") else f".{path}"
        steps = tuple((it.lastgroup or "", it[it.lastgroup or 0]) for it in _STEP.finditer(path))
        tests = [test for kind, text in steps if kind == "filter" for test in re.split(r"&&|\|\|", text)]
        if _STEP.sub("", path) or not all(map(_TEST.fullmatch, tests)):
            fix = (
                "Write one such as $.a[0]['b c'], $.a[*].b, $.a[1:3], $..b or $.a[?(@.b > 1 && @.c == 'x')]."
            )
            raise refusal(f'"{written}" is not a JSON path that can be used.', fix)
        return JsonPath(steps, bool(mode[1]))

    @property
    def for_duckdb(self) -> str | None:
        """If it is names and indexes alone."""
        if any(kind not in ("index", "name", "quoted") for kind, _ in self.steps):
            return None
        escaped = ((kind, re.sub(r'["\\]', r"\\\g<0>", text)) for kind, text in self.steps)
        return "$" + "".join(f"[{text}]" if kind == "index" else f'."{text}"' for kind, text in escaped)

    def find(self, document: str) -> str | None:
        """A path that can find several values gives an array, provided that its way up to there exists."""
        try:
            found = [_parsed(document)]
        except (ValueError, RecursionError):
            return None
        is_definite = True
        for kind, text in self.steps:
            if is_definite and not self.is_lax and not found:
                return None
            if (
                is_definite
                and not self.is_lax
                and kind in _OF_ARRAYS
                and not isinstance(found[0], dict | list)
            ):
                return None
            found = [child for each in found for child in _children(each, kind, text)]
            is_definite = is_definite and kind in _DEFINITE
        if not is_definite:
            return _text(found)
        return _text(found[0]) if found and found[0] is not None else None


def tidied(document: str) -> str | None:
    """Raises `ValueError` unless it is JSON or blank."""
    return _text(_parsed(document)) if document.strip() else None


def kind_of(document: str) -> str | None:
    """OBJECT, ARRAY or SCALAR, if it is JSON."""
    try:
        value = _parsed(document)
    except (ValueError, RecursionError):
        return None
    return "OBJECT" if isinstance(value, dict) else "ARRAY" if isinstance(value, list) else "SCALAR"


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_not_a_number)


def _parsed(document: str) -> Any:
    """As in Flink, what follows the first value does not count."""
    return _DECODER.raw_decode(document.lstrip())[0]


def _children(value: Any, kind: str, text: str) -> Iterator[Any]:
    if not isinstance(value, dict | list):
        return
    members, items = (value.values(), []) if isinstance(value, dict) else (value, value)
    if kind == "every":
        yield from members
    elif kind == "size":
        yield len(value)
    elif kind in ("index", "several"):
        yield from (items[at] for at in map(int, text.split(",")) if -len(items) <= at < len(items))
    elif kind == "slice":
        yield from items[slice(*(int(end) if end else None for end in text.split(":")))]
    elif kind == "filter":
        yield from (each for each in (items if items is value else [value]) if _passes(each, text))
    elif isinstance(value, dict) and text in value:
        yield value[text]
    if kind == "deep":
        yield from (child for member in members for child in _children(member, kind, text))


def _passes(value: Any, condition: str) -> bool:
    return any(all(_holds(value, test) for test in choice.split("&&")) for choice in condition.split("||"))


def _holds(value: Any, test: str) -> bool:
    [(path, symbol, written)] = _TEST.findall(test)
    for name in path.split(".")[1:]:
        value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    if not symbol:
        return value is not _ABSENT
    other = written[1:-1] if written[0] in "'\"" else _parsed(written)
    if symbol not in _ORDERS:
        return bool((value == other) == (symbol == "=="))
    is_ordered = any(isinstance(value, kind) and isinstance(other, kind) for kind in (str, int | Decimal))
    return is_ordered and bool(_ORDERS[symbol](value, other))


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
