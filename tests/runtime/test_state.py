import json
from dataclasses import replace
from pathlib import Path

import pytest

from rowtide.core.errors import StateError
from rowtide.core.markers import Marker
from rowtide.core.source import ReaderState
from rowtide.runtime.checkpoint import Checkpoint, SplitState
from rowtide.runtime.checkpoint_log import CheckpointLog, FencedError
from rowtide.runtime.store import open_store

START = replace(
    Checkpoint.begin_run("job", None, fresh=False),
    splits={"source": {"": SplitState(ReaderState({"at": "中"}, {"large": b"\0\xff"}))}},
)


def test_a_checkpoint_comes_back_whole(store):
    CheckpointLog(store).append(START)
    assert CheckpointLog(store).latest() == START


def test_a_manifest_number_that_was_cleaned_away_does_not_let_an_old_copy_in(store):
    old, new = CheckpointLog(store), CheckpointLog(store)
    old.append(START)
    taken_over = new.latest()
    for epoch in (0, 1, 2):
        new.append(replace(taken_over, epoch=epoch))
    with pytest.raises(FencedError):
        old.append(replace(START, epoch=1))
    assert CheckpointLog(store).latest().epoch == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda manifest: json.dumps(manifest | {"version": 2}), "newer than this release"),
        (lambda manifest: json.dumps(manifest)[:50], "is damaged"),
        (lambda manifest: json.dumps(manifest | {"splits": {"source": {"": {}}}}), "is damaged"),
        (lambda manifest: json.dumps(manifest | {"epoch": 7}), "is damaged"),
    ],
)
def test_state_that_cannot_be_read_is_refused(spoil, message, store):
    CheckpointLog(store).append(START)
    key = f"checkpoints/{store.names('checkpoints')[0]}"
    store.put(key, spoil(json.loads(store.get(key))).encode())
    with pytest.raises(StateError, match=message):
        CheckpointLog(store).latest()


def test_markers_carry_a_version():
    marker = START.marker("sink")
    assert Marker.loads(marker.dumps(), "t") == marker
    with pytest.raises(StateError, match="newer than this release"):
        Marker.loads(marker.dumps().replace('"version":1', '"version":2'), "t")
    with pytest.raises(StateError, match="damaged"):
        Marker.loads("[]", "t")


def test_a_fresh_run_does_not_overwrite_a_later_one():
    earlier, later = (Checkpoint.begin_run("job", None, fresh=True).marker("sink") for _ in range(2))
    assert not later.is_committed(earlier, "t")
    with pytest.raises(StateError):
        earlier.is_committed(later, "t")


def test_every_job_name_gets_a_folder_of_its_own(tmp_path):
    names = ["..", "../up", "a/b", "a%2Fb", "订单 同步", ".", "x" * 300, "x" * 301]
    for name in names:
        open_store(str(tmp_path), name).put("files/f", b"")
    assert {Path(str(open_store(str(tmp_path), name))) for name in names} == set(tmp_path.iterdir())
    assert len(list(tmp_path.iterdir())) == len(names)


def test_a_state_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match="--state-dir"):
        open_store(str(tmp_path / "file"), "job").put("files/f", b"")
