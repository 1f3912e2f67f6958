"""The grammar of Flink's queries, where it is not the one that sqlglot knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp, tokens
from sqlglot.tokenizer_core import Token, TokenType

from rowtide.expressions.dialects.flink.call_forms import CALL_FORMS
from rowtide.expressions.dialects.flink.grammar import ValueParser
from rowtide.expressions.syntax import call_node

_WORDS = (
    "ALL AND AS ASC BETWEEN CASE CROSS DESC DISTINCT ELSE END ESCAPE EXCEPT EXISTS FALSE FETCH FILTER FOR "
    "FROM FULL HAVING IN INNER INTERSECT JOIN LATERAL LEFT LIKE LIMIT NATURAL NOT NULL OFFSET ON OR OUTER "
    "OVER OVERLAPS QUALIFY RANGE RIGHT ROW ROWS SELECT TABLE THEN TRUE UNION USING VALUES WHEN WHERE "
    "WINDOW WITH"
)
_PHRASES = ("GROUP BY", "ORDER BY", "PARTITION BY", "SIMILAR TO")
_SYMBOLS = ("/*+", "||", "<=", ">=", "<>", "!=", "=>")


class TableArgument(exp.Expression):
    """`TABLE t PARTITION BY k`, as an argument of a table function."""

    arg_types: ClassVar[Any] = {"this": True, "partition_by": False}


class QueryParser(ValueParser):
    CALL_FORMS: ClassVar[Any] = CALL_FORMS

    def whole(
        self, rule: Callable[[Any], exp.Expr], written: list[Token], text: str
    ) -> list[exp.Expr | None]:
        """What `rule` reads in each statement, with no token left over."""
        return self._parse(rule, written, text)

    def query(self) -> exp.Expr:
        found = self._parse_select()
        if found is None and self.word() == "(":
            found = self._parse_query_modifiers(self._parse_set_operations(self._parse_primary()))
        if found is None:
            self.raise_error("Expected SELECT")
        return found or exp.Null()

    def argument(self) -> exp.Expr:
        if self._next.token_type == TokenType.FARROW:
            name = exp.Var(this=self._curr.text.upper()).update_positions(self._curr)
            self._advance(2)
            return exp.Kwarg(this=name, expression=self.argument())
        is_table = self.take("TABLE")
        found = (
            (self._nested_table() if self.take("(") else self._named_table()) if is_table else self.value()
        )
        keys: list[exp.Expr] = []
        if self._match(TokenType.PARTITION_BY):
            keys = self.listed(self.value) if self.take("(") else [self._column()]
        return TableArgument(this=found, partition_by=keys) if is_table or keys else found

    def _parse_select_query(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        token = self._curr
        found: exp.Expr | None = None
        if self.take("VALUES"):
            found = exp.Values(expressions=self._parse_csv(self._row))
        elif self.word() == "TABLE" and self._next.token_type != TokenType.L_PAREN:
            self._advance()
            found = exp.Select(expressions=[exp.Star()], from_=exp.From(this=self._named_table()))
        if found is None:
            parsed = super()._parse_select_query(*arguments, **options)
            return parsed if parsed is None or "line" in parsed.meta else parsed.update_positions(token)
        found.update_positions(token)
        return self._parse_set_operations(found) if options.get("parse_set_operation", True) else found

    def _row(self) -> exp.Expr:
        row = self.value()
        is_row = isinstance(row, exp.Tuple) or (isinstance(row, exp.Anonymous) and row.name == "ROW")
        return exp.Tuple(expressions=row.expressions if is_row else [row.unnest()])

    def _parse_table(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        token, is_lateral = self._curr, self.take("LATERAL")
        found = self._table_source().update_positions(token)
        if self.take("FOR SYSTEM_TIME AS OF"):
            found.set("version", exp.Version(this="TIMESTAMP", kind="AS OF", expression=self.value()))
        if self.word() == "MATCH_RECOGNIZE":
            self.refuse("MATCH_RECOGNIZE is not supported.", "Use LAG in an OVER window, or a join.")
        if self.take("AS") or self.is_name_next():
            name = self.identifier()
            columns = self.listed(self.identifier) if self.take("(") else []
            found.set("alias", exp.TableAlias(this=name, columns=columns))
        return exp.Lateral(this=found) if is_lateral and isinstance(found, exp.Subquery) else found

    def _table_source(self) -> exp.Expr:
        if self.take("("):
            return self._nested_table()
        if self.take("UNNEST ("):
            return exp.Unnest(expressions=self.listed(self.value), offset=self.take("WITH ORDINALITY"))
        is_wrapped = self.take("TABLE (")
        if not is_wrapped and not self.is_name_next():
            self.raise_error("Expected a table")
        if self._next.token_type != TokenType.L_PAREN:
            if is_wrapped:
                self.raise_error("Expected a table function")
            return self._named_table()
        found = exp.Table(this=self.call())
        if is_wrapped:
            self.expect(")")
        return found

    def _nested_table(self) -> exp.Expr:
        """After its opening parenthesis."""
        if self.is_name_next():
            inner = self._parse_table() or exp.Null()
            inner.set("joins", list(self._parse_joins()))
        else:
            inner = self.query()
        self.expect(")")
        return exp.Subquery(this=inner)

    def _named_table(self) -> exp.Expr:
        parts = [self.identifier()]
        while len(parts) < 3 and self.take("."):
            parts.append(self.identifier())
        named = dict(zip(("this", "db", "catalog"), reversed(parts), strict=False))
        return exp.Table(**named, hints=self._hints())

    def _hints(self) -> list[exp.Expr]:
        def hint() -> exp.Expr:
            return self.call() if self._next.text == "(" else call_node(self.identifier().name.upper())

        return self.listed(hint, "*/") if self._match(TokenType.HINT) else []

    def _parse_hint(self) -> exp.Hint | None:
        return exp.Hint(expressions=hints) if (hints := self._hints()) else None

    def _parse_group(self, skip_group_by_token: bool = False) -> exp.Group | None:
        if not self._match(TokenType.GROUP_BY):
            return None
        return exp.Group(expressions=self._parse_csv(self._grouping))

    def _parse_limit(self, this: exp.Expr | None = None, *arguments: Any, **options: Any) -> exp.Expr | None:
        """FIRST and NEXT are no keywords here, since columns have such names."""
        if not self.take("FETCH"):
            return super()._parse_limit(this, *arguments, **options)
        self.expect("FIRST", "NEXT")
        count = None if self.word() in ("ROW", "ROWS") else self._parse_primary()
        self.expect("ROW ONLY", "ROWS ONLY")
        return exp.Fetch(count=count).update_positions(self._prev)

    def _grouping(self) -> exp.Expr:
        kinds = {"ROLLUP (": exp.Rollup, "CUBE (": exp.Cube, "GROUPING SETS (": exp.GroupingSets}
        if opening := self.one_of(*kinds):
            return kinds[opening](expressions=self.listed(self._grouping))
        return self.value()


class FlinkSyntax(sqlglot.Dialect):
    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ["`", '"']  # the second only so that it is refused by name
        IDENTIFIER_ESCAPES: ClassVar[Any] = ["`"]
        HEX_STRINGS: ClassVar[Any] = [("x'", "'"), ("X'", "'")]
        UNICODE_STRINGS: ClassVar[Any] = [("U&'", "'"), ("u&'", "'")]
        NESTED_COMMENTS = False
        TOKENS_PRECEDING_HINT: ClassVar[Any] = {TokenType.SELECT, TokenType.VAR, TokenType.IDENTIFIER}
        KEYWORDS: ClassVar[Any] = {
            word: tokens.Tokenizer.KEYWORDS[word] for word in (*_WORDS.split(), *_PHRASES, *_SYMBOLS)
        }

    Parser = QueryParser
