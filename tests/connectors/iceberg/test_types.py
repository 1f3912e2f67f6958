"""Types, names, partitions, metrics and existing tables."""

import os
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types
from pyiceberg.avro.file import AvroFile
from pyiceberg.conversions import from_bytes
from pyiceberg.schema import Schema

from rowtide.core.conversion import convert
from rowtide.core.errors import DataError, SetupError
from rowtide.core.events import Changes
from rowtide.core.tables import Contents
from tests.connectors.iceberg.harness import changes, inserts, table

T = table()
MOMENT = datetime(1969, 12, 31, 23, 59, 59, 999999)
NESTED = pa.struct([("tiny", pa.int8()), ("waits", pa.list_(pa.duration("us")))])
# The source's type and value, then Iceberg's.
TYPES = [
    (pa.bool_(), True, "boolean", True),
    (pa.int8(), -128, "int", -128),
    (pa.int16(), 32767, "int", 32767),
    (pa.uint32(), 2**32 - 1, "long", 2**32 - 1),
    (pa.uint64(), 2**64 - 1, "decimal(20, 0)", 2**64 - 1),
    (pa.float32(), 1.5, "float", 1.5),
    (pa.float64(), float("-inf"), "double", float("-inf")),
    (pa.decimal128(5, 2), Decimal("-0.01"), "decimal(5, 2)", Decimal("-0.01")),
    (pa.decimal128(15, 2), Decimal("1.50"), "decimal(15, 2)", Decimal("1.50")),
    (pa.decimal128(38, 0), Decimal(10**38 - 1), "decimal(38, 0)", Decimal(10**38 - 1)),
    (pa.decimal256(65, 30), Decimal("-1E-30"), "string", "-0." + "0" * 29 + "1"),
    (pa.decimal256(65, 0), Decimal(10**64), "string", "1" + "0" * 64),
    (pa.large_string(), "\ud7ff" * 20, "string", "\ud7ff" * 20),
    (pa.dictionary(pa.int8(), pa.string()), "订单", "string", "订单"),
    (pa.binary(2), b"\0\xff", "binary", b"\0\xff"),
    (pa.date32(), date(1, 1, 1), "date", date(1, 1, 1)),
    (pa.time32("s"), time(23, 59, 59), "time", time(23, 59, 59)),
    (pa.duration("us"), timedelta(hours=-838), "long", -838 * 3_600_000_000),
    (pa.timestamp("ns"), MOMENT, "timestamp", MOMENT),
    (pa.timestamp("us", "Asia/Tokyo"), MOMENT.replace(tzinfo=UTC), "timestamptz", MOMENT.replace(tzinfo=UTC)),
    (pa.null(), None, "string", None),
    (pa.list_(pa.int16()), [1, None], "list<int>", [1, None]),
    (pa.map_(pa.string(), pa.int8()), {"a": 1, "b": None}, "map<string, int>", {"a": 1, "b": None}),
    (pa.map_(pa.int8(), pa.list_(pa.duration("s"))), {1: [timedelta(0)]}, "map<int, list<long>>", {1: [0]}),
    (NESTED, {"tiny": None, "waits": []}, "struct<", {"tiny": None, "waits": []}),
]


def test_every_type_arrives_exactly(pipeline):
    source = table(id=pa.int32(), **{f"c{number}": case[0] for number, case in enumerate(TYPES)})
    values, nulls = [case[1] for case in TYPES], [None] * len(TYPES)
    job = pipeline().start(source)
    sliced = inserts(source, (0, *values), (1, *nulls), (2, *values)).rows.slice(1)
    job.epoch(Changes.inserts(source, sliced))
    assert job.rows() == [(1, *nulls), (2, *(case[3] for case in TYPES))]
    for column, case in zip(job.columns()[1:], TYPES, strict=True):
        assert column.partition(" ")[2].startswith(case[2])


