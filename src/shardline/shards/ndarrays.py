"""Shards that are files of arrays: one float32 or int64 array for each feature, with the rows along its first axis."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardline.formats.ndarrays.array_files import Array, escaped, write_hdf5, write_npz
from shardline.shards.rows import Rows
from shardline.store.files import Writer
from shardline.tasks.label import Field


class _ArrayFormat:
    def row_size(self, fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
        return sum(field.width * np.dtype(field.dtype).itemsize for field in fields)


class Npz(_ArrayFormat):
    EXTENSION = "npz"

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        write_npz(sink, _arrays(fields, list(batches)))

    def read(self, data: bytes, fields: Sequence[Field]) -> Rows:
        with np.load(io.BytesIO(data)) as arrays:
            return {field.name: arrays[f"{field.name}.npy"] for field in fields}


class Hdf5(_ArrayFormat):
    def __init__(self, extension: str, netcdf: bool) -> None:
        self.EXTENSION = extension
        self._netcdf = netcdf
        self._layouts: dict[tuple[object, ...], _Hdf5Layout] = {}

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        names = [field.name for field in fields]
        write_hdf5(sink, _arrays(fields, list(batches)), names, netcdf=self._netcdf, in_memory=True)

    def read(self, data: bytes, fields: Sequence[Field]) -> Rows:
        """`write` stores each array in one piece, so HDF5 need only say where, and nothing is copied.

        Asking it costs more than reading a small shard. Shards of equally many rows differ only in their values, so
        it is asked once for each such number.
        """
        key = (len(data), *fields)
        layout = self._layouts.get(key)
        if layout is None or not data.startswith(layout.header):
            layout = _Hdf5Layout.of(data, fields)
            self._layouts[key] = layout
        return {
            field.name: np.ndarray((layout.rows, *field.shape), field.dtype, data, offset)
            for field, offset in zip(fields, layout.offsets, strict=True)
        }


def _arrays(fields: Sequence[Field], batches: Sequence[Rows]) -> Iterator[Array]:
    """Each field's values from all batches, joined only when the writer comes to it."""
    for field in fields:
        no_rows = np.empty((0, *field.shape), field.dtype)
        pieces = [no_rows, *(rows[field.name] for rows in batches)]
        yield Array.whole(field.name, np.concatenate(pieces, dtype=field.dtype, casting="unsafe"))


@dataclass(frozen=True)
class _Hdf5Layout:
    header: bytes
    """All that comes before the first array."""
    rows: int
    offsets: list[int]
    """Where each field's array starts."""

    @classmethod
    def of(cls, data: bytes, fields: Sequence[Field]) -> "_Hdf5Layout":
        import h5py

        with h5py.File(io.BytesIO(data), "r") as root:
            datasets = [h5py.h5d.open(root.id, escaped(field.name).encode()) for field in fields]
            offsets = [dataset.get_offset() or 0 for dataset in datasets]  # An empty array has none.
            return cls(data[: min(offsets)], datasets[0].shape[0], offsets)
