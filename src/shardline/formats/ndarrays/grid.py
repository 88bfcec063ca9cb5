"""Which of a file's variables become columns, and along which dimensions the rows lie."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.errors import InputError, SettingError, unknown
from shardline.formats.file_source import listed
from shardline.formats.ndarrays import cf, npy
from shardline.formats.ndarrays.variables import Box, Contents, Variable, with_fields_apart
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings

_ROW = "row"
_WIDEST_TABLE = 2000


@dataclass(frozen=True)
class Grid:
    """A row for each combination of places along `dimensions`. A column's other dimensions form its tensor."""

    dimensions: tuple[str, ...]
    sizes: dict[str, int]
    columns: Sequence[Variable]
    notices: Sequence[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in self.dimensions)

    def tensor_shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in axes(variable) if name not in self.dimensions)


def axes(variable: Variable) -> tuple[str, ...]:
    return variable.dimensions or ()


def grid_of(contents: Contents, settings: SourceSettings, file: SourceFile) -> Grid:
    variables = with_fields_apart(contents.variables)
    if file.head.startswith(npy.MAGIC):
        variables = _matrix_columns(variables, settings)
    if not variables:
        raise InputError(f"{file} has no arrays")
    known = {variable.name: variable for variable in variables}
    for index, name in enumerate(settings.variables or ()):
        if name not in known:
            raise SettingError(("source", "variables", index), f"{file} has an {unknown('variable', name, known)}")
    if any(variable.dimensions for variable in variables):
        return _by_dimension(_with_text_joined(variables), contents, settings, file)
    if settings.sample_dimension is not None:
        raise SettingError(("source", "sample_dimension"), f"{file} names no dimensions, so rows lie along the first")
    return _by_first_axis(known, settings, file)


def _by_first_axis(known: dict[str, Variable], settings: SourceSettings, file: SourceFile) -> Grid:
    """Unless the settings name them, the longest arrays are taken."""
    chosen = [known[name] for name in dict.fromkeys(settings.variables or known)]
    longest = max(chosen, key=lambda variable: variable.shape[:1])
    fitting = {
        one.name: one for one in chosen if one.shape[:1] == longest.shape[:1] or (settings.variables and not one.shape)
    }
    others = [one for one in chosen if one.name not in fitting]
    if others and settings.variables:
        lengths = f"{longest.name!r} has {longest.shape[0]:,} rows, and {others[0].name!r} has {others[0].shape[0]:,}"
        raise SettingError(("source", "variables"), f"in {file}, {lengths}")
    columns = [
        replace(one, dimensions=(_ROW, *(f"{name} {axis}" for axis in range(1, len(one.shape))))[: len(one.shape)])
        for name, one in fitting.items()
    ]
    notices = _left_out(others, f"of another length than {longest.name!r}")
    return Grid((_ROW,) if longest.shape else (), _sizes(columns), columns, notices)


