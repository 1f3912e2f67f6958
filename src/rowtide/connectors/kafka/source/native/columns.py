"""Copies librdkafka's messages into Arrow arrays."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaError

from rowtide.connectors.kafka.source.messages import FACT_TYPES, Messages
from rowtide.connectors.kafka.source.native import kernels, library
from rowtide.connectors.kafka.source.native.kernels import Addresses
from rowtide.connectors.kafka.source.position import Offsets, Partition

_NUMBERS = ("partition", "offset", "timestamp", "timestamp-type", "leader-epoch")


class Batch(NamedTuple):
    messages: Messages
    log_ends: Offsets
    """Of the partitions that have been read to their ends."""
    error: KafkaError | None


def copy(addresses: Addresses, with_headers: bool) -> Batch:
    """Among the messages are notices, of errors and of the ends of partitions."""
    table = np.empty((len(kernels.FACTS), len(addresses)), np.int64)
    kernels.describe(addresses, np.empty(1, library.MESSAGE), np.empty(1, np.intc), table)
    facts = dict(zip(kernels.FACTS, table, strict=True))
    log_ends, error = {}, None
    if notices := np.flatnonzero(facts["error"]).tolist():
        for row in notices:
            code, topic, number, offset = table[:4, row].tolist()
            if code == KafkaError._PARTITION_EOF:
                log_ends[Partition(_name(topic), number)] = offset
            elif error is None:
                reason = library.message_errstr(int(addresses[row]))
                error = KafkaError(code, reason.decode(errors="replace"))
        rows = np.flatnonzero(facts["error"] == 0)
        addresses, facts = addresses[rows], {name: values[rows] for name, values in facts.items()}
    columns = {
        "value": _bytes(facts["value"], facts["value_size"]),
        "key": _bytes(facts["key"], facts["key_size"]),
        "topic": _topics(facts["topic"]),
        **{name: facts[name] for name in _NUMBERS},
    }
    if with_headers:
        columns["headers"] = _headers(addresses)
    return Batch(Messages(pa.record_batch(columns)), log_ends, error)


def _bytes(addresses: Addresses, sizes: Addresses) -> pa.Array:
    if not (is_valid := addresses != 0).any():
        return pa.nulls(len(addresses), pa.binary())
    offsets = np.zeros(len(addresses) + 1, np.int64)
    np.cumsum(sizes * is_valid, out=offsets[1:])
    data = pa.allocate_buffer(offsets[-1])
    kernels.gather(addresses, offsets, np.frombuffer(data, np.uint8))
    buffers = [pa.py_buffer(np.packbits(is_valid, bitorder="little")), pa.py_buffer(offsets), data]
    return pa.Array.from_buffers(pa.large_binary(), len(addresses), buffers).cast(pa.binary())


def _name(topic: int) -> str:
    return str(library.topic_name(topic).decode())


def _topics(handles: Addresses) -> pa.Array:
    if len(handles) and (handles == handles[0]).all():
        distinct, indices = handles[:1], np.zeros(len(handles), np.intp)
    else:
        distinct, indices = np.unique(handles, return_inverse=True)
    return pa.DictionaryArray.from_arrays(indices, pa.array(map(_name, distinct.tolist()), pa.string()))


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
