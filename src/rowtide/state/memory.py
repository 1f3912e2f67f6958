"""The arrays that state lives in. Past a budget they are files, which the system pages in and out."""

import mmap
import os
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rowtide.core.errors import StateError

Array = NDArray[Any]
Ints = NDArray[np.int64]

_WORTH_A_FILE = 1 << 16


class Memory:
    """Shared by all operators of a process."""

    def __init__(self, budget_bytes: float = float("inf")) -> None:
        self._budget = budget_bytes
        self._lock = threading.RLock()  # a finalizer may run at any point
        self.held = self.spilled = 0

    def zeros(self, size: int, dtype: DTypeLike) -> Array:
        length = size * np.dtype(dtype).itemsize
        spills = length >= _WORTH_A_FILE and self.held + length > self._budget
        array = np.frombuffer(_mapped_file(length), dtype) if spills else np.zeros(size, dtype)
        self._count(length, spills)
        weakref.finalize(array, self._count, -length, spills)
        return array

    def grown(self, array: Array, size: int) -> Array:
        """`array`, or a copy that holds at least `size` items. The new ones are zero."""
        if size <= len(array):
            return array
        larger = self.zeros(max(size, 2 * len(array)), array.dtype)
        larger[: len(array)] = array
        return larger

    def _count(self, length: int, is_spilled: bool) -> None:
        with self._lock:
            self.spilled += length * is_spilled
            self.held += length * (not is_spilled)


def _mapped_file(length: int) -> mmap.mmap:
    try:
        with tempfile.TemporaryFile(prefix="rowtide-state-") as file:
            file.truncate(length)
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process at some later write
                os.posix_fallocate(file.fileno(), 0, length)
            return mmap.mmap(file.fileno(), length)
    except OSError as error:
        raise StateError(
            f"The operators' state has outgrown its memory, and cannot spill to {tempfile.gettempdir()}: "
            f"{error.strerror}.",
            "Name a larger disk in TMPDIR, raise state.memory-mb, or set table.exec.state.ttl.",
        ) from error
