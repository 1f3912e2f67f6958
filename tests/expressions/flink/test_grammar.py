import pytest
from sqlglot import exp

from rowtide.core.errors import JobError, Location
from rowtide.expressions.dialects.flink import (
    FLINK,
    FlinkBinder,
    Interval,
    Name,
    TableArgument,
    interval_of,
    locate,
    names_of,
    parse_expression,
    parse_query,
)
from rowtide.expressions.expr import literal
from tests.expressions.flink.rows import TABLE, printed

START = Location("job.sql", 10, 5)


def source(text):
    return parse_query(f"SELECT * FROM {text}").args["from_"].this


@pytest.mark.parametrize("form", ["TABLE({}) AS w", "{} w", "LATERAL TABLE({}) w"])
def test_a_window_function_keeps_its_table_keys_and_named_arguments(form):
    found = source(
        form.format("session(TABLE ev PARTITION BY (a, b), DESCRIPTOR(ts), GAP => INTERVAL '5' SECOND)")
    )
    table, descriptor, gap = found.this.expressions
    assert (found.alias, found.this.name) == ("w", "SESSION")
    assert isinstance(table, TableArgument)
    assert (table.this.name, [key.name for key in table.args["partition_by"]]) == ("ev", ["a", "b"])
    assert descriptor.expressions[0].name == "ts"
    assert (gap.this.name, interval_of(gap.expression)) == ("GAP", Interval(0, 5000))


def test_a_table_has_its_hints_its_version_and_its_alias():
    found = source("c.d.`a``b` /*+ OPTIONS('k' = 'v') */ FOR SYSTEM_TIME AS OF o.ts AS r (x, y)")
    assert [part.name for part in found.parts] == ["c", "d", "a`b"]
    assert [hint.sql() for hint in found.args["hints"]] == ["OPTIONS('k' = 'v')"]
    assert found.args["version"].expression.sql() == "o.ts"
    assert (found.alias, found.alias_column_names) == ("r", ["x", "y"])


def test_unnest_knows_ordinality():
    found = source("UNNEST(xs) WITH ORDINALITY AS u (x, n)")
    assert (found.args["offset"], found.alias_column_names) == (True, ["x", "n"])


@pytest.mark.parametrize(
    "text",
    [
        "WITH x AS (SELECT 1 AS a) SELECT DISTINCT x.* FROM x LEFT JOIN y ON x.a = y.a, z WHERE b",
        "SELECT COUNT(*) FILTER(WHERE a > 1), COUNT(DISTINCT a) FROM t GROUP BY a, ROLLUP (b, c) HAVING d",
        "SELECT a FROM t GROUP BY GROUPING SETS ((a, b), (a), ()), CUBE (c)",
        "SELECT SUM(v) OVER w FROM t WINDOW w AS (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)",
        "SELECT LAG(v) OVER (PARTITION BY k ORDER BY ts DESC) AS before FROM t",
        "(SELECT 1) UNION ALL SELECT * FROM ((SELECT 2) UNION ALL (SELECT 3)) AS x",
        "SELECT /*+ STATE_TTL('a' = '1d') */ a FROM t WHERE a IN (SELECT b FROM u) ORDER BY a LIMIT 3",
        "VALUES (1, 'a'), (2, 'b')",
    ],
)
def test_nothing_of_a_query_is_lost(text):
    assert parse_query(text).sql() == text


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("SELECT a b c FROM t", (10, 16), 'near "c"'),
        ("SELECT a,\n  b != 1 FROM t", (11, 5), "Write <>"),
        ('SELECT "a" FROM t', (10, 12), "double quotes"),
        ("SELECT\nvalue FROM t", (11, 1), "reserved"),
        ("SELECT a FROM t\n  MATCH_RECOGNIZE (x)", (11, 3), "MATCH_RECOGNIZE"),
        ("SELECT a FROM t /*+ OPTIONS('a' 1) */", (10, 37), "malformed"),
        ("SELECT ts + INTERVAL , SECOND", (10, 26), "needs an amount"),
        ("SELECT f(a,, b)", (10, 16), "malformed"),
        ("SELECT 'a", (10, 5), "never closed"),
        ("", (10, 5), "0 statements"),
    ],
)
def test_malformed_text_is_refused_at_its_place_in_the_script(text, place, words):
    with pytest.raises(JobError, match=words) as raised:
        parse_query(text, START)
    assert raised.value.location == Location("job.sql", *place)


