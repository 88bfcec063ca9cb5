"""What shards hold: all that a trainer or a loader needs to know, without the plan."""

from pydantic import BaseModel

from shardline.tasks.label import Field, Label

__all__ = ["Field", "Label", "Schema"]


class Schema(BaseModel, frozen=True):
    format_version: int = 1
    features: tuple[Field, ...]
    label: Label
    weight: str | None = None
    """The entry of `features` that holds the row's weight. Like the next three, it is no input of a model."""
    group: str | None = None
    """The entry that holds the row's group: an int64 hash of the values that its rows share."""
    key: str | None = None
    """The entry that holds such a hash of `split.key`, where that keeps several of the label's groups together."""
    time: str | None = None
    """The entry that holds the row's time, as int64 microseconds since 1970."""
    group_counts: dict[str, int] | None = None
    """If the label compares rows within groups: how many groups each shard holds, by its path. A group's rows then
    lie next to each other in one shard."""

    @property
    def inputs(self) -> tuple[Field, ...]:
        carried = (self.weight, self.group, self.key, self.time)
        return tuple(field for field in self.features if field.name not in carried)

    def groups_in(self, split: str) -> int | None:
        """How many whole groups a split's shards hold. None if the label has no groups."""
        if self.group_counts is None:
            return None
        return sum(groups for path, groups in self.group_counts.items() if path.startswith(f"{split}/"))

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.features, self.label.field)
