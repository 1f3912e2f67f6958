"""Where a run begins, and whether the slot still holds the place where a run left off."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from rowtide.connectors.postgres_cdc.database import Database, together
from rowtide.connectors.postgres_cdc.log import open_log
from rowtide.connectors.postgres_cdc.marks import end_of_log
from rowtide.connectors.postgres_cdc.publication import comment_statement
from rowtide.connectors.postgres_cdc.slot import Slot
from rowtide.connectors.postgres_cdc.state import (
    State,
    Tracked,
    decode_tables,
    digest_of,
    encode_tables,
    require_readable,
)
from rowtide.core.errors import SetupError, StateError
from rowtide.core.events import CopyReason
from rowtide.core.recovery import require_same_tables
from rowtide.databases.cdc_options import LostPosition, StartupMode
from rowtide.databases.postgres.replication.messages import format_lsn, parse_lsn

log = logging.getLogger(__name__)

_START_AFRESH = "Run with --fresh to copy the tables again."
_HEAL = "Run with --fresh, or with `lost-position.policy = resync`, to copy the tables again."


def first_state(database: Database, mode: StartupMode) -> State:
    if problems := list(database.setup_problems()):
        raise together(problems)
    survey = database.first_survey()
    publication = survey.publication
    slot = database.slots.find_idle(database.slot_name)
    publication_name = publication.name if publication else None
    is_new_publication = publication is not None and not publication.exists
    if slot and slot.is_lost and (mode.replays or not database.owns_slot()):
        raise _cannot_start(
            f"The server has invalidated the slot {slot.name}.", "Drop it, and make it again."
        )
    if mode.replays:
        if slot is None or is_new_publication:
            missing = f"publication {publication_name}" if slot else f"slot {database.slot_name}"
            raise _cannot_start(
                f"`startup.mode = {mode}` begins in the past, but there is no {missing} that has kept it.",
                "Name older ones in `slot.name` and `publication.name`, or start from `initial` or `latest`.",
            )
        is_listing = publication is not None and publication.is_own
        replayed = [  # a table that the job has yet to publish has no past, so it is copied
            each.oid
            for each in survey.definitions.values()
            if not is_listing or all(leaf.membership for leaf in each.leaves.values())
        ]
        return State(slot.name, publication_name, _past_position(database, slot), encode_tables([]), replayed)

    if slot and database.owns_slot():  # an earlier run's, whose log is of no use
        database.slots.drop(slot.name)
        slot = None
    if slot is None and (shortage := database.slots.shortage(1)):
        raise shortage
    # The log is decoded by the catalog of its own time, so the publication must be older than all of it.
    survey = database.publish(lambda table: True)
    if slot is None:
        if publication and publication.is_own:
            database.write(comment_statement(publication.name, database.own_name, database.slot_name))
        database.slots.create(database.slot_name, database.plugin)
        survey = database.publish(lambda table: True)
    elif is_new_publication:
        database.await_open_transactions()
    owed = CopyReason.FIRST if mode is StartupMode.INITIAL else None
    tables = encode_tables(Tracked.new(each, owed) for each in survey.definitions.values())
    return State(database.slot_name, publication_name, end_of_log(database.connection), tables)


def resumed_state(database: Database, state: State) -> State:
    try:
        _require_kept(database, state)
    except StateError as error:
        if error.code != "slot-lost" or database.options.lost_position is LostPosition.FAIL:
            raise
        log.warning("%s Every table will be copied again.", error.message)
        # Each table leaves, and so comes back with a copy, as the catalog then describes it.
        tables = (replace(each, is_present=False, copied_at=None) for each in decode_tables(state.tables))
        start = first_state(database, StartupMode.LATEST)
        return replace(start, tables=encode_tables(tables), copies=state.copies)
    return state


def recovered_state(database: Database, stored: Mapping[str, Any]) -> State:
    """From a position alone, if the catalog has not changed since."""
    require_readable(stored)
    definitions = database.survey(lambda table: False).definitions.values()
    require_same_tables(stored, digest_of(definitions))
    lsn, slot = parse_lsn(stored["lsn"]), database.slots.find_idle(stored["slot"])
    if slot and slot.confirmed > lsn:  # epochs with no rows move the slot, and leave no marker
        log.warning(
            "The slot %s has moved on from %s to %s, as it does while the tables are quiet. If instead it "
            "was made anew, or a target was restored from a backup, changes are missing: run with --fresh.",
            slot.name,
            stored["lsn"],
            format_lsn(slot.confirmed),
        )
        lsn = slot.confirmed
    tables = encode_tables(Tracked.new(each, None) for each in definitions)
    state = State(stored["slot"], stored["publication"], lsn, tables)
    _require_kept(database, state)
    return state


def _require_kept(database: Database, state: State) -> None:
    at, slot = format_lsn(state.lsn), database.slots.find_idle(state.slot)
    if slot is None or slot.database != database.name:
        problem = "is gone"
    elif slot.is_lost:
        problem = "was invalidated by the server, as when it outgrows max_slot_wal_keep_size"
    elif slot.confirmed > state.lsn:
        problem = (
            f"has been made anew, or read by someone else, and now begins at {format_lsn(slot.confirmed)}"
        )
    elif state.lsn > end_of_log(database.connection):
        problem = "is on a server whose log ends earlier, as after a restore"
    else:
        problem = None
    if problem:
        message = (
            f"The replication slot {state.slot} of {database.name} {problem}. Changes after {at} are lost."
        )
        raise StateError(message, _HEAL, code="slot-lost")
    publication = database.publication()
    if (database.slot_name, publication and publication.name) != (state.slot, state.publication):
        raise StateError(
            f"The run began with the slot {state.slot} and the publication {state.publication}.",
            f"Name those again. Or: {_START_AFRESH}",
            code="slot-changed",
        )
    if publication and not publication.exists:
        message = f"The publication {publication.name} of {database.name} is gone, so its log cannot be read."
        raise StateError(message, _HEAL, code="slot-lost")


def _past_position(database: Database, slot: Slot) -> int:
    options, end = database.options, end_of_log(database.connection)
    if options.startup_time_ms is not None:
        return _position_at(database, slot, options.startup_time_ms, end)
    lsn = parse_lsn(options.startup_lsn) if options.startup_lsn else slot.confirmed
    if not slot.confirmed <= lsn <= end:
        raise _cannot_start(
            f"The slot {slot.name} holds the log from {format_lsn(slot.confirmed)} to {format_lsn(end)}, "
            f"and not {format_lsn(lsn)}.",
            "Give an LSN between those, or start from `earliest` or `initial`.",
        )
    return lsn


def _position_at(database: Database, slot: Slot, time_ms: int, end: int) -> int:
    """A slot has no time of its own, so only an earlier commit in it proves how far back it reaches."""
    [(now_ms,)] = database.connection.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::int8")
    if time_ms > now_ms:
        raise _cannot_start("`startup.timestamp` is in the future.", "Give milliseconds since 1970.")
    found, position, oldest = None, slot.confirmed, "It holds none."
    with closing(open_log(database, slot.confirmed)) as stream:
        while position < end:
            piece = stream.read(0.05)
            position, commits = piece.position or position, piece.commits
            later = np.flatnonzero(commits.times >= time_ms)
            if earlier := int(later[0]) if len(later) else len(commits.times):
                found = int(commits.end_lsns[earlier - 1])
            if len(later):
                oldest = f"Its first is of {_shown(int(commits.times[0]))}."
                break
    if found is None:
        raise _cannot_start(
            f"The slot {slot.name} holds no transaction from before {_shown(time_ms)}, so some after that "
            f"time may be gone. {oldest}",
            "Start from `earliest` to read all that it holds, or from `initial`.",
        )
    return found


def _shown(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(" ", "milliseconds")


def _cannot_start(message: str, fix: str) -> SetupError:
    return SetupError(message, fix, option="startup.mode", code="no-start")
