"""JSON paths, and the text of what they find: keys in order, and numbers with their written digits."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rowtide.expressions.dialect import refusal

_STEP = re.compile(
    r"(?P<every>\.\*|\.?\[\*\])|(?P<size>\.(?:length|size)\(\)$)|\.?\[(?P<index>-?[0-9]{1,9})\]"
    r"""|\.?\[(?P<quote>['"])(?P<quoted>[^'"]+)(?P=quote)\]|\.\.(?P<deep>[^.\[*( ]+)|\.(?P<name>[^.\[*( ]+)"""
)


@dataclass(frozen=True)
class JsonPath:
    steps: tuple[tuple[str, str], ...]
    """Each is the name of a group of `_STEP`, and its text."""
    is_lax: bool

    @staticmethod
    def parse(written: str) -> "JsonPath":
        parts = re.fullmatch(r"\s*(?:(?i:(lax)|strict)\s+)?\$(.*)", written)
        if not parts or _STEP.sub("", parts[2]):
            fix = "Write one such as $.a[0]['b c'], $.a[*].b or $..b. Filters and slices are not supported."
            raise refusal(f'"{written}" is not a path of names, indexes and wildcards.', fix)
        steps = tuple((it.lastgroup or "", it[it.lastgroup or 0]) for it in _STEP.finditer(parts[2]))
        return JsonPath(steps, bool(parts[1]))

    @property
    def for_duckdb(self) -> str | None:
        """If it is names and indexes alone."""
        if any(kind not in ("index", "name", "quoted") for kind, _ in self.steps):
            return None
        escaped = ((kind, re.sub(r'["\\]', r"\\\g<0>", text)) for kind, text in self.steps)
        return "$" + "".join(f"[{text}]" if kind == "index" else f'."{text}"' for kind, text in escaped)

    def find(self, document: str) -> str | None:
        """A path that can find several values gives an array."""
        try:
            found = [json.loads(document, parse_float=Decimal)]
        except (ValueError, RecursionError):
            return None
        for kind, text in self.steps:
            found = [child for each in found for child in _children(each, kind, text)]
        if any(kind in ("every", "deep") for kind, _ in self.steps):
            return _text(found)
        return _text(found[0]) if found and found[0] is not None else None


def tidied(document: str) -> str | None:
    """Raises `ValueError` unless it is JSON or blank."""
    return _text(json.loads(document, parse_float=Decimal)) if document.strip() else None


def _children(value: Any, kind: str, text: str) -> Iterator[Any]:
    if not isinstance(value, dict | list):
        return
    members = value.values() if isinstance(value, dict) else value
    if kind == "every":
        yield from members
    elif kind == "size":
        yield len(value)
    elif kind == "index":
        if isinstance(value, list) and -len(value) <= int(text) < len(value):
            yield value[int(text)]
    elif isinstance(value, dict) and text in value:
        yield value[text]
    if kind == "deep":
        yield from (child for member in members for child in _children(member, kind, text))


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
