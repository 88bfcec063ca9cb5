"""Files of arrays as rows. A partition is a run of boxes, each of which is a run of rows."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.file_source import CELLS_PER_BATCH, Span
from shardline.formats.ndarrays import classic, npy, values
from shardline.formats.ndarrays.cf import Decoder
from shardline.formats.ndarrays.grid import Grid, grid_of
from shardline.formats.ndarrays.settings import DimensionSettings
from shardline.formats.ndarrays.variables import Contents, Variable
from shardline.formats.typed_files import Layout, TypedFiles, next_rows
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import limits
from shardline.tables.column_names import selected
from shardline.tables.source import Batch, Observations, ReadLog
from shardline.wording import counted

_OUT_OF_RANGE = "out_of_range"
_CONTENT_ERRORS = (ValueError, LookupError, RuntimeError, TypeError)

_Ranges = dict[str, slice]
"""A box, as a range along each of some named dimensions."""


@dataclass(frozen=True)
class _OpenFile:
    grid: Grid
    decoders: list[Decoder]
    """One for each of the grid's columns."""
    seekable: bool


class ArraySource(TypedFiles):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self._array_settings = settings.part(DimensionSettings)
        super().__init__(files, settings)

    def surveyed(self) -> Sequence[SourceFile]:
        """The first file and the large ones. Opening a small file costs more than reading it, so only its task does."""
        first, *others = self.files
        return [first, *(file for file in others if file.size > self.settings.partition_size)]

    def layout(self, file: SourceFile) -> Layout:
        with self._opened(file) as opened:
            grid = opened.grid
            fields = []
            for decoder in opened.decoders:
                variable = decoder.variable
                element_type = _decoded(decoder, np.empty(0, variable.dtype), file).type
                fields.append((variable.name, values.tensor_type(element_type, grid.tensor_shape(variable))))
            row_size = grid.row_size
            sizes = [row_size * math.prod(_lengths(box)) for box in self._boxes(grid)]
            if sizes and not opened.seekable:
                sizes = [sum(sizes)]
            notices = [*grid.notices, *(decoder.notice for decoder in opened.decoders if decoder.notice)]
            return Layout(pa.schema(fields), sizes, notices)

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        file = partition.file
        with self._opened(file) as opened:
            grid = opened.grid
            by_name = {decoder.variable.name: decoder for decoder in opened.decoders}
            decoders = {name: by_name[name] for name in selected(self.settings, list(by_name))}
            boxes = list(self._boxes(grid))
            for box in boxes[partition.start : partition.end]:
                table = pa.table({name: _column(grid, decoder, box, file) for name, decoder in decoders.items()})
                if not self.fits(file, table.schema, log):
                    return
                yield next_rows(table, log)
            counts = {name: decoder.out_of_range for name, decoder in decoders.items() if decoder.out_of_range}
            log.observations[_OUT_OF_RANGE] = counts

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        counts = Counter[str]()
        for report in observations:
            counts.update(report.get(_OUT_OF_RANGE, {}))
        return [
            f"{name!r} has {counted(count, 'value')} outside its valid range, read as missing"
            for name, count in counts.items()
        ]

    @contextmanager
    def _opened(self, file: SourceFile) -> Iterator[_OpenFile]:
        format, opener = _opener(file)
        with blaming(file, format, *_CONTENT_ERRORS), opener(file) as contents:
            grid = grid_of(contents, self._array_settings, file)
            _check_limits(grid, file)
            for variable in grid.columns:
                _check_readable(variable, grid, file)
            encoding = self._array_settings.encoding or "utf-8"
            decoders = [Decoder(variable, contents.netcdf, encoding) for variable in grid.columns]
            yield _OpenFile(grid, decoders, contents.seekable)

    def _boxes(self, grid: Grid) -> Iterator[_Ranges]:
        """The grid in row order. A box is one index of the outer dimensions, a range of the next, and all the rest."""
        shape = grid.shape
        if not shape:
            yield {}  # The file is one row.
            return
        if 0 in shape:
            return
        most_rows = min(CELLS_PER_BATCH // grid.row_cells, self.settings.partition_size // grid.row_size)
        most_rows = max(1, most_rows)
        cut_axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most_rows)
        inner_shape = shape[cut_axis + 1 :]
        inner = [slice(0, size) for size in inner_shape]
        step = most_rows // math.prod(inner_shape)
        for indices in np.ndindex(shape[:cut_axis]):
            outer = [slice(index, index + 1) for index in indices]
            for start in range(0, shape[cut_axis], step):
                cut = slice(start, min(start + step, shape[cut_axis]))
                yield dict(zip(grid.dimensions, [*outer, cut, *inner], strict=True))


