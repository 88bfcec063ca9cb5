"""The shard formats. Each is a module or an object with the members of `Format`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import pyarrow as pa

from shardline.shards import ndarrays, parquet, tfrecord
from shardline.shards.rows import Rows
from shardline.store.files import Writer
from shardline.tasks.label import Field


class Format(Protocol):
    EXTENSION: str

    def row_size(self, fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
        """The bytes that a row takes, measured on a sample if the fields do not tell."""

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        """Write one shard. The same rows always give the same bytes."""

    def read(self, data: pa.Buffer, fields: Sequence[Field]) -> Rows:
        """The rows of one shard. Ids may come in any integer type that holds them, but the same in every shard."""


FORMATS: dict[str, Format] = {
    "tfrecord": tfrecord,
    "parquet": parquet,
    "npz": ndarrays.Npz(),
    "hdf5": ndarrays.Hdf5("h5", netcdf=False),
    "netcdf": ndarrays.Hdf5("nc", netcdf=True),
}
BY_EXTENSION = {format.EXTENSION: format for format in FORMATS.values()}
