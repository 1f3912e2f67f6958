"""The grammar of Flink's values: names, literals, and calls with their words between the arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from rowtide.expressions.syntax import Syntax, call_node

_WITHOUT_PARENTHESES = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")
_RESERVED = ("VALUE", "RUNNING", "PREV")
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER, TokenType.HEX_STRING, TokenType.UNICODE_STRING)
_NOT_CALLS = (TokenType.CASE, TokenType.NOT, TokenType.EXISTS, TokenType.SELECT, TokenType.IN, TokenType.AND)


class ValueParser(Syntax.Parser):
    STRING_ALIASES: ClassVar[Any] = False
    CALL_FORMS: ClassVar[dict[str, Callable[[Any, str], exp.Expr]]] = {}
    """By name, what reads the arguments of a call that are no plain list."""

    def refuse(self, message: str, fix: str = "Correct it.", token: Token | None = None) -> NoReturn:
        at = token or self._curr or self._prev
        raise ParseError(message, [{"message": message, "fix": fix, "line": at.line, "col": at.col}])

    def word(self) -> str:
        """The next token in upper case, unless it is quoted."""
        return self._curr.text.upper() if self._curr and self._curr.token_type not in _QUOTED else ""

    def take(self, phrase: str) -> bool:
        start = self._index
        for word in phrase.split():
            if self.word() != word:
                self._retreat(start)
                return False
            self._advance()
        return True

    def mark(self) -> int:
        return self._index

    def back_to(self, mark: int) -> None:
        self._retreat(mark)

    def one_of(self, *phrases: str) -> str:
        return next(filter(self.take, phrases), "")

    def expect(self, *phrases: str) -> str:
        if not (found := self.one_of(*phrases)):
            self.raise_error(f"Expected {' or '.join(phrases)}")
        return found

    def value(self) -> exp.Expr:
        found = self._parse_assignment()
        if found is None:
            self.raise_error("Expected a value")
        return found or exp.Null()

    def listed(self, item: Callable[[], exp.Expr], closing: str = ")") -> list[exp.Expr]:
        found = [] if self.word() == closing else self._parse_csv(item)
        self.expect(closing)
        return found

    def identifier(self) -> exp.Identifier:
        token, is_quoted = self._curr, self._curr.token_type == TokenType.IDENTIFIER
        if self.word() in _RESERVED:
            self.refuse(f"{self.word()} is a reserved word.", f"As a name, write `{token.text}`.")
        if not is_quoted and not self.word().replace("$", "_").isidentifier():
            self.raise_error("Expected a name")
        self._advance()
        return exp.Identifier(this=token.text, quoted=is_quoted).update_positions(token)

    def is_name_next(self) -> bool:
        return self._curr.token_type in (TokenType.VAR, TokenType.IDENTIFIER)

    def argument(self) -> exp.Expr:
        return self.value()

    def call(self) -> exp.Expr:
        token, name = self._curr, self._curr.text.upper()
        self._advance(2)
        if name in self.CALL_FORMS:
            found = self.CALL_FORMS[name](self, name)
            self.expect(")")
        elif self.one_of("DISTINCT", "ALL") == "DISTINCT":
            found = call_node(name, exp.Distinct(expressions=self.listed(self.value)))
        else:
            found = call_node(name, *self.listed(self.argument))
        return found.update_positions(token)

    def _parse_type(self, parse_interval: bool = True, fallback_to_identifier: bool = False) -> Any:
        """sqlglot's name for an operand."""
        token, found = self._curr, self._operand()
        if found is not None and "line" not in found.meta:
            found.update_positions(token)
        while found is not None and (opening := self.one_of("[", ".")):
            if opening == "[":
                found = exp.Bracket(this=found, expressions=self.listed(self.value, "]"))
            else:
                found = exp.Dot(this=found, expression=exp.Star() if self.take("*") else self.identifier())
        return found

    def _operand(self) -> exp.Expr | None:
        word, following = self.word(), self._next.token_type
        if word == "INTERVAL":
            return self._interval()
        if word in ("DATE", "TIME", "TIMESTAMP") and following == TokenType.STRING:
            self._advance()
            return exp.Cast(this=self._parse_primary(), to=exp.DataType(this=exp.DType[word]))
        if word in ("ARRAY", "MAP") and following == TokenType.L_BRACKET:
            self._advance(2)
            return call_node(word, *self.listed(self.value, "]"))
        is_name = word.isidentifier() or self.is_name_next()
        if is_name and following == TokenType.L_PAREN and self._curr.token_type not in _NOT_CALLS:
            return self._parse_window(self.call())
        return self._bare_operand()

    def _bare_operand(self) -> exp.Expr | None:
        if word := self.one_of(*_WITHOUT_PARENTHESES):
            return call_node(word)
        if self.take("CASE"):
            return self._case()
        if self.take("EXISTS"):
            return exp.Exists(this=self._parse_primary())
        if self.take("UNKNOWN"):
            return call_node("CAST", exp.Null(), exp.Var(this="BOOLEAN"))
        return self._column() if self.is_name_next() else self._parse_primary()

    def _column(self) -> exp.Expr:
        parts: list[exp.Expr] = [self.identifier()]
        while len(parts) < 4 and self.take("."):
            parts.append(exp.Star() if self.take("*") else self.identifier())
        return exp.Column(**dict(zip(("this", "table", "db", "catalog"), reversed(parts), strict=False)))

    def _interval(self) -> exp.Expr:
        self._advance()
        sign = self.one_of("-", "+")
        found: exp.Expr
        if self._match(TokenType.STRING):
            amount = exp.Literal.string(self._prev.text)
            unit = self._unit() + (f" TO {self._unit()}" if self.take("TO") else "")
            found = exp.Interval(this=amount, unit=exp.Var(this=unit))
        else:
            count = self._column() if self.is_name_next() else self._parse_primary()
            if count is None:
                self.refuse("An interval needs an amount.", "Write, for example, INTERVAL '5' SECOND.")
            one = exp.Interval(this=exp.Literal.string("1"), unit=exp.Var(this=self._unit()))
            found = exp.Mul(this=count, expression=one)
        return exp.Neg(this=found) if sign == "-" else found

    def _unit(self) -> str:
        unit = self.identifier().name.upper().removesuffix("S")
        sizes = self.listed(self.value) if self.take("(") else []
        return f"{unit}({','.join(each.name for each in sizes)})" if sizes else unit

    def _case(self) -> exp.Expr:
        """`CASE x WHEN 1, 2` becomes `CASE WHEN x IN (1, 2)`."""
        subject = None if self.word() == "WHEN" else self.value()
        branches: list[exp.If] = []
        self.expect("WHEN")
        while not branches or self.take("WHEN"):
            when = (
                exp.In(this=subject.copy(), expressions=self._parse_csv(self.value))
                if subject
                else self.value()
            )
            self.expect("THEN")
            branches.append(exp.If(this=when, true=self.value()))
        default = self.value() if self.take("ELSE") else None
        self.expect("END")
        return exp.Case(ifs=branches, default=default)

    def _parse_equality(self, parse_is: bool = True) -> exp.Expr | None:
        """IS binds more loosely than a comparison, where sqlglot has it the other way."""
        found = super()._parse_equality()
        while parse_is and found is not None and self.take("IS"):
            is_negated = self.take("NOT")
            found = exp.Not(this=self._test(found)) if is_negated else self._test(found)
        return found

    def _test(self, value: exp.Expr) -> exp.Expr:
        word = self.expect("NULL", "UNKNOWN", "TRUE", "FALSE", "JSON", "DISTINCT FROM")
        if word == "DISTINCT FROM":
            return exp.NullSafeNEQ(this=value, expression=self._parse_bitwise() or self.value())
        if word == "JSON":
            kind = self.one_of("VALUE", "SCALAR", "ARRAY", "OBJECT") or "VALUE"
            return call_node("IS_JSON", value, exp.Literal.string(kind))
        is_truth = word in ("TRUE", "FALSE")
        return exp.Is(this=value, expression=exp.Boolean(this=word == "TRUE") if is_truth else exp.Null())
