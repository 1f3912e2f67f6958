"""Compiled loops over librdkafka's messages. They are given addresses, which must still be alive."""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numpy.typing import NDArray

from rowtide.connectors.kafka.source.native import library
from rowtide.core.kernels import Bytes, inlined, kernel, prefetch

Addresses = NDArray[np.intp]

_ROWS_AHEAD, _CACHE_LINE = 8, 64
# About which bytes around an address are touched. Only speed depends on these.
_MESSAGE_SPAN, _PAYLOAD_SPAN, _ALLOCATION_SPAN = (0, 192), (0, 256), (-128, 320)

FACTS = (
    *("error", "topic", "partition", "offset", "value", "value_size", "key", "key_size"),
    *("timestamp", "timestamp-type", "leader-epoch"),
)


def _external(name: str, result: Any, arguments: int) -> Any:
    """Each argument is an address or a size. It is linked by name, so cached kernels hold no address."""
    binding.add_symbol(name, library.address_of(name))
    return types.ExternalFunction(name, result(*[types.intp] * arguments))


_copy = _external("memmove", types.intp, 3)
_length = _external("strlen", types.intp, 1)
_timestamp = _external("rd_kafka_message_timestamp", types.int64, 2)
_leader_epoch = _external("rd_kafka_message_leader_epoch", types.int32, 1)
_headers = _external("rd_kafka_message_headers", types.intc, 2)
_header = _external("rd_kafka_header_get_all", types.intc, 5)
_destroy = _external("rd_kafka_message_destroy", types.void, 1)


@inlined
def _look_ahead(addresses: Addresses, row: int, span: tuple[int, int]) -> None:
    """Another thread wrote the messages, far apart, so a loop over them would mostly wait for memory."""
    if row + _ROWS_AHEAD < len(addresses):
        for offset in range(span[0], span[1], _CACHE_LINE):
            prefetch(addresses, (addresses[row + _ROWS_AHEAD] + offset - np.intp(addresses.ctypes.data)) >> 3)


@kernel
def describe(
    messages: Addresses, scratch: NDArray[np.void], time_kind: NDArray[np.intc], facts: NDArray[np.int64]
) -> None:
    """Fills a row of `facts` for each of `FACTS`. The two before it have room for one item."""
    fields, time_kind[0] = scratch[0], 0
    for row, message in enumerate(messages):
        _look_ahead(messages, row, _MESSAGE_SPAN)
        _copy(scratch.ctypes.data, message, scratch.itemsize)
        facts[0, row], facts[1, row] = fields["error"], fields["topic"]
        facts[2, row], facts[3, row] = fields["partition"], fields["offset"]
        facts[4, row], facts[5, row] = fields["value"], fields["value_size"]
        facts[6, row], facts[7, row] = fields["key"], fields["key_size"]
        if not fields["error"]:
            facts[8, row] = _timestamp(message, time_kind.ctypes.data)
            facts[9, row], facts[10, row] = time_kind[0], _leader_epoch(message)


@kernel
def gather(addresses: Addresses, offsets: NDArray[np.int64], out: Bytes) -> None:
    for row in range(len(addresses)):
        _look_ahead(addresses, row, _PAYLOAD_SPAN)
        start, end = offsets[row], offsets[row + 1]
        if not 0 <= start <= end <= len(out):
            raise IndexError("no room")
        if addresses[row]:
            _copy(out[start:].ctypes.data, addresses[row], end - start)


@kernel
def find_headers(
    messages: Addresses, answer: Addresses, offsets: NDArray[np.int64], found: Addresses
) -> None:
    """The address and size of each header's name, and then of its value. With no room, it only counts."""
    count, answer[3] = 0, 0
    headers, name, value, size = (
        answer[0:].ctypes.data,
        answer[1:].ctypes.data,
        answer[2:].ctypes.data,
        answer[3:].ctypes.data,
    )
    for row in range(len(messages)):
        if not _headers(messages[row], headers):
            while not _header(answer[0], count - offsets[row], name, value, size):
                if count < found.shape[1]:
                    found[0, count], found[1, count] = answer[1], _length(answer[1])
                    found[2, count], found[3, count] = answer[2], answer[3]
                count += 1
        offsets[row + 1] = count


@kernel
def destroy(messages: Addresses) -> None:
    for row, message in enumerate(messages):
        _look_ahead(messages, row, _ALLOCATION_SPAN)
        _destroy(message)
