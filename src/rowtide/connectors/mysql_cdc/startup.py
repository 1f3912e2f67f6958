"""Where a run begins and what the tables were like there; and whether a stored position still holds."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from rowtide.connectors.mysql_cdc.options import StopMode
from rowtide.connectors.mysql_cdc.server import Server, require_key
from rowtide.connectors.mysql_cdc.state import KnownTables, State, require_readable
from rowtide.core.errors import JobError, SetupError, TransientError
from rowtide.core.events import CopyReason
from rowtide.core.recovery import UnrecoverableError, require_same_tables
from rowtide.databases.cdc_options import LostPosition, StartupMode
from rowtide.databases.mysql import catalog
from rowtide.databases.mysql.binlog import survey
from rowtide.databases.mysql.binlog.contents import Contents, Query, TableRows
from rowtide.databases.mysql.binlog.dump import Dump, PositionLostError
from rowtide.databases.mysql.binlog.gtids import GtidSet, parse_gtids
from rowtide.databases.mysql.binlog.marks import Marks
from rowtide.databases.mysql.binlog.position import Position
from rowtide.databases.mysql.binlog.transactions import Gap, Transactions
from rowtide.databases.mysql.ddl import Altered, Created, Dropped, Renamed, Schemas, Statement, Unreadable
from rowtide.databases.mysql.definitions import TableName
from rowtide.databases.mysql.rows import TableMap

log = logging.getLogger(__name__)


def first_state(server: Server, marks: Marks) -> State:
    options = server.options
    start = _start_position(server, marks)
    tables = KnownTables(
        server.selection.fingerprint,
        catalog.database_collations(server.connection),
        server.describe_all(),
        is_new=True,
    )
    if not tables.present:
        log.warning("No table matches yet. Check the pattern, and the account's SELECT rights.")
    starts_now = options.startup_mode.copies or options.startup_mode is StartupMode.LATEST
    for name, is_knowable in _redefined_since(server, start).items():
        tables.present.pop(name, None)
        if is_knowable or not server.selection.captures(name):
            continue
        if not starts_now:
            raise SetupError(
                f"Table {name} has been redefined since {start}, and the log does not say what it was then.",
                "Start from a place after that change, or use `startup.mode = initial`.",
                option="startup.mode",
                code="unknown-schema",
            )
        tables.awaited[name] = CopyReason.FIRST if options.startup_mode.copies else None
    for name, definition in tables.present.items():
        if options.startup_mode.copies and server.selection.captures(name):
            require_key(server.table_of(definition))  # now, before a checkpoint keeps the keyless definition
    stop_at = marks.end(start) if options.stop_mode is StopMode.LATEST else None
    return State(server.settings.server, start, tables.encode(), stop_at)


def resumed_state(server: Server, marks: Marks, state: State) -> State:
    """Raises if this server's log does not go on from the stored position, unless the job heals that."""
    if state.server != server.settings.server:
        state = _after_failover(server, marks, state)
    heals = server.options.lost_position is LostPosition.RESYNC
    try:
        _require_same_log(server, state.position)
        if heals:  # otherwise the first read finds it out
            _require_kept(server, state.position)
    except PositionLostError as error:
        if not heals:
            raise
        log.warning("%s Every table will be copied again.", error.message)
        return _after_gap(server, marks, state)
    return state


def recovered_state(server: Server, marks: Marks, stored: Mapping[str, Any]) -> State:
    """From a position alone. Today's definitions stand in for its own, if the log bears them out."""
    require_readable(stored)
    tables = KnownTables(
        server.selection.fingerprint, catalog.database_collations(server.connection), server.describe_all()
    )
    state = State(stored["server"], Position.from_json(dict(stored)), b"")
    if state.server != server.settings.server:
        state = _after_failover(server, marks, state)
    _require_same_log(server, state.position)
    for name in _redefined_since(server, state.position):
        tables.present.pop(name, None)
        if server.selection.captures(name):
            raise UnrecoverableError(f"since their last commit, {name} has been redefined")
    require_same_tables(stored, tables.digest(server.selection.captures))
    return replace(state, tables=tables.encode())


def _require_same_log(server: Server, position: Position) -> None:
    address = server.connection.address
    namesake = survey.open_file(address, position.file) if position.file_time else None
    if namesake and namesake.file_time != position.file_time:
        raise PositionLostError(
            f"The binary log of MySQL at {address} has been reset since it was read up to {position}.",
            "Run with --fresh, or with `lost-position.policy = resync`, to copy the tables again.",
        )


