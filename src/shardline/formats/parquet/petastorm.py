"""Petastorm stores: Parquet in which a cell of bytes is an array or an image.

The store describes its columns in a pickle, which is never loaded. Each cell names its own encoding, type and shape,
so the first ones give a guess that all the others check.
"""

import io
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.file_source import Span, blaming
from shardline.formats.ndarrays import npy, values
from shardline.formats.parquet.reader import ParquetSource, opened
from shardline.formats.typed_files import TypedFiles
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store import files as store
from shardline.tables import limits
from shardline.tables.source import Evidence, ReadLog
from shardline.tables.typed import schema_from_text, schema_text

_SCHEMA_KEY = b"dataset-toolkit.unischema.v1"
_PNG, _JPEG = b"\x89PNG", b"\xff\xd8\xff"
_BYTES_AT_ONCE = 32 * 2**20


def open_parquet(files: Sequence[SourceFile], settings: SourceSettings) -> ParquetSource:
    """Plain Parquet, unless Petastorm's description lies at the top of the files' folders."""
    folder = files[0].uri.rpartition("/")[0]
    while "=" in folder.rpartition("/")[2]:
        folder = folder.rpartition("/")[0]
    try:
        is_store = _SCHEMA_KEY in store.read(store.join(folder, "_common_metadata"))
    except (FileNotFoundError, PermissionError):
        is_store = False
    return (PetastormSource if is_store else ParquetSource)(files, settings)


class PetastormSource(ParquetSource):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        self._encoded = [field.name for field in self.native if pa.types.is_binary(field.type)]
        native = pa.schema(f.with_type(pa.null()) if f.name in self._encoded else f for f in self.native)
        for partition in self.partitions()[:1]:
            with opened(partition.file) as parquet:
                for rows in parquet.iter_batches(16, columns=self._encoded):
                    native = _widened(native, self._decoded(partition.file, pa.table(rows))[1])
                    break
        self.settle(native)

    @property
    def rows_per_batch(self) -> int:
        sizes = [np.prod(field.type.shape) for field in self.native if isinstance(field.type, pa.FixedShapeTensorType)]
        return max(1, min(4096, _BYTES_AT_ONCE // int(4 * sum(sizes) + 1)))

    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        native = self.native
        for table in super().tables(partition, log):
            decoded, kinds = self._decoded(partition.file, table)
            if (native := _widened(native, kinds)) != self.native:
                log.evidence["types"] = schema_text(native)
                continue  # The partition will be read again.
            for name, cells in decoded.items():
                table = table.set_column(table.column_names.index(name), name, _column(cells, native.field(name).type))
            yield table

    def revised(self, evidence: Sequence[Evidence | None]) -> TypedFiles | None:
        native = self.native
        for schema in (schema_from_text(found["types"]) for found in evidence if found and "types" in found):
            native = _widened(native, {(name, schema.field(name).type) for name in self._encoded})
        return self.with_types(native)

    def _decoded(self, file: SourceFile, table: pa.Table) -> tuple[dict[str, list[Any]], set[tuple[str, pa.DataType]]]:
        """The cells of each encoded column, and the types that occur."""
        with blaming(file, "Petastorm", ValueError, KeyError):
            cells = {
                name: [_decode(cell, f"column {name!r} of {file}") for cell in table[name].to_pylist()]
                for name in self._encoded
            }
        kinds = set()
        for name, column in cells.items():
            forms = {(cell.dtype, cell.shape) for cell in column if isinstance(cell, np.ndarray)}
            kinds |= {(name, values.tensor_type(values.arrow_type(dtype), shape)) for dtype, shape in forms}
            kinds |= {(name, pa.binary()) for cell in column if isinstance(cell, bytes)}
        return cells, kinds


def _decode(cell: bytes | None, where: str) -> NDArray[Any] | bytes | None:
    if cell is None:
        return None
    if cell.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(cell)) as archive:
            limits.check_unpacked(where, 0, archive.getinfo("arr.npy").file_size)
            cell = archive.read("arr.npy")
    if cell.startswith(npy.MAGIC):
        return npy.load(cell, where)
    # Pillow would cut a PNG's colours of 16 bits to 8.
    if cell.startswith(_JPEG) or (cell.startswith(_PNG) and (cell[24:25] != b"\x10" or cell[25:26] == b"\0")):
        from PIL import Image

        try:
            return np.asarray(Image.open(io.BytesIO(cell), formats=["PNG", "JPEG"]))
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{where} has an image that cannot be read: {error}") from None
    return cell


def _parts(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """The type of an array's elements, and its number of dimensions."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.value_type, len(kind.shape)
    rank = 0
    while pa.types.is_list(kind):
        kind, rank = kind.value_type, rank + 1
    return kind, rank


def _widened(native: pa.Schema, kinds: set[tuple[str, pa.DataType]]) -> pa.Schema:
    """Arrays of several shapes are nested lists."""
    for name, kind in sorted(kinds, key=str):
        known = native.field(name).type
        if kind == known or pa.types.is_null(kind):
            continue
        if not pa.types.is_null(known):
            if _parts(known) != _parts(kind):
                raise InputError(f"column {name!r} holds both {known} and {kind}; leave it out with `source.select`")
            kind, rank = _parts(kind)
            for _ in range(rank):
                kind = pa.list_(kind)
        native = native.set(native.get_field_index(name), pa.field(name, kind))
    return native


def _column(cells: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind) or pa.types.is_null(kind):
        return pa.array(cells, kind)
    present = [cell for cell in cells if cell is not None]
    element, rank = _parts(kind)
    column = values.to_arrow(np.concatenate([cell.ravel() for cell in present])) if present else pa.array([], element)
    if isinstance(kind, pa.FixedShapeTensorType):
        column = values.tensors(column, kind.shape)
    else:
        shapes = np.array([cell.shape for cell in present], np.int64).reshape(len(present), rank)
        for axis in reversed(range(rank)):
            lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
            column = pa.ListArray.from_arrays(pa.array(np.append(0, lengths.cumsum()), pa.int32()), column)
    missing = np.array([cell is None for cell in cells])
    return column.take(pa.array(np.cumsum(~missing) - 1, mask=missing)) if missing.any() else column
