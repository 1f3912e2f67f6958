"""Whether DDL has changed rows in a way that the log does not show."""

from __future__ import annotations

from rowtide.connectors.postgres_cdc.definitions import UNKNOWN_FILE, Definition
from rowtide.connectors.postgres_cdc.state import Tracked
from rowtide.core.events import CopyReason


def reason_to_copy(
    tracked: Tracked, today: Definition, *, logs_truncates: bool, keeps_new_columns: bool
) -> tuple[CopyReason, str] | None:
    """With its cause. `logs_truncates` vouches that no row can have left the table without a record."""
    known = tracked.definition
    if known.key != today.key:
        return CopyReason.RESYNC, "its key has changed"
    if known.publication_stamp != today.publication_stamp:
        return CopyReason.RESYNC, "its publication was altered, and may have left changes out"
    if known.leaves.keys() - today.leaves.keys():
        return CopyReason.RESYNC, "a partition was detached or dropped"
    for oid, member in today.family.items():
        if known.family.get(oid, member).attachment != member.attachment:
            return CopyReason.RESYNC, f"its partition {member.name} was detached for a time"
    for oid, leaf in today.leaves.items():
        if oid not in known.leaves and not is_logged_from_birth(oid, known, today):
            return CopyReason.RESYNC, f"the log lacks the first rows of its partition {leaf.name}"
        if oid in known.leaves and known.leaves[oid].membership != leaf.membership:
            return CopyReason.RESYNC, "it has been published anew"
        if oid in known.leaves and known.leaves[oid][:2] != leaf[:2] and not leaf.membership:
            return CopyReason.RESYNC, f"its partition {leaf.name} was renamed"  # test_decoding goes by names

    old_files = {oid: known.family[oid].file if oid in known.family else UNKNOWN_FILE for oid in today.leaves}
    rewritten = {oid for oid, file in old_files.items() if file != today.family[oid].file}
    unexplained = {oid for oid in rewritten if old_files[oid] != UNKNOWN_FILE} - {*tracked.truncated}
    if unexplained and not logs_truncates:
        return CopyReason.RESYNC, "it was rewritten or truncated"
    if rewritten and known.columns_stamp != today.columns_stamp:
        return CopyReason.BACKFILL, "it was rewritten, which may have changed its values"

    settled = tracked.settled_numbers
    may_be_confused = today.is_partitioned or not today.by_number.keys() >= {*settled.values()}
    for each in today.attributes:
        if may_be_confused and settled.get(each.name, each.number) != each.number:
            return CopyReason.BACKFILL, f'the name "{each.name}" has passed to another column'
        has_old_values = each.fills_old_rows or each.number in known.generated.values()
        if keeps_new_columns and has_old_values and each.number not in settled.values():
            return CopyReason.BACKFILL, f'its old rows have a value for the new column "{each.name}"'
    return None


def is_logged_from_birth(oid: int, known: Definition, today: Definition) -> bool:
    """Of a partition that `known` does not follow: whether it was made empty, under a published parent."""
    leaf = today.family[oid]
    is_inherited = leaf.membership == known.family[known.oid].membership
    return oid not in known.family and leaf.is_followed and leaf.was_born_attached and is_inherited
