"""Petastorm stores: Parquet in which a cell of bytes is an array or an image.

The store describes its columns in a pickle, which is never loaded. Each cell names its own encoding, type and shape,
so the first ones give a guess that all the others check.
"""

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.file_source import Span
from shardline.formats.ndarrays import npy, values
from shardline.formats.parquet.reader import ParquetSource, opened
from shardline.formats.typed_files import WIDER_TYPES
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.source_files.listing import above_partitions
from shardline.spec.source import SourceSettings
from shardline.store import files as store
from shardline.tables import limits
from shardline.tables.arrow_types import schema_text
from shardline.tables.source import Batch, ReadLog

_SCHEMA_KEY = b"dataset-toolkit.unischema.v1"
_ZIP = b"PK\x03\x04"
_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG"
# Where a PNG's header has its bit depth, and then its colour type, which is 0 for grey.
_PNG_DEPTH = slice(24, 25)
_PNG_COLOUR_TYPE = slice(25, 26)
_SAMPLE_ROWS = 16
_MOST_ROWS_PER_BATCH = 4096
_BYTES_PER_BATCH = 32 * 2**20
_USUAL_ELEMENT_SIZE = 4

_Cell = NDArray[Any] | bytes | None


def is_in_store(file: SourceFile) -> bool:
    """Whether Petastorm's description lies at the top of the file's key=value folders."""
    folder = above_partitions(file.uri.rpartition("/")[0])
    try:
        return _SCHEMA_KEY in store.read(store.join(folder, "_common_metadata"))
    except (FileNotFoundError, PermissionError):
        return False


