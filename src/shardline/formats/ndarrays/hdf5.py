"""HDF5, and so NetCDF-4, which is HDF5 with a dimension scale for each named dimension."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.formats.ndarrays import attributes
from shardline.formats.ndarrays.variables import Box, Contents, Variable
from shardline.source_files.file import SourceFile
from shardline.store import files
from shardline.tables import limits

# NetCDF-4 puts this before the name of a variable that is called like a dimension, and is not its coordinate.
_NOT_A_COORDINATE = "_nc4_non_coord_"
_OF_NETCDF = ("CLASS", "NAME", "DIMENSION_LIST", "_Netcdf4Dimid")
_WANTED_ATTRIBUTES = {name.encode(): name for name in (*attributes.MEANINGFUL, *_OF_NETCDF)}
_CHUNK_CACHE = 64 * 2**20


@contextmanager
def open_hdf5(file: SourceFile) -> Iterator[Contents]:
    path = None if file.compression else files.local_path(file.uri)
    with ExitStack() as stack:
        if path is None:
            stream = stack.enter_context(file.open_seekable())
            stream.read(1)  # h5py reads under one lock for the process, so the wait for the first block comes here.
            root = h5py.File(stream, "r", rdcc_nbytes=_CHUNK_CACHE)
        else:
            root = h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE, locking=False)
        with root:
            yield _contents(root, file)


@dataclass(frozen=True)
class _Member:
    """A dataset, with the attributes that matter."""

    name: str
    dataset: h5py.Dataset
    attributes: dict[str, Any]

    @property
    def is_scale(self) -> bool:
        return self.attributes.get("CLASS") == "DIMENSION_SCALE"

    @property
    def has_values(self) -> bool:
        is_only_a_dimension = str(self.attributes.get("NAME")).startswith(attributes.ONLY_A_DIMENSION)
        return not is_only_a_dimension and self.dataset.shape is not None

    def read(self, box: Box) -> NDArray[Any]:
        is_lone_text = not box and self.dataset.dtype.kind == "O"
        return np.asarray(self.dataset[box], object if is_lone_text else None)


def _contents(root: h5py.File, file: SourceFile) -> Contents:
    file_attributes = _attributes(root)
    members = []
    for path, dataset in _datasets(root, "", {root.id}, file):
        name = unquote(path) if attributes.ESCAPED_NAMES in file_attributes else path
        members.append(_Member(name, dataset, _attributes(dataset)))
    scales = {member.dataset.id: member for member in members if member.is_scale}
    variables = [
        Variable(
            name=member.name.replace(_NOT_A_COORDINATE, ""),
            shape=member.dataset.shape,
            dtype=member.dataset.dtype,
            read=member.read,
            dimensions=_dimensions(member, scales, root),
            attributes=member.attributes,
            problem=_problem(member.dataset, file),
        )
        for member in members
        if member.has_values
    ]
    is_netcdf = bool(scales) or "_NCProperties" in root.attrs
    return Contents(variables, is_netcdf, file_attributes)


def _dimensions(member: _Member, scales: dict[Any, _Member], root: h5py.File) -> tuple[str, ...] | None:
    """The names of a dataset's dimensions, which are those of the scales attached to it, or None."""
    if "DIMENSION_LIST" not in member.attributes:
        return _dimensions_of_scale(member, scales) if member.is_scale else None
    names = []
    for axis, references in enumerate(member.attributes["DIMENSION_LIST"]):
        scale = scales.get(h5py.h5r.dereference(references[0], root.id)) if len(references) else None
        names.append(scale.name if scale else f"{member.name}_{axis}")
    return tuple(names)


def _dimensions_of_scale(member: _Member, scales: dict[Any, _Member]) -> tuple[str, ...]:
    """A scale is its own first dimension. HDF5 attaches none to it, so NetCDF-4 lists its others by number."""
    rank = member.dataset.ndim
    if rank <= 1:
        return (member.name,)
    names_by_number = {
        int(scale.attributes["_Netcdf4Dimid"][0]): scale.name
        for scale in scales.values()
        if "_Netcdf4Dimid" in scale.attributes
    }
    numbers = member.dataset.attrs.get("_Netcdf4Coordinates", range(-rank, 0))
    return (member.name, *(names_by_number.get(number, f"{member.name}_{number}") for number in numbers[1:]))


def _datasets(group: h5py.Group, prefix: str, seen: set[Any], file: SourceFile) -> Iterator[tuple[str, h5py.Dataset]]:
    """The datasets below a group, each once and with its path. A link to another file is refused."""
    if prefix.count("/") > limits.NESTING:
        raise limits.too_deep(file)
    if prefix and "pandas_type" in group.attrs:
        raise InputError(f"{file} is a pandas HDFStore, which keeps parts of its tables as pickles; use `to_parquet`")
    limits.check_columns(file, len(group))
    for name in group:
        kind = group.id.links.get_info(name.encode()).type
        if kind == h5py.h5l.TYPE_EXTERNAL:
            raise InputError(f"{file} links {prefix + name!r} to another file; name that file as the source")
        if kind != h5py.h5l.TYPE_HARD:
            continue
        target = h5py.h5o.open(group.id, name.encode())
        if target in seen:
            continue
        seen.add(target)
        if isinstance(target, h5py.h5d.DatasetID):
            yield prefix + name, h5py.Dataset(target, readonly=True)
        elif isinstance(target, h5py.h5g.GroupID):
            yield from _datasets(h5py.Group(target), f"{prefix}{name}/", seen, file)


def _attributes(owner: h5py.HLObject) -> dict[str, Any]:
    """Those that matter, with text as `str`, and numbers as arrays of one dimension.

    Going through `owner.attrs` would cost more than reading the values of a small file.
    """
    owner_id = owner.id
    stored_names: list[bytes] = []
    h5py.h5a.iterate(owner_id, stored_names.append)
    wanted = {}
    for stored_name in _WANTED_ATTRIBUTES.keys() & stored_names:
        name = _WANTED_ATTRIBUTES[stored_name]
        attribute = h5py.h5a.open(owner_id, stored_name)
        shape = attribute.shape
        if shape is None:  # It is empty.
            continue
        dtype = attribute.dtype
        items = np.zeros(shape, dtype)
        attribute.read(items, mtype=h5py.h5t.py_create(dtype))
        items = np.atleast_1d(items)
        is_text = items.dtype.kind in "SUO" and name != "DIMENSION_LIST"
        wanted[name] = " ".join(map(_as_text, items)) if is_text else items
    return wanted


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _problem(dataset: h5py.Dataset, file: SourceFile) -> str | None:
    """Why the dataset cannot be read, if it cannot."""
    properties = dataset.id.get_create_plist()
    if properties.get_layout() == h5py.h5d.VIRTUAL or properties.get_external_count():
        return "its values are in other files"
    if dataset.dtype.kind == "O" and not h5py.check_string_dtype(dataset.dtype):
        return "it holds references or arrays of varying length"
    most = limits.most_unpacked(file.size)
    if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > most:
        return f"one chunk of it unpacks to more than {limits.size(most)}, which is the limit for a file of this size"
    for code, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            return f"it is compressed by HDF5 filter {code}; put that plugin in HDF5_PLUGIN_PATH"
    return None
