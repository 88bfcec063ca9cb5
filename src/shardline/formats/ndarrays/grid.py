"""Which of a file's variables become columns, and along which dimensions the rows lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.errors import InputError, SettingError, unknown
from shardline.formats.ndarrays import attributes, npy
from shardline.formats.ndarrays.settings import DimensionSettings
from shardline.formats.ndarrays.variables import Box, Contents, Variable, with_fields_apart
from shardline.source_files.file import SourceFile
from shardline.tables.column_names import listed

_VARIABLES_KEY = ("source", "variables")
_SAMPLE_DIMENSION_KEY = ("source", "sample_dimension")
_ROW = "row"
_WIDEST_TABLE = 2000


@dataclass(frozen=True)
class Grid:
    """A row for each combination of places along `dimensions`. A column's other dimensions form its tensor."""

    dimensions: tuple[str, ...]
    sizes: dict[str, int]
    """The length of every dimension in the file."""
    columns: Sequence[Variable]
    notices: Sequence[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in self.dimensions)

    @property
    def row_cells(self) -> int:
        """The elements in a row."""
        return sum(math.prod(self.tensor_shape(column)) for column in self.columns)

    @property
    def row_size(self) -> int:
        """The bytes of a row, and at least 1."""
        sizes = [max(1, column.dtype.itemsize) * math.prod(self.tensor_shape(column)) for column in self.columns]
        return max(1, sum(sizes))

    def tensor_shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in variable.axes if name not in self.dimensions)


def grid_of(contents: Contents, settings: DimensionSettings, file: SourceFile) -> Grid:
    variables = with_fields_apart(contents.variables)
    if file.head.startswith(npy.MAGIC):
        variables = _matrix_as_columns(variables, settings.columns)
    if not variables:
        raise InputError(f"{file} has no arrays")
    by_name = {variable.name: variable for variable in variables}
    for index, name in enumerate(settings.variables or ()):
        if name not in by_name:
            raise SettingError((*_VARIABLES_KEY, index), f"{file} has an {unknown('variable', name, by_name)}")

    if any(variable.dimensions for variable in variables):
        return _by_dimension(_Dataset.of(variables, contents), settings, file)
    if settings.sample_dimension is not None:
        raise SettingError(_SAMPLE_DIMENSION_KEY, f"{file} names no dimensions, so rows lie along the first")
    return _by_first_axis(by_name, settings.variables, file)


def _by_first_axis(variables: dict[str, Variable], named: Sequence[str] | None, file: SourceFile) -> Grid:
    """The grid of arrays whose dimensions have no names. Unless the settings name them, the longest are taken."""
    chosen = [variables[name] for name in dict.fromkeys(named or variables)]
    longest = max(chosen, key=lambda variable: variable.shape[:1])
    columns = []
    others = []
    for variable in chosen:
        is_named_scalar = bool(named) and not variable.shape
        if variable.shape[:1] == longest.shape[:1] or is_named_scalar:
            names = [f"{variable.name} {axis}" if axis else _ROW for axis in range(len(variable.shape))]
            columns.append(replace(variable, dimensions=tuple(names)))
        else:
            others.append(variable)
    if others and named:
        lengths = f"{longest.name!r} has {longest.shape[0]:,} rows, and {others[0].name!r} has {others[0].shape[0]:,}"
        raise SettingError(_VARIABLES_KEY, f"in {file}, {lengths}")
    notices = _left_out(others, f"of another length than {longest.name!r}")
    return Grid((_ROW,) if longest.shape else (), _sizes(columns), columns, notices)


@dataclass(frozen=True)
class _Dataset:
    """Variables with named dimensions, in the roles that the CF conventions give them."""

    variables: dict[str, Variable]
    sizes: dict[str, int]
    shared_coordinates: list[str]
    """Those that the file itself lists."""
    sample_dimension: str | None

    @classmethod
    def of(cls, variables: Sequence[Variable], contents: Contents) -> "_Dataset":
        variables = _with_text_joined([_with_named_dimensions(variable) for variable in variables])
        return cls(
            {variable.name: variable for variable in variables},
            _sizes(variables),
            str(contents.attributes.get("coordinates", "")).split(),
            contents.attributes.get(attributes.SAMPLE_DIMENSION),
        )

    def data_variables(self) -> list[Variable]:
        """Those that do not merely describe the grid, or else all."""
        describing = {*self.sizes, *self.shared_coordinates}
        for variable in self.variables.values():
            for attribute in ("bounds", "climatology", "grid_mapping", "coordinates", *attributes.MESH_COORDINATES):
                describing.update(self._named_by(variable, attribute))
            if variable.text("cf_role").endswith(("_connectivity", "_topology")):
                describing.add(variable.name)
        data = [variable for name, variable in self.variables.items() if name not in describing]
        return data or list(self.variables.values())

    def coordinates(self, data: Sequence[Variable], dimensions: Sequence[str]) -> dict[str, Variable]:
        """The columns that place each row. In a grid, a dimension with no variable of its own gives its indices."""
        attached = [name for variable in data for name in self._named_by(variable, "coordinates")]
        columns = {}
        for name in dict.fromkeys([*dimensions, *attached, *self.shared_coordinates]):
            if name in self.variables:
                if set(self.variables[name].axes) <= set(dimensions):
                    columns[name] = self.variables[name]
            elif name in dimensions and len(dimensions) > 1:
                columns[name] = Variable(name, (self.sizes[name],), np.dtype(np.int64), _indices, (name,))
        return columns

    def _named_by(self, variable: Variable, attribute: str) -> list[str]:
        """The variables that an attribute lists. A name is looked for in the variable's own group first."""
        group = variable.name[: variable.name.rfind("/") + 1]
        words = [word.rstrip(":").lstrip("/") for word in variable.text(attribute).split()]
        return [group + word if group + word in self.variables else word for word in words]


