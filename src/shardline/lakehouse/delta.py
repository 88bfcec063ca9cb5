"""A version of a Delta Lake table, as deltalake reads it from the log."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.lakehouse import unity
from shardline.lakehouse.columns import Column, struct_of
from shardline.lakehouse.deletion_vectors import DeletionVector
from shardline.lakehouse.delta_log import DeltaLog
from shardline.lakehouse.snapshot import DataFile, Snapshot, Statistics, as_uri, iso, one_line
from shardline.store import files
from shardline.tables.source import TableVersion

# The protocol forbids reading a table that has any other reader feature.
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_NEWEST_READER = 3
_OTHER_WAY = "read it through a query engine, with a database URL as the source"
_LAST_CHARACTER = "\U0010ffff"


def load(uri: str, version: str | None) -> Snapshot:
    folder = unity.storage_location(uri) if uri.startswith("uc://") else uri
    log = DeltaLog(folder)
    number = log.resolve(version)
    with tempfile.TemporaryDirectory(prefix="shardline-") as copy:
        try:
            log.copy(number, Path(copy))
            table = DeltaTable(copy, version=number)
            _check_protocol(uri, table)
            actions = pa.table(table.get_add_actions())
        except (DeltaError, pa.ArrowInvalid, json.JSONDecodeError) as error:
            cause = one_line(error).replace(copy, folder)[:400]
            raise InputError(f"deltalake cannot read version {number} of {uri}: {cause}; {_OTHER_WAY}") from None

    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    fields = json.loads(table.schema().to_json())["fields"]
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    types = pa.schema(table.schema().to_arrow())
    columns = [_field(field, types.field(field["name"]).type, mapping) for field in fields]
    partitioned = [column for column in columns if column.name in table.metadata().partition_columns]
    committed = log.committed(number)
    return Snapshot(
        table_id=str(table.metadata().id),
        version=TableVersion("delta", str(number), iso(committed) if committed else None),
        columns=columns,
        files=list(_data_files(folder, actions, partitioned)),
        statistics=partial(_statistics, actions, _names_in_statistics(fields, mapping)),
    )


def _check_protocol(uri: str, table: DeltaTable) -> None:
    protocol = table.protocol()
    lacking = sorted(set(protocol.reader_features or ()) - _FEATURES)
    if protocol.min_reader_version > _NEWEST_READER:
        raise InputError(f"{uri} needs a Delta reader of version {protocol.min_reader_version}; {_OTHER_WAY}")
    if lacking:
        raise InputError(f"{uri} needs the reader feature {lacking[0]}, which Shardline lacks; {_OTHER_WAY}")


def _field(field: Mapping[str, Any], kind: pa.DataType, mapping: str) -> Column:
    """From a field of the log's schema, and its type in Arrow."""
    metadata = field["metadata"]
    kind, children = _nested(field["type"], kind, mapping)
    if mapping == "id":
        return Column(field["name"], kind, field_id=metadata["delta.columnMapping.id"], children=children)
    stored = metadata["delta.columnMapping.physicalName"] if mapping == "name" else field["name"]
    return Column(field["name"], kind, stored_names=(stored,), children=children)


def _nested(declared: Any, kind: pa.DataType, mapping: str) -> tuple[pa.DataType, tuple[Column, ...]]:
    """The type without Delta's metadata in it, and its parts."""

    def part(name: str, part_type: pa.DataType) -> Column:
        plain, children = _nested(declared[f"{name}Type"], part_type, mapping)
        return Column(name, plain, children=children)

    if declared == "variant":
        halves = tuple(Column(name, pa.binary(), stored_names=(name,)) for name in ("metadata", "value"))
        return struct_of(halves), halves
    if pa.types.is_struct(kind):
        fields = tuple(_field(field, kind.field(field["name"]).type, mapping) for field in declared["fields"])
        return struct_of(fields), fields
    if pa.types.is_map(kind):
        key = part("key", kind.key_type)
        value = part("value", kind.item_type)
        return pa.map_(key.type, value.type), (key, value)
    if pa.types.is_list(kind):
        element = part("element", kind.value_type)
        return pa.list_(element.type), (element,)
    return kind, ()


def _data_files(folder: str, actions: pa.Table, partitioned: list[Column]) -> Iterator[DataFile]:
    if not len(actions):
        return
    partition_values = {}
    for column in partitioned:
        values = pc.struct_field(actions["partition"], [column.name])
        partition_values[column.name] = arrays.whole(values).cast(column.type)
    wanted = ("path", "size_bytes", "modification_time", "num_records", "deletion_vector")
    for place, action in enumerate(
        actions.select([name for name in wanted if name in actions.schema.names]).to_pylist()
    ):
        path = unquote(action["path"])
        # A shallow clone names the files of another table.
        is_absolute = re.match(r"/|\w+:/", action["path"])
        vector = action.get("deletion_vector")
        yield DataFile(
            uri=as_uri(path) if is_absolute else files.join(folder, path),
            size=action["size_bytes"],
            added=action["modification_time"],
            rows=action.get("num_records"),
            partition_values={name: values[place] for name, values in partition_values.items()},
            deletes=DeletionVector.of(folder, vector) if vector else None,
        )


def _part_of(actions: pa.Table, group: str, name: str) -> pa.Array | None:
    if group not in actions.schema.names or actions.schema.field(group).type.get_field_index(name) < 0:
        return None
    return arrays.whole(pc.struct_field(actions[group], [name]))


def _names_in_statistics(fields: list[dict[str, Any]], mapping: str) -> dict[str, str]:
    """deltalake gives partition values by the columns' names, and statistics by their physical names.

    Widened columns are left out. Bounds are text in the log, and a float's text means another number as a double.
    """
    names = {}
    for field in fields:
        metadata = field["metadata"]
        if "delta.typeChanges" not in metadata:
            names[field["name"]] = field["name"] if mapping == "none" else metadata["delta.columnMapping.physicalName"]
    return names


def _statistics(actions: pa.Table, names: Mapping[str, str], column: Column) -> Statistics | None:
    if column.name not in names:
        return None
    low, high, null_count = (_part_of(actions, group, names[column.name]) for group in ("min", "max", "null_count"))
    if low is None or high is None or null_count is None:
        return None
    high = high.cast(column.type)
    # Writers cut times to the millisecond, and text to a prefix that some follow with a high character.
    if pa.types.is_timestamp(column.type):
        high = pc.add(high, pa.scalar(timedelta(microseconds=999)))
    elif pa.types.is_string(column.type):
        high = pc.binary_join_element_wise(pc.utf8_rtrim(high, "\x7f\ufffd"), _LAST_CHARACTER, "")
    return Statistics(low.cast(column.type), high, null_count)
