"""The sources that only Flink SQL has."""

import json

import pytest

from rowtide.core.errors import StateError
from rowtide.core.events import Changes
from rowtide.core.source import ReaderState, SourceContext
from tests.frontends.flinksql.scripts import Scripts, printed, table
from tests.samples import FOLDER, IS_RECORDING, from_the_future

CONTEXT = SourceContext("job", 1)


def next_numbers(reader):
    changes = [event for event in reader.read() if isinstance(event, Changes)]
    return [number for each in changes for number in each.rows.column("n").to_pylist()]


@pytest.mark.parametrize("connector", ["datagen", "filesystem"])
def test_a_table_is_read_on_from_its_sample(connector, tmp_path):
    sql, file = Scripts(tmp_path), FOLDER / "positions" / f"{connector}.json"
    for number in range(1, 4):
        sql.file(f"in/{number}.csv", f"{number}\n")
    options = {
        "datagen": {
            "fields.n.kind": "sequence",
            "fields.n.start": 1,
            "fields.n.end": 3,
            "rows-per-second": 10,
        },
        "filesystem": {"path": tmp_path / "in", "format": "csv", "source.monitor-interval": "10 ms"},
    }[connector]
    job = sql.plan(
        table("t", "n INT", {"connector": connector, **options}), printed("n INT", "SELECT n FROM t")
    )
    source = job.sources[0].plugin
    (split,) = source.splits(CONTEXT)
    if IS_RECORDING:
        reader, given = source.open(split, None, CONTEXT), []
        while len(given) < 2:
            given += next_numbers(reader)
        attachments = {key: data.decode() for key, data in reader.state().attachments.items()}
        stored = {"position": reader.state().position, "attachments": attachments, "given": given}
        file.write_text(json.dumps(stored) + "\n")
        reader.close()
    stored = json.loads(file.read_text())
    attachments, given = {key: text.encode() for key, text in stored["attachments"].items()}, stored["given"]
    with pytest.raises(StateError, match="newer"):
        source.open(split, ReaderState(from_the_future(stored["position"]), attachments), CONTEXT)
    reader = source.open(split, ReaderState(stored["position"], attachments), CONTEXT)
    while not reader.caught_up:
        given += next_numbers(reader)
    assert given == [1, 2, 3]
