"""Shards that are files of arrays: one float32 or int64 array for each feature, with the rows along its first axis."""

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from shardline.features.schema import Field
from shardline.shards.rows import Rows
from shardline.store.files import Writer


class _Arrays:
    def row_size(self, fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
        return sum(field.width * np.dtype(field.dtype).itemsize for field in fields)


def _joined(field: Field, batches: Sequence[Rows]) -> np.ndarray:
    pieces = [rows[field.name] for rows in batches] or [np.empty((0, *field.shape), field.dtype)]
    return np.concatenate(pieces, dtype=field.dtype, casting="unsafe")


class Npz(_Arrays):
    EXTENSION = "npz"

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        held = list(batches)
        with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
            for field in fields:
                # A bare ZipInfo carries no time, so the same rows give the same bytes.
                with archive.open(zipfile.ZipInfo(f"{field.name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, _joined(field, held))

    def read(self, data: bytes, fields: Sequence[Field]) -> Rows:
        with np.load(io.BytesIO(data)) as arrays:
            return {field.name: arrays[f"{field.name}.npy"] for field in fields}


class Hdf5(_Arrays):
    def __init__(self, extension: str, netcdf: bool) -> None:
        self.EXTENSION, self.netcdf = extension, netcdf
        self._known: dict[tuple[object, ...], _Places] = {}

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
        from shardline.formats.ndarrays.writing import array_file

        held, draft = list(batches), io.BytesIO()
        with array_file(draft, [field.name for field in fields], self.netcdf) as file:
            for field in fields:
                values = _joined(field, held)
                file.create(field.name, values.shape, values.dtype)[...] = values
        sink.write(draft.getbuffer())

    def read(self, data: bytes, fields: Sequence[Field]) -> Rows:
        """`write` stores each array in one piece, so HDF5 need only say where, and nothing is copied.

        Asking it costs more than reading a small shard. Shards of equally many rows differ only in their values, so
        it is asked once for each such number.
        """
        key = (len(data), *fields)
        places = self._known.get(key)
        if places is None or not data.startswith(places.header):
            self._known[key] = places = _Places.of(data, fields)
        return {
            field.name: np.ndarray((places.rows, *field.shape), field.dtype, data, offset)
            for field, offset in zip(fields, places.offsets, strict=True)
        }


@dataclass(frozen=True)
class _Places:
    header: bytes
    rows: int
    offsets: list[int]

    @classmethod
    def of(cls, data: bytes, fields: Sequence[Field]) -> "_Places":
        import h5py

        from shardline.formats.ndarrays.writing import escaped

        with h5py.File(io.BytesIO(data), "r") as root:
            datasets = [h5py.h5d.open(root.id, escaped(field.name).encode()) for field in fields]
            offsets = [dataset.get_offset() or 0 for dataset in datasets]
            return cls(data[: min(offsets)], datasets[0].shape[0], offsets)
