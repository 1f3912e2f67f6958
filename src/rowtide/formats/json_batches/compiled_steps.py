"""The twins of `steps`, which take sixteen bytes at a time where there is room."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rowtide.core.kernels import Bytes, inlined, int64, little_endian

__all__ = ["after_plain", "copy_bytes", "int64", "little_endian", "prefetch"]

_WIDTH = 16
_BLOCK = ir.VectorType(ir.IntType(8), _WIDTH)
_QUOTE, _BACKSLASH = b'"\\'


def _block_at(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _BLOCK.as_pointer())


def _count_plain(typing: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(_block_at(context, builder, data, *arguments), align=1)
        marks = (builder.icmp_unsigned("==", block, _BLOCK([mark] * _WIDTH)) for mark in (_QUOTE, _BACKSLASH))
        bits = builder.bitcast(builder.or_(*marks), ir.IntType(_WIDTH))
        count = builder.cttz if np.little_endian else builder.ctlz
        return builder.zext(count(bits, ir.IntType(1)(0)), ir.IntType(64))

    return (types.int64(data, types.int64), generate) if data.layout == "C" else None


def _copy(typing: Any, data: Any, at: Any, out: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(_block_at(context, builder, data, *arguments[:2]), align=1)
        builder.store(block, _block_at(context, builder, out, *arguments[2:]), align=1)

    signature = types.void(data, types.int64, out, types.int64)
    return (signature, generate) if data.layout == out.layout == "C" else None


def _prefetch(typing: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, number = _block_at(context, builder, data, *arguments), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [place, number(0), number(3), number(1)])  # to be read, kept near, and no code

    return types.void(data, types.int64), generate


# It reads nothing, so any place will do.
prefetch = cast(Callable[[Bytes, int], None], intrinsic(_prefetch))
# Unchecked. Their callers below check the whole block first.
_plain_in_block = cast(Callable[[Bytes, int], int], intrinsic(_count_plain))
_copy_block = cast(Callable[[Bytes, int, Bytes, int], None], intrinsic(_copy))


@inlined
def after_plain(data: Bytes, at: int, end: int) -> int:
    while at < end and 0 <= at <= len(data) - _WIDTH:
        plain = _plain_in_block(data, at)
        at += plain
        if plain < _WIDTH:
            return min(at, end)
    while at < end and data[at] != _QUOTE and data[at] != _BACKSLASH:
        at += 1
    return min(at, end)


@inlined
def copy_bytes(data: Bytes, at: int, end: int, out: Bytes, to: int) -> None:
    """It may also overwrite some of what follows in `out`."""
    while at < end and 0 <= at <= len(data) - _WIDTH and 0 <= to <= len(out) - _WIDTH:
        _copy_block(data, at, out, to)
        at, to = at + _WIDTH, to + _WIDTH
    while at < end:
        out[to] = data[at]
        at, to = at + 1, to + 1
