import pytest

from tests.frontends.flinksql.scripts import Scripts, table

pytestmark = pytest.mark.xdist_group("opensearch")


def test_a_changelog_becomes_documents_in_flinks_form(tmp_path, opensearch, index):
    sql = Scripts(tmp_path)
    row = '{"id":%d,"k":"a","ts":"2024-01-02 03:04:05"}'
    events = [f'{{"op":"c","after":{row % 1}}}', f'{{"op":"c","after":{row % 2}}}']
    path = sql.file("in", "\n".join([*events, f'{{"op":"d","before":{row % 1}}}']))
    columns = "id INT, k STRING, ts TIMESTAMP(3), PRIMARY KEY (id, k) NOT ENFORCED"
    options = {"connector": "elasticsearch-7", "hosts": f"http://{opensearch.address}", "format": "json"}
    options |= {"index": index + "-{ts|yyyy-MM-dd}", "document-id.key-delimiter": "$"}
    sql.run(
        table("t", columns, {"connector": "filesystem", "path": path, "format": "debezium-json"}),
        table("e", columns, options | {"sink.bulk-flush.max-actions": 1}),
        "INSERT INTO e SELECT * FROM t;",
    )
    assert opensearch.documents(f"{index}-2024-01-02") == {
        "2$a": {"id": 2, "k": "a", "ts": "2024-01-02 03:04:05"}
    }
