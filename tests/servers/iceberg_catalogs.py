"""Apache Iceberg's own JDBC and Hadoop catalogs, behind its own REST server."""

import subprocess
from pathlib import Path

from tests.servers import install

KINDS = ("jdbc", "hadoop")
ARTIFACTS = (
    "org.apache.iceberg:iceberg-core:1.10.1",
    "org.apache.iceberg:iceberg-core:1.10.1:tests",
    *(f"org.apache.hadoop:hadoop-client-{part}:3.4.1" for part in ("api", "runtime")),
    "org.eclipse.jetty:jetty-servlet:11.0.26",
    "org.xerial:sqlite-jdbc:3.50.3.0",
    "org.slf4j:slf4j-nop:2.0.17",
)


class JavaCatalogs:
    """The catalog of each kind, `jdbc` or `hadoop`, has its warehouse in `folder / kind`."""

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        source = Path(__file__).with_name("IcebergCatalogs.java")
        class_path = install.java_program("iceberg-catalogs", [source], *ARTIFACTS)
        for kind in KINDS:
            (self.folder / kind).mkdir()
        java = install.java("iceberg-catalogs")
        self._process = subprocess.Popen(
            [*java, "-cp", class_path, source.stem, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._ports = {kind: int(self._process.stdout.readline()) for kind in KINDS}
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def uri(self, kind):
        return f"http://127.0.0.1:{self._ports[kind]}"