def test_every_scalar_type_can_be_a_key(pipeline):
    scalars = {
        f"c{n}": case for n, case in enumerate(TYPES) if case[1] is not None and not case[0].num_fields
    }
    source = table(key=tuple(scalars), n=pa.int32(), **{name: case[0] for name, case in scalars.items()})
    key = [case[1] for case in scalars.values()]
    job = pipeline().start(source)
    job.epoch(inserts(source, (1, *key), (2, False, *key[1:])))
    job.start(source).epoch(changes(source, ("+U", 3, *key)))
    assert [row[0] for row in job.rows()] == [2, 3]


def test_nanoseconds_that_would_be_lost_name_their_row(pipeline):
    source = table(id=pa.int64(), at=pa.timestamp("ns"))
    with pytest.raises(DataError, match=r'shop\.t.* id = 3, column "at" does not fit the type timestamp'):
        pipeline().start(source).epoch(inserts(source, (1, 1000), (2, None), (3, 1001), (4, 0)))


@pytest.mark.parametrize(
    ("given", "fits", "misfit", "wanted"),
    [
        (pa.int64(), 2**31 - 1, 2**31, pa.int32()),
        (pa.int64(), 999, 1000, pa.decimal128(5, 2)),
        (pa.int64(), 2**53, 2**53 + 1, pa.float64()),
        (pa.int8(), 1, 2, pa.bool_()),
        (pa.float64(), 0.5, 0.1, pa.float32()),
        (pa.float64(), float("nan"), 1e300, pa.float32()),
        (pa.float64(), 2.0, 2.5, pa.int32()),
        (pa.float64(), 0.25, 0.125, pa.decimal128(5, 2)),
        (pa.decimal128(9, 3), Decimal("1.230"), Decimal("1.234"), pa.decimal128(9, 2)),
        (pa.decimal128(9, 2), Decimal("999.99"), Decimal("1000"), pa.decimal128(5, 2)),
        (pa.decimal128(20, 0), Decimal(2**63 - 1), Decimal(2**63), pa.int64()),
        (pa.timestamp("us"), datetime(2024, 1, 1), datetime(2024, 1, 1, 1), pa.date32()),
        (pa.duration("us"), timedelta(hours=23), timedelta(hours=24), pa.time64("us")),
        (pa.binary(), b"ok", b"\xff", pa.string()),
        (pa.binary(), bytes(16), bytes(15), pa.uuid()),
        (pa.list_(pa.int32()), [1], [None], pa.list_(pa.field("element", pa.int32(), nullable=False))),
    ],
)
def test_a_conversion_is_exact_or_refused(given, fits, misfit, wanted):
    converted = convert(pa.array([fits, None], given), wanted)
    assert (converted.type, converted.null_count) == (wanted, 1)
    with pytest.raises(pa.ArrowInvalid):
        convert(pa.array([fits, misfit], given), wanted)


def existing(**fields):
    return Schema(
        *(
            types.NestedField(n, name, kind, required=name == "must")
            for n, (name, kind) in enumerate(fields.items(), 1)
        )
    )


def test_an_existing_tables_names_order_and_types_win(pipeline):
    source = table(id=pa.int64(), flag=pa.int8(), token=pa.binary())
    job = pipeline()
    job.create(
        existing(
            extra=types.DateType(), Flag=types.BooleanType(), ID=types.IntegerType(), token=types.UUIDType()
        )
    )
    job.start(source).epoch(inserts(source, (1, 0, bytes(16)), (2, 1, None)))
    job.epoch(changes(source, ("-D", 2, 1, None)))
    assert job.rows() == [(None, False, 1, UUID(int=0))]
    with pytest.raises(DataError, match='id = 5, column "flag" does not fit the type boolean'):
        job.epoch(inserts(source, (5, 2, None)))


def test_a_mismatch_is_shown_column_against_column(pipeline):
    source = table(id=pa.int64(), v=pa.string(), n=pa.int32())
    job = pipeline({"case_sensitive": True})
    job.create(
        existing(id=types.LongType(), v=types.DateType(), N=types.IntegerType(), must=types.LongType())
    )
    with pytest.raises(SetupError) as refusal:
        job.start(source)
    assert refusal.value.message.splitlines()[2:] == [
        "  id int64  id long",
        "  v string  v date     <- cannot hold the source's values",
        "  n int32   -          <- missing",
        "  -         N int",
        "  -         must long  <- required, but has no source",
    ]
    assert [finding.code for finding in job.sink.advise(connect=True)] == ["schema-compatibility"]


