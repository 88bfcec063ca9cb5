"""Ruling row groups out by the least and greatest values that a Parquet file's footer records."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.tables.arrow_types import plain_type
from shardline.tables.pushdown import Bounds, Condition
from shardline.tables.source import ReadLog


def may_match(
    parquet: pq.ParquetFile,
    groups: Sequence[int],
    condition: Condition,
    schema: pa.Schema,
    stored_names: Mapping[str, str],
    log: ReadLog,
) -> list[bool]:
    """For each row group, whether a row of it could pass. `stored_names` are the file's for the schema's columns."""
    bounds = bounds_of(parquet, groups, condition.compared(schema.names), schema, stored_names)
    possible = condition.may_hold_between(bounds, len(groups))
    if not all(possible):
        log.ruled_out_by |= condition.values_ruling_out(bounds, len(groups))
    return possible


def bounds_of(
    parquet: pq.ParquetFile,
    groups: Sequence[int],
    names: Sequence[str],
    schema: pa.Schema,
    stored_names: Mapping[str, str],
) -> Bounds:
    """The row groups' bounds in those of the named columns that have any."""
    leaf_numbers = {parquet.schema.column(index).path: index for index in range(len(parquet.schema))}
    file_schema = parquet.schema_arrow
    bounds = {}
    for name in names:
        stored_name = stored_names.get(name)
        if stored_name not in leaf_numbers or stored_name not in file_schema.names:
            continue
        chunks = [parquet.metadata.row_group(group).column(leaf_numbers[stored_name]) for group in groups]
        stored_type = plain_type(file_schema.field(stored_name).type)
        ends = _bounds([chunk.statistics for chunk in chunks], stored_type, schema.field(name).type)
        if ends:
            bounds[name] = ends
    return bounds


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date32(kind))


def keeps_order(stored: pa.DataType, kind: pa.DataType) -> bool:
    """Whether the bounds of stored values are still bounds once they are read as `kind`."""
    if pa.types.is_string(stored) or pa.types.is_string(kind):
        return bool(stored == kind)
    is_number = pa.types.is_integer(stored) or stored in (pa.float32(), pa.float64())
    return (is_number or is_time(stored)) and not pa.types.is_boolean(kind)


def _bounds(statistics: Sequence[pq.Statistics | None], stored: pa.DataType, kind: pa.DataType) -> list[pa.Array]:
    """The row groups' least values and their greatest, as `kind`, or nothing if that would not keep their order."""
    if not keeps_order(stored, kind):
        return []
    # As Python objects, times would lose their nanoseconds.
    attributes = ("min_raw", "max_raw") if is_time(stored) else ("min", "max")
    bounds = []
    for attribute in attributes:
        try:
            values = [_bound(of_group, attribute) for of_group in statistics]
            bounds.append(pa.array(values, stored, from_pandas=True).cast(kind))
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            return []
    return bounds


def _bound(statistics: pq.Statistics | None, attribute: str) -> object:
    if statistics is None or not statistics.has_min_max:
        return None
    return getattr(statistics, attribute)
