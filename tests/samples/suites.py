"""Tests to mix into a connector's suite, which have it resume from its sample against its real server."""

import base64
import json
import re
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from rowtide.core.errors import StateError
from rowtide.core.events import Changes
from rowtide.core.markers import Marker
from rowtide.core.sink import Receipt
from rowtide.core.source import ReaderState, SourceContext
from rowtide.testing.replica import assert_same_rows
from rowtide.testing.sinks import _ITEMS, _inserts
from tests.samples import FOLDER, IS_RECORDING, from_the_future

_CONTEXT = SourceContext("suite", 1, until_caught_up=True)


class _Sampled:
    sample: str
    """Its file's name."""

    @pytest.fixture
    def varying(self):
        """Names that differ from test to test, by what stands for each in the sample."""
        return {}

    def _save(self, kind, varying, stored):
        text = json.dumps(stored, indent=1)
        for mark, name in varying.items():
            text = re.sub(rf"(?<!\w){re.escape(name)}(?=[\\\".])", mark, text)
        (FOLDER / kind).mkdir(exist_ok=True)
        (FOLDER / kind / f"{self.sample}.json").write_text(f"{text}\n")

    def _load(self, kind, varying):
        text = (FOLDER / kind / f"{self.sample}.json").read_text()
        for mark, name in varying.items():
            text = text.replace(mark, name)
        return json.loads(text)


class SinkSample(_Sampled):
    """An epoch that was stored and not committed."""

    def test_it_commits_its_sample(self, _job, varying, read):
        if IS_RECORDING:
            marks = {name: mark for mark, name in varying.items()}
            job = _job().start(_ITEMS)
            job.store(_inserts(1, 2))
            (receipt,) = job.receipts
            spool = {name: _packed(_renamed(job._spool.read(name), marks)) for name in receipt.spooled}
            stored = {"marker": job.marker.dumps(), "steps": receipt.steps, "spool": spool}
            self._save("receipts", varying, stored)
        stored, job = self._load("receipts", varying), _job()
        job.marker = Marker.loads(stored["marker"], "the sample")
        for name, text in stored["spool"].items():
            job._spool.files[name] = _renamed(_unpacked(text), varying)
        receipt = Receipt(stored["steps"], tuple(stored["spool"]))

        job.receipts = [replace(receipt, steps=from_the_future(receipt.steps))]
        with pytest.raises(StateError, match="newer"):
            _job(job).start(_ITEMS)
        job.receipts = [receipt]
        _job(job).start(_ITEMS).epoch(_inserts(3))
        assert_same_rows(read(), _inserts(1, 2, 3).rows.to_pylist(), "Resumed from the sample")


class SourceSample(_Sampled):
    """The splits of a run, one of which has given its first rows."""

    def test_it_resumes_from_its_sample(self, options, varying, expected):
        if IS_RECORDING:
            self._save("positions", varying, self._first_rows(options))
        stored = self._load("positions", varying)
        (split, *others), rows = stored["splits"], stored["rows"]
        with pytest.raises(StateError, match="newer"):
            list(self._read(options, split, ReaderState(from_the_future(stored["position"])), _CONTEXT))
        for name, state in [(split, ReaderState(stored["position"])), *((other, None) for other in others)]:
            for step in self._read(options, name, state, _CONTEXT):
                rows += _rows_of(step.events)
        wanted = [row for table in expected.values() for row in table]
        assert_same_rows(rows, wanted, "Resumed from the sample")

    def splits(self, options):
        return list(self._new_plugin(options).splits(_CONTEXT))

    def _first_rows(self, options):
        splits, rows = self.splits(options), []
        with closing(self._new_plugin(options).open(splits[0], None, _CONTEXT)) as reader:
            while not rows and not reader.finished:
                rows = _rows_of(reader.read())
            return {"splits": splits, "position": reader.state().position, "rows": rows}


def _rows_of(events):
    return [row for event in events if isinstance(event, Changes) for row in event.rows.to_pylist()]


def _renamed(table, names):
    for at, field in enumerate(table.schema):
        for old, new in names.items() if field.type == pa.string() else ():
            table = table.set_column(at, field, pc.replace_substring(table[at], old, new))
    return table


def _packed(table):
    output = pa.BufferOutputStream()
    with pa.ipc.new_stream(output, table.schema) as stream:
        stream.write_table(table)
    return base64.b64encode(output.getvalue()).decode()


def _unpacked(text):
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()
