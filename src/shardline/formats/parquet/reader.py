"""Parquet files. Only the selected columns are read, and only the row groups that `where` cannot rule out."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.formats.file_source import Span, blaming
from shardline.formats.parquet import int96
from shardline.formats.parquet import sizes as parquet_sizes
from shardline.formats.typed_files import Layout, TypedFiles
from shardline.source_files.listing import SourceFile
from shardline.tables.pushdown import Condition
from shardline.tables.source import Evidence, ReadLog
from shardline.tables.typed import plain_type

_PLAIN = (pa.types.is_integer, pa.types.is_float32, pa.types.is_float64, pa.types.is_string)


class ParquetSource(TypedFiles):
    _condition: Condition | None = None

    def layout(self, file: SourceFile) -> Layout:
        with opened(file) as parquet:
            parquet_sizes.check_footer(file, parquet.metadata)
            groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
            filled = any(group.num_rows for group in groups)
            sizes = [group.total_byte_size for group in groups if filled]
            return Layout(parquet.schema_arrow, sizes)

    def narrow(self, condition: Condition) -> None:
        self._condition = condition

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        with opened(partition.file) as parquet:
            groups = partition.among(parquet.num_row_groups)
            wanted = dict.fromkeys(groups, True)
            if self._condition:
                names = {name: name for name in self.schema.names}
                wanted = dict(zip(groups, may_match(parquet, groups, self._condition, self.schema, names), strict=True))
            columns = None if self.settings.select is None else self.native.names
            for needed, run in itertools.groupby(groups, wanted.get):
                if needed:
                    chosen = list(run)
                    parquet_sizes.check_dictionaries(partition.file, parquet.metadata, chosen)
                    int96.check(partition.file, parquet, chosen, self.native.names, log)
                    batches = parquet.iter_batches(self.rows_per_batch, chosen, columns, use_threads=False)
                    yield from (pa.Table.from_batches([rows]) for rows in batches)
                else:
                    rows = sum(parquet.metadata.row_group(group).num_rows for group in run)
                    log.extent += rows
                    log.ruled_out += rows
                    log.evidence["ruled_out"] = log.ruled_out

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        rows = sum(shown.get("ruled_out", 0) for shown in evidence)
        notices = [f"`where` ruled out {rows:,} rows by the files' statistics, unread"] if rows else []
        return notices + int96.findings(evidence)


def may_match(
    parquet: pq.ParquetFile, groups: Sequence[int], condition: Condition, schema: pa.Schema, stored: Mapping[str, str]
) -> list[bool]:
    """For each row group, whether a row of it could pass. `stored` has the file's names for the schema's columns."""
    places = {parquet.schema.column(index).path: index for index in range(len(parquet.schema))}
    own_schema = parquet.schema_arrow
    bounds = {}
    for name in condition.compared(schema.names):
        own_name = stored.get(name)
        if own_name not in places or own_name not in own_schema.names:
            continue
        statistics = [parquet.metadata.row_group(group).column(places[own_name]).statistics for group in groups]
        ends = _bounds(statistics, plain_type(own_schema.field(own_name).type), schema.field(name).type)
        if ends:
            bounds[name] = ends
    return condition.may_hold_between(bounds, len(groups))


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date32(kind))


def keeps_order(stored: pa.DataType, kind: pa.DataType) -> bool:
    """Whether the bounds of stored values are still bounds once they are read as `kind`."""
    has_bounds = is_time(stored) or any(fits(stored) for fits in _PLAIN)
    return has_bounds and pa.types.is_string(stored) == pa.types.is_string(kind) and not pa.types.is_boolean(kind)


def _bounds(statistics: Sequence[pq.Statistics | None], stored: pa.DataType, kind: pa.DataType) -> list[pa.Array]:
    """Each row group's least and greatest value, if the type that the column is read as keeps their order."""
    if not keeps_order(stored, kind):
        return []
    bounds = []
    for end in ("min_raw", "max_raw") if is_time(stored) else ("min", "max"):
        try:
            values = [getattr(one, end) if one is not None and one.has_min_max else None for one in statistics]
            array = pa.array(values, stored, from_pandas=True)
            bounds.append(array.cast(kind))
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            return []
    return bounds


@contextmanager
def opened(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open_seekable() as stream, blaming(file, "Parquet"):
        # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", page_checksum_verification=True)
