"""NetCDF's classic formats: CDF-1, CDF-2 and CDF-5. They are a short header and then plain arrays.

xarray took 2.6 times as long through SciPy, which reads a stream whole and has no CDF-5, and 4 to 5 times as long
through NetCDF's own library, which gives zeros for a file that is cut short.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shardline.formats.ndarrays.variables import Box, Contents, Variable
from shardline.source_files.file import SourceFile

MAGIC = b"CDF"

# By the number that the header gives each.
_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1))
_TAG_SIZE = 4
_ALIGNMENT = 4
_LONGEST_READ = 2**26
# Reading the gaps between one variable's records is cheaper than seeking past them, up to this size.
_SMALL_GAP = 2**14


@dataclass(frozen=True)
class _Declaration:
    """A variable as the header describes it."""

    name: str
    dimensions: list[tuple[str, int]]
    """Names and lengths. The length 0 marks the record dimension, along which the variables take turns."""
    attributes: dict[str, Any]
    dtype: np.dtype[Any]
    offset: int

    @property
    def is_in_records(self) -> bool:
        return len(self.dimensions) > 0 and self.dimensions[0][1] == 0

    @property
    def slab_size(self) -> int:
        """The bytes for each index of the first dimension."""
        return self.dtype.itemsize * math.prod(size for _, size in self.dimensions[1:])


class _Header:
    """Reads the header, whose fields follow one another in the order in which they are read here."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        version = _read_exactly(stream, len(MAGIC) + 1)[-1]
        self._count_size = 8 if version == 5 else 4
        self._offset_size = 4 if version == 1 else 8
        self.records = self._count()
        self._dimensions = [(self._name(), self._count()) for _ in range(self._list_length())]
        self.attributes = self._attributes()
        self.variables = [self._variable() for _ in range(self._list_length())]

    def _variable(self) -> _Declaration:
        name = self._name()
        rank = self._count()
        dimensions = [self._dimensions[self._count()] for _ in range(rank)]
        attributes = self._attributes()
        dtype = self._type()
        self._count()  # Its size, which overflows for a large variable, and follows from its shape.
        return _Declaration(name, dimensions, attributes, dtype, self._integer(self._offset_size))

    def _attributes(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        for _ in range(self._list_length()):
            name = self._name()
            dtype = self._type()
            data = self._padded(self._count() * dtype.itemsize)
            if dtype.kind == "S":
                attributes[name] = data.rstrip(b"\0").decode(errors="replace")
            else:
                attributes[name] = np.frombuffer(data, dtype)
        return attributes

    def _list_length(self) -> int:
        self._integer(_TAG_SIZE)  # It says what is listed, which the order tells too.
        return self._count()

    def _type(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self._integer(_TAG_SIZE)])

    def _name(self) -> str:
        return self._padded(self._count()).decode()

    def _padded(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_READ:
            raise ValueError("its header is damaged")
        return _read_exactly(self._stream, _aligned(size))[:size]

    def _count(self) -> int:
        return self._integer(self._count_size)

    def _integer(self, size: int) -> int:
        return int.from_bytes(_read_exactly(self._stream, size), "big", signed=True)


@contextmanager
def open_classic(file: SourceFile) -> Iterator[Contents]:
    with file.open_seekable() as stream:
        header = _Header(stream)
        in_records = [declared for declared in header.variables if declared.is_in_records]
        if len(in_records) == 1:  # A lone variable's records have no padding.
            record_size = in_records[0].slab_size
        else:
            record_size = sum(_aligned(declared.slab_size) for declared in in_records)
        records = header.records
        if records < 0 and in_records:  # It was written as a stream, so its size tells.
            records = (stream.seek(0, io.SEEK_END) - in_records[0].offset) // record_size

        variables = []
        for declared in header.variables:
            names = tuple(name for name, _ in declared.dimensions)
            shape = tuple(size or records for _, size in declared.dimensions)
            stride = record_size if declared.is_in_records else declared.slab_size
            array = _StoredArray(stream, declared, shape, stride)
            variables.append(Variable(declared.name, shape, declared.dtype, array.read, names, declared.attributes))
        yield Contents(variables, netcdf=True, attributes=header.attributes)


@dataclass(frozen=True)
class _StoredArray:
    stream: IO[bytes]
    declared: _Declaration
    shape: tuple[int, ...]
    stride: int
    """The bytes from one index of the first dimension to the next, with other variables' records between."""

    def read(self, box: Box) -> NDArray[Any]:
        dtype = self.declared.dtype
        if not self.shape:
            self.stream.seek(self.declared.offset)
            return np.frombuffer(_read_exactly(self.stream, dtype.itemsize), dtype).reshape(())
        sizes = [extent.stop - extent.start for extent in box]
        if 0 in sizes:
            return np.empty(sizes, dtype)

        inner_strides = [dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(1, len(self.shape))]
        strides = [self.stride, *inner_strides]
        length = dtype.itemsize + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        pieces = self._pieces(box[0], length)
        if len(pieces) > 1:
            return np.concatenate([self.read((piece, *box[1:])) for piece in pieces])
        start = sum(extent.start * stride for extent, stride in zip(box, strides, strict=True))
        self.stream.seek(self.declared.offset + start)
        return np.ndarray(sizes, dtype, _read_exactly(self.stream, length), strides=strides)

    def _pieces(self, rows: slice, length: int) -> list[slice]:
        """How to divide rows that span `length` bytes, so that little of other variables is read or held."""
        count = rows.stop - rows.start
        gap = self.stride - self.declared.slab_size
        if gap > _SMALL_GAP:
            return [slice(row, row + 1) for row in range(rows.start, rows.stop)]
        if gap > 0 and count > 1 and length > _LONGEST_READ:
            middle = rows.start + count // 2
            return [slice(rows.start, middle), slice(middle, rows.stop)]
        return [rows]


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ValueError("it is cut short")
    return data
