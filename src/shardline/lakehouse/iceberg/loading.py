"""A snapshot of an Iceberg table, as pyiceberg reads it from the manifests."""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import pyarrow as pa
from pyiceberg import manifest, types
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestEntry
from pyiceberg.schema import Schema
from pyiceberg.table import snapshots
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from shardline.errors import InputError, SettingError
from shardline.lakehouse.columns import Column
from shardline.lakehouse.iceberg import catalog, folder, versions
from shardline.lakehouse.iceberg.position_deletes import PositionDeletes
from shardline.lakehouse.iceberg.schema import columns_of, dates_made_timestamps, for_arrow
from shardline.lakehouse.iceberg.store_io import StoreIO
from shardline.lakehouse.locations import as_uri
from shardline.lakehouse.messages import LONGEST_CAUSE, USE_A_QUERY_ENGINE, one_line
from shardline.lakehouse.snapshot import DataFile, Snapshot, Statistics
from shardline.lakehouse.versions import from_milliseconds, iso
from shardline.store import files
from shardline.tables.source import TableVersion


def load_snapshot(uri: str, version: str | None) -> Snapshot:
    notices: list[str] = []
    if uri.startswith("iceberg://"):
        metadata = catalog.table_metadata(uri)
    else:
        metadata, notices = folder.table_metadata(uri)
    snapshot, schema = versions.resolve(uri, metadata, version)
    entries = _entries(uri, snapshot)
    data_entries = [entry for entry in entries if entry.data_file.content == DataFileContent.DATA]
    data_entries.sort(key=lambda entry: (_sequence(entry), entry.data_file.file_path))
    _check_readable(uri, entries, data_entries)

    columns = columns_of(metadata, schema)
    undecodable = dates_made_timestamps(metadata, schema)
    decodable = [column for column in columns if column.field_id not in undecodable]
    committed = iso(from_milliseconds(snapshot.timestamp_ms))
    return Snapshot(
        table_id=str(metadata.table_uuid),
        version=TableVersion("iceberg", str(snapshot.snapshot_id), committed),
        columns=columns,
        files=list(_data_files(metadata, entries, data_entries, decodable)),
        statistics=partial(_statistics, schema, data_entries, undecodable),
        notices=notices,
    )


def _entries(uri: str, snapshot: snapshots.Snapshot) -> list[ManifestEntry]:
    """The snapshot's data files and delete files."""
    store = StoreIO()
    try:
        manifests = snapshot.manifests(store)
        entries_by_manifest = files.concurrently(lambda listed: listed.fetch_manifest_entry(store), manifests)
    except FileNotFoundError as error:
        problem = f"snapshot {snapshot.snapshot_id} of {uri} has lost a manifest, as after an expiry or a move"
        raise SettingError(("source",), f"{problem} ({one_line(error)}); read a later version, or restore it") from None
    except (ValueError, EOFError) as error:
        problem = f"pyiceberg cannot read the manifests of {uri}: {one_line(error)[:LONGEST_CAUSE]}"
        raise InputError(f"{problem}; restore them, or {USE_A_QUERY_ENGINE}") from None
    return [entry for entries in entries_by_manifest for entry in entries]


def _sequence(entry: ManifestEntry) -> int:
    return entry.sequence_number or 0


def _partition_of(entry: ManifestEntry) -> tuple[int, Any]:
    return entry.data_file.spec_id, entry.data_file.partition


def _check_readable(uri: str, entries: Sequence[ManifestEntry], data_entries: Sequence[ManifestEntry]) -> None:
    """Refuse a snapshot that has files which cannot be read. `data_entries` are sorted by age."""
    oldest: dict[tuple[int, Any], int] = {}
    for entry in data_entries:
        oldest.setdefault(_partition_of(entry), _sequence(entry))
    for entry in entries:
        file = entry.data_file
        if file.content == DataFileContent.EQUALITY_DELETES:
            # They apply to older files: those of their partition, or all if they have none. Compaction may leave some.
            if len(file.partition) > 0:
                oldest_in_reach = oldest.get(_partition_of(entry))
            else:
                oldest_in_reach = min(oldest.values(), default=None)
            if oldest_in_reach is not None and oldest_in_reach < _sequence(entry):
                problem = f"{uri} has equality deletes, which pyiceberg cannot apply"
                raise InputError(f"{problem}; compact it with rewrite_data_files, or {USE_A_QUERY_ENGINE}")
        elif file.key_metadata:
            raise InputError(f"{uri} has encrypted files; rewrite it without encryption, or {USE_A_QUERY_ENGINE}")
        elif file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            problem = f"{uri} has {FileFormat(file.file_format).name} files, and only Parquet ones can be read"
            raise InputError(f"{problem}; rewrite it as Parquet, or {USE_A_QUERY_ENGINE}")


def _data_files(
    metadata: TableMetadata,
    entries: Sequence[ManifestEntry],
    data_entries: Sequence[ManifestEntry],
    columns: Sequence[Column],
) -> Iterator[DataFile]:
    index = DeleteFileIndex()
    for entry in entries:
        if entry.data_file.content == DataFileContent.POSITION_DELETES:
            index.add_delete_file(entry, entry.data_file.partition)
    by_id = {column.field_id: column for column in columns}
    specs = metadata.specs()
    for entry in data_entries:
        file = entry.data_file
        partition_values = {}
        for position, field in enumerate(specs[file.spec_id].fields):
            if isinstance(field.transform, IdentityTransform) and field.source_id in by_id:
                column = by_id[field.source_id]
                partition_values[column.name] = pa.scalar(for_arrow(file.partition[position]), column.type)
        yield DataFile(
            uri=as_uri(file.file_path),
            size=file.file_size_in_bytes,
            added=entry.snapshot_id or 0,
            rows=file.record_count,
            partition_values=partition_values,
            deletes=_deletes(file, index.for_data_file(_sequence(entry), file, file.partition)),
        )


def _deletes(file: manifest.DataFile, delete_files: set[manifest.DataFile]) -> PositionDeletes | None:
    if not delete_files:
        return None
    parquet_files = []
    puffin_files = []
    for delete_file in sorted(delete_files, key=attrgetter("file_path")):
        uri = as_uri(delete_file.file_path)
        if delete_file.file_format == FileFormat.PUFFIN:
            puffin_files.append(uri)
        else:
            parquet_files.append((uri, delete_file.file_size_in_bytes))
    return PositionDeletes(file.file_path, tuple(parquet_files), tuple(puffin_files))


def _statistics(
    schema: Schema, data_entries: Sequence[ManifestEntry], undecodable: set[int], column: Column
) -> Statistics | None:
    if column.field_id in undecodable:
        return None
    field = next(field for field in schema.fields if field.field_id == column.field_id)
    declared = field.field_type
    assert isinstance(declared, types.PrimitiveType)

    def decoded(bounds: dict[int, bytes] | None) -> Any:
        bound = (bounds or {}).get(field.field_id)
        return None if bound is None else from_bytes(declared, bound)

    low = [decoded(entry.data_file.lower_bounds) for entry in data_entries]
    high = [decoded(entry.data_file.upper_bounds) for entry in data_entries]
    return Statistics(pa.array(low, column.type), pa.array(high, column.type))
