"""What shards hold: all that a trainer or a loader needs to know, without the plan."""

from pydantic import BaseModel

from shardline.tasks.label import Field, Label

__all__ = ["Field", "Label", "Schema"]


class Schema(BaseModel, frozen=True):
    format_version: int = 1
    features: tuple[Field, ...]
    label: Label
    weight: str | None = None
    """The entry of `features` that holds the row's weight. Like the next two, it is no input of a model."""
    group: str | None = None
    """The entry that holds the row's group: an int64 hash of the values that its rows share."""
    time: str | None = None
    """The entry that holds the row's time, as int64 microseconds since 1970."""

    @property
    def inputs(self) -> tuple[Field, ...]:
        carried = (self.weight, self.group, self.time)
        return tuple(field for field in self.features if field.name not in carried)

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.features, self.label.field)
