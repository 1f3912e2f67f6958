"""From a batch of one table's messages to its changes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rowtide.connectors.kafka.source.layout import VALUE_PREFIX, Layout
from rowtide.connectors.kafka.source.messages import KNOWN_METADATA, Messages
from rowtide.core.conversion import DOES_NOT_FIT, convert, first_misfit
from rowtide.core.errors import DataError
from rowtide.core.events import Changes, RowKind
from rowtide.formats.messages import BadMessage, Decoded, Role

_TO_SKIP = "To pass over such messages, set format_error_handle_way = skip."


class Outcome(NamedTuple):
    changes: Changes
    skipped: int
    first_skipped: str


class TableDecoder:
    """Serves one thread."""

    def __init__(self, layout: Layout, metadata: Collection[str] = ()) -> None:
        self._layout = layout
        self._metadata = [key for key in metadata if key in KNOWN_METADATA]
        self._values = layout.value_format.decoder(layout.value_table, layout.format_facts)
        keys = layout.options.key_options
        self._keys = keys.decoder(layout.key_table) if keys and layout.key_names else None

    def decode(self, messages: Messages) -> Outcome:
        layout = self._layout
        decoded = self._values.decode(messages.values)
        bad = self._tolerated(decoded.bad, layout.value_format.skips_bad, messages)
        if layout.options.upsert:
            decoded = _with_tombstones(decoded, messages.values)
        columns = dict(zip(layout.value_table.names, decoded.rows.columns, strict=True))
        keyless: Sequence[BadMessage] = ()
        if self._keys:
            keys, keyless = self._read_keys(messages)
            columns |= {name: values.take(decoded.messages) for name, values in keys.items()}
            skips = self._keys.options.skips_bad or layout.value_format.skips_bad
            bad = self._tolerated(keyless, skips, messages) | bad
        columns |= {name: self._fact(name, decoded, messages) for name in layout.facts}
        changes = Changes(
            layout.table,
            pa.record_batch([columns[name] for name in layout.table.names], schema=layout.table.schema),
            decoded.kinds,
            {name: mask for name, mask in decoded.absent.items() if name not in layout.key_names},
            decoded.event_times,
            metadata={key: messages.metadata(key).take(decoded.messages) for key in self._metadata},
        )
        if keyless:
            changes = changes.filter(~np.isin(decoded.messages, [each.message for each in keyless]))
        return Outcome(changes, len(bad), f"{messages.describe(min(bad))}: {bad[min(bad)]}" if bad else "")

    def verify(self, topic: str) -> None:
        """Raises if a schema registry shows that the topic's newest messages cannot be read."""
        self._values.verify(Role(topic))
        if self._keys:
            self._keys.verify(Role(topic, is_key=True))

    def close(self) -> None:
        for decoder in filter(None, (self._values, self._keys)):
            decoder.close()

    def _read_keys(self, messages: Messages) -> tuple[Mapping[str, pa.Array], Sequence[BadMessage]]:
        """The key's columns, with a value for each message, and the messages whose key is bad."""
        assert self._keys
        decoded, table = self._keys.decode(messages.fact("key")), self._layout.table
        rows = np.full(len(messages.values), -1)
        rows[decoded.messages] = np.arange(len(decoded.messages))
        spread = decoded.rows.take(pa.array(rows, mask=rows < 0))
        keys = dict(zip(self._layout.key_names, spread.columns, strict=True))
        bad = {each.message: each._replace(reason=f"Its key is bad. {each.reason}") for each in decoded.bad}
        for name, values in keys.items():
            if values.null_count and (name in table.primary_key or not table.column(name).nullable):
                for index in np.flatnonzero(values.is_null()).tolist():
                    bad.setdefault(index, BadMessage(index, f'Its key has no value for "{name}".'))
        return keys, sorted(bad.values())

    def _fact(self, name: str, decoded: Decoded, messages: Messages) -> pa.Array:
        key, wanted = self._layout.facts[name], self._layout.table.column(name).type
        if key.startswith(VALUE_PREFIX):
            values = decoded.metadata[key.removeprefix(VALUE_PREFIX)]
        else:
            values = messages.fact(key).take(decoded.messages)
        try:
            return convert(values, wanted)
        except DOES_NOT_FIT:
            place = messages.describe(decoded.messages[first_misfit(values, wanted)])
            raise DataError(
                f'{place}: its {key} does not fit column "{name}".', "Widen the column."
            ) from None

    @staticmethod
    def _tolerated(bad: Sequence[BadMessage], skips: bool, messages: Messages) -> dict[int, str]:
        if bad and not skips:
            index, reason, fix = bad[0]
            raise DataError(
                f"{messages.describe(index)}: {reason}", f"{fix} {_TO_SKIP}".strip(), code="bad-message"
            )
        return {each.message: each.reason for each in bad}


def _with_tombstones(decoded: Decoded, payloads: pa.Array) -> Decoded:
    """Values become `+U`, and each tombstone a `-D` in its place, all of whose values are absent."""
    upserts = replace(decoded, kinds=np.full(len(decoded.kinds), RowKind.UPDATE_AFTER, np.uint8))
    if not payloads.null_count:
        return upserts
    messages = np.concatenate([decoded.messages, np.flatnonzero(payloads.is_null())])
    order = np.argsort(messages, kind="stable")
    is_delete = order >= len(decoded.messages)
    rows = pa.array(order, mask=is_delete)
    return Decoded(
        decoded.rows.take(rows),
        np.where(is_delete, RowKind.DELETE, RowKind.UPDATE_AFTER).astype(np.uint8),
        messages[order],
        metadata={name: values.take(rows) for name, values in decoded.metadata.items()},
        absent=dict.fromkeys(decoded.rows.schema.names, is_delete),
    )