def _require_kept(server: Server, position: Position) -> None:
    with Dump(server.connection.address, position) as dump:
        for _ in dump:
            if dump.file_time is not None:
                return


def _after_gap(server: Server, marks: Marks, state: State) -> State:
    """The gap may hide DDL too, so each table leaves, and comes back as the server describes it."""
    start, known = marks.now(), KnownTables.decode(state.tables)
    departed = known.departed if known.is_new else known.departed | known.present
    tables = KnownTables(
        server.selection.fingerprint,
        catalog.database_collations(server.connection),
        {},
        departed,
        {
            name: CopyReason.RESYNC if name in departed else CopyReason.FIRST
            for name in server.captured_names()
        },
    )
    return State(state.server, start, tables.encode(), copies=state.copies)


def _after_failover(server: Server, marks: Marks, state: State) -> State:
    address, position = server.connection.address, state.position
    if (
        position.gtids is None
        or state.stop_at
        or isinstance(position.gtids, GtidSet) == server.dialect.flavor.mariadb
    ):
        raise PositionLostError(
            f"{position} is a position on server {state.server}, but {address} is {server.settings.server}.",
            "Go back to the earlier server, or run with --fresh. Only a run begun with GTID follows.",
        )
    if isinstance(position.gtids, GtidSet) and not marks.executed().covers(position.gtids):
        raise TransientError(
            f"MySQL at {address} lacks transactions that were read from server {state.server}. "
            "If it will never have them, run with --fresh."
        )
    log.info("MySQL at %s is now server %s; going on by GTID.", address, server.settings.server)
    return replace(state, server=server.settings.server, position=Position(gtids=position.gtids))


def _start_position(server: Server, marks: Marks) -> Position:
    options, address = server.options, server.connection.address
    if options.startup_gtids is not None:
        try:
            return Position(gtids=parse_gtids(options.startup_gtids, mariadb=server.dialect.flavor.mariadb))
        except ValueError:
            raise JobError(
                "The GTID set is not in this server's form.",
                "Write it as `gtid_executed` shows it, or `gtid_binlog_pos` on MariaDB.",
                option="startup.specific-offset.gtid-set",
                code="bad-option",
            ) from None
    if options.startup_file is not None:
        start = survey.seek(address, options.startup_file, offset=options.startup_offset)
    elif options.startup_time_ms is not None:
        seconds = options.startup_time_ms // 1000
        start = survey.seek(address, survey.file_at(address, seconds).file, seconds=seconds)
    elif options.startup_mode is StartupMode.EARLIEST:
        start = survey.seek(address, survey.oldest_file(address).file)
    else:
        return marks.now()
    if not marks.uses_gtids:
        return replace(start, gtids=None)
    # After a restore, the server counts transactions as purged that no file's header names.
    return (
        replace(start, gtids=start.gtids.union(marks.purged())) if isinstance(start.gtids, GtidSet) else start
    )


def _redefined_since(server: Server, start: Position) -> dict[TableName, bool]:
    """The tables for which today's definition may not hold at `start`, and whether the log makes up for it.

    It does if a table is made, or goes away, before it has any rows in the log.
    """
    schemas = Schemas(server.dialect, catalog.database_collations(server.connection), server.selection.tracks)
    redefined: dict[TableName, bool] = {}
    with_rows: set[TableName] = set()
    made_if_missing: set[TableName] = set()
    for item in _log_since(server, start):
        if isinstance(item, TableRows):
            with_rows.add(TableMap.parse(item.table_map).name)
        elif isinstance(item, Query):
            for effect in schemas.apply(Statement.from_query_event(item.body, server.dialect)):
                name = effect.name
                if isinstance(effect, Created) and effect.if_not_exists:
                    # The server logs this even if the table is there, so it redefines nothing by itself.
                    if name in with_rows or server.options.startup_mode.copies:
                        del schemas.tables[name]
                    else:
                        made_if_missing.add(name)
                elif isinstance(effect, Created | Dropped | Renamed):
                    redefined.setdefault(name, name in made_if_missing or name not in with_rows)
                elif isinstance(effect, Altered | Unreadable):
                    redefined.setdefault(name, name in made_if_missing)
                if isinstance(effect, Renamed):
                    redefined.setdefault(effect.to, True)
    return redefined


def _log_since(server: Server, start: Position) -> Iterator[Query | TableRows | Gap]:
    dump, contents = Dump(server.connection.address, start), Contents()
    with closing(Transactions(dump, start)) as transactions:
        while not dump.ended:
            yield from contents.of(transactions.poll(1))
