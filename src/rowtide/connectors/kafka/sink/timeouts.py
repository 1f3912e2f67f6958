"""Whether the transactions' timeout fits the checkpoints and the brokers."""

from collections.abc import Iterator
from typing import Any

from rowtide.connectors.kafka.client import Connection
from rowtide.connectors.kafka.sink.options import KafkaSinkOptions
from rowtide.connectors.kafka.sink.sender import TRANSACTION_TIMEOUT_MS
from rowtide.core.errors import Finding, Severity
from rowtide.core.quantities import spoken

_TIMEOUT, _CAP = "transaction.timeout.ms", "transaction.max.timeout.ms"
_USUAL_CAP_MS = 900_000
_ROOM_MS = 60_000
"""For a checkpoint to complete."""


def broker_cap(connection: Connection, admin: Any) -> int | None:
    """None if the user may not read the brokers' settings."""
    from confluent_kafka import KafkaException
    from confluent_kafka.admin import ConfigResource  # type: ignore[attr-defined]

    broker = ConfigResource("broker", str(min(connection.metadata(admin).brokers)))
    try:
        settings = admin.describe_configs([broker], request_timeout=connection.patience)[broker].result()
    except KafkaException:
        return None
    return int(settings[_CAP].value) if _CAP in settings else None


def timeout_advice(
    options: KafkaSinkOptions, interval_ms: int | None, cap_ms: int | None
) -> Iterator[Finding]:
    written = options.properties.get(_TIMEOUT)
    location = options.location_of(f"kafka.config.{_TIMEOUT}" if written else "semantics")

    def finding(severity: Severity, message: str, fix: str) -> Finding:
        return Finding("transaction-timeout", severity, message, fix, location)

    if written is not None and not written.strip().isdecimal():
        yield finding(Severity.ERROR, f"{_TIMEOUT} is no number.", "Write it in milliseconds, as 600000.")
        return
    timeout_ms, most_ms = int(written or TRANSACTION_TIMEOUT_MS), cap_ms or _USUAL_CAP_MS
    if timeout_ms > most_ms:
        yield finding(
            Severity.ERROR if cap_ms else Severity.WARNING,
            f"{_TIMEOUT} is {spoken(timeout_ms)}, above the brokers' {'' if cap_ms else 'default '}cap of "
            f"{spoken(most_ms)}. They refuse the producer, so the job cannot start, here or on Flink.",
            f"Set it to {most_ms} or less, or raise {_CAP} on the brokers.",
        )
    if written and interval_ms and timeout_ms < (least_ms := interval_ms + min(interval_ms, _ROOM_MS)):
        longer = f"Raise it to at least {least_ms}, and for Flink by the longest outage too, or checkpoint"
        yield finding(
            Severity.WARNING,
            f"{_TIMEOUT} is {spoken(timeout_ms)}, too short for a checkpoint every {spoken(interval_ms)}. "
            "On Flink a transaction is open from one checkpoint until the next is complete, so the broker "
            "would abort it, and its rows would be lost. Here rows are stored with the checkpoint and sent "
            "after it, so none is lost.",
            f"{longer if least_ms <= most_ms else 'Checkpoint'} more often.",
        )
