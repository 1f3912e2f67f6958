import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.servers.mysql import CDC_PASSWORD, free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
FAKE = """
env { job.mode = "${mode:BATCH}", spark.app.name = x }
source { FakeSource { row.num = 3, row.nun = 4, schema { fields { id = int } } } }
sink { Console {} }
"""


def job_file(text):
    Path("job.conf").write_text(text)
    return "job.conf"


def test_the_quickstart_says_how_to_look_at_its_table(rowtide):
    done = rowtide("run", EXAMPLES / "quickstart.conf")
    assert (done.exit_code, done.stdout) == (0, "")
    assert Path("lake/catalog.db").exists()
    command = shlex.split(done.stderr[done.stderr.rindex("rowtide query") :])
    assert len(rowtide(*command[1:]).stdout.splitlines()) == 5

    def query(sql, *options):
        return rowtide("query", EXAMPLES / "quickstart.conf", sql, *options)

    sql = "SELECT count(*) AS n, 1.50 AS d, NULL AS nothing, 'a,\n' AS text FROM shop.orders"
    assert (
        query(sql, "--format", "json").stdout == '{"n": 4, "d": "1.50", "nothing": null, "text": "a,\\n"}\n'
    )
    assert query(sql, "--format", "csv").stdout == 'n,d,nothing,text\n4,1.50,,"a,\n"\n'
    assert query(sql).stdout.splitlines()[1].split() == ["4", "1.50", "NULL", "a,\\n"]
    assert query("SELECT * FROM shop.order_lines").exit_code == 2


def test_run_warns_prints_rows_and_sums_up(rowtide):
    done = rowtide("run", job_file(FAKE))
    assert done.stdout.count("SeaTunnelRow#kind=INSERT") == 3
    assert "job.conf:3:36: warning: " in done.stderr
    assert 'Did you mean "row.num"?' in done.stderr
    assert "spark" not in done.stderr
    assert "Total Write Count  : 3" in done.stderr


def test_status_follows_a_job(rowtide):
    job = job_file(FAKE)
    assert "not started" in rowtide("status", job).stdout
    assert not Path(".rowtide").exists()
    assert "has caught up" in rowtide("run", job, "-i", "mode=STREAMING", "--until-caught-up").stderr
    report = json.loads(rowtide("status", job, "--json").stdout)
    assert (report["state"], report["tables"]["default.default.default"]["rows"]) == ("stopped", 3)
    assert "SeaTunnelRow" not in rowtide("run", job).stdout
    assert 'Job "job": finished' in rowtide("status", job).stdout


def test_check_gives_findings_and_exit_codes(rowtide):
    assert "job.conf is valid, with 1 warning." in rowtide("check", job_file(FAKE)).stdout
    wrong = rowtide("check", job_file(FAKE.replace("Console", "Consol")), "--json")
    assert wrong.exit_code == 2
    assert json.loads(wrong.stdout) == [
        {
            "code": "unknown-plugin",
            "severity": "error",
            "line": 4,
            "message": 'There is no sink "Consol".',
            "fix": 'Did you mean "Console"?',
        }
    ]
    missing = rowtide("run", "nowhere.conf")
    assert (missing.exit_code, "Traceback" in missing.stderr) == (2, False)
    assert "Traceback" in rowtide("run", "nowhere.conf", "--debug").stderr


def test_check_connects_only_when_asked_and_writes_nothing(rowtide, mysql_servers, tmp_path):
    def check(port, *options):
        variables = f"port={port},lake={tmp_path}/lake,CDC_PASSWORD={CDC_PASSWORD}"
        return rowtide("check", EXAMPLES / "mysql-to-iceberg.conf", "-i", variables, *options)

    assert check(free_port()).exit_code == 0
    unreachable = check(free_port(), "--connect")
    assert (unreachable.exit_code, unreachable.stdout.count("is unavailable")) == (1, 1)
    reachable = check(mysql_servers("8.4").port, "--connect")
    assert (reachable.exit_code, "GTID is off" in reachable.stdout) == (0, True)
    assert list(tmp_path.iterdir()) == []


def test_seatunnels_flags(rowtide):
    job = job_file(FAKE)
    assert "SeaTunnelRow" not in rowtide("seatunnel", "--config", job, "--check").stdout
    done = rowtide("seatunnel", "-c", job, "-e", "local", "-n", "named", "-i", "mode=BATCH")
    assert (done.exit_code, 'Job "named" finished' in done.stderr) == (0, True)


def test_a_terminal_gets_a_live_table(rowtide):
    job = job_file(FAKE.replace("Console {}", "Console { log.print.delay.ms = 300 }"))
    controller, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "rowtide", "run", job], b""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                shown += chunk
    assert all(word in shown for word in (b"Phase", b"Rows/s", b"Lag", b"default.default.default  reading"))


def test_the_quickstart_imports_no_numba(rowtide):
    command = [sys.executable, "-X", "importtime", "-m", "rowtide", "run", EXAMPLES / "quickstart.conf"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("pyiceberg" in imports, "numba" in imports) == (True, False)
