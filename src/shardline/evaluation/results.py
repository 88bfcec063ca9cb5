"""`metrics.json`: all that evaluate measured. The manifest's details are its summary."""

from pydantic import BaseModel

from shardline.store import files
from shardline.store.details import EvaluateDetails
from shardline.store.file_names import METRICS
from shardline.tasks.curves import Curves


class Slice(BaseModel, defer_build=True):
    """The compared metric on the rows in which a column has some values."""

    slice: str
    """Those values, in words."""
    rows: int
    value: float | None
    interval: tuple[float, float] | None


class Evaluation(Curves, EvaluateDetails):
    """A field that was not given is not stored."""

    format_version: int = 1
    task: str
    parameter: float | None = None
    """Of the compared metric, such as which quantile."""
    groups: int | None = None
    """How many the rows make, if the task measures groups."""
    importance: dict[str, float] = {}
    """By how much the compared metric worsens when each column is shuffled, the largest first."""
    slices: dict[str, list[Slice]] = {}

    @classmethod
    def read_if_whole(cls, folder: str) -> "Evaluation | None":
        """The one in a published version's folder, or None if that is damaged or gone."""
        try:
            return cls.model_validate(files.read_json(files.join(folder, METRICS)))
        except ValueError:
            return None

    def adding(self, **fields: object) -> "Evaluation":
        """A copy that also has those of these fields which are not None."""
        return self.model_copy(update={name: value for name, value in fields.items() if value is not None})

    def details(self) -> EvaluateDetails:
        summary = self.model_dump(include=set(EvaluateDetails.model_fields), exclude_unset=True)
        return EvaluateDetails.model_validate(summary)

    def to_json(self) -> bytes:
        return files.to_json({"format_version": self.format_version, "task": self.task} | self.stored())
