"""NetCDF's classic formats: CDF-1, CDF-2 and CDF-5.

They are a short header and then plain arrays. NetCDF's own library reads only local files, from one thread, and gives
zeros for a file that is cut short, so the header is read here.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shardline.formats.ndarrays.variables import Box, Contents, Variable
from shardline.source_files.listing import SourceFile

_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1))
_LONGEST_ITEM = 2**26
# Reading the gaps between one variable's records is cheaper than seeking past them, up to this size.
_SMALL_RECORD = 2**14


@dataclass(frozen=True)
class _Stored:
    name: str
    dimensions: list[tuple[str, int]]
    """The length 0 marks the record dimension, along which the variables take turns."""
    attributes: dict[str, Any]
    dtype: np.dtype[Any]
    start: int

    @property
    def in_records(self) -> bool:
        return bool(self.dimensions) and self.dimensions[0][1] == 0

    @property
    def step(self) -> int:
        """The bytes for each index of the first dimension."""
        return self.dtype.itemsize * math.prod(size for _, size in self.dimensions[1:])


class _Header:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        version = _exactly(stream, 4)[3]
        self._width = 8 if version == 5 else 4
        self.records = self._number()
        dimensions = [(self._name(), self._number()) for _ in self._list()]
        self.attributes = self._attributes()
        self.variables = []
        for _ in self._list():
            name, own = self._name(), [dimensions[self._number()] for _ in range(self._number())]
            attributes, dtype, _ = self._attributes(), np.dtype(_TYPES[self._number(4)]), self._number()
            self.variables.append(_Stored(name, own, attributes, dtype, self._number(4 if version == 1 else 8)))

    def _number(self, width: int = 0) -> int:
        return int.from_bytes(_exactly(self._stream, width or self._width), "big", signed=True)

    def _list(self) -> range:
        self._number(4)
        return range(self._number())

    def _padded(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_ITEM:
            raise ValueError("its header is damaged")
        return _exactly(self._stream, size + -size % 4)[:size]

    def _name(self) -> str:
        return self._padded(self._number()).decode()

    def _attributes(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for _ in self._list():
            name, dtype = self._name(), np.dtype(_TYPES[self._number(4)])
            data = self._padded(self._number() * dtype.itemsize)
            found[name] = (
                data.rstrip(b"\0").decode(errors="replace") if dtype.kind == "S" else np.frombuffer(data, dtype)
            )
        return found


@contextmanager
def open_classic(file: SourceFile) -> Iterator[Contents]:
    with file.open_seekable() as stream:
        header = _Header(stream)
        recorded = [one for one in header.variables if one.in_records]
        stride = sum(one.step + -one.step % 4 for one in recorded) if recorded[1:] else sum(o.step for o in recorded)
        records = header.records
        if records < 0 and recorded:  # It was written as a stream, so its size tells.
            records = (stream.seek(0, 2) - recorded[0].start) // stride
        variables = []
        for one in header.variables:
            shape, names = tuple(size or records for _, size in one.dimensions), [name for name, _ in one.dimensions]
            read = partial(_read, stream, one, shape, stride if one.in_records else one.step)
            variables.append(Variable(one.name, shape, one.dtype, read, tuple(names), one.attributes))
        yield Contents(variables, netcdf=True, attributes=header.attributes)


def _read(stream: IO[bytes], stored: _Stored, shape: tuple[int, ...], stride: int, box: Box) -> NDArray[Any]:
    if not shape:
        stream.seek(stored.start)
        return np.frombuffer(_exactly(stream, stored.step), stored.dtype).reshape(())
    strides = [stride, *(stored.dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(1, len(shape)))]
    sizes = [part.stop - part.start for part in box]
    if not all(sizes):
        return np.empty(sizes, stored.dtype)
    if sizes[0] > 1 and stride - stored.step > _SMALL_RECORD:
        rows = range(box[0].start, box[0].stop)
        return np.concatenate([_read(stream, stored, shape, stride, (slice(n, n + 1), *box[1:])) for n in rows])
    length = stored.dtype.itemsize + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
    if sizes[0] > 1 and length > _LONGEST_ITEM and stride > stored.step:
        middle = box[0].start + sizes[0] // 2
        halves = slice(box[0].start, middle), slice(middle, box[0].stop)
        return np.concatenate([_read(stream, stored, shape, stride, (half, *box[1:])) for half in halves])
    stream.seek(stored.start + sum(part.start * step for part, step in zip(box, strides, strict=True)))
    return np.ndarray(sizes, stored.dtype, _exactly(stream, length), strides=strides)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("it is cut short")
    return data
