"""What a file of arrays holds, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Box = tuple[slice, ...]
"""A slice, with a start and a stop, for each dimension."""


@dataclass(frozen=True)
class Variable:
    """A named array, which is read a box at a time."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Box], NDArray[Any]]
    dimensions: tuple[str, ...] | None = None
    """None if they have no names."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it cannot be read."""

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of its dimensions, if they have any."""
        return self.dimensions or ()

    def text(self, attribute: str) -> str:
        """An attribute's text, which is blank if there is none."""
        value = self.attributes.get(attribute)
        return value.strip() if isinstance(value, str) else ""


@dataclass(frozen=True)
class Contents:
    variables: Sequence[Variable]
    netcdf: bool = False
    attributes: Mapping[str, Any] = field(default_factory=dict)
    seekable: bool = True
    """Whether a task can start in the middle without reading all before it."""


def with_fields_apart(variables: Sequence[Variable]) -> list[Variable]:
    """Each field of an array of records is a variable: `array.field`, or `field` if the file has no other array."""
    separated: list[Variable] = []
    for variable in variables:
        prefix = f"{variable.name}." if len(variables) > 1 else ""
        separated += _fields(variable, prefix)
    return separated


def _fields(variable: Variable, prefix: str) -> Iterator[Variable]:
    if variable.dtype.names is None or variable.problem:
        yield variable
        return
    records = _Records(variable)
    for name in variable.dtype.names:
        field_type = variable.dtype[name]
        dimensions = variable.dimensions
        if dimensions is not None:
            dimensions += tuple(f"{name}_{axis}" for axis in range(field_type.ndim))
        separated = replace(
            variable,
            name=prefix + name,
            shape=variable.shape + field_type.shape,
            dtype=field_type.base,
            read=partial(records.read_field, name),
            dimensions=dimensions,
        )
        yield from _fields(separated, f"{separated.name}.")


class _Records:
    """An array of records that keeps the last box read, since all its fields ask for the same one in turn."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        self._box: Box | None = None
        self._values: NDArray[Any] = np.empty(0)

    def read_field(self, name: str, box: Box) -> NDArray[Any]:
        rank = len(self._variable.shape)
        of_records = box[:rank]
        within_field = box[rank:]
        if of_records != self._box:
            self._values = self._variable.read(of_records)
            self._box = of_records
        every_record = (slice(None),) * rank
        return np.asarray(self._values[name][every_record + within_field])
