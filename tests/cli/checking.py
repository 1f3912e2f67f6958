"""Scripts for `rowtide check`. Nothing listens at their addresses."""

import json
from pathlib import Path

from tests.frontends.flinksql.scripts import table

KAFKA = {
    "connector": "kafka",
    "topic": "events",
    "properties.bootstrap.servers": "127.0.0.1:1",
    "format": "json",
}
EVENTS = KAFKA | {"scan.startup.mode": "earliest-offset", "scan.watermark.idle-timeout": "1 min"}
JDBC = {"connector": "jdbc", "url": "jdbc:sqlite:totals.db", "table-name": "totals"}
PRINT = {"connector": "print"}
KEYED = "k STRING, n BIGINT, PRIMARY KEY (k) NOT ENFORCED"
COUNTS = "SELECT k, COUNT(*) FROM events GROUP BY k"
WINDOWS = (
    "SELECT k, COUNT(*)\nFROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)\n"
    "GROUP BY k, window_start, window_end"
)


def script(source=EVENTS, sink=JDBC, query=WINDOWS, columns="k STRING, n BIGINT", delay="5", first=""):
    clause = f",\nWATERMARK FOR ts AS ts{f' - INTERVAL {delay!r} SECOND' if delay else ''}"
    events = table("events", f"k STRING, ts TIMESTAMP(3){clause * (delay is not None)}", source)
    return f"{first}{events}{table('totals', columns, sink)}INSERT INTO totals {query};\n"


def check(rowtide, text, *flags, name="job.sql"):
    """The result, with `findings`, and `places`: each one's code and the text of its line."""
    Path(name).write_text(text)
    done = rowtide("check", name, "--json", *flags)
    done.findings = json.loads(done.stdout)
    assert all(each["message"] and each["fix"] for each in done.findings)
    done.places = [(each["code"], text.splitlines()[each["line"] - 1].strip()) for each in done.findings]
    return done


def assert_found(done, *expected):
    assert [code for code, _ in done.places] == [code for code, _ in expected], done.findings
    for (_, line), (_, part) in zip(done.places, expected, strict=True):
        assert part in line