def test_a_text_that_stops_anywhere_is_parsed_or_refused():
    text = (
        "WITH x AS (VALUES ROW(1)) SELECT CAST(a[1].b AS INT), EXTRACT(DAY FROM t), TRIM(BOTH 'a' FROM s), "
        "CASE a WHEN 1 THEN JSON_VALUE(s, '$' RETURNING INT DEFAULT 1 ON EMPTY) END IS NOT NULL, "
        "JSON_OBJECT(KEY 'a' VALUE 1), SUM(v) OVER (ORDER BY t RANGE INTERVAL '1' DAY(2) PRECEDING) "
        "FROM TABLE(HOP(DATA => TABLE t PARTITION BY k)) JOIN u /*+ A(b) */ ON TRUE GROUP BY ROLLUP (a)"
    )
    for end in range(len(text)):
        try:
            assert parse_query(text[:end])
        except JobError as error:
            assert error.location.line == 1


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("i +\n  UPPER(i)", (11, 3), "UPPER needs a string"),
        ("1 + t.pricey", (10, 9), 'Did you mean "t.price"'),
        ("1 + I", (10, 9), 'no column "I"'),
        ("yes AND s = 1", (10, 13), "STRING and INT cannot be compared"),
        ("1 + CAST(i AS STRANG)", (10, 9), 'Did you mean "STRING"'),
        ("ts + INTERVAL '100' SECOND", (10, 10), r"SECOND\(3\)"),
        ("owner.nam", (10, 5), 'no field "nam"'),
        ("1 + UPER(s)", (10, 9), 'Did you mean "UPPER"'),
        ("i IN (SELECT 1)", (10, 5), "subquery is not supported"),
        ("ABS(i) OVER ()", (10, 5), "OVER is not supported"),
    ],
)
def test_a_fault_in_binding_is_refused_at_its_place_in_the_script(text, place, words):
    with pytest.raises(JobError, match=words) as raised:
        FlinkBinder(FLINK, names_of(TABLE, "t")).bind(parse_expression(text, START))
    assert raised.value.location == Location("job.sql", *place)


def test_a_copy_of_a_node_keeps_its_place():
    assert locate(parse_expression("a +\n b", START).expression.copy()) == Location("job.sql", 11, 2)


def test_names_are_found_by_any_tail_of_their_qualifiers():
    binder = FlinkBinder(FLINK, [Name(("db", "o"), "id", literal(1)), Name(("p",), "id", literal(2))])
    assert [binder.bind(parse_expression(each)).value for each in ("db.o.id", "o.id", "p.id")] == [1, 1, 2]
    assert binder.resolve(parse_expression("(p.id)")).qualifiers == ("p",)
    with pytest.raises(JobError, match='more than one column "id"'):
        binder.bind(parse_expression("id"))


def test_known_nodes_are_not_bound_again():
    def known(node):
        return literal(20) if isinstance(node, exp.Anonymous) and node.name == "SUM" else None

    assert printed(FlinkBinder(FLINK, [], known).bind(parse_expression("sum(v) / 3"))) == ["6", "6"]


@pytest.mark.parametrize(
    ("text", "months", "milliseconds"),
    [
        ("INTERVAL '0.001' SECOND", 0, 1),
        ("-INTERVAL '2' MINUTES", 0, -120_000),
        ("INTERVAL '100' SECOND(3)", 0, 100_000),
        ("INTERVAL '1 02:03:04.5' DAY TO SECOND", 0, 93_784_500),
        ("INTERVAL '-1-2' YEAR TO MONTH", -14, 0),
    ],
)
def test_intervals(text, months, milliseconds):
    assert interval_of(parse_expression(text)) == Interval(months, milliseconds)
