import pyarrow as pa
import pytest

from rowtide.core.errors import JobError
from rowtide.expressions.dialects.flink import FLINK, assign, common_type, parse_type, print_form, print_rows
from tests.expressions.flink.rows import ROWS, bind, printed


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("integer not null", "INT NOT NULL"),
        ("DOUBLE PRECISION", "DOUBLE"),
        ("NUMERIC", "DECIMAL(10, 0)"),
        ("CHAR", "CHAR(1)"),
        ("VARCHAR", "STRING"),
        ("VARBINARY(4)", "VARBINARY(4)"),
        ("TIME", "TIME(0)"),
        ("TIMESTAMP WITHOUT TIME ZONE", "TIMESTAMP(6)"),
        ("TIMESTAMP(3) WITH LOCAL TIME ZONE", "TIMESTAMP_LTZ(3)"),
        ("INT ARRAY", "ARRAY<INT>"),
        ("MULTISET<STRING>", "MAP<STRING, INT>"),
        ("ROW(`a b` ARRAY<TIMESTAMP(0)> 'why', c INT)", "ROW<`a b` ARRAY<TIMESTAMP(0)>, `c` INT>"),
    ],
)
def test_the_name_of_a_type(written, name):
    assert str(parse_type(written)) == name


@pytest.mark.parametrize(
    "written",
    [
        "",
        "DECIMAL(39)",
        "DECIMAL(2, 3)",
        "TIMESTAMP(10)",
        "CHAR(0)",
        "ARRAY<INT",
        "ROW<a INT, a INT>",
        "INT 1",
    ],
)
def test_what_is_no_type_is_refused(written):
    with pytest.raises(JobError, match="is not a type"):
        parse_type(written)


def test_a_common_type_is_nullable_if_any_is():
    assert str(common_type([parse_type("INT NOT NULL"), parse_type("DECIMAL(3, 1)")])) == "DECIMAL(11, 1)"
    assert str(common_type([parse_type("INT NOT NULL"), parse_type("BIGINT NOT NULL")])) == "BIGINT NOT NULL"


@pytest.mark.parametrize(
    ("sql", "target", "shown"),
    [
        ("i", "BIGINT", "7"),
        ("price", "DECIMAL(4, 1)", "10.3"),
        ("price", "DECIMAL(2, 1)", "null"),
        ("price", "DOUBLE", "10.25"),
        ("ts", "TIMESTAMP(0)", "2024-01-31T23:59:58"),
        ("ts", "DATE", "2024-01-31"),
        ("ROW(i, s)", "ROW<x BIGINT, y STRING>", "+I[7, red maple-tree]"),
        ("NULL", "ARRAY<INT>", "null"),
    ],
)
def test_insert_casts_by_itself(sql, target, shown):
    assert printed(assign(FLINK, bind(sql), parse_type(target), "c"))[0] == shown


@pytest.mark.parametrize(
    ("sql", "target"),
    [
        ("big", "INT"),
        ("i", "STRING"),
        ("s", "INT"),
        ("d", "FLOAT"),
        ("price", "INT"),
        ("dt", "TIMESTAMP(3)"),
        ("xs", "ARRAY<STRING>"),
    ],
)
def test_insert_does_not_narrow(sql, target):
    with pytest.raises(JobError, match='The column "c" is'):
        assign(FLINK, bind(sql), parse_type(target), "c")


def test_floats_print_as_in_java():
    shown = ["42.0", "-0.0", "0.001", "9.99E-4", "9999999.5", "1.0E7", "-Infinity", "NaN"]
    assert print_form(pa.array([*map(float, shown), None])).to_pylist() == [*shown, "null"]


def test_a_part_of_a_batch_prints_as_it_does_in_the_whole():
    rows = pa.concat_batches([ROWS, ROWS])
    assert print_rows(rows[1:3]).to_pylist() == print_rows(rows).to_pylist()[1:3]
    assert print_rows(rows[:0]).to_pylist() == []
