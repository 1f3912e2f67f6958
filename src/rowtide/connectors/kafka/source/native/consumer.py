"""Owns a client of librdkafka, and whatever that lends out."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char_p, c_int, create_string_buffer
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException

from rowtide.connectors.kafka.source.native import columns, kernels, library
from rowtide.connectors.kafka.source.native.columns import Batch
from rowtide.connectors.kafka.source.position import Offsets, Partition

_SYSLOG_LEVELS = (*[logging.ERROR] * 4, logging.WARNING, logging.INFO, logging.INFO, logging.DEBUG)


class Consumer:
    """Takes confluent-kafka's configuration, with `logger` and `error_cb`, and raises its exceptions.

    It serves one thread: librdkafka may lose messages if a partition is paused while a batch is taken.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        settings = {**config, "log.queue": True}
        self._logger, self._on_error = settings.pop("logger"), settings.pop("error_cb")
        self._client: int | None = _new_client(settings)
        library.set_log_queue(self._client, None)
        self._events = library.queue_get_main(self._client)
        self._messages = library.queue_get_consumer(self._client)
        assert self._messages, "group.id is not set"

    def assign(self, offsets: Offsets) -> None:
        """Adds to the partitions that are read."""
        with _listed(offsets) as (partitions, entries):
            for partition, offset in offsets.items():
                entries[partition].offset = offset
            if error := library.incremental_assign(self._open(), partitions):
                fault = KafkaError(library.error_code(error), _text(library.error_string(error)))
                library.error_destroy(error)
                raise KafkaException(fault)

    def pause(self, paused: Collection[Partition]) -> None:
        with _listed(paused) as (partitions, _):
            _check(library.pause_partitions(self._open(), partitions))

    def positions(self, asked: Collection[Partition]) -> Offsets:
        """Negative until something has been consumed."""
        with _listed(asked) as (partitions, entries):
            _check(library.position(self._open(), partitions))
            return {partition: entry.offset for partition, entry in entries.items()}

    def consume(self, most: int, wait: float, with_headers: bool) -> Batch:
        self._serve_events()
        room = np.empty(most, np.intp)
        count = library.consume_batch_queue(self._messages, int(wait * 1000), room.ctypes.data, most)
        if count < 0:
            raise KafkaException(KafkaError(KafkaError._FAIL))
        try:
            return columns.copy(room[:count], with_headers)
        finally:
            kernels.destroy(room[:count])

    def close(self) -> None:
        if self._client:
            self._serve_events()
            client, self._client = self._client, None
            library.queue_destroy(self._messages)
            library.queue_destroy(self._events)
            library.destroy(client)

    def _open(self) -> int:
        if not self._client:
            raise RuntimeError("The consumer is closed.")
        return self._client

    def _serve_events(self) -> None:
        name = _text(library.name(self._open()))
        while event := library.queue_poll(self._events, 0):
            try:
                if (kind := library.event_type(event)) == library.ERROR_EVENT:
                    reason = _text(library.event_error_string(event))
                    self._on_error(KafkaError(library.event_error(event), reason))
                elif kind == library.LOG_EVENT:
                    facility, line, level = c_char_p(), c_char_p(), c_int()
                    library.event_log(event, byref(facility), byref(line), byref(level))
                    parts = _text(facility.value), name, _text(line.value)
                    self._logger.log(_SYSLOG_LEVELS[level.value], "%s [%s] %s", *parts)
            finally:
                library.event_destroy(event)


def _new_client(settings: Mapping[str, Any]) -> int:
    reason, config = create_string_buffer(512), library.conf_new()
    with ExitStack() as on_failure:
        on_failure.callback(library.conf_destroy, config)
        library.conf_set_events(config, library.LOG_EVENT | library.ERROR_EVENT)
        for name, value in settings.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if library.conf_set(config, name.encode(), text.encode(), reason, len(reason)):
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, _text(reason.value)))
        if not (client := library.new(library.CONSUMER, config, reason, len(reason))):
            raise KafkaException(KafkaError(KafkaError._INVALID_ARG, _text(reason.value)))
        on_failure.pop_all()  # the client owns it now
    return int(client)


@contextmanager
def _listed(partitions: Collection[Partition]) -> Iterator[tuple[int, dict[Partition, Any]]]:
    """A list of librdkafka's, and its entries. It has room for all from the start, so they do not move."""
    listed = library.list_new(len(partitions))
    try:
        yield listed, {p: library.list_add(listed, p.topic.encode(), p.number).contents for p in partitions}
    finally:
        library.list_destroy(listed)


def _check(code: int) -> None:
    if code:
        raise KafkaException(KafkaError(code))


def _text(written: bytes | None) -> str:
    return (written or b"").decode(errors="replace")
