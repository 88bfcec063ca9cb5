"""A snapshot of an Iceberg table, as pyiceberg reads it from the manifests."""

import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyiceberg import manifest, types
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestEntry
from pyiceberg.schema import Schema
from pyiceberg.table import snapshots
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform

from shardline.errors import InputError, SettingError
from shardline.lakehouse import iceberg_catalog, iceberg_folder, iceberg_versions
from shardline.lakehouse.columns import Column, struct_of
from shardline.lakehouse.iceberg_io import StoreIO
from shardline.lakehouse.position_deletes import PositionDeletes
from shardline.lakehouse.snapshot import (
    DataFile,
    Snapshot,
    Statistics,
    as_uri,
    from_milliseconds,
    iso,
    one_line,
)
from shardline.store import files
from shardline.tables.source import TableVersion
from shardline.tables.typed import plain_type

_OTHER_WAY = "or read it through a query engine, with a database URL as the source"


def load(uri: str, version: str | None) -> Snapshot:
    notices: list[str] = []
    if uri.startswith("iceberg://"):
        metadata = iceberg_catalog.table_metadata(uri)
    else:
        metadata, notices = iceberg_folder.table_metadata(uri)
    snapshot, schema = iceberg_versions.resolve(uri, metadata, version)
    entries = _entries(uri, snapshot)
    data = [entry for entry in entries if entry.data_file.content == DataFileContent.DATA]
    data.sort(key=lambda entry: (_sequence(entry), entry.data_file.file_path))
    _check_readable(uri, entries, data)

    mapping = metadata.name_mapping()
    columns = [_column(field, mapping.root if mapping else []) for field in schema.fields]
    undecodable = _dates_made_timestamps(metadata, schema)
    decodable = [column for column in columns if column.field_id not in undecodable]
    return Snapshot(
        table_id=str(metadata.table_uuid),
        version=TableVersion("iceberg", str(snapshot.snapshot_id), iso(from_milliseconds(snapshot.timestamp_ms))),
        columns=columns,
        files=list(_data_files(metadata, entries, data, decodable)),
        statistics=partial(_statistics, schema, data, undecodable),
        notices=notices,
    )


def _entries(uri: str, snapshot: snapshots.Snapshot) -> list[ManifestEntry]:
    """The snapshot's data files and delete files."""
    store = StoreIO()
    try:
        lists = files.concurrently(lambda one: one.fetch_manifest_entry(store), snapshot.manifests(store))
    except FileNotFoundError as error:
        problem = f"snapshot {snapshot.snapshot_id} of {uri} has lost a manifest, as after an expiry or a move"
        raise SettingError(("source",), f"{problem} ({one_line(error)}); read a later version, or restore it") from None
    except (ValueError, EOFError) as error:
        problem = f"pyiceberg cannot read the manifests of {uri}: {one_line(error)[:300]}"
        raise InputError(f"{problem}; restore them, {_OTHER_WAY}") from None
    return [entry for entries in lists for entry in entries]


def _sequence(entry: ManifestEntry) -> int:
    return entry.sequence_number or 0


def _partition_of(entry: ManifestEntry) -> tuple[int, Any]:
    return entry.data_file.spec_id, entry.data_file.partition


def _check_readable(uri: str, entries: Sequence[ManifestEntry], data: Sequence[ManifestEntry]) -> None:
    oldest: dict[tuple[int, Any], int] = {}
    for entry in data:
        oldest.setdefault(_partition_of(entry), _sequence(entry))
    for entry in entries:
        file = entry.data_file
        if file.content == DataFileContent.EQUALITY_DELETES:
            # They apply to older files: those of their partition, or all if they have none. Compaction may leave some.
            reached = oldest.get(_partition_of(entry)) if len(file.partition) else min(oldest.values(), default=None)
            if reached is not None and reached < _sequence(entry):
                problem = f"{uri} has equality deletes, which pyiceberg cannot apply"
                raise InputError(f"{problem}; compact it with rewrite_data_files, {_OTHER_WAY}")
        elif file.key_metadata:
            raise InputError(f"{uri} has encrypted files; rewrite it without encryption, {_OTHER_WAY}")
        elif file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            problem = f"{uri} has {FileFormat(file.file_format).name} files, and only Parquet ones can be read"
            raise InputError(f"{problem}; rewrite it as Parquet, {_OTHER_WAY}")