def test_a_null_for_a_required_column_is_refused(pipeline):
    source = table(id=pa.int64(), must=pa.string())
    job = pipeline()
    job.create(existing(id=types.LongType(), must=types.StringType()))
    job.start(source).epoch(changes(source, ("-D", 1, None)))
    with pytest.raises(DataError, match='id = 1, column "must" is null, but required'):
        job.epoch(inserts(source, (1, None)))


def test_awkward_names_stay_inside_the_warehouse_and_readable(pipeline):
    names = ["a/b", "a_b", "..", "a.B%", "order", "订单", "x" * 250, "a b#?"]
    columns = dict.fromkeys(["k.e y%", "1st", ".", "数量", "$"], pa.int64())
    sources = [table(name, key=("k.e y%",), **columns) for name in names]
    job = pipeline(partition_keys=["1st", "数量", "bucket(2, k.e y%)"]).start(*sources)
    for version in (1, 2):
        job.epoch(*(inserts(source, (n, version, 3, 4, 5)) for n, source in enumerate(sources)))
    assert [job.rows(name) for name in names] == [[(n, 2, 3, 4, 5)] for n in range(len(names))]
    assert len({Path(path).relative_to(job.folder / "shop").parts[0] for path in job.files()}) == len(names)


DATES = [date(1969, 12, 31), date(2024, 2, 29)]
MOMENTS = [MOMENT, datetime(1969, 12, 31, 0, 0, 0, 1), datetime(1970, 1, 1), datetime(9999, 12, 31, 23)]
PARTITIONED = [
    (pa.bool_(), [False, True], ["identity"]),
    (pa.float64(), [-0.5, 2.0], ["identity"]),
    (pa.float32(), [-0.5, 2.0], ["identity"]),
    (pa.int16(), [-1, 34], ["identity", "bucket", "truncate"]),
    (pa.int64(), [-1, 2**62], ["identity", "bucket", "truncate"]),
    (
        pa.decimal128(9, 2),
        [Decimal("-0.01"), Decimal("14.20"), Decimal("0.00")],
        ["identity", "bucket", "truncate"],
    ),
    (pa.decimal128(38, 1), [Decimal("-12.8"), Decimal("9" * 37 + ".9")], ["identity", "bucket", "truncate"]),
    (pa.string(), ["", "a/b=c", "订单数量很多很多很多"], ["identity", "bucket", "truncate"]),
    (pa.binary(), [b"", b"\xff" * 9], ["identity", "bucket", "truncate"]),
    (pa.time64("us"), [time(0), time(22, 31, 8)], ["identity", "bucket"]),
    (pa.date32(), DATES, ["identity", "bucket", "years", "month", "days"]),
    (pa.timestamp("us"), MOMENTS, ["identity", "bucket", "year", "months", "day", "hours"]),
    (
        pa.timestamp("us", "UTC"),
        [m.replace(tzinfo=UTC) for m in MOMENTS],
        ["identity", "bucket", "day", "hour"],
    ),
]


@pytest.mark.parametrize(
    ("kind", "values", "functions"), PARTITIONED, ids=[str(case[0]) for case in PARTITIONED]
)
def test_rows_and_their_deletes_go_to_the_right_partition(pipeline, kind, values, functions):
    source = table(id=pa.int64(), **dict.fromkeys(functions, kind))
    keys = [f"{f}(7, {f})" if f in ("bucket", "truncate") else f"{f}({f})" for f in functions]
    job, values = pipeline(partition_keys=", ".join(keys)).start(source), [None, *values]

    def rows(values):
        return [(number, *[value] * len(functions)) for number, value in enumerate(values)]

    job.epoch(inserts(source, *rows(values)))
    moved = rows([*values[1:], None])
    job.start(source).epoch(changes(source, *(("+U", *row) for row in moved)))
    assert job.rows() == moved

    loaded = job.table()
    for task in loaded.scan().plan_files():
        written = pq.read_table(task.file.file_path.removeprefix("file://"))
        for position, field in enumerate(loaded.spec().fields):
            source_field, column = loaded.schema().find_field(field.source_id), written.column(position + 1)
            if pa.types.is_temporal(column.type):
                column = column.cast(pa.int32() if kind == pa.date32() else pa.int64())
            expected = set(map(field.transform.transform(source_field.field_type), column.to_pylist()))
            assert expected == {task.file.partition[position]}, field
        assert all(deletes.partition == task.file.partition for deletes in task.delete_files)


