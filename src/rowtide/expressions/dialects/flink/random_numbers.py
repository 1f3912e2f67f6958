"""RAND and RAND_INTEGER. With a seed they give the numbers of Java's Random."""

from collections.abc import Callable

import pyarrow as pa

from rowtide.expressions.evaluator import constant
from rowtide.expressions.expr import Expr, call, per_row
from rowtide.expressions.types import DOUBLE, INT

_MULTIPLIER, _STATES = 0x5DEECE66D, 2**48


class _Random:
    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) % _STATES

    def fraction(self) -> float:
        return ((self._bits(26) << 27) + self._bits(27)) / 2**53

    def below(self, end: int) -> int:
        if not 0 < end < 2**31:
            raise ValueError(f"RAND_INTEGER needs an INT above 0, not {end}")
        if end.bit_count() == 1:
            return end * self._bits(31) >> 31
        while (drawn := self._bits(31)) - drawn % end + end > 2**31:  # the last, short run would be favoured
            pass
        return drawn % end

    def _bits(self, count: int) -> int:
        self._state = (self._state * _MULTIPLIER + 11) % _STATES
        return self._state >> 48 - count


def fraction(seed: Expr | None = None) -> Expr:
    return _seeded(DOUBLE, _Random.fraction, seed) if seed else call(DOUBLE, "random()", volatile=True)


def integer(first: Expr, end: Expr | None = None) -> Expr:
    if end:
        return _seeded(INT, _Random.below, first, end)
    return call(INT, "floor(random() * {0})", first, volatile=True)


def _seeded(result: pa.DataType, draw: Callable[..., float], seed: Expr, *others: Expr) -> Expr:
    """A constant seed starts one sequence for all rows."""
    shared = _Random(constant(seed, "seed") or 0) if seed.is_constant else None
    return per_row(
        result, lambda own, *rest: draw(shared or _Random(own), *rest), seed, *others, volatile=True
    )
