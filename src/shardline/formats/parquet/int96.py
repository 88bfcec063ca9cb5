"""Parquet's INT96 times, which Spark, Hive and Impala write: a day and its nanoseconds, more than 64 bits can hold.

Arrow converts them to one unit and tells of neither overflow nor lost digits. Reading them in others shows both.
"""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.compute import arrays
from shardline.source_files.file import SourceFile
from shardline.tables import times
from shardline.tables.column_names import listed
from shardline.tables.source import Observations, ReadLog

_CUT = "cut_to_microseconds"


def check(
    file: SourceFile, parquet: pq.ParquetFile, groups: Sequence[int], names: Collection[str], log: ReadLog
) -> None:
    """Refuse times that wrap round in microseconds, and note the columns whose times have finer digits.

    `parquet` is the file, opened to give microseconds.
    """
    columns = _columns(parquet, set(names))
    if not columns:
        return
    with file.open_seekable() as stream:
        in_millis = pq.ParquetFile(stream, metadata=parquet.metadata, coerce_int96_timestamp_unit="ms")
        in_nanos = pq.ParquetFile(stream, metadata=parquet.metadata, coerce_int96_timestamp_unit="ns")
        for name in columns:
            readings = [_batches(reader, groups, name) for reader in (parquet, in_millis, in_nanos)]
            for micros, millis, nanos in zip(*readings, strict=True):
                times.check_range(file, name, millis)
                if _has_finer_digits(micros, nanos) and name not in log.observations.get(_CUT, ()):
                    log.observations.setdefault(_CUT, []).append(name)


def notices(observations: Sequence[Observations]) -> list[str]:
    """What to tell the user of the columns that `check` noted."""
    names = sorted({name for report in observations for name in report.get(_CUT, ())})
    return [f"the INT96 times in {listed(names)} were cut to the microsecond"] if names else []


def _columns(parquet: pq.ParquetFile, wanted: set[str]) -> list[str]:
    """Those of the wanted columns that have an INT96 at any depth."""
    leaves = zip(parquet.reader.column_paths, parquet.schema, strict=True)
    names = dict.fromkeys(path[0] for path, leaf in leaves if leaf.physical_type == "INT96")
    return [name for name in names if name in wanted]


def _batches(parquet: pq.ParquetFile, groups: Sequence[int], name: str) -> Iterator[pa.Array]:
    return (batch[name] for batch in parquet.iter_batches(row_groups=groups, columns=[name], use_threads=False))


def _has_finer_digits(micros: pa.Array, nanos: pa.Array) -> bool:
    """Whether some time has nanoseconds. Outside 1677 to 2262 both sides wrap round alike, and still compare."""
    for coarse, fine in zip(arrays.leaves(micros), arrays.leaves(nanos), strict=True):
        if coarse.type != fine.type:
            differs = pc.not_equal(pc.multiply(coarse.view(pa.int64()), 1000), fine.view(pa.int64()))
            if arrays.mask(differs).any():
                return True
    return False
