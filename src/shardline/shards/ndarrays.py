"""Shards that are files of arrays: one float32 or int64 array for each feature, with the rows along its first axis."""

import struct
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from shardline.formats.ndarrays.array_files import Array, escaped, write_hdf5, write_npz
from shardline.shards.rows import Rows
from shardline.store.files import Writer
from shardline.tasks.label import Field

# It ends with the sizes of the name and of the extra field, which lie between it and the content.
_ZIP_ENTRY_HEADER = struct.Struct("<26xHH")


@dataclass(frozen=True)
class _Layout:
    """Where a shard's arrays are."""

    rows: int
    offsets: list[int]
    """Where each field's array starts."""


class _ArrayFormat(ABC):
    """`write` stores each array in one piece, so a reader need only find where, and nothing is copied."""

    def row_size(self, fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
        return sum(_row_size(field) for field in fields)

    def read(self, data: pa.Buffer, fields: Sequence[Field]) -> Rows:
        layout = self._layout(data, fields)
        return {
            field.name: np.ndarray((layout.rows, *field.shape), field.dtype, data, offset)
            for field, offset in zip(fields, layout.offsets, strict=True)
        }

    @abstractmethod
    def _layout(self, data: pa.Buffer, fields: Sequence[Field]) -> _Layout: ...


class Npz(_ArrayFormat):
    EXTENSION = "npz"

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        write_npz(sink, _arrays(fields, list(batches)))

    def _layout(self, data: pa.Buffer, fields: Sequence[Field]) -> _Layout:
        with zipfile.ZipFile(pa.BufferReader(data)) as archive:
            entries = [archive.getinfo(f"{field.name}.npy") for field in fields]
            with archive.open(entries[0]) as member:
                npy_format.read_magic(member)
                shape, _, _ = npy_format.read_array_header_1_0(member)
        offsets = []
        for field, entry in zip(fields, entries, strict=True):
            name_size, extra_size = _ZIP_ENTRY_HEADER.unpack_from(data, entry.header_offset)
            end = entry.header_offset + _ZIP_ENTRY_HEADER.size + name_size + extra_size + entry.file_size
            offsets.append(end - shape[0] * _row_size(field))
        return _Layout(shape[0], offsets)


class Hdf5(_ArrayFormat):
    def __init__(self, extension: str, netcdf: bool) -> None:
        self.EXTENSION = extension
        self._netcdf = netcdf
        self._known: dict[tuple[object, ...], tuple[bytes, _Layout]] = {}
        """Layouts, each with all that comes before its first array."""

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        names = [field.name for field in fields]
        write_hdf5(sink, _arrays(fields, list(batches)), names, netcdf=self._netcdf, in_memory=True)

    def _layout(self, data: pa.Buffer, fields: Sequence[Field]) -> _Layout:
        """Asking HDF5 costs more than reading a small shard.

        Shards of equally many rows differ only in their values, so it is asked once for each such number.
        """
        key = (len(data), *fields)
        if key in self._known:
            header, layout = self._known[key]
            if bytes(data[: len(header)]) == header:
                return layout
        layout = _hdf5_layout(data, fields)
        self._known[key] = (bytes(data[: min(layout.offsets)]), layout)
        return layout


def _row_size(field: Field) -> int:
    return field.width * np.dtype(field.dtype).itemsize


def _arrays(fields: Sequence[Field], batches: Sequence[Rows]) -> Iterator[Array]:
    """Each field's values from all batches, joined only when the writer comes to it."""
    for field in fields:
        no_rows = np.empty((0, *field.shape), field.dtype)
        pieces = [no_rows, *(rows[field.name] for rows in batches)]
        yield Array.whole(field.name, np.concatenate(pieces, dtype=field.dtype, casting="unsafe"))


def _hdf5_layout(data: pa.Buffer, fields: Sequence[Field]) -> _Layout:
    import h5py

    with h5py.File(pa.BufferReader(data), "r") as root:
        datasets = [h5py.h5d.open(root.id, escaped(field.name).encode()) for field in fields]
        offsets = [dataset.get_offset() or 0 for dataset in datasets]  # An empty array has none.
        return _Layout(datasets[0].shape[0], offsets)
