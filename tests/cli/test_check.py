import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.checking import COUNTS, EVENTS, JDBC, KAFKA, KEYED, PRINT, assert_found, check, script

CHECKPOINTS = "SET 'execution.checkpointing.interval' = '1 min';\n"
ONCE = KAFKA | {"sink.delivery-guarantee": "exactly-once", "sink.transactional-id-prefix": "totals"}
TIMEOUT = "properties.transaction.timeout.ms"
ROWS, INTERVAL = "sink.buffer-flush.max-rows", "sink.buffer-flush.interval"
UPSERTS = {key: value for key, value in KAFKA.items() if key != "format"}
UPSERTS |= {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
LOGIN = {"hostname": "127.0.0.1", "port": 1, "username": "u", "password": "hunter2", "database-name": "d"}
MYSQL = {"connector": "mysql-cdc", **LOGIN, "table-name": "t"}
POSTGRES = MYSQL | {"connector": "postgres-cdc", "schema-name": "public", "slot.name": "s"}
BY_GROUP = EVENTS | {"scan.startup.mode": "group-offsets", "properties.group.id": "g"}
LATEST = {"scan.startup.mode": "latest-offset"}
NEVER_IDLE = {key: value for key, value in EVENTS.items() if "idle" not in key}
SEARCH = {"connector": "elasticsearch-7", "hosts": "http://127.0.0.1:1", "index": "totals"}
FILE = {"connector": "filesystem", "path": "events.csv", "format": "csv"}


@pytest.mark.parametrize(
    "text",
    [
        script(),
        script(BY_GROUP | {"properties.auto.offset.reset": "earliest"}, KAFKA),
        script(sink=ONCE | {TIMEOUT: 900_000}, first=CHECKPOINTS),
        script(sink=JDBC | {ROWS: 1000, INTERVAL: "1s"}),
        script(NEVER_IDLE, first="SET 'table.exec.source.idle-timeout' = '30 s';\n"),
        script(NEVER_IDLE | {"scan.bounded.mode": "latest-offset"}),
        script(NEVER_IDLE, UPSERTS | {ROWS: 0, INTERVAL: 0}, COUNTS, KEYED, delay=""),
        script(MYSQL, JDBC, COUNTS, KEYED),
        script(POSTGRES | {"decoding.plugin.name": "pgoutput"}, SEARCH, COUNTS, KEYED),
    ],
    ids=range(9),
)
def test_a_sound_script_gets_no_finding(rowtide, text):
    done = check(rowtide, text, "--strict")
    assert (done.findings, done.exit_code) == ([], 0)


WARNINGS = [
    (script(EVENTS | LATEST), "startup-position", "latest-offset", "after lost state"),
    (script(BY_GROUP | {"properties.auto.offset.reset": "latest"}), "startup-position", "reset", "skips"),
    (
        script(BY_GROUP | {"properties.commit.offsets.on.checkpoint": False}),
        "startup-position",
        "commit",
        "repeats",
    ),
    (script(MYSQL | LATEST, JDBC, COUNTS, KEYED), "startup-position", "latest-offset", "skips the rows"),
    (script(POSTGRES | LATEST, JDBC, COUNTS, KEYED), "startup-position", "latest-offset", "skips the rows"),
    (script(delay=""), "watermark", "WATERMARK", "no disorder"),
    (script(delay="0"), "watermark", "WATERMARK", "no disorder"),
    (script(NEVER_IDLE), "watermark", "WATERMARK", "no idle timeout"),
    (script(sink=JDBC | {ROWS: 1}), "sink-flush", ROWS, "every row"),
    (script(sink=SEARCH | {"sink.bulk-flush.max-actions": 1}), "sink-flush", "max-actions", "every row"),
    (script(sink=JDBC | {INTERVAL: "1ms"}), "sink-flush", INTERVAL, "every 1 ms"),
    (script(sink=JDBC | {ROWS: 0, INTERVAL: 0}, first=CHECKPOINTS), "sink-flush", INTERVAL, "every 1 min"),
    (script(sink=JDBC | {INTERVAL: 0}), "sink-flush", INTERVAL, "for ever"),
    (script(sink=ONCE | {TIMEOUT: 30_000}, first=CHECKPOINTS), "transaction-timeout", TIMEOUT, "On Flink"),
    (script(sink=ONCE | {TIMEOUT: 3_600_000}), "transaction-timeout", TIMEOUT, "default cap of 15 min"),
    (script(query=COUNTS, columns=KEYED.replace("(k)", "(n)")), "primary-key", "INSERT", "share a key"),
]


@pytest.mark.parametrize(("text", "code", "line", "said"), WARNINGS, ids=[each[1] for each in WARNINGS])
def test_warnings(rowtide, text, code, line, said):
    done = check(rowtide, text)
    assert_found(done, (code, line))
    assert (done.exit_code, done.findings[0]["severity"]) == (0, "warning")
    assert said in done.findings[0]["message"]


def test_strict_fails_on_a_warning_and_not_on_a_note(rowtide):
    assert check(rowtide, script(first="SET 'state.backend' = 'rocksdb';\n"), "--strict").exit_code == 0
    assert check(rowtide, script(delay=""), "--strict").exit_code == 1
    first, _, last = rowtide("check", "job.sql", "--strict").stdout.splitlines()
    assert first.startswith("job.sql:2:") and first.endswith(" [watermark]")
    assert last == "job.sql has 1 warning, and --strict allows none."


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (script(delay=None), "watermark", "TUMBLE"),
        (script(query=COUNTS), "primary-key", "INSERT"),
        (script(sink=KAFKA, query=COUNTS), "primary-key", "INSERT"),
        (script(sink=UPSERTS), "primary-key", "CREATE TABLE totals"),
        (script(sink=ONCE | {TIMEOUT: "15 min"}), "transaction-timeout", TIMEOUT),
    ],
    ids=range(5),
)
def test_errors(rowtide, text, code, line):
    done = check(rowtide, text)
    assert_found(done, (code, line))
    assert done.exit_code and done.findings[0]["severity"] == "error"


