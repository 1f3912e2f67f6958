"""Copies librdkafka's messages into Arrow arrays."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaError

from rowtide.connectors.kafka.source.messages import FACT_TYPES, Messages
from rowtide.connectors.kafka.source.native import kernels, library
from rowtide.connectors.kafka.source.native.kernels import Addresses
from rowtide.connectors.kafka.source.position import Offsets, Partition


class Batch(NamedTuple):
    messages: Messages
    log_ends: Offsets
    """Of the partitions that have been read to their ends."""
    error: KafkaError | None


def copy(addresses: Addresses, with_headers: bool) -> Batch:
    """Among the messages are notices, of errors and of the ends of partitions."""
    count = len(addresses)
    fields, times = np.empty(count, library.MESSAGE), np.empty(count, np.int64)
    time_kinds, epochs = np.empty(count, np.intc), np.empty(count, np.int32)
    kernels.describe(addresses, fields, times, time_kinds, epochs)
    log_ends, error = {}, None
    if len(notices := np.flatnonzero(fields["error"])):
        for address, notice in zip(addresses[notices].tolist(), fields[notices], strict=True):
            if notice["error"] == KafkaError._PARTITION_EOF:
                log_ends[Partition(_name(notice["topic"]), int(notice["partition"]))] = int(notice["offset"])
            elif error is None:
                reason = library.message_errstr(address).decode(errors="replace")
                error = KafkaError(int(notice["error"]), reason)
        rows = np.flatnonzero(fields["error"] == 0)
        addresses, fields, times, time_kinds, epochs = (
            each.take(rows) for each in (addresses, fields, times, time_kinds, epochs)
        )
    columns = {
        "value": _bytes(fields["value"], fields["value_size"]),
        "key": _bytes(fields["key"], fields["key_size"]),
        "topic": _topics(fields["topic"]),
        "partition": fields["partition"].copy(),
        "offset": fields["offset"].copy(),
        "timestamp": times,
        "timestamp-type": time_kinds,
        "leader-epoch": epochs,
    }
    if with_headers:
        columns["headers"] = _headers(addresses)
    return Batch(Messages(pa.record_batch(columns)), log_ends, error)


def _bytes(addresses: Addresses, sizes: Addresses) -> pa.Array:
    addresses, offsets = addresses.copy(), np.zeros(len(addresses) + 1, np.int64)
    is_valid = addresses != 0
    if not is_valid.any():
        return pa.nulls(len(addresses), pa.binary())
    np.cumsum(sizes * is_valid, out=offsets[1:])
    data = pa.allocate_buffer(offsets[-1])
    kernels.gather(addresses, offsets, np.frombuffer(data, np.uint8))
    buffers = [pa.py_buffer(np.packbits(is_valid, bitorder="little")), pa.py_buffer(offsets), data]
    return pa.Array.from_buffers(pa.large_binary(), len(addresses), buffers).cast(pa.binary())


def _name(topic: int) -> str:
    return str(library.topic_name(int(topic)).decode())


def _topics(handles: Addresses) -> pa.Array:
    """Messages come in long runs of one topic."""
    starts = np.flatnonzero(np.diff(handles, prepend=0))
    distinct, numbers = np.unique(handles[starts], return_inverse=True)
    indices = np.repeat(numbers.astype(np.int32), np.diff(starts, append=len(handles)))
    return pa.DictionaryArray.from_arrays(indices, pa.array(map(_name, distinct), pa.string()))


def _headers(messages: Addresses) -> pa.Array:
    offsets = np.zeros(len(messages) + 1, np.int64)
    for _ in ("count", "fill"):
        found = np.empty((4, offsets[-1]), np.intp)
        kernels.find_headers(messages, np.empty(4, np.intp), offsets, found)
    written = _bytes(found[0], found[1]).dictionary_encode()
    texts = pa.array([name.decode(errors="replace") for name in written.dictionary.to_pylist()], pa.string())
    names = texts.dictionary_encode().take(written.indices)
    # A repeated name keeps its first place and its last value.
    pairs = np.repeat(np.arange(len(messages)), np.diff(offsets)) << 32 | np.asarray(names.indices)
    firsts, from_end = (np.unique(each, return_index=True)[1] for each in (pairs, pairs[::-1]))
    order = np.argsort(firsts)
    firsts, lasts = firsts[order], len(pairs) - 1 - from_end[order]
    keys, values = names.take(firsts).dictionary_decode(), _bytes(found[2, lasts], found[3, lasts])
    return pa.MapArray.from_arrays(np.searchsorted(firsts, offsets), keys, values, FACT_TYPES["headers"])
