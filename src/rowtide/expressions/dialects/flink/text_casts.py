"""Values to text and back, as CAST has them. Text that is no such value gives null."""

import pyarrow as pa

from rowtide.expressions.dialect import Dialect
from rowtide.expressions.dialects.flink.printing import print_form
from rowtide.expressions.dialects.flink.types import type_of, typed
from rowtide.expressions.expr import Expr, call, kernel, slots
from rowtide.expressions.library import nested, text_casts
from rowtide.expressions.library.dates import wall_clock
from rowtide.expressions.types import BOOLEAN, BYTES, DATE, DAY_TIME, STRING, YEAR_MONTH, sql_type

MONTHS = "(year({0}) * 12 + month({0}))"
"""The template of the length of an interval of years and months."""
_REAL = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
FLOAT_FORM = rf"\s*({_REAL}[dDfF]?|[+-]?(NaN|Infinity))\s*"
_LOOSE_DATE = r"^ *0*(\d{1,4})(?:-(\d+)(?:-(\d+))?)?(?: .*)?$"
_CLOCK = r"(([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d(\.\d{0,9})?|24:00:00)"


def to_text(dialect: Dialect, value: Expr) -> Expr:
    kind = value.type
    if kind == BOOLEAN:
        return call(STRING, "CASE {0} WHEN true THEN 'TRUE' WHEN false THEN 'FALSE' END", value)
    if kind == BYTES:
        return kernel(STRING, _decoded, value)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        precision = type_of(value).precision
        form = "%Y-%m-%d " * pa.types.is_timestamp(kind) + "%H:%M:%S"
        fraction = {0: "", 3: ".%g", 6: ".%f"}.get(precision, ".%n")
        text = call(STRING, f"strftime({{0}}, '{form}{fraction}')", wall_clock(dialect, value))
        text = call(STRING, f"left({{0}}, {precision - 9})", text) if precision % 3 else text
        is_trimmed = pa.types.is_time(kind) and precision > 1
        return call(STRING, r"regexp_replace({0}, '(\.\d+?)0+$', '\1')", text) if is_trimmed else text
    if kind in (DAY_TIME, YEAR_MONTH):
        return _interval_text(value)
    if pa.types.is_nested(kind):
        return _nested_text(dialect, value)
    if pa.types.is_decimal(kind) and kind.precision == kind.scale:  # DuckDB leaves the first zero out
        return call(STRING, r"regexp_replace(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')", value)
    if pa.types.is_floating(kind):
        is_plain = "abs({0}) BETWEEN 1e-3 AND 9999999" if kind == pa.float64() else "false"
        template = f"CASE WHEN {is_plain} THEN CAST({{0}} AS VARCHAR) WHEN {{0}} IS NOT NULL THEN {{1}} END"
        return call(STRING, template, value, kernel(STRING, print_form, value))
    return text_casts.to_text(value)


def _decoded(values: pa.Array) -> pa.Array:
    try:
        return values.cast(STRING)
    except pa.ArrowInvalid:
        texts = [None if each is None else each.decode(errors="replace") for each in values.to_pylist()]
        return pa.array(texts, STRING)


def _interval_text(value: Expr) -> Expr:
    if value.type == YEAR_MONTH:
        amount, form, parts = MONTHS, "%d-%02d", ["// 12", "% 12"]
    else:
        amount, form = "{0}", "%d %02d:%02d:%02d.%03d"
        parts = ["// 86400000", "// 3600000 % 24", "// 60000 % 60", "// 1000 % 60", "% 1000"]
    numbers = ", ".join(f"abs({amount}) {each}" for each in parts)
    return call(STRING, f"if({amount} < 0, '-', '+') || printf('{form}', {numbers})", value)


