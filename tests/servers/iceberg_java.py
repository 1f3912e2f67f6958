"""Apache Iceberg's own Java library, as one JVM that serves many requests."""

import json
import math
import subprocess
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from tests.servers import install

ARTIFACTS = (
    *(f"org.apache.iceberg:iceberg-{part}:1.10.1" for part in ("core", "data", "parquet", "orc")),
    "org.apache.parquet:parquet-hadoop:1.16.0",
    *(f"org.apache.hadoop:hadoop-client-{part}:3.4.1" for part in ("api", "runtime")),
    "org.slf4j:slf4j-nop:2.0.17",
)


def as_java_reads(value):
    """A Python value in the form that `JavaIceberg.read` gives it."""
    match value:
        case dict():
            return {str(as_java_reads(key)): as_java_reads(item) for key, item in value.items()}
        case list():
            return [as_java_reads(item) for item in value]
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case date() | time():
            return value.isoformat()
        case UUID():
            return str(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value


class JavaIceberg:
    def __enter__(self):
        source = Path(__file__).with_name("IcebergReader.java")
        class_path = install.java_program(
            "iceberg-reader", [source, source.with_stem("IcebergWriter")], *ARTIFACTS
        )
        self._process = subprocess.Popen(
            [*install.java("iceberg-reader", "512m"), "-cp", class_path, source.stem],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def read(self, metadata_location, where=None):
        """The current rows as dicts. `where` maps columns to values, and lets Iceberg prune files by them.

        Decimals are plain text, bytes are hex, dates and times are as `isoformat` gives them, in UTC,
        and a map's keys are text.
        """
        return self._ask("read", metadata_location, where=where or {})

    def count(self, metadata_location):
        """Reads every column of every row, and returns the number of rows."""
        return self._ask("count", metadata_location)

    def upsert(self, table, *changes):
        """Commits (kind, *values) rows to a PyIceberg table as Flink does, with equality deletes."""
        _point_at(table, self._ask("upsert", table.metadata_location, changes=changes))

    def rewrite(self, table, most_rows):
        """Compacts the files of a PyIceberg table that hold at most `most_rows` rows."""
        _point_at(table, self._ask("rewrite", table.metadata_location, most_rows=most_rows))

    def _ask(self, action, metadata_location, **arguments):
        request = {"action": action, "metadata": metadata_location, **arguments}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise RuntimeError(f"Iceberg's Java library failed:\n{reply['error']}")
        return reply["result"]


def _point_at(table, metadata_location):
    table.catalog.drop_table(table.name())
    table.catalog.register_table(table.name(), metadata_location)
