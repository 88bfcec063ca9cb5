"""HDF5, and so NetCDF-4, which is HDF5 with a dimension scale for each named dimension."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from shardline.errors import InputError
from shardline.formats.ndarrays import cf
from shardline.formats.ndarrays.variables import Contents, Variable
from shardline.source_files.listing import SourceFile
from shardline.store import files
from shardline.tables import limits

ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
ESCAPED = "shardline_escaped_names"
"""A file's attribute which says that its datasets' names are percent-encoded, as one with a slash must be."""

_SHADOWED = "_nc4_non_coord_"
_WANTED = {*cf.ATTRIBUTES, ESCAPED, "CLASS", "NAME", "DIMENSION_LIST", "_Netcdf4Dimid"}
_CHUNK_CACHE = 64 * 2**20


@contextmanager
def open_hdf5(file: SourceFile) -> Iterator[Contents]:
    with ExitStack() as stack:
        if file.compression or (place := files.local_path(file.uri)) is None:
            stream = stack.enter_context(file.open_seekable())
            stream.read(1)  # h5py reads under one lock for the process, so the wait for the first block comes here.
            root = h5py.File(stream, "r", rdcc_nbytes=_CHUNK_CACHE)
        else:
            root = h5py.File(place, "r", rdcc_nbytes=_CHUNK_CACHE, locking=False)
        with root:
            yield _contents(root, file)


def _contents(root: h5py.File, file: SourceFile) -> Contents:
    own = _attributes(root)
    datasets = {name: (one, _attributes(one)) for name, one in _datasets(root, "", {root.id}, file)}
    if ESCAPED in own:
        datasets = {unquote(name): found for name, found in datasets.items()}
    scales = {one.id: name for name, (one, found) in datasets.items() if found.get("CLASS") == "DIMENSION_SCALE"}
    variables = []
    for name, (dataset, found) in datasets.items():
        if str(found.get("NAME")).startswith(ONLY_A_DIMENSION) or dataset.shape is None:
            continue
        dimensions = None
        if "DIMENSION_LIST" in found:
            attached = [
                h5py.h5r.dereference(refs[0], root.id) if len(refs) else None for refs in found["DIMENSION_LIST"]
            ]
            dimensions = tuple(scales.get(scale) or f"{name}_{axis}" for axis, scale in enumerate(attached))
        elif dataset.id in scales:
            numbered = {int(a["_Netcdf4Dimid"][0]): n for n, (_, a) in datasets.items() if _is_numbered_scale(a)}
            others = dataset.attrs.get("_Netcdf4Coordinates", range(-dataset.ndim, 0))[1:] if dataset.ndim > 1 else ()
            dimensions = (name, *(numbered.get(number, f"{name}_{number}") for number in others))
        name = name.replace(_SHADOWED, "")
        shape, read = dataset.shape, _reader(dataset)
        variables.append(Variable(name, shape, dataset.dtype, read, dimensions, found, _problem(dataset, file)))
    return Contents(variables, bool(scales) or "_NCProperties" in root.attrs, own)


def _is_numbered_scale(attributes: dict[str, Any]) -> bool:
    return "_Netcdf4Dimid" in attributes and attributes.get("CLASS") == "DIMENSION_SCALE"


def _reader(dataset: h5py.Dataset) -> Any:
    return lambda box: np.asarray(dataset[box], None if box or dataset.dtype.kind != "O" else object)


def _datasets(group: h5py.Group, prefix: str, seen: set[Any], file: SourceFile) -> Iterator[tuple[str, h5py.Dataset]]:
    """A link to another place in the file adds nothing, and one to another file is not followed."""
    if prefix.count("/") > limits.NESTING:
        raise limits.too_deep(file)
    if prefix and "pandas_type" in group.attrs:
        raise InputError(f"{file} is a pandas HDFStore, which keeps parts of its tables as pickles; use `to_parquet`")
    limits.check_columns(file, len(group))
    for name in group:
        kind = group.id.links.get_info(name.encode()).type
        if kind == h5py.h5l.TYPE_EXTERNAL:
            raise InputError(f"{file} links {prefix + name!r} to another file; name that file as the source")
        if kind == h5py.h5l.TYPE_HARD and (member := h5py.h5o.open(group.id, name.encode())) not in seen:
            seen.add(member)
            if isinstance(member, h5py.h5d.DatasetID):
                yield prefix + name, h5py.Dataset(member, readonly=True)
            elif isinstance(member, h5py.h5g.GroupID):
                yield from _datasets(h5py.Group(member), f"{prefix}{name}/", seen, file)


def _attributes(owner: h5py.HLObject) -> dict[str, Any]:
    """Text as `str`, and numbers as arrays of one dimension."""
    found, attributes = {}, owner.attrs
    for name in _WANTED.intersection(attributes):
        if isinstance(value := attributes[name], h5py.Empty):
            continue
        value = np.atleast_1d(value)
        if value.dtype.kind in "SUO" and name != "DIMENSION_LIST":
            value = " ".join(one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in value)
        found[name] = value
    return found


def _problem(dataset: h5py.Dataset, file: SourceFile) -> str | None:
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
