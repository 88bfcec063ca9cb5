"""A version of a Delta Lake table, as deltalake reads it from the log."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.lakehouse.columns import Column
from shardline.lakehouse.delta import unity
from shardline.lakehouse.delta.deletion_vectors import DeletionVector
from shardline.lakehouse.delta.log import DeltaLog
from shardline.lakehouse.delta.schema import DeltaSchema
from shardline.lakehouse.locations import as_uri
from shardline.lakehouse.messages import USE_A_QUERY_ENGINE, one_line
from shardline.lakehouse.snapshot import DataFile, Snapshot, Statistics
from shardline.lakehouse.versions import iso
from shardline.store import files
from shardline.tables.source import TableVersion

# The protocol forbids reading a table that has any other reader feature.
_READER_FEATURES = {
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
_LONGEST_CAUSE = 400
_ABSOLUTE_PATH = re.compile(r"/|\w+:/")
_ACTION_FIELDS = ("path", "size_bytes", "modification_time", "num_records", "deletion_vector")
_LAST_CHARACTER = "\U0010ffff"


def load_snapshot(uri: str, version: str | None) -> Snapshot:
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
            cause = one_line(error).replace(copy, folder)[:_LONGEST_CAUSE]
            problem = f"deltalake cannot read version {number} of {uri}: {cause}"
            raise InputError(f"{problem}; {USE_A_QUERY_ENGINE}") from None

    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    schema = DeltaSchema(table)
    partition_columns = [column for column in schema.columns if column.name in table.metadata().partition_columns]
    committed = log.committed(number)
    return Snapshot(
        table_id=str(table.metadata().id),
        version=TableVersion("delta", str(number), iso(committed) if committed else None),
        columns=schema.columns,
        files=list(_data_files(folder, actions, partition_columns)),
        statistics=partial(_statistics, actions, schema.names_in_statistics()),
    )


def _check_protocol(uri: str, table: DeltaTable) -> None:
    protocol = table.protocol()
    lacking = sorted(set(protocol.reader_features or ()) - _READER_FEATURES)
    if protocol.min_reader_version > _NEWEST_READER:
        raise InputError(f"{uri} needs a Delta reader of version {protocol.min_reader_version}; {USE_A_QUERY_ENGINE}")
    if lacking:
        raise InputError(f"{uri} needs the reader feature {lacking[0]}, which Shardline lacks; {USE_A_QUERY_ENGINE}")


def _data_files(folder: str, actions: pa.Table, partition_columns: list[Column]) -> Iterator[DataFile]:
    """One for each of the log's `add` actions."""
    if len(actions) == 0:
        return
    partition_values = {}
    for column in partition_columns:
        values = pc.struct_field(actions["partition"], [column.name])
        partition_values[column.name] = arrays.whole(values).cast(column.type)

    present_fields = [name for name in _ACTION_FIELDS if name in actions.schema.names]
    for index, action in enumerate(actions.select(present_fields).to_pylist()):
        path = unquote(action["path"])
        is_absolute = _ABSOLUTE_PATH.match(action["path"])  # A shallow clone names the files of another table.
        vector = action.get("deletion_vector")
        yield DataFile(
            uri=as_uri(path) if is_absolute else files.join(folder, path),
            size=action["size_bytes"],
            added=action["modification_time"],
            rows=action.get("num_records"),
            partition_values={name: values[index] for name, values in partition_values.items()},
            deletes=DeletionVector.of(folder, vector) if vector else None,
        )


def _statistic(actions: pa.Table, statistic: str, name: str) -> pa.Array | None:
    """One statistic of one column, for each file, if the log has it."""
    if statistic not in actions.schema.names or actions.schema.field(statistic).type.get_field_index(name) < 0:
        return None
    return arrays.whole(pc.struct_field(actions[statistic], [name]))


def _statistics(actions: pa.Table, physical_names: Mapping[str, str], column: Column) -> Statistics | None:
    name = physical_names.get(column.name)
    if name is None:
        return None
    low = _statistic(actions, "min", name)
    high = _statistic(actions, "max", name)
    if low is None or high is None:
        return None
    high = high.cast(column.type)
    # Writers cut times to the millisecond, and text to a prefix that some follow with a high character.
    if pa.types.is_timestamp(column.type):
        high = pc.add(high, pa.scalar(timedelta(microseconds=999)))
    elif pa.types.is_string(column.type):
        high = pc.binary_join_element_wise(pc.utf8_rtrim(high, "\x7f\ufffd"), _LAST_CHARACTER, "")
    return Statistics(low.cast(column.type), high)
