"""Hive-style partition folders: from rows to a folder's name, and back."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.connectors.file.sink.names import MAX_NAME_BYTES, PLACEHOLDER, escape, visible
from rowtide.connectors.file.sink.options import NULL_PARTITION
from rowtide.core.errors import BadRowError, JobError
from rowtide.formats.writers.values import as_text

_VALUE = re.compile(r"\$\{v(\d+)\}")


class Partitioning:
    def __init__(self, keys: Sequence[str], expression: str | None, null_name: str = NULL_PARTITION) -> None:
        self.keys, self._null_name = list(keys), null_name
        expression = expression or "/".join(f"${{k{n}}}=${{v{n}}}" for n in range(len(keys)))
        known = {f"k{n}": escape(key) for n, key in enumerate(keys)}
        known |= {f"v{n}": f"${{v{n}}}" for n in range(len(keys))}
        used = set(PLACEHOLDER.findall(expression))
        if keys and (used - known.keys() or ".." in expression.split("/")):
            raise JobError(
                "partition_dir_expression holds .. or a placeholder that partition_by does not fill.",
                f"Use ${{k0}} and ${{v0}}, up to ${{k{len(keys) - 1}}} and ${{v{len(keys) - 1}}}.",
                option="partition_dir_expression",
            )
        self.unnamed = [key for n, key in enumerate(keys) if f"v{n}" not in used]
        """Keys whose value no folder's name shows."""
        named = PLACEHOLDER.sub(lambda match: known[match[1]], expression) if keys else ""
        self._levels = [level for level in named.split("/") if level]

    def split(self, rows: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Each folder, with a slash after it, and its rows in their order."""
        if not self.keys:
            yield "", rows
            return
        texts = [as_text(rows[key]) for key in self.keys]
        codes = np.zeros(rows.num_rows, np.int64)
        for text in texts:
            encoded = pc.dictionary_encode(text, null_encoding="encode")
            codes = np.unique(
                codes * len(encoded.dictionary) + encoded.indices.to_numpy(), return_inverse=True
            )[1]
        order = np.argsort(codes, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            yield self._folder([text[members[0]].as_py() for text in texts]), rows.take(members)

    def values(self, folder: str) -> dict[str, str | None]:
        """What `split` wrote into the name of `folder`. Nothing if it has another form."""
        pieces = _VALUE.split("".join(f"{level}/" for level in self._levels))
        if not (match := re.fullmatch("([^/]*)".join(map(re.escape, pieces[::2])), folder)):
            return {}
        return {
            self.keys[int(number)]: None if text == self._null_name else unquote(text)
            for number, text in zip(pieces[1::2], match.groups(), strict=True)
        }

    def _folder(self, values: list[str | None]) -> str:
        texts = [
            self._null_name if value is None else _escape_value(value, self._null_name) for value in values
        ]
        names = [visible(_VALUE.sub(lambda match: texts[int(match[1])], level)) for level in self._levels]
        if not all(0 < len(name.encode()) <= MAX_NAME_BYTES for name in names):
            raise BadRowError(
                f"A value of {' or '.join(self.keys)} would give a folder a name that is empty or longer "
                f"than {MAX_NAME_BYTES} bytes.",
                "Partition by a column of short values, and write ${k0}=${v0} in partition_dir_expression.",
                code="partition-value",
            )
        return "".join(f"{name}/" for name in names)


def _escape_value(value: str, null_name: str) -> str:
    """Text that readers would take for null has its first character escaped."""
    is_like_null = value == null_name or value.lower() == "null"
    return f"%{ord(value[0]):02X}{value[1:]}" if is_like_null else escape(value)