def _opener(file: SourceFile) -> tuple[str, Callable[[SourceFile], AbstractContextManager[Contents]]]:
    """What messages call the file's format, and the function that opens it."""
    if file.container == "npz":
        return "npz", npy.open_npz
    if file.head.startswith(npy.MAGIC):
        return "npy", npy.open_npy
    if file.head.startswith(classic.MAGIC):
        return "NetCDF", classic.open_classic

    from shardline.formats.ndarrays.hdf5 import open_hdf5

    return "NetCDF-4 or HDF5", open_hdf5


def _check_limits(grid: Grid, file: SourceFile) -> None:
    limits.check_columns(file, len(grid.columns))
    unpacked = sum(math.prod(variable.shape) * variable.dtype.itemsize for variable in grid.columns)
    limits.check_unpacked(file, file.size, unpacked)
    limits.check_rows(file, file.size, math.prod(grid.shape))
    if grid.row_size > limits.RECORD:
        raise InputError(f"a row of {file} has more than {limits.size(limits.RECORD)}, which is the limit")


def _check_readable(variable: Variable, grid: Grid, file: SourceFile) -> None:
    if 0 in grid.tensor_shape(variable):
        raise _unreadable(variable, file, "it has no values")
    if len(set(variable.axes)) < len(variable.axes):
        raise _unreadable(variable, file, "it has one dimension twice")
    if variable.problem:
        raise _unreadable(variable, file, variable.problem)


def _unreadable(variable: Variable, file: SourceFile, problem: object) -> InputError:
    remedy = "" if file.head.startswith(npy.MAGIC) else ". To read the others, list them in `source.variables`"
    return InputError(f"cannot read {variable.name!r} in {file}: {problem}{remedy}")


def _decoded(decoder: Decoder, stored: NDArray[Any], file: SourceFile) -> pa.Array:
    try:
        return decoder.decode(stored.ravel())
    except (ValueError, OverflowError) as error:
        raise _unreadable(decoder.variable, file, error) from None


def _lengths(ranges: _Ranges) -> list[int]:
    return [extent.stop - extent.start for extent in ranges.values()]


def _column(grid: Grid, decoder: Decoder, box: _Ranges, file: SourceFile) -> pa.Array:
    """A variable's values for the rows in a box. Each is decoded once, however many rows repeat it."""
    variable = decoder.variable
    needed = {name: box.get(name, slice(0, grid.sizes[name])) for name in variable.axes}
    # Along an unlimited dimension, a variable may end before the grid does.
    written = tuple(
        slice(min(extent.start, size), min(extent.stop, size))
        for extent, size in zip(needed.values(), variable.shape, strict=True)
    )
    stored = variable.read(written)
    elements = _decoded(decoder, stored, file)
    wanted = box | needed
    if list(wanted) != list(needed) or list(stored.shape) != _lengths(needed):
        elements = elements.take(_places(stored.shape, needed, wanted))
    return values.tensors(elements, grid.tensor_shape(variable))


def _places(stored_shape: tuple[int, ...], needed: _Ranges, wanted: _Ranges) -> pa.Array:
    """For each element of the column, its place among the stored values, or null if it was never written.

    `needed` has the variable's dimensions in its own order. `wanted` has those of the rows, and then the tensor's.
    """
    needed_shape = _lengths(needed)
    places = np.full(needed_shape, -1)
    places[tuple(slice(size) for size in stored_shape)] = np.arange(math.prod(stored_shape)).reshape(stored_shape)
    places = places.transpose([list(needed).index(name) for name in wanted if name in needed])
    places = np.expand_dims(places, [axis for axis, name in enumerate(wanted) if name not in needed])
    places = np.broadcast_to(places, _lengths(wanted)).ravel()
    if list(stored_shape) == needed_shape:
        return pa.array(places)
    return pa.array(places, mask=places < 0)
