"""What shards hold: all that a trainer or a loader needs to know, without the plan."""

from math import prod
from typing import Literal

from pydantic import BaseModel

from shardline.spec.features import Task


class Field(BaseModel, frozen=True):
    """One feature, or the label. Every row has the same shape."""

    name: str
    dtype: Literal["float32", "int64"]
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
    """Of a regression label in the train split. Shards hold it in its own units."""

    @property
    def field(self) -> Field:
        if self.task == "regression":
            return Field(name=self.column, dtype="float32")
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
