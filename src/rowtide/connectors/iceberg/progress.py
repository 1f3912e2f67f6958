"""How far a job has got in a table. It is kept in table properties, which outlive expired snapshots."""

from urllib.parse import quote

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from rowtide.connectors.iceberg.receipts import KnownTable
from rowtide.connectors.iceberg.routing import TableName
from rowtide.core.errors import StateError
from rowtide.core.markers import Marker

SUMMARY_KEY = "rowtide.marker"
_MARKER = "rowtide.marker."
_SNAPSHOT = "rowtide.snapshot."


def _owner(marker: Marker) -> str:
    return f"{quote(marker.job, safe='')}/{marker.sink}"


def head(metadata: TableMetadata, branch: str) -> Snapshot | None:
    """A branch that has yet to be made starts from main."""
    return metadata.snapshot_by_name(branch) or metadata.current_snapshot()


def last_sequence_number(metadata: TableMetadata, ours: Marker) -> int:
    """Of the last snapshot in which the job and sink of `ours` committed an epoch, or 0."""
    number = metadata.properties.get(_SNAPSHOT + _owner(ours), "").partition("@")[2]
    return int(number) if number.isdecimal() else 0


def markers_in_history(metadata: TableMetadata, ours: Marker) -> list[Marker]:
    """Those of the same job and sink, in the snapshots that are left."""
    texts = (snapshot.summary[SUMMARY_KEY] for snapshot in metadata.snapshots if snapshot.summary)
    markers = (Marker.loads(text, "a snapshot's summary") for text in texts if text)
    return [marker for marker in markers if _owner(marker) == _owner(ours)]


def has_markers(metadata: TableMetadata) -> bool:
    return any(name.startswith(_MARKER) for name in metadata.properties)


def properties(marker: Marker, snapshot: Snapshot | None) -> dict[str, str]:
    """A rollback leaves properties alone, so the snapshot that holds the marker's rows is noted beside it."""
    noted = (
        {_SNAPSHOT + _owner(marker): f"{snapshot.snapshot_id}@{snapshot.sequence_number}"} if snapshot else {}
    )
    return {_MARKER + _owner(marker): marker.dumps(), **noted}


def find_marker(ours: Marker, known: KnownTable, metadata: TableMetadata, branch: str) -> Marker | None:
    """The table's marker for the job and sink of `ours`. Raises if the table has lost what this run wrote."""
    name, owner = known.name, _owner(ours)
    if str(metadata.table_uuid) != known.uuid:
        raise dropped(name, "dropped and made again")
    text = metadata.properties.get(_MARKER + owner)
    found = Marker.loads(text, f"Iceberg table {name}") if text else None
    reached = found.epoch if found and found.run == ours.run else 0
    overtaken = found is not None and found.run > ours.run  # which `Marker.is_committed` explains
    if (reached < (known.epoch or 0) and not overtaken) or (
        reached and _is_undone(metadata.properties.get(_SNAPSHOT + owner, ""), metadata, branch)
    ):
        raise StateError(
            f'Iceberg table {name} was rolled back, and has lost rows that job "{ours.job}" committed.',
            "Return the table to the job's last snapshot, or run with --fresh to read the source again.",
            code="rolled-back",
        )
    return found


def standing_marker(ours: Marker, name: TableName, metadata: TableMetadata, branch: str) -> Marker | None:
    """Of any run. Raises if the table has lost what that run wrote."""
    if not (text := metadata.properties.get(_MARKER + _owner(ours))):
        return None
    known = KnownTable(name=name, uuid=str(metadata.table_uuid))
    return find_marker(Marker.loads(text, f"Iceberg table {name}"), known, metadata, branch)


def dropped(name: TableName, how: str = "dropped") -> StateError:
    return StateError(
        f"Iceberg table {name} was {how} after this run of the job began to write to it.",
        "Restore the table, or run with --fresh to read the source again.",
        code="table-dropped",
    )


def _is_undone(noted: str, metadata: TableMetadata, branch: str) -> bool:
    """Whether history passes by the noted snapshot. History that expiry has cut short proves nothing."""
    snapshot_id, _, sequence_number = noted.partition("@")
    if not sequence_number.isdecimal():
        return False
    for ancestor in ancestors_of(head(metadata, branch), metadata):
        if (ancestor.sequence_number or 0) <= int(sequence_number):
            return str(ancestor.snapshot_id) != snapshot_id
    return head(metadata, branch) is None
