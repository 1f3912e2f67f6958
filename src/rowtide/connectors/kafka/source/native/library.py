"""The part of `rdkafka.h` that is used. librdkafka keeps these functions and layouts stable."""

import ctypes
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_void_p
from typing import Any

import numpy as np
from confluent_kafka import cimpl

CONSUMER = 1
LOG_EVENT, ERROR_EVENT = 0x4, 0x8

MESSAGE = np.dtype(
    [
        ("error", np.intc),
        ("topic", np.intp),
        ("partition", np.int32),
        ("value", np.intp),
        ("value_size", np.intp),
        ("key", np.intp),
        ("key_size", np.intp),
        ("offset", np.int64),
    ],
    align=True,
)
"""How `rd_kafka_message_t` begins. The address of a null key or value is 0."""


class TopicPartition(ctypes.Structure):
    """How `rd_kafka_topic_partition_t` begins."""

    _fields_ = (("topic", c_char_p), ("partition", c_int32), ("offset", c_int64))


# A name that the extension lacks is looked up in the libraries that it links to.
_LIBRARY = ctypes.CDLL(cimpl.__file__)


def address_of(function: str) -> int:
    return ctypes.cast(_LIBRARY[function], c_void_p).value or 0


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"rd_kafka_{name}", _LIBRARY))


conf_new = _bind("conf_new", c_void_p)
conf_set = _bind("conf_set", c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t)
conf_set_events = _bind("conf_set_events", None, c_void_p, c_int)
conf_destroy = _bind("conf_destroy", None, c_void_p)

new = _bind("new", c_void_p, c_int, c_void_p, c_char_p, c_size_t)
name = _bind("name", c_char_p, c_void_p)
set_log_queue = _bind("set_log_queue", c_int, c_void_p, c_void_p)
destroy = _bind("destroy", None, c_void_p)

queue_get_main = _bind("queue_get_main", c_void_p, c_void_p)
queue_get_consumer = _bind("queue_get_consumer", c_void_p, c_void_p)
queue_poll = _bind("queue_poll", c_void_p, c_void_p, c_int)
queue_destroy = _bind("queue_destroy", None, c_void_p)

event_type = _bind("event_type", c_int, c_void_p)
event_log = _bind("event_log", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
event_error = _bind("event_error", c_int, c_void_p)
event_error_string = _bind("event_error_string", c_char_p, c_void_p)
event_destroy = _bind("event_destroy", None, c_void_p)

error_code = _bind("error_code", c_int, c_void_p)
error_string = _bind("error_string", c_char_p, c_void_p)
error_destroy = _bind("error_destroy", None, c_void_p)

list_new = _bind("topic_partition_list_new", c_void_p, c_int)
list_add = _bind("topic_partition_list_add", ctypes.POINTER(TopicPartition), c_void_p, c_char_p, c_int32)
list_destroy = _bind("topic_partition_list_destroy", None, c_void_p)

incremental_assign = _bind("incremental_assign", c_void_p, c_void_p, c_void_p)
pause_partitions = _bind("pause_partitions", c_int, c_void_p, c_void_p)
position = _bind("position", c_int, c_void_p, c_void_p)

consume_batch_queue = _bind("consume_batch_queue", c_ssize_t, c_void_p, c_int, c_void_p, c_size_t)
message_errstr = _bind("message_errstr", c_char_p, c_void_p)
topic_name = _bind("topic_name", c_char_p, c_void_p)