def _by_dimension(dataset: _Dataset, settings: DimensionSettings, file: SourceFile) -> Grid:
    """The grid along the sample dimensions, or else along all those of the largest variable."""
    named = [dataset.variables[name] for name in dict.fromkeys(settings.variables or ())]
    candidates = named or dataset.data_variables()
    dimensions = settings.sample_dimension
    if dimensions is None and dataset.sample_dimension is not None:
        dimensions = (dataset.sample_dimension,)

    if dimensions is None:
        largest = max(candidates, key=lambda variable: (math.prod(variable.shape), len(variable.shape)))
        dimensions = largest.axes
        others = [variable for variable in candidates if not set(variable.axes) <= set(largest.axes)]
        reason = f"not on the grid of {largest.name!r} ({', '.join(dimensions)})"
    else:
        _check_dimensions(dimensions, candidates, file)
        others = []
        if dimensions and not named:
            others = [variable for variable in candidates if set(variable.axes).isdisjoint(dimensions)]
        reason = f"not along {', '.join(dimensions)}"
    if others and named:
        problem = f"{others[0].name!r} is {reason}; read it by itself, or set `source.sample_dimension`"
        raise SettingError(_VARIABLES_KEY, f"in {file}, {problem}")

    left_out = {variable.name for variable in others}
    data = [variable for variable in candidates if variable.name not in left_out]
    columns = dataset.coordinates(data, dimensions) | {variable.name: variable for variable in data}
    return Grid(tuple(dict.fromkeys(dimensions)), dataset.sizes, list(columns.values()), _left_out(others, reason))


def _check_dimensions(dimensions: Sequence[str], variables: Sequence[Variable], file: SourceFile) -> None:
    used = dict.fromkeys(name for variable in variables for name in variable.axes)
    for name in dimensions:
        if name not in used:
            raise SettingError(_SAMPLE_DIMENSION_KEY, f"{file} has an {unknown('dimension', name, used)}")


def _indices(box: Box) -> NDArray[np.int64]:
    return np.arange(box[0].start, box[0].stop)


def _sizes(variables: Sequence[Variable]) -> dict[str, int]:
    """Each dimension's length. Along an unlimited one, NetCDF-4 stores a variable only as far as it was written."""
    sizes: dict[str, int] = {}
    for variable in variables:
        for name, size in zip(variable.axes, variable.shape, strict=True):
            sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def _left_out(variables: Sequence[Variable], reason: str) -> list[str]:
    names = [variable.name for variable in variables]
    return [f"left out {listed(names)}: {reason}; `source.variables` names what to read"] if names else []


def _with_named_dimensions(variable: Variable) -> Variable:
    if variable.dimensions is not None:
        return variable
    return replace(variable, dimensions=tuple(f"{variable.name}_{axis}" for axis in range(len(variable.shape))))


def _with_text_joined(variables: Sequence[Variable]) -> list[Variable]:
    """NetCDF's classic text is an array of characters, whose last dimension only other such arrays have."""
    other_dimensions = {name for variable in variables if variable.dtype != "S1" for name in variable.axes}
    joined = []
    for variable in variables:
        has_characters = variable.dtype == "S1" and len(variable.shape) > 0 and variable.shape[-1] > 0
        if has_characters and variable.axes[-1] not in other_dimensions:
            read = partial(_read_texts, variable)
            joined.append(replace(variable, shape=variable.shape[:-1], dimensions=variable.axes[:-1], read=read))
        else:
            joined.append(variable)
    return joined


def _read_texts(characters: Variable, box: Box) -> NDArray[Any]:
    length = characters.shape[-1]
    stored = np.ascontiguousarray(characters.read((*box, slice(0, length))))
    return np.strings.rstrip(stored.view(f"S{length}")[..., 0])


def _matrix_as_columns(variables: list[Variable], names: Sequence[str] | None) -> list[Variable]:
    """A lone matrix is a table with no header, unless it is so wide that it must be a tensor to a row."""
    if len(variables) != 1 or len(variables[0].shape) != 2:
        return variables
    (matrix,) = variables
    rows, width = matrix.shape
    if not names:
        if width > _WIDEST_TABLE:
            return variables
        names = [f"column_{number}" for number in range(1, width + 1)]
    if len(names) != width:
        raise SettingError(("source", "columns"), f"lists {len(names)} names, but the matrix has {width} columns")
    record_type = np.dtype([(name, matrix.dtype) for name in names])

    def read_records(box: Box) -> NDArray[Any]:
        return np.ascontiguousarray(matrix.read((box[0], slice(0, width)))).view(record_type)[:, 0]

    return with_fields_apart([replace(matrix, shape=(rows,), dtype=record_type, read=read_records)])