def test_a_delete_keeps_every_digit_of_its_partition(pipeline):
    source = table(id=pa.int64(), x=pa.float64())
    job = pipeline(partition_keys="x").start(source)
    job.epoch(inserts(source, (1, 0.1), (2, 0.1)))
    job.start(source).epoch(changes(source, ("-D", 1, 0.1)))
    manifests = job.table().current_snapshot().manifests(job.table().io)
    assert [manifest.partitions[0].lower_bound for manifest in manifests] == [np.float64(0.1).tobytes()] * 2
    assert job.rows() == [(2, 0.1)]


def test_bounds_hold_every_value(pipeline, java_iceberg):
    source = table(
        id=pa.int64(), text=pa.string(), price=pa.decimal128(9, 2), x=pa.float64(), long=pa.string()
    )
    job = pipeline(write_props={"write.parquet.row-group-limit": 1}).start(source)
    rows = [
        (1, "b" * 30, Decimal("-1.28"), float("nan"), "a"),
        (2, "c" * 30, Decimal("1.28"), 1.0, "z" * 9000),
    ]
    job.epoch(inserts(source, *rows, (3, None, None, None, None)))
    [task] = job.table().scan().plan_files()
    lower, upper = (
        {
            field_id: from_bytes(job.table().schema().find_type(field_id), end)
            for field_id, end in ends.items()
        }
        for ends in (task.file.lower_bounds, task.file.upper_bounds)
    )
    assert lower == {1: 1, 2: "b" * 16, 3: Decimal("-1.28")}
    assert upper == {1: 3, 2: "c" * 15 + "d", 3: Decimal("1.28")}
    assert (dict(task.file.nan_value_counts), task.file.null_value_counts[2]) == ({4: 1}, 1)
    assert [row["id"] for row in java_iceberg.read(job.table().metadata_location, {"long": "z" * 9000})] == [
        2
    ]


def test_write_and_create_properties(pipeline):
    source = table(contents=Contents.INSERTS, id=pa.int64())
    job = pipeline(
        write_props={"write": {"target-file-size-bytes": 20_000, "parquet.compression-codec": "gzip"}},
        auto_create_props={"owner": "sales", "write.metadata.metrics.column.id": "counts"},
    ).start(source)
    job.epoch(
        Changes.inserts(
            source, pa.record_batch({"id": np.random.default_rng(1).integers(2**62, size=10_000)})
        )
    )
    files = [task.file for task in job.table().scan().plan_files()]
    assert [file.record_count for file in files] == [2500] * 4
    assert not any(file.lower_bounds for file in files)
    assert {pq.read_metadata(path).row_group(0).column(0).compression for path in job.files()} == {"GZIP"}
    assert job.table().properties["owner"] == "sales"


def test_files_follow_the_format_and_are_synced_before_the_catalog_names_them(pipeline, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    job = pipeline().start(T)
    for version in "ab":
        job.epoch(inserts(T, (1, version)))
    assert {path.stat().st_ino for path in job.folder.rglob("*") if path.name != "catalog.db"} <= synced
    assert {pq.read_metadata(path).row_group(0).column(0).compression for path in job.files()} == {"ZSTD"}
    loaded = job.table()
    for manifest in loaded.current_snapshot().manifests(loaded.io):
        with AvroFile(loaded.io.new_input(manifest.manifest_path)) as avro:
            assert avro.schema.find_type("data_file.equality_ids").element_type == types.IntegerType()
