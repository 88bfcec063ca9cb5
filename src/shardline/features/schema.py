"""What shards hold: all that a trainer or a loader needs to know, without the plan."""

from math import prod
from typing import Literal

from pydantic import BaseModel

from shardline.spec.features import Task


class Field(BaseModel, frozen=True):
    """One feature, or the label. Every row has the same shape."""

    name: str
    dtype: Literal["float32", "float64", "int64"]
    """Only a label can be float64."""
    shape: tuple[int, ...] = ()
    size: int | None = None
    """For ids: all are below this. None for integers that are not ids."""
    lowest: int = 0
    """For ids: none is below this. It is -1 where tensorflow-transform marks unknown values so."""
    padding: int | None = None
    """For a list of ids: the id that pads it."""

    @property
    def width(self) -> int:
        return prod(self.shape)


class Label(BaseModel, frozen=True):
    column: str
    task: Task
    classes: tuple[str, ...] = ()
    """Shards hold a class's place in this list. A binary label's positive class is last."""
    counts: tuple[int, ...] = ()
    """Each class's rows in the train split."""
    mean: float = 0.0
    std: float = 1.0
    """Of a regression label in the train split, the mean without wild values. Shards hold it in its own units."""
    double: bool = False
    """Whether shards hold a regression label as float64, because it lies too far from 0 for float32 to resolve it."""

    @property
    def field(self) -> Field:
        if self.task == "regression":
            return Field(name=self.column, dtype="float64" if self.double else "float32")
        return Field(name=self.column, dtype="int64", size=len(self.classes))


class Schema(BaseModel, frozen=True):
    format_version: int = 1
    features: tuple[Field, ...]
    label: Label
    weight: str | None = None
    """The entry of `features` that holds the row's weight. It is no input of a model."""

    @property
    def inputs(self) -> tuple[Field, ...]:
        return tuple(field for field in self.features if field.name != self.weight)

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.features, self.label.field)
