"""Writing arrays as npz, HDF5 or NetCDF-4. The same arrays always give the same bytes."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from shardline.formats.ndarrays import attributes
from shardline.store.files import Writer

if TYPE_CHECKING:
    import h5py

_COPY_BLOCK = 2**23


@dataclass(frozen=True)
class Array:
    """An array to write, whose first dimension is the rows."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[NDArray[Any]]
    """Its values in row-major order, as arrays of `dtype` that hold whole rows."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Texts, and numbers of `dtype`. An npz file has no place for them."""

    @classmethod
    def whole(cls, name: str, values: NDArray[Any]) -> "Array":
        return cls(name, values.shape, values.dtype, [values])


def write_npz(sink: Writer, arrays: Iterable[Array]) -> None:
    with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
        for array in arrays:
            entry = zipfile.ZipInfo(f"{array.name}.npy")  # Unlike a bare name, it carries no time.
            with archive.open(entry, "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                npy_format.write_array_header_1_0(member, header)
                for block in array.blocks:
                    member.write(block.tobytes())


def write_hdf5(
    sink: Writer, arrays: Iterable[Array], names: Sequence[str], *, netcdf: bool, in_memory: bool = False
) -> None:
    """Write each array as a dataset in one piece. With `netcdf`, dimension scales make the file NetCDF-4.

    `names` are those of all the arrays. HDF5 goes back to mend what it has written, which a sink does not allow, so
    the file is first made on disk, or `in_memory`.
    """
    with io.BytesIO() if in_memory else tempfile.TemporaryFile() as draft:
        with _new_hdf5_file(draft) as root:
            dimensions = _Dimensions(root, names) if netcdf else None
            for array in arrays:
                dataset = _new_dataset(root, array)
                if dimensions:
                    dimensions.attach_to(dataset)
                _fill(dataset, array)
        if isinstance(draft, io.BytesIO):
            sink.write(draft.getvalue())
        else:
            draft.seek(0)
            shutil.copyfileobj(draft, sink, _COPY_BLOCK)


def escaped(name: str) -> str:
    """A name for a dataset. A slash would start a group, and NetCDF takes no control character or outer space."""
    return re.sub(r"[/%\0-\x1f\x7f]| $|^[ .]", lambda match: f"%{ord(match[0]):02X}", name)


@contextmanager
def _new_hdf5_file(stream: IO[bytes]) -> Iterator["h5py.File"]:
    """`h5py.File(stream, "w")` would write the time into the root group."""
    import h5py

    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    in_order = h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED
    creation.set_link_creation_order(in_order)
    creation.set_attr_creation_order(in_order)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, stream)
    with h5py.File(h5py.h5f.create(repr(stream).encode(), h5py.h5f.ACC_TRUNC, creation, access)) as root:
        yield root


def _new_dataset(root: "h5py.File", array: Array) -> "h5py.Dataset":
    name = escaped(array.name)
    if name != array.name:
        root.attrs[attributes.ESCAPED_NAMES] = np.int8(1)
    dataset = root.create_dataset(name, array.shape, array.dtype, track_times=False)
    for key, value in array.attributes.items():
        dataset.attrs[key] = np.bytes_(value) if isinstance(value, str) else np.array([value], array.dtype)
    return dataset


def _fill(dataset: "h5py.Dataset", array: Array) -> None:
    start = 0
    for block in array.blocks:
        rows = block if block.ndim == len(array.shape) else block.reshape(-1, *array.shape[1:])
        dataset[start : start + len(rows)] = rows
        start += len(rows)


class _Dimensions:
    """The dimensions of a NetCDF-4 file. All datasets share that of the rows, and each has its others to itself."""

    def __init__(self, root: "h5py.File", array_names: Sequence[str]) -> None:
        self._root = root
        self._taken_names = {escaped(name) for name in array_names}
        self._rows: h5py.Dataset | None = None

    def attach_to(self, dataset: "h5py.Dataset") -> None:
        rows, *other_sizes = dataset.shape
        if self._rows is None:
            self._rows = self._new_scale("row", rows)
            self._root.attrs[attributes.SAMPLE_DIMENSION] = np.bytes_(self._rows.name.removeprefix("/"))
        name = dataset.name.removeprefix("/")
        others = [self._new_scale(f"{name}_{axis}", size) for axis, size in enumerate(other_sizes, 1)]
        for axis, scale in enumerate([self._rows, *others]):
            dataset.dims[axis].attach_scale(scale)

    def _new_scale(self, name: str, size: int) -> "h5py.Dataset":
        while name in self._taken_names:
            name += "_"
        self._taken_names.add(name)
        maxshape = None if size else (None,)  # A length of zero is only allowed if it is unlimited.
        # No value is written, so it takes no room.
        scale = self._root.create_dataset(name, (size,), ">f4", track_times=False, maxshape=maxshape)
        scale.make_scale(f"{attributes.ONLY_A_DIMENSION}{size:10d}")
        return scale
