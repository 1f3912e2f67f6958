"""The real writers and readers of change events: Debezium embedded, and Flink's formats."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.servers import install

DEBEZIUM_VERSION = "3.7.1.Final"


def _java(name, source, *coordinates):
    class_path = install.java_program(name, [Path(__file__).with_name(f"{source}.java")], *coordinates)
    return [*install.java(name), "-cp", class_path, source]


@contextmanager
def debezium_lines(database, folder):
    """A snapshot of a MySQL database and then its changes. Each event comes with its schema, then without."""
    parts = (
        f"io.debezium:debezium-{part}:{DEBEZIUM_VERSION}" for part in ("api", "embedded", "connector-mysql")
    )
    properties = {
        "name": "capture",
        "topic.prefix": "capture",
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.hostname": "127.0.0.1",
        "database.port": database.server.port,
        "database.user": "root",
        "database.password": "",
        "database.server.id": 7002,
        "database.include.list": database.name,
        "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
        "schema.history.internal.file.filename": folder / "schemas",
        "schema.history.internal.store.only.captured.tables.ddl": "true",
        "offset.storage.file.filename": folder / "offsets",
        "bigint.unsigned.handling.mode": "precise",
    }
    command = _java("debezium-mysql", "DebeziumCapture", *parts) + [f"{k}={v}" for k, v in properties.items()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def through_flink(row_type, messages):
    """Takes formats and messages. Gives each row that Flink reads: format, kind, and how Flink writes it."""
    jars = ("flink-json:1.20.1", "flink-table-common:1.20.1", "flink-shaded-jackson:2.14.2-17.0")
    command = _java("flink-json", "FlinkEnvelopes", *(f"org.apache.flink:{jar}" for jar in jars))
    lines = "".join(f"{name} {message}\n" for name, message in messages)
    return [
        line.split(" ", 2)
        for line in install.run(*command, row_type, input=lines, encoding="utf-8").splitlines()
    ]
