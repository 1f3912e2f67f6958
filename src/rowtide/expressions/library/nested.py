"""Rows, arrays and maps."""

import itertools
from collections.abc import Callable

import pyarrow as pa

from rowtide.core.errors import did_you_mean
from rowtide.expressions.dialect import Dialect, refusal
from rowtide.expressions.expr import Expr, call, literal, slots
from rowtide.expressions.types import working_type

_serial = itertools.count()


def member(dialect: Dialect, value: Expr, name: str) -> Expr:
    """`value.name`: a row's field, or a map's value."""
    if pa.types.is_map(value.type):
        return element(dialect, value, literal(name))
    if not pa.types.is_struct(value.type):
        message = f'A {dialect.type_name(value.type)} has no field "{name}".'
        raise refusal(message, "Only rows and maps have fields.")
    names = [field.name for field in value.type]
    if name not in names:
        fix = did_you_mean(name, names) or f"Its fields are: {', '.join(names)}."
        raise refusal(f'The row has no field "{name}".', fix)
    return field_at(value, names.index(name))


def element(dialect: Dialect, value: Expr, key: Expr) -> Expr:
    """`value[key]`, or null if there is none. Arrays count from 1."""
    if pa.types.is_map(value.type):
        key = dialect.cast(key, working_type(value.type.key_type))
        return call(working_type(value.type.item_type), "map_extract_value({0}, {1})", value, key)
    if pa.types.is_list(value.type) and pa.types.is_integer(key.type):
        return call(working_type(value.type.value_type), "list_extract({0}, greatest({1}, 0))", value, key)
    message = f"A {dialect.type_name(value.type)} cannot be indexed by a {dialect.type_name(key.type)}."
    raise refusal(message, "Index an array by an integer, or a map by its key.")


def array(dialect: Dialect, item_type: pa.DataType, *items: Expr) -> Expr:
    return call(
        pa.list_(item_type), f"[{slots(len(items))}]", *(dialect.cast(each, item_type) for each in items)
    )


def map_of(keys: Expr, items: Expr) -> Expr:
    """From two arrays."""
    return call(pa.map_(keys.type.value_type, items.type.value_type), "map({0}, {1})", keys, items)


def extreme(function: str, items: Expr) -> Expr:
    return call(working_type(items.type.value_type), f"list_{function}({{0}})", items)


def field_at(row: Expr, index: int) -> Expr:
    """Counted from 0."""
    return call(working_type(row.type[index].type), f"struct_extract_at({{0}}, {index + 1})", row)


def keys(pairs: Expr) -> Expr:
    return call(pa.list_(pairs.type.key_field.with_name("item").with_nullable(True)), "map_keys({0})", pairs)


def values(pairs: Expr) -> Expr:
    return call(pa.list_(pairs.type.item_field.with_name("item")), "map_values({0})", pairs)


def entries(pairs: Expr) -> Expr:
    """An array of rows of a `key` and a `value`."""
    entry = pa.struct([pairs.type.key_field.with_nullable(True), pairs.type.item_field])
    return call(pa.list_(entry), "map_entries({0})", pairs)


def transformed(items: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The array of what `change` makes of each item."""
    item = Expr(working_type(items.type.value_type), f"item_{next(_serial)}", items.columns)
    changed = change(item)
    return call(pa.list_(changed.type), f"list_transform({{0}}, lambda {item.sql}: {{1}})", items, changed)