def test_faults_do_not_hide_each_other(rowtide):
    source = EVENTS | LATEST | {"key.fields-include": "ALL"}
    query = "SELECT k, COUNT(*) FROM events WHERE ts > CURRENT_WATERMARK(ts) GROUP BY k"
    text = (
        script(source, JDBC | {ROWS: 1}, query, delay="")
        + "INSERT INTO totals SELECT nothing, 1 FROM events;"
    )
    done = check(rowtide, text)
    assert_found(
        done,
        ("watermark", "WATERMARK FOR"),
        ("startup-position", "latest-offset"),
        ("schema-compatibility", "key.fields-include"),
        ("sink-flush", ROWS),
        ("primary-key", "COUNT"),
        ("bad-sql", "nothing"),
    )
    assert '"key.fields"' in done.findings[2]["fix"]
    assert done.exit_code == 2


def job(source, sink):
    env = "env { job.mode = STREAMING, checkpoint.interval = 60000 }"
    return f"{env}\nsource {{\n{source}\n}}\nsink {{\n{sink}\n}}"


SCHEMA = "schema { fields { id = int, k = string }, primaryKey { name = p, columnNames = [id] } }"
TOPIC = 'Kafka { bootstrap.servers = "127.0.0.1:1", topic = t\n'
ROWS_IN = f"{TOPIC}start_mode = earliest\n{SCHEMA} }}"
CHANGES_IN = f"{TOPIC}start_mode = earliest, format = debezium_json\n{SCHEMA} }}"
LOG = 'MySQL-CDC { url = "jdbc:mysql://127.0.0.1:1/d", username = u, table-names = [d.t]\n'
TABLE = 'Jdbc { url = "jdbc:sqlite:t.db", table = t\n'
SENDS = f"{TOPIC}semantics = EXACTLY_ONCE\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (job(CHANGES_IN, f"{TABLE}primary_keys = [id, k] }}"), []),
        (job(ROWS_IN.replace("earliest", "latest"), "Console {}"), [("startup-position", "latest")]),
        (job(f"{TOPIC}}}", "Console {}"), [("startup-position", "Kafka")]),
        (job(f"{LOG}startup.mode = latest }}", "Console {}"), [("startup-position", "latest")]),
        (job(ROWS_IN, f"{SENDS}key.fields-include = ALL }}"), [("schema-compatibility", "fields-include")]),
        (job(ROWS_IN, f"{TABLE}batch_size = 1 }}"), [("sink-flush", "batch_size")]),
        (
            job(ROWS_IN, f"{SENDS}kafka.config {{\nacks = all\ntransaction.timeout.ms = 5000 }} }}"),
            [("transaction-timeout", "5000")],
        ),
        (job(CHANGES_IN, f"{TABLE}primary_keys = [k] }}"), [("primary-key", "[k]")]),
        (job(CHANGES_IN, f"{TABLE}primary_keys = [] }}"), [("primary-key", "[]")]),
        (job(CHANGES_IN, f"{SENDS}format = json }}"), [("primary-key", "format = json")]),
        (job(f"{LOG}}}", f"{SENDS}format = json }}"), [("primary-key", "format = json")]),
        (job(CHANGES_IN, "LocalFile { path = out }"), [("primary-key", "LocalFile")]),
        (job(f"{LOG}}}", "LocalFile { path = out }"), [("primary-key", "LocalFile")]),
    ],
    ids=range(13),
)
def test_hocon_jobs(rowtide, text, expected):
    done = check(rowtide, text, name="job.conf")
    done.places = [place for place in done.places if place[0] != "seatunnel-default"]
    assert_found(done, *expected)


