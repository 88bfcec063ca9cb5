"""The label as plans, shards and models store it. It can be read without its task being installed."""

from math import prod
from typing import Literal

from pydantic import BaseModel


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
    """What a task found out about the label's column. A label of classes has mean 0 and std 1."""

    column: str
    task: str
    """The task's name."""
    classes: tuple[str, ...] = ()
    """Shards hold a class's place in this list. A binary label's positive class is last."""
    counts: tuple[int, ...] = ()
    """Each class's rows in the train split."""
    mean: float = 0.0
    """Of a regression label in the train split, without its outliers. Shards hold the label in its own units."""
    std: float = 1.0
    """Of the same label, with its outliers."""
    double: bool = False
    """Whether shards hold a regression label as float64, because it lies too far from 0 for float32 to resolve it."""

    @property
    def field(self) -> Field:
        """How shards hold it."""
        if self.classes:
            return Field(name=self.column, dtype="int64", size=len(self.classes))
        return Field(name=self.column, dtype="float64" if self.double else "float32")
