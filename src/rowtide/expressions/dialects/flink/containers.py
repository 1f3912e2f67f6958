"""Rows, arrays and maps: making them, reaching into them, and functions on them."""

from functools import partial

import pyarrow as pa

from rowtide.expressions.dialect import Dialect, Function, refusal
from rowtide.expressions.dialects.flink.casts import cast
from rowtide.expressions.dialects.flink.choices import unified
from rowtide.expressions.dialects.flink.types import array_type, map_type, row_type, type_of, typed
from rowtide.expressions.expr import Expr, call, fail, literal, slots
from rowtide.expressions.library import nested
from rowtide.expressions.types import BIGINT, BOOLEAN, INT, STRING

_DISTINCT = "list_filter({0}, lambda item, place: list_position({0}, item) = place)"
_TRUE, _NULL = literal(True), literal(None, STRING)


def member(dialect: Dialect, row: Expr, name: str) -> Expr:
    found = nested.member(dialect, row, name)
    index = row.type.get_field_index(name) if pa.types.is_struct(row.type) else 1
    return typed(found, type_of(row).parts[index])


def element(dialect: Dialect, value: Expr, key: Expr) -> Expr:
    if pa.types.is_struct(value.type) and key.is_literal and key.type == STRING:
        return member(dialect, value, key.value)
    if pa.types.is_list(value.type) and isinstance(key.value, int) and key.value < 1:
        raise refusal(f"An array has no item {key.value}.", "Count from 1.")
    return typed(nested.element(dialect, value, key), type_of(value).parts[-1])


def _row(*fields: Expr) -> Expr:
    made = row_type([f"EXPR${index}" for index in range(len(fields))], list(map(type_of, fields)))
    return call(made.arrow, f"row({slots(len(fields))})", *fields)


def _array(dialect: Dialect, *items: Expr) -> Expr:
    alike = unified(dialect, items)
    return call(array_type(type_of(alike[0])).arrow, f"[{slots(len(alike))}]", *alike)


def last_wins(keys: Expr, values: Expr) -> Expr:
    """The map of two arrays, in which a key may come again."""
    distinct = call(keys.type, _DISTINCT, keys)
    last = "list_transform({0}, lambda name: {2}[-list_position(list_reverse({1}), name)])"
    made = map_type(type_of(keys).parts[0], type_of(values).parts[0])
    return typed(nested.map_of(distinct, call(values.type, last, distinct, keys, values)), made)


def _map(dialect: Dialect, *parts: Expr) -> Expr:
    if len(parts) % 2:
        raise refusal("MAP needs a value for each key.", "Write MAP[key, value, key, value].")
    keys, values = _array(dialect, *parts[::2]), _array(dialect, *parts[1::2])
    if len({each.value for each in parts[::2] if each.is_literal}) * 2 < len(parts):
        return last_wins(keys, values)
    return typed(nested.map_of(keys, values), map_type(type_of(keys).parts[0], type_of(values).parts[0]))


def _from_arrays(keys: Expr, values: Expr) -> Expr:
    made = last_wins(keys, values)
    refused = fail(made.type, "MAP_FROM_ARRAYS needs as many values as keys")
    template = "CASE WHEN len({0}) = len({1}) THEN {2} WHEN len({0}) <> len({1}) THEN {3} END"
    return call(made.type, template, keys, values, made, refused)


def _map_union(dialect: Dialect, *maps: Expr) -> Expr:
    alike = unified(dialect, maps)
    backward = ", ".join(f"{{{index}}}" for index in reversed(range(len(alike))))  # for Flink's order of keys
    return _if_all_present(f"map_concat({backward}, {slots(len(alike))})", alike)


def _if_all_present(template: str, values: list[Expr]) -> Expr:
    all_present = " AND ".join(f"{{{index}}} IS NOT NULL" for index in range(len(values)))
    return call(values[0].type, f"CASE WHEN {all_present} THEN {template} END", *values)


def _cardinality(value: Expr) -> Expr:
    if not pa.types.is_list(value.type) and not pa.types.is_map(value.type):
        raise refusal(f"CARDINALITY needs an array or a map, not {type_of(value)}.", "Correct the call.")
    return call(INT, "len({0})" if pa.types.is_list(value.type) else "cardinality({0})", value)


def _only(items: Expr) -> Expr:
    item = type_of(items).parts[0]
    refused = fail(item.arrow, "ELEMENT needs an array of at most one item")
    return typed(call(item.arrow, "CASE WHEN len({0}) > 1 THEN {1} ELSE {0}[1] END", items, refused), item)


def _with_item(result: pa.DataType | None, template: str, dialect: Dialect, items: Expr, item: Expr) -> Expr:
    """The result is by default an array."""
    items = unified(dialect, [items, _array(dialect, item)])[0]
    item = cast(dialect, item, type_of(items).parts[0])
    return call(result or items.type, f"CASE WHEN {{0}} IS NOT NULL THEN {template} END", items, item)


def _of_arrays(template: str, dialect: Dialect, *arrays: Expr) -> Expr:
    return _if_all_present(template.replace("...", slots(len(arrays))), unified(dialect, arrays))


def _same_type(template: str, items: Expr, *others: Expr) -> Expr:
    return call(items.type, template, items, *others)


def _extreme(function: str, items: Expr) -> Expr:
    return typed(nested.extreme(function, items), type_of(items).parts[0])


