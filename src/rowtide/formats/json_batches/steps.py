"""The smallest steps of the kernels, in plain Python. `compiled_steps` has a twin of each."""

import re
from typing import Any

__all__ = ["after_plain", "copy_bytes", "int64", "little_endian", "prefetch"]

_PLAIN = re.compile(rb'[^"\\]*')

int64 = int


def little_endian(data: Any, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")


def after_plain(data: Any, at: int, end: int) -> int:
    """The place of the next quote or backslash, or else `end`."""
    return plain.end() if (plain := _PLAIN.match(data, at, end)) else end


def prefetch(data: Any, at: int) -> None:
    """A hint to the processor that this byte will soon be read."""


def copy_bytes(data: Any, at: int, end: int, out: Any, to: int) -> None:
    out[to : to + end - at] = data[at:end]
