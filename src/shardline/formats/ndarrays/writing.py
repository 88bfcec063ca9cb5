# TEMPORARY

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import h5py
import numpy as np

from shardline.formats.ndarrays import attributes as cf
from shardline.formats.ndarrays.attributes import ESCAPED_NAMES as ESCAPED
from shardline.formats.ndarrays.attributes import ONLY_A_DIMENSION


def escaped(name: str) -> str:
    """A slash would start a group, and NetCDF takes no control character and no space at the end."""
    return re.sub(r"[/%\0-\x1f\x7f]| $|^[ .]", lambda found: f"%{ord(found[0]):02X}", name)


@dataclass
class ArrayFile:
    root: h5py.File
    netcdf: bool
    taken: set[str]
    """The names of all columns, which no dimension may have."""
    _rows: h5py.Dataset | None = field(default=None, init=False)

    def create(self, name: str, shape: Sequence[int], dtype: Any, attributes: Mapping[str, Any] = {}) -> h5py.Dataset:
        """A dataset whose first dimension is the rows."""
        if (stored := escaped(name)) != name:
            self.root.attrs[ESCAPED] = np.int8(1)
        dataset = self.root.create_dataset(stored, shape, dtype, track_times=False)
        for key, value in attributes.items():
            dataset.attrs[key] = np.bytes_(value) if isinstance(value, str) else np.array([value], dtype)
        if self.netcdf:
            if self._rows is None:
                self._rows = self._dimension("row", shape[0])
                self.root.attrs[cf.SAMPLE_DIMENSION] = np.bytes_(self._rows.name[1:])
            others = [self._dimension(f"{stored}_{axis}", size) for axis, size in enumerate(shape[1:], 1)]
            for axis, scale in enumerate([self._rows, *others]):
                dataset.dims[axis].attach_scale(scale)
        return dataset

    def _dimension(self, name: str, size: int) -> h5py.Dataset:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        # With no storage written, it takes no room. A length of zero is only allowed if it is unlimited.
        scale = self.root.create_dataset(name, (size,), ">f4", track_times=False, maxshape=None if size else (None,))
        scale.make_scale(f"{ONLY_A_DIMENSION}{size:10d}")
        return scale


@contextmanager
def array_file(stream: IO[bytes], names: Sequence[str], netcdf: bool) -> Iterator[ArrayFile]:
    # `h5py.File` would write the time into the root group, and the same rows must give the same bytes.
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    in_order = h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED
    creation.set_link_creation_order(in_order)
    creation.set_attr_creation_order(in_order)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, stream)
    with h5py.File(h5py.h5f.create(repr(stream).encode(), h5py.h5f.ACC_TRUNC, creation, access)) as root:
        yield ArrayFile(root, netcdf, set(map(escaped, names)))