def _slice(items: Expr, start: Expr, end: Expr | None = None) -> Expr:
    def place(index: Expr) -> Expr:
        counted = call(BIGINT, "if({1} < 0, len({0}) + {1} + 1, {1})", items, index)
        return call(BIGINT, "if({0} = 0, 1, {0})", counted)

    last = place(end) if end else call(BIGINT, "len({0})", items)
    template = "CASE WHEN {1} + {2} IS NOT NULL THEN list_slice({0}, greatest({1}, 1), greatest({2}, 0)) END"
    return call(items.type, template, items, place(start), last)


def _sort(items: Expr, ascending: Expr = _TRUE, nulls_first: Expr | None = None) -> Expr:
    branches = " ".join(
        f"WHEN {{1}} = {is_up} AND {{2}} = {is_first} THEN list_sort({{0}}, '{order}', 'NULLS {nulls}')"
        for is_up, order in ((True, "ASC"), (False, "DESC"))
        for is_first, nulls in ((True, "FIRST"), (False, "LAST"))
    )
    return call(items.type, f"CASE {branches} END", items, ascending, nulls_first or ascending)


def _join(items: Expr, separator: Expr, for_null: Expr | None = None) -> Expr:
    if items.type.value_type != STRING:
        raise refusal(f"ARRAY_JOIN needs an array of strings, not {type_of(items)}.", "CAST it.")
    texts = (
        "list_filter(list_transform({0}, lambda item: coalesce(item, {2})), lambda item: item IS NOT NULL)"
    )
    joined = f"coalesce(list_reduce(nullif({texts}, []), lambda head, item: head || {{1}} || item), '')"
    present = "{0} IS NOT NULL AND {1} IS NOT NULL" + (" AND {2} IS NOT NULL" if for_null else "")
    return call(STRING, f"CASE WHEN {present} THEN {joined} END", items, separator, for_null or _NULL)


def _item_function(name: str, doc: str, template: str, result: pa.DataType | None = None) -> Function:
    return Function(name, "items: array, item: any", doc, partial(_with_item, result, template), True)


def _pair_function(name: str, doc: str, template: str) -> Function:
    return Function(name, "items: array, others: array", doc, partial(_of_arrays, template), True)


def _sifted(test: str) -> str:
    """The first of each value of one array whose place in another meets `test`."""
    is_first = "list_position({0}, item) = place"
    return f"list_filter({{0}}, lambda item, place: {is_first} AND list_position({{1}}, item) {test})"


FUNCTIONS = [
    Function("ARRAY", "item: any, more...: any", "Written `ARRAY[1, 2]`.", _array, True),
    _item_function("ARRAY_APPEND", "With one more item at the end.", "list_append({0}, {1})"),
    Function(
        "ARRAY_CONCAT",
        "items: array, more...: array",
        "One after the other.",
        partial(_of_arrays, "list_concat(...)"),
        True,
    ),
    _item_function(
        "ARRAY_CONTAINS",
        "Whether it is there. Null finds null.",
        "list_position({0}, {1}) IS NOT NULL",
        BOOLEAN,
    ),
    Function("ARRAY_DISTINCT", "items: array", "The first of each value.", partial(_same_type, _DISTINCT)),
    _pair_function("ARRAY_EXCEPT", "The values that are not among `others`, once each.", _sifted("IS NULL")),
    _pair_function(
        "ARRAY_INTERSECT", "The values that are among `others`, once each.", _sifted("IS NOT NULL")
    ),
    Function(
        "ARRAY_JOIN",
        "items: array, separator: string, for_null?: string",
        "Joins strings. Nulls are skipped, or written as `for_null`.",
        _join,
    ),
    Function("ARRAY_MAX", "items: array", "The largest item.", partial(_extreme, "max")),
    Function("ARRAY_MIN", "items: array", "The smallest item.", partial(_extreme, "min")),
    _item_function(
        "ARRAY_POSITION",
        "Where it first is, counted from 1, or 0.",
        "CASE WHEN {1} IS NOT NULL THEN coalesce(list_position({0}, {1}), 0) END",
        INT,
    ),
    _item_function("ARRAY_PREPEND", "With one more item at the start.", "list_prepend({1}, {0})"),
    _item_function(
        "ARRAY_REMOVE", "Without that value.", "list_filter({0}, lambda item: item IS DISTINCT FROM {1})"
    ),
    Function("ARRAY_REVERSE", "items: array", "Last first.", partial(_same_type, "list_reverse({0})")),
    Function(
        "ARRAY_SLICE",
        "items: array, start: integer, end?: integer",
        "With both ends. Negative places count from the last.",
        _slice,
    ),
    Function(
        "ARRAY_SORT",
        "items: array, ascending?: boolean, nulls_first?: boolean",
        "By default ascending, with null as the least.",
        _sort,
    ),
    _pair_function(
        "ARRAY_UNION", "The values of both, once each.", _DISTINCT.format("list_concat({0}, {1})")
    ),
    Function("CARDINALITY", "value: any", "The size of an array or a map.", _cardinality),
    Function("ELEMENT", "items: array", "The only item, or null. More stop the job.", _only),
    Function("MAP", "key: any, value: any, more...: any", "Written `MAP['a', 1, 'b', 2]`.", _map, True),
    Function("MAP_ENTRIES", "pairs: map", "An array of rows of `key` and `value`.", nested.entries),
    Function("MAP_FROM_ARRAYS", "keys: array, values: array", "A map of the two.", _from_arrays),
    Function("MAP_KEYS", "pairs: map", "The array of its keys.", nested.keys),
    Function(
        "MAP_UNION", "pairs: map, more...: map", "All entries. The last of a key wins.", _map_union, True
    ),
    Function("MAP_VALUES", "pairs: map", "The array of its values.", nested.values),
    Function("ROW", "field: any, more...: any", "A row. Also written `(a, b)`.", _row),
]
