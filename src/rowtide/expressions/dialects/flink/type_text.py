"""Reads the text of a type."""

import re
from dataclasses import replace

import pyarrow as pa

from rowtide.core.errors import JobError, did_you_mean
from rowtide.expressions.dialect import refusal
from rowtide.expressions.dialects.flink.types import PLAIN_NAMES, FlinkType, array_type, map_type, row_type
from rowtide.expressions.types import BYTES, INSTANT, INT, MAX_PRECISION, STRING, TIME, TIMESTAMP

_WORD = re.compile(r"--[^\n]*|/\*.*?\*/|(`(?:[^`]|``)*`|'(?:[^']|'')*'|[\w$]+|\S)", re.DOTALL)
_PLAIN = {name: arrow for arrow, name in PLAIN_NAMES.items() if " " not in name and name != "NULL"}
_ALIASES = {"INTEGER": "INT", "REAL": "FLOAT", "DEC": "DECIMAL", "NUMERIC": "DECIMAL", "CHARACTER": "CHAR"}
_SIZED = {"CHAR": STRING, "VARCHAR": STRING, "BINARY": BYTES, "VARBINARY": BYTES}
_OTHERS = ("DECIMAL", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "ARRAY", "MAP", "MULTISET", "ROW")
_MAX_DEPTH = 32
_UNBOUNDED = 2**31 - 1


def parse_type(text: str) -> FlinkType:
    reader = _Reader(text)
    found = reader.type()
    reader.expect("")
    return found


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = " ".join(text.split())
        self._words = [word for word in _WORD.findall(text) if word]
        self._depth = 0

    def type(self) -> FlinkType:
        self._check_depth(self._depth)
        self._depth += 1
        found = self._nullable(self._bare())
        self._depth -= 1
        while kind := next((each for each in ("ARRAY", "MULTISET") if self._take(each)), None):
            found = self._nullable(_collection(kind, found))
            self._check_depth(self._depth + _depth_of(found.arrow))
        return found

    def _check_depth(self, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise refusal(f"This type is nested more than {_MAX_DEPTH} deep.", "Flatten it.")

    def expect(self, word: str) -> None:
        if self._next().upper() != word:
            raise self._malformed(f'"{word}" is missing' if word else "it has words left over")

    def _next(self) -> str:
        return self._words.pop(0) if self._words else ""

    def _take(self, phrase: str) -> bool:
        words = phrase.split()
        is_next = [each.upper() for each in self._words[: len(words)]] == words
        del self._words[: len(words) * is_next]
        return is_next

    def _malformed(self, why: str, fix: str = "") -> JobError:
        return refusal(f"{self._text[:80]} is not a type: {why}.", fix or "Correct it.")

    def _nullable(self, found: FlinkType) -> FlinkType:
        self._take("NULL")
        return replace(found, nullable=not self._take("NOT NULL"))

    def _bare(self) -> FlinkType:
        name = self._next().upper()
        name = _ALIASES.get(name, name)
        if name in _PLAIN:
            if name == "DOUBLE":
                self._take("PRECISION")
            return FlinkType(_PLAIN[name])
        if name in _SIZED:
            is_fixed = not name.startswith("VAR") and not self._take("VARYING")
            length = self._size("its length", 1, _UNBOUNDED, 1 if is_fixed else _UNBOUNDED)
            return FlinkType(_SIZED[name], None if length == _UNBOUNDED else length, is_fixed=is_fixed)
        if name not in _OTHERS:
            known = [*_PLAIN, *_SIZED, *_OTHERS]
            fix = did_you_mean(name, known) or f"Write one of {', '.join(known)}."
            raise self._malformed(f'"{name}" is not supported', fix)
        if name == "DECIMAL":
            return self._decimal()
        if name == "ROW":
            return self._row()
        return self._clock(name) if name.startswith("TIME") else self._nested(name)

    def _number(self, what: str, least: int, most: int) -> int:
        word = self._next()
        if not re.fullmatch("[0-9]{1,10}", word) or not least <= int(word) <= most:
            raise self._malformed(f"{what} has to be from {least} to {most}")
        return int(word)

    def _size(self, what: str, least: int, most: int, default: int) -> int:
        if not self._take("("):
            return default
        size = self._number(what, least, most)
        self.expect(")")
        return size

    def _decimal(self) -> FlinkType:
        precision, scale = 10, 0
        if self._take("("):
            precision = self._number("its precision", 1, MAX_PRECISION)
            scale = self._number("its scale", 0, precision) if self._take(",") else 0
            self.expect(")")
        return FlinkType(pa.decimal128(precision, scale))

    def _clock(self, name: str) -> FlinkType:
        precision = self._size("its precision", 0, 9, 0 if name == "TIME" else 6)
        self._take("WITHOUT TIME ZONE")
        if name == "TIME":
            return FlinkType(TIME, min(precision, 3))
        if name == "TIMESTAMP_LTZ" or self._take("WITH LOCAL TIME ZONE"):
            return FlinkType(INSTANT, precision)
        return FlinkType(pa.timestamp("ns") if precision > 6 else TIMESTAMP, precision)

    def _nested(self, name: str) -> FlinkType:
        self.expect("<")
        first = self.type()
        if name == "MAP":
            self.expect(",")
        found = map_type(first, self.type()) if name == "MAP" else _collection(name, first)
        self.expect(">")
        return found

    def _row(self) -> FlinkType:
        closing = ")" if self._take("(") else ">"
        if closing == ">":
            self.expect("<")
        fields: dict[str, FlinkType] = {}
        while not fields or self._take(","):
            word = self._next()
            name = word[1:-1].replace("``", "`") if word.startswith("`") else word
            if name in fields:
                raise self._malformed(f'it has two fields "{name}"')
            fields[name] = self.type()
            self._take("COMMENT")
            if self._words and self._words[0].startswith("'"):
                self._next()
        self.expect(closing)
        return row_type(list(fields), list(fields.values()))


def _depth_of(arrow: pa.DataType) -> int:
    return max((1 + _depth_of(arrow.field(at).type) for at in range(arrow.num_fields)), default=0)


def _collection(kind: str, item: FlinkType) -> FlinkType:
    return array_type(item) if kind == "ARRAY" else map_type(item, FlinkType(INT))
