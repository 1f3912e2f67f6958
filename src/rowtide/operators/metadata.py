"""Metadata: what is known about a row, as columns."""

import time
from collections.abc import Collection, Mapping

import pyarrow as pa
from pydantic import field_validator

from rowtide.core import metadata
from rowtide.core.errors import JobError, did_you_mean
from rowtide.core.events import Changes, RowKind
from rowtide.core.options import Options, Properties, option
from rowtide.core.tables import Table
from rowtide.operators.base import Derived, Reshape, TableTransform, kept_columns

_TYPES = {
    "Database": pa.string(),
    "Table": pa.string(),
    "RowKind": pa.string(),
    "Delay": pa.int64(),
    "SourceTimestamp": pa.int64(),
    **metadata.TYPES,
}
_SYMBOLS = pa.array([kind.symbol for kind in RowKind])


class MetadataRule(Options):
    columns: Properties = option(
        "metadata_fields", min_length=1, doc="The columns to add, as `{ Key = column_name }`."
    )

    @field_validator("columns")
    @classmethod
    def _has_known_keys(cls, columns: dict[str, str]) -> dict[str, str]:
        for key in columns.keys() - _TYPES.keys():
            fix = did_you_mean(key, _TYPES) or f"The keys are: {', '.join(_TYPES)}."
            raise JobError(f'Metadata has no key "{key}".', fix, option="metadata_fields", code="bad-option")
        return columns


class Metadata(TableTransform[MetadataRule]):
    """Adds columns that say where and when each row came from. What a source does not know is null.

    | Key | Value |
    |---|---|
    | `Database`, `Table` | The table's name as it reaches this transform |
    | `RowKind` | `+I`, `-U`, `+U` or `-D`. The row keeps its kind |
    | `EventTime` | When the job handled the row, in milliseconds since 1970. Kafka: the message's time |
    | `SourceTimestamp` | When the source made the change, likewise. MySQL logs whole seconds |
    | `Delay` | The milliseconds between those two |
    | `BinlogFile`, `BinlogPos` | MySQL-CDC: where the binlog event that holds the row begins |
    | `BinlogRow` | The row's number there, from 0. The halves of an update share one |
    | `Gtid` | The transaction, if the server gives it a GTID |
    | `Topic`, `Partition`, `Offset`, `Headers` | Kafka: those of the row's message |

    Rows that were copied from a table, and not read from its log, have no source time or binlog place.
    """

    rule_model = MetadataRule

    def needs_metadata(self) -> Collection[str]:
        return {key for rule in self.options.every_rule for key in rule.columns} & metadata.TYPES.keys()

    def plan(self, table: Table, rule: MetadataRule) -> Reshape:
        def compute(changes: Changes) -> Mapping[str, pa.Array]:
            now = time.time_ns() // 1_000_000
            return {name: _values(key, changes, now) for key, name in rule.columns.items()}

        added = [
            Derived(name, _TYPES[key], (), varies=key not in ("Database", "Table"))
            for key, name in rule.columns.items()
        ]
        return Reshape(table, [*kept_columns(table), *added], compute)


def _values(key: str, changes: Changes, now: int) -> pa.Array:
    if key in changes.metadata:
        return changes.metadata[key]
    if key == "RowKind":
        return _SYMBOLS.take(changes.kinds)
    if key in ("SourceTimestamp", "Delay") and (times := changes.event_times) is not None:
        return pa.array(now - times if key == "Delay" else times)
    constants = {"Database": changes.table.id.database, "Table": changes.table.id.name, "EventTime": now}
    return pa.repeat(pa.scalar(constants.get(key), _TYPES[key]), len(changes))
