"""A consumer on librdkafka's C API, because confluent-kafka's makes several Python objects for each message.

The library is the one that confluent-kafka brings, so logins, transactions and compression are the same.
Importing this imports Numba.
"""

from rowtide.connectors.kafka.source.native.consumer import Consumer

__all__ = ["Consumer"]