@pytest.fixture
def events(rowtide):
    """The last row is late."""
    rows = [("a", 1), ("b", 2), ("a", 21), ("a", 3)]
    Path("events.csv").write_text("".join(f"{key},2024-01-01 00:00:{second:02}\n" for key, second in rows))


def test_an_edit_that_the_checkpoint_rejects(rowtide, events):
    Path("in").mkdir()
    Path("events.csv").rename("in/events.csv")
    text = script(FILE | {"path": "in", "source.monitor-interval": "1 s"}, PRINT)
    assert check(rowtide, text).findings == []
    ran, status = rowtide("run", "job.sql", "--until-caught-up"), rowtide("status", "job.sql")
    for shown in (ran.stderr, status.stdout):
        assert "INSERT INTO totals/WindowAggregate 1 1" in " ".join(shown.split())
    counts = json.loads(rowtide("status", "job.sql", "--json").stdout)["operators"]
    assert counts["INSERT INTO totals/WindowAggregate"] == {"rows": 1, "late": 1}
    assert check(rowtide, text.replace("k STRING, ts", "k STRING, more INT, ts")).findings == []
    done = check(rowtide, text.replace("'10'", "'20'"))
    assert_found(done, ("schema-compatibility", "GROUP BY"))
    assert done.exit_code == 1


@pytest.mark.parametrize(
    ("columns", "code"), [("k TEXT PRIMARY KEY", "schema-compatibility"), ("k TEXT, n BIGINT", "primary-key")]
)
def test_a_target_that_does_not_fit(rowtide, events, columns, code):
    with closing(sqlite3.connect("totals.db")) as database:
        database.execute(f"CREATE TABLE totals ({columns})")
    text = script(FILE, JDBC, COUNTS, KEYED)
    assert check(rowtide, text).findings == []
    done = check(rowtide, text, "--connect")
    assert_found(done, (code, "CREATE TABLE totals"))
    assert done.exit_code == 1


def test_a_file_is_sampled(rowtide, events):
    done = check(rowtide, script(FILE, PRINT), "--connect")
    assert_found(done, ("watermark", "WATERMARK"))
    assert done.findings[0]["message"] == (
        "In 4 sampled rows, events.ts is out of order by up to 18 s. The delay of 5 s leaves 25% of rows "
        "late; 25% would be dropped, their window having ended. A delay of 18 s keeps 99.9%."
    )
    assert "INTERVAL '18' SECOND" in done.findings[0]["fix"]
    mended = check(rowtide, script(FILE, PRINT, delay="18"), "--connect")
    assert mended.findings == [] and "leaves 0% of rows late" in mended.stderr


def test_the_plan_of_a_script(rowtide):
    source = UPSERTS | {
        "properties.sasl.jaas.config": 'x.PlainLoginModule required username="u" password="hunter2";'
    }
    text = script(
        source,
        JDBC,
        "SELECT CAST(ts AS STRING) s, COUNT(*) FROM events GROUP BY CAST(ts AS STRING)",
        KEYED,
        None,
    )
    text = text.replace("k STRING, ts", "k STRING PRIMARY KEY NOT ENFORCED, ts")
    Path("job.sql").write_text(f"SET 'table.exec.state.ttl' = '1 h';\n{text}")
    [query] = json.loads(rowtide("plan", "job.sql", "--json").stdout)["queries"]
    steps = {each["kind"]: each for each in query["operators"]}
    modes = [(steps[kind]["changelog"], steps[kind]["key"]) for kind in ("Scan", "Normalize", "Sink")]
    assert modes == [("upsert", ["k"]), ("retract", ["events.k"]), ("upsert", ["k"])]
    shown = rowtide("plan", "job.sql").stdout
    assert "the last row of each key, by (events.k), for 1 h after the last change" in shown
    assert "hunter2" not in shown and not Path("totals.db").exists()


def test_the_plan_creates_a_scripts_targets(rowtide, events):
    Path("job.sql").write_text(script(FILE, JDBC, COUNTS, KEYED))
    assert "created" in rowtide("plan", "job.sql", "--create").stdout
    with closing(sqlite3.connect("totals.db")) as database:
        assert database.execute("SELECT k, n FROM totals").fetchall() == []
