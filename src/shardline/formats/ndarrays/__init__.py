"""Arrays of any number of dimensions: NetCDF, HDF5, npy and npz."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from shardline.formats.base import FileFormat
from shardline.spec.base import Texts
from shardline.spec.source import SourceSettings
from shardline.spec.text import EncodingSettings, NamingSettings

if TYPE_CHECKING:
    from shardline.formats.writing import Rows
    from shardline.source_files.listing import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class NpySettings(NamingSettings, EncodingSettings):
    """For an npy file."""


class NpzSettings(NpySettings):
    """For a file of several arrays."""

    variables: Annotated[Texts, Field(min_length=1)] | None = None
    """The arrays to read from NetCDF, HDF5 or npz. Their coordinates come with them."""


class DimensionSettings(NpzSettings):
    """For NetCDF and HDF5."""

    sample_dimension: Texts | None = None
    """The NetCDF dimension, or several, along which rows lie. A variable's other dimensions form a tensor.
    With `[]` a file is one row. By default a row is a grid cell."""


class NetCdf(FileFormat):
    name = "netcdf"
    Settings = DimensionSettings
    written_extensions = ("nc",)

    def recognises(self, file: SourceFile) -> bool:
        return re.match(rb"CDF[\x01\x02\x05]", file.head, re.DOTALL) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.ndarrays.source import ArraySource

        return ArraySource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_netcdf

        write_netcdf(sink, rows)


class Hdf5(FileFormat):
    name = "hdf5"
    Settings = DimensionSettings
    reads_with = "netcdf"
    written_extensions = ("h5", "hdf5")

    def recognises(self, file: SourceFile) -> bool:
        return re.match(rb"(.{512})?\x89HDF\r\n\x1a\n", file.head, re.DOTALL) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.ndarrays.source import ArraySource

        return ArraySource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_hdf5

        write_hdf5(sink, rows)


class Npy(FileFormat):
    name = "npy"
    Settings = NpySettings
    reads_with = "netcdf"

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith(b"\x93NUMPY")

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.ndarrays.source import ArraySource

        return ArraySource(files, settings)


class Npz(FileFormat):
    name = "npz"
    Settings = NpzSettings
    reads_with = "netcdf"
    written_extensions = ("npz",)

    def recognises(self, file: SourceFile) -> bool:
        return file.container == "npz"

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.ndarrays.source import ArraySource

        return ArraySource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.ndarrays.writer import write_npz

        write_npz(sink, rows)
