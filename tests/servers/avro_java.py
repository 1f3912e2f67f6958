"""Avro's Java library, and Flink's way of deriving a schema. Values are in Avro's JSON encoding."""

import json
import subprocess
from pathlib import Path

from tests.servers import install

_ARTIFACTS = "org.apache.flink:flink-avro:1.20.1", "org.apache.flink:flink-table-common:1.20.1"


class JavaAvro:
    def __enter__(self):
        source = Path(__file__).with_name("AvroOracle.java")
        class_path = install.java_program("avro-oracle", [source], *_ARTIFACTS)
        command = *install.java("avro-oracle"), "-cp", class_path
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([*command, source.stem], encoding="utf-8", **pipes)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def derive(self, row_type, legacy_timestamps=True):
        return json.loads(self._ask("derive", f"{row_type} NOT NULL", str(legacy_timestamps)))

    def encode(self, schema, value):
        return bytes.fromhex(self._ask("encode", json.dumps(schema), json.dumps(value)))

    def decode(self, schema, datum):
        return json.loads(self._ask("decode", json.dumps(schema), datum.hex()))

    def _ask(self, *words):
        print(json.dumps(words), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]
