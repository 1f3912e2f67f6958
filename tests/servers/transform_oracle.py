"""Java's own answers: javax.crypto, and Jayway's JsonPath."""

import json
from pathlib import Path

from tests.servers import install

REFUSED = "<refused>"


def ask_java(requests):
    source = Path(__file__).with_name("TransformOracle.java")
    class_path = install.java_program("transform-oracle", [source], "com.jayway.jsonpath:json-path:2.9.0")
    command = *install.java("transform-oracle"), "-cp", class_path
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    answers = install.run(*command, source.stem, input=lines, encoding="utf-8")
    return [(json.loads(line) or [REFUSED])[0] for line in answers.splitlines()]
