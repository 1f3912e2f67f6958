"""Job files are loaded, which contacts nothing. Expressions are also evaluated."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

from rowtide.core.errors import RowtideError
from rowtide.expressions.evaluator import EvaluationError
from rowtide.frontends import load_job
from tests.expressions.flink.rows import answer
from tests.expressions.lines import evaluate
from tests.expressions.test_general import ROW
from tests.fuzz import SEEDS, fuzz, mutate_bytes, mutate_text

TESTS = Path(__file__).parents[1]
QUERIES = TESTS / "frontends/flinksql/queries"
REFUSALS = RowtideError, EvaluationError


@pytest.fixture
def loader(tmp_path):
    def load(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        load_job(tmp_path / name, {"case_dir": "data"})

    return load


def test_hocon(loader):
    seeds = [(SEEDS / name).read_text() for name in ("transforms.conf", "files.json")]
    fuzz(lambda text: loader("job.conf", text), seeds, mutate_text, 200)


def test_hocon_as_bytes(loader):
    seeds = [(SEEDS / "files.json").read_text().encode(encoding) for encoding in ("utf-8", "utf-16")]
    fuzz(lambda data: loader("job.conf", data), seeds, mutate_bytes, 100)


def test_seatunnel_scripts(loader):
    fuzz(lambda text: loader("job.sql", text), [(SEEDS / "seatunnel.sql").read_text()], mutate_text, 100)


def test_flink_scripts(loader):
    seeds = [path.read_text() for path in sorted(TESTS.glob("frontends/flinksql/cases/*/job.sql"))]
    fuzz(lambda text: loader("job.sql", re.sub(r"(?m)^--.*", "", text)), seeds, mutate_text, 100)


def test_flink_queries(loader):
    start = (QUERIES / "tables.sql").read_text() + "CREATE TABLE sink WITH ('connector' = 'print') AS "
    seeds = re.findall(r"(?m)^(?:SELECT|WITH)[^;]*", (QUERIES / "queries.sql").read_text())
    fuzz(lambda query: loader("job.sql", start + query), seeds[::3], mutate_text, 50)


def test_flink_expressions():
    files = sorted(TESTS.glob("expressions/flink/answers/*.jsonl"))
    seeds = []
    for line in (line for file in files for line in file.read_text().splitlines()[::20]):
        with suppress(*REFUSALS):  # some are about other rows
            answer(sql := json.loads(line)[0])
            seeds.append(sql)
    assert len(seeds) > 20
    fuzz(answer, seeds, mutate_text, 200, REFUSALS)


@pytest.mark.parametrize("sql", ["CAST( AS VARCHAR) || word", """TRIM(NULL("", word, NULL('ab', 2) ''))"""])
def test_what_longer_runs_have_found(sql):
    with pytest.raises(RowtideError):
        evaluate(f"({sql})", {"word": ["a"]})


def test_what_longer_runs_have_found_in_flink_sql(loader):
    with pytest.raises(RowtideError, match="needs a value and a type"):
        answer("CAST( AS)")
    with pytest.raises(RowtideError, match="A query is expected"):
        loader("job.sql", "CREATE TABLE t AS ('connector' = 'datagen', 'a' = 'b');")


def test_seatunnel_expressions():
    columns = {name: pa.repeat(value, 1) for name, value in ROW.items()}
    seeds = (SEEDS / "seatunnel-expressions.txt").read_text().splitlines()
    fuzz(lambda sql: evaluate(f"({sql})", columns), seeds, mutate_text, 200, REFUSALS)
