"""Random changelogs through a script give what DuckDB's batch query does over the final tables."""

import json
import random

import duckdb
import pytest

from tests.frontends.flinksql.replay import folded, run_in_parts
from tests.operators.streaming.kit import random_changelog

QUERIES = [
    "SELECT k, COUNT(*), SUM(v), MIN(v), MAX(v), COUNT(DISTINCT v), SUM(v) FILTER (WHERE v > 2) "
    "FROM a GROUP BY k",
    "SELECT n, COUNT(*), MAX(s) FROM (SELECT k, COUNT(v) AS n, SUM(v) AS s FROM a GROUP BY k) GROUP BY n",
    "SELECT k, v, COUNT(*) FROM a GROUP BY ROLLUP (k, v) HAVING COUNT(*) > 0",
    "SELECT DISTINCT k FROM (SELECT k FROM a WHERE v > 1 UNION ALL SELECT v FROM b) AS t",
    "SELECT a.id, b.id, a.v FROM a JOIN b ON a.k = b.k AND a.v <= b.v",
    "SELECT a.v, b.v FROM a LEFT JOIN b ON a.k = b.id",
    "SELECT a.k, b.v FROM a FULL JOIN b ON a.k = b.k AND a.v <> b.v",
    "SELECT b.k, COUNT(a.id), MAX(a.v + b.v) FROM a RIGHT JOIN b ON a.v = b.v GROUP BY b.k",
    "SELECT a.id, s FROM a JOIN (SELECT k, SUM(v) AS s FROM b GROUP BY k) AS t ON a.k = t.k WHERE s > a.v",
    "SELECT x.id, y.id, b.id FROM a AS x JOIN a AS y ON x.v = y.k LEFT JOIN b ON b.k = y.v",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND b.v > a.v)",
    "SELECT k, id, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY id DESC) AS rn FROM a) "
    "WHERE rn <= 2",
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_a_stream_ends_where_a_batch_query_does(query, seed, tmp_path):
    chance, script = random.Random(f"{seed} {query}"), ""
    with duckdb.connect() as batch:
        for name in "ab":
            changelog, final = random_changelog(
                chance, 80, lambda: chance.choices([None, 0, 1, 2, 3, 4], k=2)
            )
            (tmp_path / name).write_text("".join(f"{json.dumps(each)}\n" for each in envelopes(changelog)))
            key = ", PRIMARY KEY (id) NOT ENFORCED" * chance.randrange(2)
            script += f"""CREATE TABLE {name} (id INT, k INT, v INT{key})
                WITH ('connector' = 'filesystem', 'path' = '{tmp_path / name}',
                'format' = 'debezium-json');"""
            batch.execute(f"CREATE TABLE {name} (id INT, k INT, v INT)")
            batch.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", final)
        expected = batch.execute(query).fetchall()
        columns = ", ".join(f"c{at} BIGINT" for at in range(len(batch.description)))
    script += f"CREATE TABLE sink ({columns}) WITH ('connector' = 'print'); INSERT INTO sink {query};"
    (tmp_path / "job.sql").write_text(script)
    lines = run_in_parts(tmp_path / "job.sql", tmp_path / "state", size=chance.choice([3, 11]), reads=3)
    assert folded(lines) == sorted(f"+I{json.dumps(row)}" for row in expected)


def envelopes(changelog):
    before = None
    for kind, *values in changelog:
        row = dict(zip(("id", "k", "v"), values, strict=True))
        if kind == "-U":
            before = row
        elif kind == "+U":
            yield {"op": "u", "before": before, "after": row}
        else:
            yield {"op": "c", "after": row} if kind == "+I" else {"op": "d", "before": row}
