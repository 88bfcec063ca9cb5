"""Reading the label's raw column in the form that its task takes."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.spec.features import LabelSettings
from shardline.tasks.base import TASKS
from shardline.tasks.label import Label


@dataclass(frozen=True)
class LabelColumn:
    """It needs no fitted label, so it also serves the steps that come before transform."""

    name: str
    task: str | None
    settings: dict[str, Any]
    """The task's own keys of `label`, less those that are null."""

    @classmethod
    def of(cls, label: LabelSettings | Label) -> "LabelColumn":
        if isinstance(label, Label):
            settings = label.settings
        elif label.task:
            settings = label.part(TASKS[label.task].Settings).model_dump(mode="json")
        else:
            settings = {}
        return cls(label.column, label.task, {key: value for key, value in settings.items() if value is not None})

    @property
    def reading(self) -> list[Any]:
        """For a cache key: all besides its name that decides what `read` gives. Empty for most labels."""
        return [self.task, self.settings] if self.settings else []

    def read(self, table: pa.Table) -> pa.Array:
        values = arrays.whole(table[self.name])
        if self.task is None:
            return values
        task = TASKS[self.task]
        return task.parse(task.Settings.model_validate(self.settings), values)
