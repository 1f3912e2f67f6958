"""Cuts a script into statements, filling in variables. No message quotes a string: it may be a secret."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rowtide.core.errors import JobError, Location
from rowtide.frontends.seatunnel.hocon.scanner import Scanner
from rowtide.frontends.seatunnel.variables import Variables

T = TypeVar("T")

_BLANK = re.compile(r"[\s\ufeff]+|(?:--|//)[^\n]*|/\*(?!\+).*?\*/", re.DOTALL)
_QUOTED = re.compile(r"'(?:[^']|'')*+'|`(?:[^`]|``)*+`")
_WORD = re.compile(r"(?:\$\{[^${}\n]*+\}|[\w$\ud800-\udfff])++|/\*\+|\*/|[^'`]")
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_PLAIN_VALUE = re.compile(r"(?:[\w$.+]|-(?!-))*")
_NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}


@dataclass(frozen=True)
class Token:
    text: str
    location: Location
    is_spaced: bool = True
    """Whether a space or a comment comes before it."""

    @property
    def unquoted(self) -> str:
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if quote in "'`" else self.text


class Statement:
    """Tokens, and how far they have been read."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.at = tokens, 0
        self.start = tokens[0].location
        self.usage = ""
        """How a statement of this kind is written, for errors."""

    @property
    def location(self) -> Location:
        return self.tokens[min(self.at, len(self.tokens) - 1)].location

    @property
    def ended(self) -> bool:
        return self.at == len(self.tokens)

    def sees(self, phrase: str) -> bool:
        words = phrase.split()
        return [token.text.upper() for token in self.tokens[self.at : self.at + len(words)]] == words

    def take(self, phrase: str) -> bool:
        if found := self.sees(phrase):
            self.at += len(phrase.split())
        return found

    def expect(self, phrase: str) -> None:
        if not self.take(phrase):
            raise self.error(f'"{phrase}" is expected here.')

    def choice(self, *words: str) -> str:
        if not (found := next(filter(self.take, words), "")):
            raise self.error(f"One of {', '.join(words)} is expected here.")
        return found

    def name(self) -> str:
        return self._next(r"`.+`|[^\W\d][\w$]*", "A name").unquoted

    def dotted_name(self) -> list[str]:
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return parts

    def string(self) -> str:
        return self._next("'.*'", "A string between single quotes").unquoted

    def listed(self, read: Callable[[], T]) -> list[T]:
        """Items between parentheses."""
        self.expect("(")
        items = [read()]
        while self.take(","):
            items.append(read())
        if not self.take(")"):
            raise self.error('"," or ")" is expected here.')
        return items

    def text(self, *stops: str, angles: bool = False) -> tuple[str, Location]:
        """Up to one of `stops` outside brackets, or the end. Each token keeps its line and column."""
        first, depth = self.at, 0
        nesting = _NESTING | ({"<": 1, ">": -1} if angles else {})
        while not self.ended and (depth > 0 or not any(map(self.sees, stops))):
            depth += nesting.get(self.tokens[self.at].text, 0)
            self.at += 1
        if self.at == first:
            raise self.error("Something is missing here.")
        return "".join(_laid_out(self.tokens[first : self.at])), self.tokens[first].location

    def finish(self) -> None:
        if not self.ended:
            raise self.error("The statement should end here. Is a semicolon missing?")

    def error(self, message: str, location: Location | None = None) -> JobError:
        return JobError(message, self.usage, location=location or self.location, code="syntax")

    def _next(self, form: str, what: str) -> Token:
        if self.ended or not re.fullmatch(form, self.tokens[self.at].text, re.DOTALL):
            raise self.error(f"{what} is expected here.")
        self.at += 1
        return self.tokens[self.at - 1]


def split_script(text: str, file: str, variables: Variables) -> Iterator[Statement]:
    scanner, is_spaced = Scanner(text, file), True
    tokens: list[Token] = []
    while not scanner.ended:
        start = scanner.location
        if scanner.match(_BLANK):
            is_spaced = True
            continue
        if scanner.sees("/*") and not scanner.sees("/*+"):
            raise scanner.error("This comment is never closed.", "End it with */.")
        if scanner.sees('"', "“", "”", "‘", "’"):
            fix = "Put a name between backticks, and a string between straight single quotes."
            raise scanner.error("Flink SQL has no double quotes, and no typographic ones.", fix)
        if scanner.take(";"):
            if tokens:
                yield Statement(tokens)
            tokens = []
        elif quoted := scanner.word(_QUOTED):
            quote = quoted[0]
            filled = variables.expand(Token(quoted, start).unquoted, start)
            tokens.append(Token(quote + filled.replace(quote, quote * 2) + quote, start, is_spaced))
        elif word := scanner.word(_WORD):
            tokens += _filled(Token(word, start, is_spaced), variables)
        else:
            raise scanner.error("This quotation is never closed.", "Close it. Inside it, write ' as ''.")
        is_spaced = False
    if tokens:
        yield Statement(tokens)


def _filled(word: Token, variables: Variables) -> list[Token]:
    """Outside quotes, a value can be a name or a number, and cannot add to the statement."""
    if not (reference := _REFERENCE.search(word.text)):
        return [word]
    filled = variables.expand(word.text, word.location)
    if (unset := _REFERENCE.search(filled)) and unset[0] in word.text:
        raise variables.unset(unset[1], word.location, circular=False)
    if not _PLAIN_VALUE.fullmatch(filled):
        message = f'The value of the variable "{reference[1]}" is neither a name nor a number.'
        raise JobError(message, "Put it between quotes.", location=word.location, code="variable")
    pieces = enumerate(_WORD.findall(filled))
    return [Token(piece, word.location, word.is_spaced and not place) for place, piece in pieces]


def _laid_out(tokens: Sequence[Token]) -> Iterator[str]:
    line, column = tokens[0].location.line or 1, tokens[0].location.column or 1
    for token in tokens:
        if (lines := (token.location.line or 1) - line) > 0:
            line, column = line + lines, 1
            yield "\n" * lines
        is_apart = token.is_spaced and column > 1 and token is not tokens[0]
        text = " " * max((token.location.column or 1) - column, is_apart) * token.is_spaced + token.text
        line += text.count("\n")
        column = len(text) - text.rfind("\n") if "\n" in text else column + len(text)
        yield text
