"""The JSON scanner, against Python's own parser."""

import json

import pyarrow as pa
import pytest

from rowtide.formats.json_batches import parse, tiers, to_column
from rowtide.formats.type_names import parse_type
from tests.fuzz import fuzz, mutate_bytes, mutate_text

DOCUMENTS = [
    '{"id": -12, "s": "a\\n\\u00e9\\ud83c\\udf0a 中", "x": 1.5e-3, "ok": true, "no": null}',
    '{"xs":[1,22,333],"m":{"a":"b","\\"":""},"row":{"at":"2024-02-29 01:02:03.5","d":12.25}}',
    ' [[], {}, [{"id": 9223372036854775807}], false] ',
]
TYPE = parse_type(
    '{id = bigint, s = string, x = double, ok = boolean, xs = "array<int>", m = "map<string, string>", '
    'row = {at = timestamp, d = "decimal(6, 2)"}}'
)


class NotJsonError(Exception):
    pass


def is_json(data):
    try:
        json.loads(data.decode(), strict=False, parse_int=str)
    except ValueError:
        return False
    return True


def scan(data):
    """Between two sound neighbours, which a read past either end would disturb."""
    values, problems = parse(pa.array([b'{"id":1}', data, b'{"id":2}']), ["id", "s"])
    column, _ = to_column(values, TYPE)
    column.validate(full=True)
    assert column.field("id").take([0, 2]).to_pylist() == [1, 2]
    assert list(problems) == ([] if is_json(data) or not data.strip(b" \t\r\n") else [1])
    if problems:
        raise NotJsonError(problems[1])


def mutate(data, other, chance):
    if chance.random() < 0.5:
        return mutate_bytes(data, other, chance)
    return mutate_text(data.decode(errors="replace"), other.decode(), chance).encode()


@pytest.mark.parametrize("tier", ["plain", "compiled"])
def test_the_scanner(tier, monkeypatch):
    monkeypatch.setattr(tiers, "_plain_bytes_left", 2**62 if tier == "plain" else -1)
    fuzz(scan, [each.encode() for each in DOCUMENTS], mutate, 150, (NotJsonError,))
