"""Every kind of query gives Flink's rows, though it is stopped and resumed on the way."""

from pathlib import Path

import pytest

from tests.frontends.flinksql.replay import folded, run_in_parts

FOLDER = Path(__file__).with_name("queries")
BLOCKS = (FOLDER / "queries.sql").read_text().split("\n\n")[1:]


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.splitlines()[0][3:])
def test_a_query_gives_what_flink_does(block, tmp_path):
    query, _, rows = block.partition(";")
    tables = (FOLDER / "tables.sql").read_text()
    (tmp_path / "job.sql").write_text(f"{tables} CREATE TABLE sink WITH ('connector' = 'print') AS {query};")
    lines = run_in_parts(tmp_path / "job.sql", tmp_path, {"case_dir": str(FOLDER)}, size=3, reads=1)
    assert folded(lines) == [row.removeprefix("-- ") for row in rows.strip().splitlines()]
