"""Tensors as the Open Inference Protocol sends them: in JSON, or as bytes after it (the binary data extension)."""

import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np

from shardline.errors import unknown
from shardline.serving.json_bodies import DEEPEST_CELL, Cell
from shardline.serving.refusals import RequestError
from shardline.tensors.backends.arrow import Array

TEXT = "BYTES"
DATATYPES = {"float32": "FP32", "float64": "FP64", "string": TEXT}
"""By the names that an export has for them."""
_NUMBERS = {
    "BOOL": "?",
    "UINT8": "<u1",
    "UINT16": "<u2",
    "UINT32": "<u4",
    "UINT64": "<u8",
    "INT8": "<i1",
    "INT16": "<i2",
    "INT32": "<i4",
    "INT64": "<i8",
    "FP16": "<f2",
    "FP32": "<f4",
    "FP64": "<f8",
}
_TEXT_LENGTH = struct.Struct("<I")

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
_Shape = Annotated[list[_Count], msgspec.Meta(min_length=1, max_length=DEEPEST_CELL)]


class TensorParameters(msgspec.Struct):
    binary_data_size: _Count | None = None


class InputTensor(msgspec.Struct):
    name: str
    shape: _Shape
    datatype: str
    data: Cell = None
    parameters: TensorParameters | None = None

    @property
    def binary_size(self) -> int | None:
        return self.parameters.binary_data_size if self.parameters else None

    def error(self, problem: str, item: int | None = None) -> RequestError:
        """An error about the tensor, or about one of its items in row-major order."""
        row = None if item is None else item // math.prod(self.shape[1:])
        return RequestError.at(problem, row, self.name)


def read(tensor: InputTensor, binary: bytes | None) -> Array:
    """An array of the tensor's shape: of numbers if they came as bytes, and else of Python's objects."""
    if tensor.datatype != TEXT and tensor.datatype not in _NUMBERS:
        raise tensor.error(unknown("datatype", tensor.datatype[:20], [*_NUMBERS, TEXT]))
    if 0 in tensor.shape:
        raise tensor.error(f"its shape is {tensor.shape}, which holds no value")
    if binary is None:
        items = _json_items(tensor)
    elif tensor.datatype == TEXT:
        items = _binary_texts(tensor, binary)
    else:
        items = _binary_numbers(tensor, binary)
    return items.reshape(tensor.shape)


def as_bytes(values: Array, dtype: str) -> bytes:
    if dtype != "string":
        return values.astype(_NUMBERS[DATATYPES[dtype]]).tobytes()
    texts = [text.encode() for text in as_list(values)]
    return b"".join(_TEXT_LENGTH.pack(len(text)) + text for text in texts)


def as_list(values: Array) -> list[Any]:
    items: list[Any] = values.ravel().tolist()
    if isinstance(items[0], bytes):  # TensorFlow's text.
        return [item.decode() for item in items]
    return items


def _check_count(tensor: InputTensor, count: int) -> None:
    if count != math.prod(tensor.shape):
        raise tensor.error(f"its shape is {tensor.shape}, but it has {count:,} values")


def _json_items(tensor: InputTensor) -> Array:
    if not isinstance(tensor.data, list):
        raise tensor.error("it needs a list as `data`, or else `binary_data_size`")
    items = tensor.data
    types = set(map(type, items))
    while types == {list}:
        items = [item for inner in items for item in inner]
        types = set(map(type, items))
    _check_count(tensor, len(items))

    allowed = {str, type(None)} if tensor.datatype == TEXT else {bool, int, float, type(None)}
    if not types <= allowed:
        index = next(index for index, item in enumerate(items) if type(item) not in allowed)
        raise tensor.error(f"its datatype is {tensor.datatype}, but it holds {items[index]!r:.40}", index)
    return np.array(items, object)


def _binary_numbers(tensor: InputTensor, binary: bytes) -> Array:
    dtype = np.dtype(_NUMBERS[tensor.datatype])
    if len(binary) % dtype.itemsize:
        raise tensor.error(f"its {len(binary):,} bytes are no whole number of {tensor.datatype} values")
    _check_count(tensor, len(binary) // dtype.itemsize)
    return np.frombuffer(binary, dtype)


def _binary_texts(tensor: InputTensor, binary: bytes) -> Array:
    """Each text follows its length."""
    count = math.prod(tensor.shape)
    texts: list[str] = []
    end = 0
    while end + _TEXT_LENGTH.size <= len(binary) and len(texts) < count:
        (length,) = _TEXT_LENGTH.unpack_from(binary, end)
        start = end + _TEXT_LENGTH.size
        end = start + length
        try:
            texts.append(binary[start:end].decode())
        except UnicodeDecodeError:
            raise tensor.error("the text is not UTF-8", len(texts)) from None
    if end != len(binary) or len(texts) != count:
        raise tensor.error(f"its {len(binary):,} bytes are not {count:,} texts, each after its length in 4 bytes")
    return np.array(texts, object)
