"""Files of arrays as rows. A partition is a run of boxes, each of which is a run of rows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.file_source import CELLS_PER_BATCH, Span, blaming, selected
from shardline.formats.ndarrays import classic, npy, values
from shardline.formats.ndarrays.cf import Decoder
from shardline.formats.ndarrays.grid import Grid, axes, grid_of
from shardline.formats.ndarrays.variables import Contents, Variable
from shardline.formats.typed_files import Layout, TypedFiles, comparable
from shardline.source_files.listing import SourceFile
from shardline.tables import limits
from shardline.tables.source import Evidence, ReadLog
from shardline.tables.typed import schema_from_text, schema_text
from shardline.wording import counted

_Box = dict[str, slice]
"""A range along each dimension of the rows."""


class ArraySource(TypedFiles):
    def surveyed(self) -> Sequence[SourceFile]:
        """Opening a small file costs more than reading it, so each is opened once, by its task."""
        return [file for file in self.files if file is self.files[0] or file.size > self.settings.partition_size]

    def layout(self, file: SourceFile) -> Layout:
        with self._opened(file) as (contents, grid, decoders):
            fields = [
                (one.name, values.tensor_type(_decoded(decoder, np.empty(0, one.dtype), file).type, shape))
                for one, decoder in zip(grid.columns, decoders, strict=True)
                for shape in [grid.tensor_shape(one)]
            ]
            row = _row_size(grid)
            sizes = [row * math.prod(_lengths(box)) for box in self._boxes(grid)]
            notices = [*grid.notices, *(decoder.notice for decoder in decoders if decoder.notice)]
            return Layout(pa.schema(fields), sizes if contents.seekable or not sizes else [sum(sizes)], notices)

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        file = partition.file
        with self._opened(file) as (_, grid, decoders):
            wanted = set(selected(self.settings, [one.name for one in grid.columns]))
            for box in list(self._boxes(grid))[partition.start : partition.end]:
                table = pa.table(
                    {
                        one.variable.name: _column(grid, one, box, file)
                        for one in decoders
                        if one.variable.name in wanted
                    }
                )
                if (native := self.unified(file, comparable(table.schema))) != self.native:
                    log.evidence["types"] = schema_text(native)
                    return  # The partition will be read again.
                yield table
            log.evidence["out_of_range"] = {one.variable.name: one.out_of_range for one in decoders if one.out_of_range}

    def revised(self, evidence: Sequence[Evidence | None]) -> TypedFiles | None:
        revision: TypedFiles = self
        for partition, found in zip(self.partitions(), evidence, strict=True):
            if found and "types" in found:
                native = revision.unified(partition.file, schema_from_text(found["types"]))
                revision = revision.with_types(native) or revision
        return None if revision is self else revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        counts = sum((Counter(found.get("out_of_range", {})) for found in evidence), Counter[str]())
        return [
            f"{name!r} has {counted(count, 'value')} outside its valid range, read as missing"
            for name, count in counts.items()
        ]

    @contextmanager
    def _opened(self, file: SourceFile) -> Iterator[tuple[Contents, Grid, list[Decoder]]]:
        if file.container == "npz":
            name, opener = "npz", npy.open_npz
        elif file.head.startswith(npy.MAGIC):
            name, opener = "npy", npy.open_npy
        elif file.head.startswith(b"CDF"):
            name, opener = "NetCDF", classic.open_classic
        else:
            from shardline.formats.ndarrays.hdf5 import open_hdf5

            name, opener = "NetCDF-4 or HDF5", open_hdf5
        with blaming(file, name, ValueError, LookupError, RuntimeError, TypeError), opener(file) as contents:
            grid = grid_of(contents, self.settings, file)
            limits.check_columns(file, len(grid.columns))
            limits.check_unpacked(file, file.size, sum(math.prod(v.shape) * v.dtype.itemsize for v in grid.columns))
            limits.check_rows(file, file.size, math.prod(grid.shape))
            if _row_size(grid) > limits.RECORD:
                raise InputError(f"a row of {file} has more than {limits.size(limits.RECORD)}, which is the limit")
            for variable in grid.columns:
                _check(variable, grid, file)
            encoding = self.settings.encoding or "utf-8"
            yield contents, grid, [Decoder(variable, contents.netcdf, encoding) for variable in grid.columns]

    def _boxes(self, grid: Grid) -> Iterator[_Box]:
        """One index of the outer dimensions, a range of the next, and all of the inner ones."""
        shape, cells = grid.shape, sum(math.prod(grid.tensor_shape(one)) for one in grid.columns)
        rows = max(1, min(CELLS_PER_BATCH // cells, self.settings.partition_size // _row_size(grid)))
        if not shape or not all(shape):
            yield from [{}] * (not shape)
            return
        axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= rows)
        step, inner = rows // math.prod(shape[axis + 1 :]), [slice(0, size) for size in shape[axis + 1 :]]
        for outer in np.ndindex(shape[:axis]):
            for start in range(0, shape[axis], step):
                ranges = [*(slice(n, n + 1) for n in outer), slice(start, min(start + step, shape[axis])), *inner]
                yield dict(zip(grid.dimensions, ranges, strict=True))


def _check(variable: Variable, grid: Grid, file: SourceFile) -> None:
    problem = variable.problem
    if len(set(axes(variable))) < len(axes(variable)):
        problem = "it has one dimension twice"
    if not all(grid.tensor_shape(variable)):
        problem = "it has no values"
    if problem:
        raise _unreadable(variable, file, problem)


def _unreadable(variable: Variable, file: SourceFile, problem: object) -> InputError:
    remedy = "" if file.head.startswith(npy.MAGIC) else ". To read the others, list them in `source.variables`"
    return InputError(f"cannot read {variable.name!r} in {file}: {problem}{remedy}")


def _decoded(decoder: Decoder, stored: NDArray[Any], file: SourceFile) -> pa.Array:
    try:
        return decoder(stored.ravel())
    except (ValueError, OverflowError) as error:
        raise _unreadable(decoder.variable, file, error) from None


def _row_size(grid: Grid) -> int:
    return max(1, sum(max(1, one.dtype.itemsize) * math.prod(grid.tensor_shape(one)) for one in grid.columns))


def _lengths(box: _Box) -> list[int]:
    return [part.stop - part.start for part in box.values()]


def _column(grid: Grid, decoder: Decoder, box: _Box, file: SourceFile) -> pa.Array:
    """Values are decoded once each, and then put in the rows' order and repeated along the dimensions they lack."""
    variable = decoder.variable
    own = {name: box.get(name, slice(0, grid.sizes[name])) for name in axes(variable)}
    written = [slice(min(s.start, n), min(s.stop, n)) for s, n in zip(own.values(), variable.shape, strict=True)]
    stored = variable.read(tuple(written))
    column, order = _decoded(decoder, stored, file), box | own
    if list(order) != list(own) or list(stored.shape) != _lengths(own):
        places = np.full(_lengths(own), -1)
        places[tuple(slice(size) for size in stored.shape)] = np.arange(stored.size).reshape(stored.shape)
        places = places.transpose([list(own).index(name) for name in order if name in own])
        places = np.expand_dims(places, [axis for axis, name in enumerate(order) if name not in own])
        places = np.broadcast_to(places, _lengths(order)).ravel()
        column = column.take(pa.array(places, mask=places < 0 if list(stored.shape) != _lengths(own) else None))
    return values.tensors(column, grid.tensor_shape(variable))