def _nested_text(dialect: Dialect, value: Expr) -> Expr:
    parts = type_of(value).parts

    def shown(part: Expr, index: int) -> Expr:
        text = part if part.is_null else to_text(dialect, typed(part, parts[index]))
        return call(STRING, "coalesce(CAST({0} AS VARCHAR), 'NULL')", text)

    def pair(entry: Expr) -> Expr:
        return call(STRING, "{0} || '=' || {1}", *(shown(nested.field_at(entry, n), n) for n in (0, 1)))

    if pa.types.is_struct(value.type):
        fields = [shown(nested.field_at(value, index), index) for index in range(len(parts))]
        joined = f"'(' || concat_ws(', ', {slots(len(fields), start=1)}) || ')'"
        return call(STRING, f"CASE WHEN {{0}} IS NOT NULL THEN {joined} END", value, *fields)
    if pa.types.is_map(value.type):
        brackets, texts = "{}", nested.transformed(nested.entries(value), pair)
    else:
        brackets, texts = "[]", nested.transformed(value, lambda item: shown(item, 0))
    return call(STRING, "{1} || array_to_string({0}, ', ') || {2}", texts, *brackets)


def from_text(text: Expr, target: pa.DataType) -> Expr | None:
    """None if text is never such a value."""
    name = sql_type(target)

    def if_like(form: str, *sources: str) -> Expr:
        """The first of `sources` that DuckDB can cast. By itself it would take 1_000 and 0x10."""
        attempts = ", ".join(f"TRY_CAST({each} AS {name})" for each in sources or ["{0}"])
        return call(
            target, f"CASE WHEN regexp_full_match({{0}}, {{1}}) THEN coalesce({attempts}) END", text, form
        )

    if target == BOOLEAN:
        true, false = "'t', 'true', 'y', 'yes', '1'", "'f', 'false', 'n', 'no', '0'"
        template = (
            f"CASE WHEN lower({{0}}) IN ({true}) THEN true WHEN lower({{0}}) IN ({false}) THEN false END"
        )
        return call(target, template, text)
    if pa.types.is_integer(target):
        whole = (
            r"CASE WHEN contains({0}, '.') THEN regexp_replace({0}, '([+-]?)(\d*)\..*', '\10\2') ELSE {0} END"
        )
        return if_like(r" *[+-]?(\d+\.?\d*|\.\d*) *", whole)
    if pa.types.is_floating(target):
        return if_like(FLOAT_FORM, "{0}", r"regexp_replace({0}, '[dDfF]\s*$', '')")
    if pa.types.is_decimal(target):
        return if_like(rf"\s*{_REAL}\s*")
    if target == DATE:
        return _date(text)
    if pa.types.is_time(target):
        padded = "{0} || repeat(':00', 3 - len(string_split({0}, ':')))"
        return if_like(r"([01]?\d|2[0-3])(:[0-5]?\d(:[0-5]?\d(\.\d+)?)?)?", padded)
    if pa.types.is_timestamp(target):
        # A day that its month lacks becomes the month's last.
        last_day = r"last_day(TRY_CAST(regexp_extract({0}, '^(\d+-\d+-)(29|30|31)\b', 1) || '1' AS DATE))"
        clamped = f"CAST({last_day} AS VARCHAR) || regexp_extract({{0}}, ' .*')"
        return if_like(rf"\d{{4}}-\d\d?-\d\d?( {_CLOCK})?", "{0}", clamped)
    return None


def _date(text: Expr) -> Expr:
    """A month or a day that is left out is the first, and what follows a space does not count."""
    year, month, day = (f"nullif(regexp_extract({{0}}, {{2}}, {group}), '')" for group in (1, 2, 3))
    padded = f"lpad({year}, 4, '0') || '-' || coalesce({month}, '1') || '-' || coalesce({day}, '1')"
    template = f"TRY_CAST(CASE WHEN regexp_full_match({{0}}, {{1}}) THEN {{0}} ELSE {padded} END AS DATE)"
    return call(DATE, template, text, r"\d{4}-\d\d-\d\d", _LOOSE_DATE)
