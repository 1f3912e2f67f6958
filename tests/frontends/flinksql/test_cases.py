"""Each folder of cases/ has a script, and the rows that Flink 2.3.0 gave for it."""

from pathlib import Path

import pytest

from tests.frontends.flinksql.replay import folded, run_in_parts, run_script

CASES = sorted(each for each in (Path(__file__).parent / "cases").iterdir() if each.is_dir())
WAYS = {
    "large batches": lambda *arguments: run_script(*arguments)[0],
    "one-row batches": lambda *arguments: run_script(*arguments, size=1)[0],
    "resumed at other parallelisms": run_in_parts,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_script_gives_what_flink_does(case, way, tmp_path):
    lines = WAYS[way](case / "job.sql", tmp_path, {"case_dir": str(case)})
    assert folded(lines) == sorted((case / "expected.txt").read_text().splitlines())
