"""A backlog of a million changes, written into PostgreSQL by the DWS sink and by psycopg's `executemany`.

Each contender has the changes in memory, in the form that suits it, and commits 50,000 at a time.
"""

import itertools
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks import orders
from benchmarks.measure import compare, measure_here, verdict
from benchmarks.postgres_cdc import SETTINGS
from rowtide.connectors.dws import DwsSink
from rowtide.core.events import Changes, RowKind
from rowtide.core.tables import Column, Contents, Table, TableId
from rowtide.testing.sink_job import SinkJob
from tests.servers.postgres import ADMIN_PASSWORD, PostgresDatabase, PostgresServer

TRANSACTIONS_IN_A_COMMIT = 50
TYPES = {
    "order_id": pa.int64(),
    "customer_id": pa.int32(),
    "status": pa.string(),
    "amount": pa.decimal128(12, 2),
    "note": pa.string(),
    "created_at": pa.timestamp("us"),
    "updated_at": pa.timestamp("us"),
}
TABLE = Table(
    TableId("shop", None, "orders"),
    tuple(Column(number, *column) for number, column in enumerate(TYPES.items(), 1)),
    ("order_id",),
    contents=Contents.CHANGELOG,
)
UPSERT = (
    f"INSERT INTO shop.orders VALUES ({', '.join(['%s'] * len(TYPES))}) ON CONFLICT (order_id) DO UPDATE SET "
    + ", ".join(f"{name} = EXCLUDED.{name}" for name in list(TYPES)[1:])
)


def record_backlog(server, transactions):
    """Runs it, and returns for each transaction its inserted, updated and deleted rows."""
    recorded = []
    with server.connect() as connection:
        for transaction in orders.backlog(transactions, orders.insert_in_postgres):
            statements = transaction.split("; ")[1:-1]
            recorded.append([connection.execute(f"{each} RETURNING *").fetchall() for each in statements])
    return recorded


def as_changes(transactions):
    """An update is two rows, as a source gives it."""
    rows, kinds = [], []
    for inserted, updated, deleted in transactions:
        rows += [*inserted, *(row for row in updated for _ in range(2)), *deleted]
        kinds += [RowKind.INSERT] * len(inserted)
        kinds += [RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER] * len(updated)
        kinds += [RowKind.DELETE] * len(deleted)
    batch = pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=TABLE.schema)
    return Changes(TABLE, batch, np.array(kinds, np.uint8))


def with_the_sink(mode, writers, epochs, target):
    options = {"url": f"{target.url}?sslmode=disable", "username": "postgres", "password": ADMIN_PASSWORD}
    parsed = DwsSink.options_model.parse(options | {"write_mode": mode, "writers": writers}, "DWS")
    with ExitStack() as cleanup:
        job = SinkJob(lambda: DwsSink(parsed), cleanup).start(TABLE)
        for changes in epochs:
            job.epoch(changes)


def with_executemany(commits, target):
    with target.connect() as connection, connection.cursor() as cursor:
        for upserts, keys in commits:
            with connection.transaction():
                cursor.executemany(UPSERT, upserts)
                cursor.executemany("DELETE FROM shop.orders WHERE order_id = %s", keys)


def as_parameters(transactions):
    upserts = itertools.chain.from_iterable(inserted + updated for inserted, updated, _ in transactions)
    return list(upserts), [row[:1] for *_, deleted in transactions for row in deleted]


def run(runs, transactions=1000):
    print(f"\n## {transactions * orders.PER_TRANSACTION:,} changes into PostgreSQL")
    with PostgresServer(*SETTINGS) as server:
        orders.create_in_postgres(server, orders.rows_before(transactions), logged=True)
        server.sql("CREATE DATABASE before TEMPLATE postgres STRATEGY file_copy", "template1")
        recorded, size = record_backlog(server, transactions), TRANSACTIONS_IN_A_COMMIT
        commits = [recorded[start : start + size] for start in range(0, transactions, size)]
        expected, target = orders.digest_in_postgres(server), PostgresDatabase(server, "warehouse")

        def timed(*contender):
            target.drop()
            server.sql("CREATE DATABASE warehouse TEMPLATE before STRATEGY file_copy")
            cost = measure_here(partial(*contender, target))
            assert orders.digest_in_postgres(target) == expected, "the table differs from its source"
            return cost

        epochs, parameters = list(map(as_changes, commits)), list(map(as_parameters, commits))
        contenders = {
            "Rowtide, COPY mode, 2 writers": lambda: timed(with_the_sink, "COPY", 2, epochs),
            "Rowtide, COPY mode": lambda: timed(with_the_sink, "COPY", 1, epochs),
            "Rowtide, UPSERT mode": lambda: timed(with_the_sink, "UPSERT", 1, epochs),
            "psycopg's executemany": lambda: timed(with_executemany, parameters),
        }
        two, one, _, theirs = compare(contenders, runs)
    print(f"COPY mode with two writers, times as fast as executemany: {theirs.wall_s / two.wall_s:.2f}")
    return verdict("COPY mode with one writer", theirs.wall_s / one.wall_s, at_least=3)
