"""What a file of arrays holds, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Box], NDArray[Any]]
    """Takes a slice, with a start and a stop, for each dimension."""
    dimensions: tuple[str, ...] | None = None
    """None if they have no names."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it cannot be read."""

    def text(self, attribute: str) -> str:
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
    return [part for one in variables for part in _fields(one, f"{one.name}." if variables[1:] else "")]


def _fields(variable: Variable, prefix: str) -> Iterator[Variable]:
    if variable.dtype.names is None or variable.problem:
        yield variable
        return
    last: dict[str, NDArray[Any]] = {}

    def read(name: str, box: Box) -> NDArray[Any]:
        outer, inner = box[: len(variable.shape)], box[len(variable.shape) :]
        if str(outer) not in last:  # All fields ask for the same records in turn.
            last.clear()
            last[str(outer)] = variable.read(outer)
        return np.asarray(last[str(outer)][name][(slice(None),) * len(outer) + inner])

    for name in variable.dtype.names:
        kind, dimensions = variable.dtype[name], variable.dimensions
        if dimensions is not None:
            dimensions += tuple(f"{name}_{axis}" for axis in range(kind.ndim))
        shape = variable.shape + kind.shape
        part = replace(variable, name=prefix + name, shape=shape, dtype=kind.base, dimensions=dimensions)
        yield from _fields(replace(part, read=partial(read, name)), f"{part.name}.")
