"""The values of each field, as the options `fields.<name>.*` describe them."""

import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowtide.core.errors import JobError, did_you_mean
from rowtide.core.options import Block, Choice, Options, locate, option
from rowtide.core.quantities import Duration
from rowtide.core.tables import Table

Numbers = NDArray[np.int64]
Maker = Callable[[Numbers], pa.Array]
"""From the numbers of rows to their values."""

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_TEXT_LENGTH, _COLLECTION_SIZE = 100, 3
_DAY_MS = 86_400_000
_EXACT_DIGITS = 18


class Kind(Choice):
    RANDOM = "random"
    SEQUENCE = "sequence"


class Rule(Options):
    kind: Kind = option("kind", default=Kind.RANDOM, doc="`random` or `sequence`.")
    start: int | None = option("start", default=None, doc="A sequence's first value.")
    end: int | None = option("end", default=None, doc="A sequence's last value.")
    least: Decimal | None = option("min", default=None, doc="The least random number.")
    most: Decimal | None = option("max", default=None, doc="The greatest random number.")
    length: int | None = option("length", default=None, ge=0, le=1 << 14, doc="Of a string or a collection.")
    varies: bool = option("var-len", default=False, doc="Whether strings may be shorter.")
    null_rate: float = option("null-rate", default=0, ge=0, le=1, doc="The share of NULLs.")
    past_s: Duration = option("max-past", default=0, doc="How old a timestamp may be.")


