"""A real standalone HBase, behind a stand-in for its Thrift2 gateway. HBase's own client reads it."""

import subprocess
from pathlib import Path

from tests.servers import install

ARTIFACTS = ("org.apache.hbase:hbase-server:2.6.4-hadoop3", "org.apache.thrift:libthrift:0.14.1")
OPENED = ("java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "java.util", "jdk.internal.misc")


class Hbase:
    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        sources = [Path(__file__).with_name(f"Hbase{part}.java") for part in ("Server", "Gateway")]
        class_path = install.java_program("hbase", sources, *ARTIFACTS)
        java = install.java("hbase", "512m")
        java += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        java += ["-Dzookeeper.forceSync=no", "-Djava.net.preferIPv4Stack=true"]
        log = self.folder / "log"
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                [*java, "-cp", class_path, "HbaseServer", self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                encoding="utf-8",
            )
        ports = self._process.stdout.readline().split()
        assert ports, log.read_text()[-3000:]
        self.address, self.framed_address = (f"127.0.0.1:{port}" for port in ports)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def _ask(self, *words):
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer.startswith("ok "), answer
        return answer[3:].strip()

    def java_bytes(self, java_type, value):
        return bytes.fromhex(self._ask("bytes", java_type, value))

    def create(self, table, family, *split_keys):
        self._ask("create", table, family, *split_keys)

    def put(self, table, key, column, value):
        self._ask("put", table, key.hex(), *column.split(":"), value.hex())

    def cells(self, table):
        """Each as row key, `family:qualifier`, value and timestamp."""
        for cell in self._ask("scan", table).split():
            *parts, stamp = cell.split(",")
            key, family, qualifier, value = map(bytes.fromhex, parts)
            yield key, f"{family.decode()}:{qualifier.decode()}", value, int(stamp)

    def rows(self, table):
        rows = {}
        for key, column, value, _ in self.cells(table):
            rows.setdefault(key, {})[column] = value
        return rows
