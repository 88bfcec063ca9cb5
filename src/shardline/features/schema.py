"""What shards hold: all that a trainer or a loader needs to know, without the plan."""

from pydantic import BaseModel

from shardline.tasks.label import Field, Label

__all__ = ["Field", "Label", "Schema"]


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
