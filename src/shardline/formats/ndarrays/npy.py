"""NumPy's npy and npz files, read a run of rows at a time. An array of objects is a pickle, and is never loaded."""

import io
import math
import tokenize
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.ndarrays.variables import Box, Contents, Variable
from shardline.source_files.file import SourceFile

MAGIC = npy_format.MAGIC_PREFIX
_LONE_NAME = "values"
_PICKLED = "it holds Python objects, which are stored as a pickle and never loaded"
_LONGEST_HEADER = 2**22


@contextmanager
def open_npy(file: SourceFile) -> Iterator[Contents]:
    with file.open_seekable() as stream:
        yield Contents([_variable(_LONE_NAME, stream)])


@contextmanager
def open_npz(file: SourceFile) -> Iterator[Contents]:
    with file.open_seekable() as stream, file.archive(stream) as archive, ExitStack() as stack:
        members = {name.removesuffix(".npy"): stack.enter_context(archive.open(name)) for name in archive.namelist()}
        yield Contents([_variable(name, member) for name, member in members.items()], seekable=False)


def load(data: bytes, where: str) -> NDArray[Any]:
    """The array in the bytes of an npy file."""
    variable = _variable("", io.BytesIO(data))
    if variable.problem:
        raise InputError(f"{where} cannot be read: {variable.problem}")
    return variable.read(tuple(slice(0, size) for size in variable.shape))


def _variable(name: str, stream: IO[bytes]) -> Variable:
    major, _ = npy_format.read_magic(stream)
    read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    try:
        shape, is_column_major, dtype = read_header(stream, _LONGEST_HEADER)
    except (SyntaxError, tokenize.TokenError):
        raise ValueError("its header is damaged") from None
    if major == 3:  # Its header is that of version 2, but in UTF-8.
        dtype.names = tuple(field.encode("latin-1").decode() for field in dtype.names or ())
    data_start = stream.tell()
    items_per_row = math.prod(shape[1:])

    def items(first: int, count: int) -> NDArray[Any]:
        stream.seek(data_start + first * dtype.itemsize)
        data = stream.read(count * dtype.itemsize)
        if len(data) < count * dtype.itemsize:
            raise ValueError("it is cut short")
        return np.frombuffer(data, dtype) if dtype.itemsize else np.zeros(count, dtype)

    @cache
    def whole() -> NDArray[Any]:
        return items(0, math.prod(shape)).reshape(shape, order="F")

    def read(box: Box) -> NDArray[Any]:
        if is_column_major or not shape:
            return np.asarray(whole()[box])
        count = box[0].stop - box[0].start
        rows = items(box[0].start * items_per_row, count * items_per_row).reshape(count, *shape[1:])
        return rows[(slice(None), *box[1:])]

    return Variable(name, shape, dtype, read, problem=_PICKLED if dtype.hasobject else None)