class PetastormSource(ParquetSource):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        self._encoded = [field.name for field in self.native if pa.types.is_binary(field.type)]
        untyped = [field.with_type(pa.null()) if field.name in self._encoded else field for field in self.native]
        self.set_native(_with_types_of(self._first_cells(), pa.schema(untyped)))

    def surveyed(self) -> Sequence[SourceFile]:
        return self.files

    def fits(self, file: SourceFile, schema: pa.Schema, log: ReadLog) -> bool:
        """The survey has seen to the stored types, and `batches` sees to those of the decoded cells."""
        return True

    @property
    def rows_per_batch(self) -> int:
        tensors = [kind for kind in self.native.types if isinstance(kind, pa.FixedShapeTensorType)]
        row_size = _USUAL_ELEMENT_SIZE * sum(math.prod(tensor.shape) for tensor in tensors)
        return max(1, min(_MOST_ROWS_PER_BATCH, _BYTES_PER_BATCH // (row_size + 1)))

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        widest = self.native
        for batch in super().batches(partition, log):
            decoded = self._decoded(partition.file, batch.table)
            widest = _with_types_of(decoded, widest)
            if widest != self.native:
                log.observations[WIDER_TYPES] = schema_text(widest)
                continue  # The partition will be read again.
            table = batch.table
            for name, cells in decoded.items():
                table = table.set_column(table.column_names.index(name), name, _column(cells, widest.field(name).type))
            yield Batch(table, batch.positions)

    def widened(self, known: pa.Schema, file: SourceFile, schema: pa.Schema) -> pa.Schema:
        for name in self._encoded:
            known = _with_type(known, name, schema.field(name).type)
        return known

    def _first_cells(self) -> dict[str, list[_Cell]]:
        partitions = self.partitions()
        if not partitions:
            return {}
        file = partitions[0].file
        with opened(file) as parquet:
            rows = next(parquet.iter_batches(_SAMPLE_ROWS, columns=self._encoded), None)
            return {} if rows is None else self._decoded(file, pa.table(rows))

    def _decoded(self, file: SourceFile, table: pa.Table) -> dict[str, list[_Cell]]:
        """The cells of each encoded column."""
        decoded = {}
        with blaming(file, "Petastorm", ValueError, KeyError):
            for name in self._encoded:
                where = f"column {name!r} of {file}"
                decoded[name] = [_decode(cell, where) for cell in table[name].to_pylist()]
        return decoded


def _decode(cell: bytes | None, where: str) -> _Cell:
    """The array or the image in a cell, or else its bytes."""
    if cell is None:
        return None
    if cell.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(cell)) as archive:
            limits.check_unpacked(where, 0, archive.getinfo("arr.npy").file_size)
            cell = archive.read("arr.npy")
    if cell.startswith(npy.MAGIC):
        return npy.load(cell, where)
    if not _is_readable_image(cell):
        return cell

    from PIL import Image

    try:
        return np.asarray(Image.open(io.BytesIO(cell), formats=["PNG", "JPEG"]))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{where} has an image that cannot be read: {error}") from None


def _is_readable_image(cell: bytes) -> bool:
    """Whether Pillow reads the cell exactly. It would cut a PNG's colours of 16 bits to 8."""
    if cell.startswith(_PNG):
        return cell[_PNG_DEPTH] != bytes([16]) or cell[_PNG_COLOUR_TYPE] == bytes([0])
    return cell.startswith(_JPEG)


def _with_types_of(decoded: dict[str, list[_Cell]], schema: pa.Schema) -> pa.Schema:
    """The schema, widened to hold these cells."""
    for name in sorted(decoded):
        cells = decoded[name]
        forms = {(cell.dtype, cell.shape) for cell in cells if isinstance(cell, np.ndarray)}
        kinds = {values.tensor_type(values.arrow_type(dtype), shape) for dtype, shape in forms}
        if any(isinstance(cell, bytes) for cell in cells):
            kinds.add(pa.binary())
        for kind in sorted(kinds, key=repr):
            schema = _with_type(schema, name, kind)
    return schema


def _with_type(schema: pa.Schema, name: str, kind: pa.DataType) -> pa.Schema:
    """The schema in which a column holds `kind` too. Arrays of several shapes become nested lists."""
    known = schema.field(name).type
    if kind == known or pa.types.is_null(kind):
        return schema
    if not pa.types.is_null(known):
        if _element_and_rank(known) != _element_and_rank(kind):
            raise InputError(f"column {name!r} holds both {known} and {kind}; leave it out with `source.select`")
        kind, rank = _element_and_rank(kind)
        for _ in range(rank):
            kind = pa.list_(kind)
    return schema.set(schema.get_field_index(name), pa.field(name, kind))


def _element_and_rank(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """The type of an array's elements, and its number of dimensions."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.value_type, len(kind.shape)
    rank = 0
    while pa.types.is_list(kind):
        kind = kind.value_type
        rank += 1
    return kind, rank


def _column(cells: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind) or pa.types.is_null(kind):
        return pa.array(cells, kind)
    present = [cell for cell in cells if cell is not None]
    element, rank = _element_and_rank(kind)
    flattened = [cell.ravel() for cell in present]
    elements = values.to_arrow(np.concatenate(flattened)) if present else pa.array([], element)
    if isinstance(kind, pa.FixedShapeTensorType):
        column = values.tensors(elements, kind.shape)
    else:
        shapes = np.array([cell.shape for cell in present], np.int64).reshape(len(present), rank)
        column = _nested_lists(elements, shapes)

    is_missing = np.array([cell is None for cell in cells])
    if not is_missing.any():
        return column
    places_in_column = np.cumsum(~is_missing) - 1
    return column.take(pa.array(places_in_column, mask=is_missing))


def _nested_lists(elements: pa.Array, shapes: NDArray[np.int64]) -> pa.Array:
    """Arrays as lists within lists, from their elements in row-major order and a row of `shapes` for each."""
    lists = elements
    for axis in reversed(range(shapes.shape[1])):
        lists_per_array = shapes[:, :axis].prod(axis=1)
        lengths = np.repeat(shapes[:, axis], lists_per_array)
        offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
        lists = pa.ListArray.from_arrays(offsets, lists)
    return lists