def _column(field: types.NestedField, siblings: Sequence[MappedField]) -> Column:
    """`siblings` is the table's name mapping at this depth, for files that were added with no field ids."""
    mapped = next((one for one in siblings if one.field_id == field.field_id), None)
    inner = [] if mapped is None else mapped.fields
    declared = field.field_type
    children: tuple[Column, ...] = ()
    if isinstance(declared, types.StructType):
        children = tuple(_column(child, inner) for child in declared.fields)
        kind = struct_of(children)
    elif isinstance(declared, types.ListType):
        children = (_column(declared.element_field, inner),)
        kind = pa.list_(children[0].type)
    elif isinstance(declared, types.MapType):
        children = (_column(declared.key_field, inner), _column(declared.value_field, inner))
        kind = pa.map_(children[0].type, children[1].type)
    elif isinstance(declared, types.UUIDType):
        kind = pa.binary(16)
    else:
        kind = plain_type(schema_to_pyarrow(declared, include_field_ids=False))
    stored_names = () if mapped is None else tuple(mapped.names)
    return Column(field.name, kind, field.field_id, stored_names, children, _for_arrow(field.initial_default))


def _for_arrow(value: Any) -> Any:
    return value.bytes if isinstance(value, uuid.UUID) else value


def _dates_made_timestamps(metadata: TableMetadata, schema: Schema) -> set[int]:
    """The ids of the columns whose bounds and partition values are days in some files, and finer in others."""
    fields = [field for earlier in metadata.schemas for field in earlier.fields]
    once_dates = {field.field_id for field in fields if field.field_type == types.DateType()}
    return once_dates - {field.field_id for field in schema.fields if field.field_type == types.DateType()}


def _data_files(
    metadata: TableMetadata, entries: Sequence[ManifestEntry], data: Sequence[ManifestEntry], columns: Sequence[Column]
) -> Iterator[DataFile]:
    index = DeleteFileIndex()
    for entry in entries:
        if entry.data_file.content == DataFileContent.POSITION_DELETES:
            index.add_delete_file(entry, entry.data_file.partition)
    by_id = {column.field_id: column for column in columns}
    specs = metadata.specs()
    for entry in data:
        file = entry.data_file
        values = {}
        for place, field in enumerate(specs[file.spec_id].fields):
            if isinstance(field.transform, IdentityTransform) and field.source_id in by_id:
                column = by_id[field.source_id]
                values[column.name] = pa.scalar(_for_arrow(file.partition[place]), column.type)
        yield DataFile(
            uri=as_uri(file.file_path),
            size=file.file_size_in_bytes,
            added=entry.snapshot_id or 0,
            rows=file.record_count,
            partition_values=values,
            deletes=_deletes(file, index.for_data_file(_sequence(entry), file, file.partition)),
        )


def _deletes(file: manifest.DataFile, delete_files: set[manifest.DataFile]) -> PositionDeletes | None:
    if not delete_files:
        return None
    parquet_files = []
    puffin_files = []
    for one in sorted(delete_files, key=lambda one: one.file_path):
        if one.file_format == FileFormat.PUFFIN:
            puffin_files.append(as_uri(one.file_path))
        else:
            parquet_files.append((as_uri(one.file_path), one.file_size_in_bytes))
    return PositionDeletes(file.file_path, tuple(parquet_files), tuple(puffin_files))


def _statistics(
    schema: Schema, data: Sequence[ManifestEntry], undecodable: set[int], column: Column
) -> Statistics | None:
    if column.field_id in undecodable:
        return None
    field = next(field for field in schema.fields if field.field_id == column.field_id)
    declared = field.field_type
    assert isinstance(declared, types.PrimitiveType)

    def decoded(bounds: dict[int, bytes] | None) -> Any:
        bound = (bounds or {}).get(field.field_id)
        return None if bound is None else from_bytes(declared, bound)

    low = [decoded(entry.data_file.lower_bounds) for entry in data]
    high = [decoded(entry.data_file.upper_bounds) for entry in data]
    null_counts = [(entry.data_file.null_value_counts or {}).get(field.field_id) for entry in data]
    return Statistics(pa.array(low, column.type), pa.array(high, column.type), pa.array(null_counts, pa.int64()))
