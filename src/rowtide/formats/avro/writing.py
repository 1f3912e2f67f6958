"""Rows of a table as datums of one schema. Columns are matched to fields by name."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import count
from typing import Any, NamedTuple

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowtide.core.conversion import Family, convert, family, may_fit, plain, plain_type
from rowtide.core.errors import BadRowError
from rowtide.core.events import Changes
from rowtide.core.tables import Table
from rowtide.formats.avro.schemas import Node, bare_record, bare_scalar
from rowtide.formats.avro.types import NESTED
from rowtide.formats.avro.values import MisfitError, Step, default_of, map_items, to_stored, within
from rowtide.formats.type_names import type_name


class _Writing(NamedTuple):
    schema: Any
    """For fastavro."""
    prepare: Step


class DatumWriter:
    """Making one raises `MisfitError` if the schema cannot hold the table."""

    def __init__(self, schema: Node, table: Table) -> None:
        names = (f"type{number}" for number in count())
        # Keys are often a bare string or number.
        self._is_bare = len(table.columns) == 1 and all(node.kind != "record" for node in schema.branches)
        given = table.columns[0].type if self._is_bare else pa.struct(table.schema)
        writing = _plan(schema, given, names)
        self._node, self._prepare = schema, writing.prepare
        self._schema = fastavro.parse_schema(writing.schema)

    def write(self, changes: Changes) -> pa.Array:
        """Raises `DataError` for a value that the schema cannot hold."""
        stream, ends = BytesIO(), [0]
        for value in self._values(changes, 0, len(changes)):
            fastavro.schemaless_writer(stream, self._schema, value)
            ends.append(stream.tell())
        buffers = [None, pa.py_buffer(np.array(ends, np.int32)), pa.py_buffer(stream.getvalue())]
        return pa.Array.from_buffers(pa.binary(), len(changes), buffers)

    def _values(self, changes: Changes, start: int, end: int) -> list[Any]:
        """Finds the row at fault by halving."""
        rows = changes.rows.slice(start, end - start)
        try:
            given = _checked(rows.column(0), self._node) if self._is_bare else rows.to_struct_array()
            return _python_values(self._prepare(given))
        except MisfitError as error:
            if end - start > 1:
                middle = (start + end) // 2
                return self._values(changes, start, middle) + self._values(changes, middle, end)
            fix = error.fix or "Mend the value, or give the format a schema that holds it."
            raise BadRowError(f"{changes.describe_row(start)}, {error}.", fix, code="bad-row") from None


def _python_values(stored: pa.Array) -> list[Any]:
    try:
        values: list[Any] = stored.to_pylist(maps_as_pydicts="strict" if _has_map(stored.type) else None)
    except (KeyError, ValueError):
        raise MisfitError("a map holds a key twice") from None
    return values


def _has_map(data_type: pa.DataType) -> bool:
    """Asking for dictionaries makes Arrow convert a scalar at a time."""
    inner = (data_type.field(index).type for index in range(data_type.num_fields))
    return pa.types.is_map(data_type) or any(map(_has_map, inner))


def _plan(node: Node, given: pa.DataType, names: Iterator[str]) -> _Writing:
    given = plain_type(given)
    if pa.types.is_null(given):
        chosen, writing = None, _Writing("null", lambda values: values)
    else:
        chosen, writing = _choose(node, given, names)
    schema = writing.schema
    if node.kind == "union":
        # An enum without symbols keeps a branch's number, and fastavro never takes it.
        unused = {"type": "enum", "symbols": []}
        schema = [
            schema if child is chosen else "null" if child.kind == "null" else unused | {"name": next(names)}
            for child in node.children
        ]

    def prepare(values: pa.Array) -> pa.Array:
        return writing.prepare(plain(values))

    return _Writing(schema, prepare)


def _choose(node: Node, given: pa.DataType, names: Iterator[str]) -> tuple[Node, _Writing]:
    """Of a union, the branch of the same type, or else of the same family, or else the first that may do."""
    if len(branches := node.branches) == 1:
        return branches[0], _branch(branches[0], given, names)

    def distance(branch: Node) -> int:
        scalar = branch.scalar
        return 2 if scalar is None else 0 if scalar == given else 1 if family(scalar) is family(given) else 2

    for branch in sorted(branches, key=distance):
        with suppress(MisfitError):
            return branch, _branch(branch, given, names)
    raise _mismatch(node, given)


def _branch(node: Node, given: pa.DataType, names: Iterator[str]) -> _Writing:
    if node.scalar is not None:
        if not may_fit(given, node.scalar):
            raise _mismatch(node, given)
        return _Writing(bare_scalar(node, next(names)), partial(to_stored, node=node))
    if family(given) is not NESTED[node.kind]:
        raise _mismatch(node, given)
    if node.kind == "record":
        return _record(node, given, names)
    (child,) = node.children
    writing = _plan(child, given.value_type if node.kind == "array" else given.item_type, names)

    def items(values: pa.Array) -> pa.Array:
        return writing.prepare(_checked(values, child))

    if node.kind == "array":
        return _Writing({"type": "array", "items": writing.schema}, partial(map_items, items=items))
    if not may_fit(given.key_type, pa.string()) or family(given.key_type) is Family.BYTES:
        raise MisfitError("the keys of an Avro map are strings")
    keys = partial(convert, wanted=pa.string())
    return _Writing({"type": "map", "values": writing.schema}, partial(map_items, items=items, keys=keys))


def _record(node: Node, given: pa.StructType, names: Iterator[str]) -> _Writing:
    for name in given.names:
        if name not in node.fields:
            with within(name):
                raise MisfitError("the schema has no such field")
    writings, defaults = {}, {}
    for name, field in node.fields.items():
        with within(name):
            if name not in given.names:
                if "default" not in field.written:
                    raise MisfitError("the table has no such column, and the field has no default")
                defaults[name] = _checked(default_of(field), field.type)
            data_type = defaults[name].type if name in defaults else given.field(name).type
            writings[name] = _plan(field.type, data_type, names)

    def prepare(values: pa.Array) -> pa.Array:
        columns = dict(zip(given.names, values.flatten(), strict=True))
        columns |= {name: pa.repeat(default[0], len(values)) for name, default in defaults.items()}
        for name, writing in writings.items():
            with within(name):
                columns[name] = writing.prepare(_checked(columns[name], node.fields[name].type, values))
        return pa.StructArray.from_arrays(columns.values(), list(columns), mask=values.is_null())

    return _Writing(bare_record(next(names), {name: each.schema for name, each in writings.items()}), prepare)


def _checked(values: pa.Array, node: Node, parents: pa.Array | None = None) -> pa.Array:
    nulls = pc.count(values, "only_null").as_py()
    if not node.is_nullable and nulls > (0 if parents is None else parents.null_count):
        raise MisfitError("it has no value, and its field is no union with null")
    return values


def _mismatch(node: Node, given: pa.DataType) -> MisfitError:
    return MisfitError(f"it is {type_name(given).lower()} in the table, and {node} in the schema")