def _by_dimension(variables: list[Variable], contents: Contents, settings: SourceSettings, file: SourceFile) -> Grid:
    known, sizes = {variable.name: variable for variable in variables}, _sizes(variables)

    def named_by(variable: Variable, *attributes: str) -> list[str]:
        group = variable.name[: variable.name.rfind("/") + 1]
        words = [word.rstrip(":").lstrip("/") for attribute in attributes for word in variable.text(attribute).split()]
        return [group + word if group + word in known else word for word in words]

    helpers = {name for one in variables for name in named_by(one, "bounds", "climatology", "grid_mapping")}
    helpers |= {one.name for one in variables if one.text("cf_role").endswith(("_connectivity", "_topology"))}
    coordinates = {name for one in variables for name in named_by(one, "coordinates", *cf.MESH_COORDINATES)}
    coordinates |= {*sizes, *str(contents.attributes.get("coordinates", "")).split()}
    data = [known[name] for name in dict.fromkeys(settings.variables or ())]
    data = data or [one for one in variables if one.name not in coordinates | helpers] or variables

    largest = max(data, key=lambda variable: (math.prod(variable.shape), len(variable.shape)))
    dimensions = settings.sample_dimension
    if dimensions is None and cf.SAMPLE_DIMENSION in contents.attributes:
        dimensions = (contents.attributes[cf.SAMPLE_DIMENSION],)
    fits: Callable[[Variable], bool]
    if dimensions is None:
        dimensions, why = axes(largest), f"not on the grid of {largest.name!r} ({', '.join(axes(largest))})"
        fits = lambda variable: set(axes(variable)) <= set(axes(largest))  # noqa: E731
    else:
        for name in dimensions:
            if name not in (used := {name: None for one in data for name in axes(one)}):
                raise SettingError(("source", "sample_dimension"), f"{file} has an {unknown('dimension', name, used)}")
        samples, why = set(dimensions), f"not along {', '.join(dimensions)}"
        fits = lambda variable: bool(settings.variables or not samples or samples & set(axes(variable)))  # noqa: E731
    others, data = [one for one in data if not fits(one)], [one for one in data if fits(one)]
    if others and settings.variables:
        problem = f"{others[0].name!r} is {why}; read it by itself, or set `source.sample_dimension`"
        raise SettingError(("source", "variables"), f"in {file}, {problem}")

    attached = [name for one in data for name in named_by(one, "coordinates")]
    attached += str(contents.attributes.get("coordinates", "")).split()
    columns = {}
    for name in dict.fromkeys([*dimensions, *attached]):
        if name in known and set(axes(known[name])) <= set(dimensions):
            columns[name] = known[name]
        elif name in dimensions and len(dimensions) > 1 and name not in known:
            columns[name] = Variable(name, (sizes[name],), np.dtype(np.int64), _places, (name,))
    columns |= {one.name: one for one in data}
    return Grid(tuple(dict.fromkeys(dimensions)), sizes, list(columns.values()), _left_out(others, why))


def _places(box: Box) -> NDArray[np.int64]:
    return np.arange(box[0].start, box[0].stop)


def _sizes(variables: Sequence[Variable]) -> dict[str, int]:
    """Along an unlimited dimension, NetCDF-4 stores a variable only as far as it has been written."""
    sizes: dict[str, int] = {}
    for variable in variables:
        for name, size in zip(axes(variable), variable.shape, strict=True):
            sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def _left_out(variables: Sequence[Variable], why: str) -> list[str]:
    names = [variable.name for variable in variables]
    return [f"left out {listed(names)}: {why}; `source.variables` names what to read"] if names else []


def _with_text_joined(variables: Sequence[Variable]) -> list[Variable]:
    """NetCDF's classic text is an array of characters, whose last dimension only other such arrays have."""
    variables = [
        replace(one, dimensions=tuple(f"{one.name}_{axis}" for axis in range(len(one.shape))))
        if one.dimensions is None
        else one
        for one in variables
    ]
    shared = {name for one in variables if one.dtype != "S1" for name in axes(one)}

    def joined(variable: Variable, box: Box) -> NDArray[Any]:
        characters = np.ascontiguousarray(variable.read((*box, slice(0, variable.shape[-1]))))
        return np.strings.rstrip(characters.view(f"S{variable.shape[-1]}")[..., 0])

    return [
        replace(one, shape=one.shape[:-1], dimensions=axes(one)[:-1], read=partial(joined, one))
        if one.dtype == "S1" and one.shape and one.shape[-1] and axes(one)[-1] not in shared
        else one
        for one in variables
    ]


def _matrix_columns(variables: list[Variable], settings: SourceSettings) -> list[Variable]:
    """A lone matrix is a table with no header, unless it is so wide that it must be a tensor to a row."""
    (matrix, *others), names = variables, settings.columns
    if others or len(matrix.shape) != 2 or (matrix.shape[1] > _WIDEST_TABLE and not names):
        return variables
    rows, width = matrix.shape
    if names and len(names) != width:
        raise SettingError(("source", "columns"), f"lists {len(names)} names, but the matrix has {width} columns")
    fields = np.dtype([(name, matrix.dtype) for name in names or (f"column_{n}" for n in range(1, width + 1))])

    def read(box: Box) -> NDArray[Any]:
        return np.ascontiguousarray(matrix.read((box[0], slice(0, width)))).view(fields)[:, 0]

    return with_fields_apart([replace(matrix, shape=(rows,), dtype=fields, read=read)])
