"""Arrays of any number of dimensions: NetCDF, HDF5, npy and npz.

| module | job |
| --- | --- |
| `npy`, `classic`, `hdf5` | open a file as `variables` |
| `grid`, `cf`, `values` | which variables are columns, what their numbers mean, and those as Arrow |
| `reader`, `writer` | from variables to rows, and from rows to arrays |
| `array_files` | from arrays to a file, for shards too |
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.ndarrays.settings import DimensionSettings, NpySettings, NpzSettings
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source

_CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
# MATLAB puts 512 bytes of its own first.
_HDF5_SIGNATURE = re.compile(rb"(.{512})?\x89HDF\r\n\x1a\n", re.DOTALL)


class _ArrayFormat(FileFormat):
    reader_group = "arrays"

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.ndarrays.reader import ArraySource

        return ArraySource(files, settings)


class NetCdf(_ArrayFormat):
    """It recognises the classic formats, and writes NetCDF-4, which is HDF5."""

    name = "netcdf"
    Settings = DimensionSettings
    extensions = ("nc",)

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith(_CLASSIC_SIGNATURES)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_hdf5

        write_hdf5(sink, rows, netcdf=True)


class Hdf5(_ArrayFormat):
    name = "hdf5"
    Settings = DimensionSettings
    extensions = ("h5", "hdf5")

    def recognises(self, file: SourceFile) -> bool:
        return _HDF5_SIGNATURE.match(file.head) is not None

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_hdf5

        write_hdf5(sink, rows, netcdf=False)


class Npy(_ArrayFormat):
    name = "npy"
    Settings = NpySettings
    extensions = ("npy",)

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith(b"\x93NUMPY")


class Npz(_ArrayFormat):
    name = "npz"
    Settings = NpzSettings
    extensions = ("npz",)

    def recognises(self, file: SourceFile) -> bool:
        return file.container == "npz"

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_npz

        write_npz(sink, rows)
