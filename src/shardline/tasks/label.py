"""The label as plans, shards and models store it. It can be read without its task being installed."""

from math import prod
from operator import not_
from typing import Literal

import pydantic
from pydantic import BaseModel, JsonValue

from shardline.tasks.decision import Calibrator, Decision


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
    terms: bool = pydantic.Field(default=False, exclude_if=not_)
    """For a list of ids: they stand for the words of a text, and for pairs of them."""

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
    # The rest are stored only where a task uses them.
    shape: tuple[int, ...] = pydantic.Field(default=(), exclude_if=not_)
    """Of one row's label in the shards. With a shape, they hold 1 for each of `classes` that the row has, or else 0."""
    settings: dict[str, JsonValue] = pydantic.Field(default={}, exclude_if=not_)
    """The task's own keys of `label`, in full. `Task.settings` gives them with their types."""
    facts: dict[str, JsonValue] = pydantic.Field(default={}, exclude_if=not_)
    """Whatever else the task has fitted. It changes from night to night, as `counts` does."""
    decision: Decision | None = pydantic.Field(default=None, exclude=True)
    """Only the label of an exported model has one, and `model.json` stores it beside the label."""

    def __hash__(self) -> int:
        return hash((self.column, self.task, self.classes))

    def deciding_by(self, decision: Decision | None) -> "Label":
        return self.model_copy(update={"decision": decision})

    @property
    def calibrator(self) -> Calibrator | None:
        return self.decision.calibration if self.decision else None

    @property
    def threshold(self) -> float | None:
        return self.decision.threshold if self.decision else None

    @property
    def is_one_class(self) -> bool:
        """Whether each row has exactly one of `classes`."""
        return bool(self.classes) and not self.shape

    @property
    def field(self) -> Field:
        """How shards hold it."""
        if self.is_one_class:
            return Field(name=self.column, dtype="int64", size=len(self.classes))
        return Field(name=self.column, dtype="float64" if self.double else "float32", shape=self.shape)
