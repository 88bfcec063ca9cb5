"""Which snapshot of an Iceberg table `source.version` names, and with which schema it is read."""

from datetime import datetime

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Snapshot

from shardline.errors import InputError, SettingError, unknown
from shardline.lakehouse.versions import VERSION_KEY, as_number, as_time, from_milliseconds, iso

_IDS_SUGGESTED = 3


def resolve(uri: str, metadata: TableMetadata, version: str | None) -> tuple[Snapshot, Schema]:
    """The snapshot and its schema.

    As in Spark, a branch has the table's current schema, and any other version the one it was written with.
    """
    if version is None:
        current = metadata.current_snapshot()
        if current is None:
            raise InputError(f"{uri} has no rows: nothing has been committed to it")
        return current, metadata.schema()

    ref = metadata.refs.get(version)
    number = ref.snapshot_id if ref else as_number(version)
    if number is None:
        time = as_time(version)
        if time is None:
            raise SettingError(VERSION_KEY, f"{uri}: {unknown('tag or branch', version, metadata.refs)}")
        number = _as_of(uri, metadata, time)
    snapshot = metadata.snapshot_by_id(number)
    if snapshot is None:
        newest_first = sorted(metadata.snapshots, key=lambda known: known.timestamp_ms, reverse=True)
        ids = ", ".join(str(known.snapshot_id) for known in newest_first[:_IDS_SUGGESTED]) or "none"
        problem = f"{uri} has no snapshot {number}, or it has expired"
        raise SettingError(VERSION_KEY, f"{problem}; give a tag, a time or another id (the latest: {ids})")
    is_branch = ref is not None and ref.snapshot_ref_type == SnapshotRefType.BRANCH
    if is_branch or snapshot.schema_id is None:
        return snapshot, metadata.schema()
    return snapshot, metadata.schema_by_id(snapshot.schema_id) or metadata.schema()


def _as_of(uri: str, metadata: TableMetadata, time: datetime) -> int:
    """The id of the snapshot that was current at a time."""
    log = metadata.snapshot_log
    earlier = [entry for entry in log if from_milliseconds(entry.timestamp_ms) <= time]
    later = log[len(earlier) :]
    if earlier:
        candidate = earlier[-1].snapshot_id
        if not later or not _has_gap(metadata, candidate, later[0].snapshot_id):
            return candidate
    problem = f"{uri} had no snapshot at {iso(time)}, or it has expired"
    remedy = f"give a time from {iso(from_milliseconds(later[0].timestamp_ms))} on" if later else "give a snapshot's id"
    raise SettingError(VERSION_KEY, f"{problem}; {remedy}")


def _has_gap(metadata: TableMetadata, first_id: int, second_id: int) -> bool:
    """Whether snapshots between two neighbours in the log have expired, as pyiceberg lets them around a tag."""
    first = metadata.snapshot_by_id(first_id)
    second = metadata.snapshot_by_id(second_id)
    if first is None or second is None:
        return False
    is_rollback = second.timestamp_ms < first.timestamp_ms
    is_next = second.sequence_number == (first.sequence_number or 0) + 1
    parent_id = second.parent_snapshot_id
    has_parent = parent_id is not None and metadata.snapshot_by_id(parent_id) is not None
    return not (is_rollback or is_next or has_parent)
