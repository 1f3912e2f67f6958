"""The protocol with its state on a real S3 server."""

import pytest

from rowtide.core.errors import StateError
from rowtide.runtime.run import run_job
from rowtide.runtime.store import open_store
from rowtide.storage.s3 import S3FileSystem
from tests.runtime import test_protocol, test_requests, test_state
from tests.runtime.parts import Ledger, Scripted, make_job

test_epochs = test_protocol.test_epochs_end_only_between_transactions
test_fencing = test_protocol.test_a_stalled_copy_is_fenced_by_its_successor
test_last_commit = test_protocol.test_a_crash_in_the_last_commit_does_not_begin_a_new_run
test_request = test_requests.test_a_running_job_takes_a_request_up_and_commits_at_once
test_cleaned_number = test_state.test_a_manifest_number_that_was_cleaned_away_does_not_let_an_old_copy_in


@pytest.fixture
def store(seaweed, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed.endpoint)
    return open_store(f"s3://{seaweed.new_bucket()}/state/", "test")


def test_replies_that_are_lost_after_the_write_has_landed(store, monkeypatch):
    real, tried = S3FileSystem.put_if_absent, set()

    def lose_the_first_reply(files, path, data):
        landed = real(files, path, data)
        if path not in tried:
            tried.add(path)
            raise ConnectionResetError(104, "reset")
        return landed

    monkeypatch.setattr(S3FileSystem, "put_if_absent", lose_the_first_reply)
    sink = Ledger()
    run_job(make_job(Scripted(test_protocol.ten_transactions()), sink, settings=test_protocol.EAGER), store)
    assert sink.rows == list(range(20))
    assert len(tried) > 2


def test_wrong_credentials_are_named(store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StateError, match=r"SignatureDoesNotMatch.*AWS credentials"):
        run_job(make_job(Scripted([]), Ledger()), open_store(str(store), "test"))