class Fields:
    def __init__(self, table: Table, rules: Block) -> None:
        self._rules, self._random = rules, np.random.default_rng()
        self._known: set[str] = set()
        self.sequence_lengths: list[int] = []
        self.makers = [self._maker(f"fields.{c.name}", c.type, c.length, c.nullable) for c in table.columns]
        for key in rules:
            if key not in self._known:
                fix = did_you_mean(key, self._known) or "Remove it."
                message = f'datagen has no option "{key}" for a field of that name, type and kind.'
                raise JobError(message, fix, location=locate(rules, key), code="unknown-option")

    def _maker(self, path: str, kind: pa.DataType, length: int | None = None, nullable: bool = True) -> Maker:
        is_sequence = self._rules.get(f"{path}.kind", "").lower() == Kind.SEQUENCE
        keys = {name: f"{path}.{name}" for name in ("kind", *_rule_names(kind, is_sequence))}
        self._known.update(keys.values())
        given = Block({name: self._rules.get(key) for name, key in keys.items()}, self._rules.location)
        given.key_locations = {name: at for name, key in keys.items() if (at := locate(self._rules, key))}
        rule = Rule.parse(given, f"datagen, {path}")
        if is_sequence:
            return self._sequence(rule, kind)
        if rule.null_rate and not nullable:
            raise _bad(rule, "null-rate", "The column is NOT NULL.")
        make = self._random_maker(path, rule, kind, length)
        return partial(self._with_nulls, make, rule.null_rate) if rule.null_rate else make

    def _sequence(self, rule: Rule, kind: pa.DataType) -> Maker:
        if rule.start is None or rule.end is None or rule.start > rule.end:
            raise _bad(rule, "kind", "A sequence needs a start, and an end that is not below it.")
        start = rule.start
        try:
            _counted(np.array([start, rule.end], np.int64), kind)
        except (pa.ArrowException, OverflowError):
            raise _bad(rule, "kind", "The column's type cannot hold this sequence.") from None
        self.sequence_lengths.append(rule.end - start + 1)
        return lambda numbers: _counted(numbers + start, kind)

    def _random_maker(self, path: str, rule: Rule, kind: pa.DataType, length: int | None) -> Maker:
        if pa.types.is_struct(kind):
            makers = [self._maker(f"{path}.{field.name}", field.type) for field in kind]
            return lambda rows: pa.StructArray.from_arrays([make(rows) for make in makers], fields=list(kind))
        if pa.types.is_nested(kind):
            return self._collection(path, _COLLECTION_SIZE if rule.length is None else rule.length, kind)
        if kind in (pa.string(), pa.binary()):
            if length and (rule.length or 0) > length:
                raise _bad(rule, "length", f"The column's type holds only {length}.")
            size = (length or _TEXT_LENGTH) if rule.length is None else rule.length
            return partial(self._texts, kind, min(1, size) if rule.varies else size, size)
        if pa.types.is_temporal(kind):
            return partial(self._moments, kind, round(rule.past_s * 1000))
        if pa.types.is_boolean(kind):
            return lambda rows: pa.array(self._random.random(len(rows)) < 0.5)
        return partial(self._numbers, kind, *_bounds(rule, kind))

    def _collection(self, path: str, size: int, kind: pa.DataType) -> Maker:
        if pa.types.is_map(kind):
            parts = [self._maker(f"{path}.key", kind.key_type, nullable=False)]
            parts.append(self._maker(f"{path}.value", kind.item_type))
        else:
            parts = [self._maker(f"{path}.element", kind.value_type)]
        lists = pa.MapArray if pa.types.is_map(kind) else pa.ListArray

        def make(rows: Numbers) -> pa.Array:
            offsets = np.arange(len(rows) + 1, dtype=np.int32) * size
            return lists.from_arrays(offsets, *(part(rows.repeat(size)) for part in parts), type=kind)

        return make

    def _with_nulls(self, make: Maker, rate: float, rows: Numbers) -> pa.Array:
        return make(rows).take(pa.array(np.arange(len(rows)), mask=self._random.random(len(rows)) < rate))

    def _texts(self, kind: pa.DataType, shortest: int, longest: int, rows: Numbers) -> pa.Array:
        offsets = np.zeros(len(rows) + 1, np.int32)
        offsets[1:] = self._random.integers(shortest, longest, len(rows), endpoint=True).cumsum()
        data = _HEX[self._random.integers(len(_HEX), size=offsets[-1], dtype=np.uint8)]
        return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(data)])

    def _moments(self, kind: pa.DataType, past_ms: int, rows: Numbers) -> pa.Array:
        ms = time.time_ns() // 1_000_000 - self._random.integers(past_ms, size=len(rows), endpoint=True)
        if pa.types.is_time(kind):
            return pa.array((ms % _DAY_MS // 1000).astype(np.int32), pa.time32("s")).cast(kind)
        return pa.array(ms, pa.timestamp("ms", getattr(kind, "tz", None))).cast(kind, safe=False)

    def _numbers(self, kind: pa.DataType, least: Any, most: Any, rows: Numbers) -> pa.Array:
        if pa.types.is_floating(kind):
            share = self._random.random(len(rows))
            return pa.array((least * (1 - share) + most * share).clip(least, most)).cast(kind, safe=False)
        values = pa.array(self._random.integers(least, most, len(rows), endpoint=True))
        if pa.types.is_integer(kind):
            return values.cast(kind)
        scale = _drawn_scale(kind)
        return values.cast(pa.decimal128(38, 0)).view(pa.decimal128(38, scale)).cast(kind)


def _rule_names(kind: pa.DataType, is_sequence: bool) -> tuple[str, ...]:
    if is_sequence:
        return "start", "end"
    if kind in (pa.string(), pa.binary()):
        return "null-rate", "length", "var-len"
    if pa.types.is_list(kind) or pa.types.is_map(kind):
        return "null-rate", "length"
    if pa.types.is_timestamp(kind):
        return "null-rate", "max-past"
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return ("null-rate", "min", "max") if is_number else ("null-rate",)


def _bounds(rule: Rule, kind: pa.DataType) -> tuple[float, float]:
    """Of a decimal, in units of the last digit that is drawn."""
    if pa.types.is_floating(kind):
        most = float(np.finfo(f"float{kind.bit_width}").max)
        limits, usual = (-most, most), 0.0
        scaled: Callable[[Decimal], float] = float
    elif pa.types.is_decimal(kind):
        scale = _drawn_scale(kind)
        most = 10 ** min(kind.precision - kind.scale + scale, _EXACT_DIGITS) - 1
        limits, usual, scaled = (-most, most), 0, lambda number: int(number.scaleb(scale))
    else:
        usual = -(1 << kind.bit_width - 1)
        limits, scaled = (usual, -usual - 1), int
    least = usual if rule.least is None else scaled(rule.least)
    most = limits[1] if rule.most is None else scaled(rule.most)
    if not limits[0] <= least <= most <= limits[1]:
        raise _bad(
            rule, "max" if rule.least is None else "min", "The range is empty, or too wide for the type."
        )
    return least, most


def _drawn_scale(decimal: pa.DataType) -> int:
    """Digits are drawn as one 64-bit number, so the last ones of a long fraction are zeros."""
    return int(min(decimal.scale, max(_EXACT_DIGITS - decimal.precision + decimal.scale, 6)))


def _counted(numbers: Numbers, kind: pa.DataType) -> pa.Array:
    if kind in (pa.string(), pa.binary()) or pa.types.is_decimal(kind):
        return pc.cast(numbers, pa.string()).cast(kind)
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise pa.ArrowTypeError(kind)
    return pc.cast(numbers, kind, safe=pa.types.is_integer(kind))


def _bad(rule: Rule, name: str, message: str) -> JobError:
    return JobError(
        message, "Correct the field's options.", location=rule.location_of(name), code="bad-option"
    )
