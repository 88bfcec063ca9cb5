"""`model.json`, and the sample request that lies beside it."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, model_validator

from shardline.export.base import Tensors
from shardline.models.base import family_of
from shardline.spec.source import ColumnType
from shardline.spec.train import TrainSettings, find_family
from shardline.store.details import Matches, TimeSpan
from shardline.tasks.decision import Decision
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.tensors.inputs import MISSING_NUMBER, Input

DESCRIPTION = "model.json"
SAMPLE_REQUEST = "sample_request.json"


class RawColumn(BaseModel):
    """A column of the raw rows, as it was in training."""

    name: str
    kind: ColumnType | None
    """Of its values, or of its lists' items. None for a type that `source.types` has no name for."""
    depth: int = 0
    """How many levels of lists hold the values."""
    float32: bool = False
    duration: bool = False
    """Whether it held lengths of time or times of day, which a model takes as seconds."""
    words: tuple[str, ...] | None = None
    """The texts like `NA` that were values in it, although a CSV would have them missing. None if that is not known."""
    missing: float | None = None
    """For an input: the share of its values that were missing."""
    unknown: float | None = None
    """For an input with a vocabulary: the share of its values that were too rare to be in it."""


class JoinDescription(BaseModel):
    """How some of a model's inputs are filled in from another table."""

    settings: dict[str, Any]
    """The join's section of the pipeline file, but for its source."""
    source: dict[str, Any]
    """That of their table, with its types pinned. Its `uri` still has its `{parameters}`."""
    detected: dict[str, Any]
    """How their table was spelled, as the settings that would pin it."""
    text_cells: bool | None
    """Whether it was a table of untyped cells, like a CSV file."""
    their_columns: dict[str, str]
    """Arrow's name for the type of each of their columns that the join read, after `derive`."""
    their_times: TimeSpan | None
    """What their `time` spanned in training."""
    columns: dict[str, str]
    """Arrow's name for the type of each column that it adds. The model need not take all of them."""
    matches: Matches
    """In the train split."""


class Description(BaseModel):
    """All that a reader of an exported model needs, beside its files."""

    format_version: int = 1
    name: str
    created: str
    task: str
    classes: tuple[str, ...]
    inputs: tuple[Input, ...]
    missing_number: float = MISSING_NUMBER
    label: Label
    decision: Decision | None = None
    """It is inside the formats that take raw rows, so a reader that does not know of it still gets the right label."""
    formats: dict[str, str]
    """The file or folder of each."""
    model: str | None = None
    """What was trained, which for `auto` is the candidate that it chose."""
    features: tuple[dict[str, Any], ...] = ()
    """What the formats that do not take raw rows take: a network's tensors, or the columns of a matrix."""
    parity: dict[str, Any]
    source: dict[str, Any]
    """The settings that make raw rows of a source, with what was inferred pinned."""
    detected: dict[str, Any] = {}
    """How the source was spelled, as the settings that would pin it."""
    text_cells: bool | None = None
    """Whether that source was a table of untyped cells, like a CSV file."""
    columns: tuple[RawColumn, ...] = ()
    """With these, the model's folder also holds its categories."""
    joins: dict[str, JoinDescription] = {}
    """Those that add an input. A release that does not know of them asks the batch for these columns, as a server
    does, so they need no other `format_version`."""
    params: dict[str, Any]
    settings: dict[str, Any]
    libraries: dict[str, str]
    lineage: dict[str, Any]

    @model_validator(mode="after")
    def _give_label_its_decision(self) -> Self:
        self.label = self.label.deciding_by(self.decision)
        return self

    @property
    def input_columns(self) -> list[str]:
        """The raw column of each input."""
        return [input.column for input in self.inputs]

    @property
    def weight_column(self) -> str | None:
        """`label.weight`, as the model was trained."""
        column: str | None = self.settings.get("label", {}).get("weight")
        return column

    def trained_loss(self) -> Loss | None:
        """The loss that the settings had it minimise. None for the task's default, and where it is not known."""
        if self.model is None or "train" not in self.settings:
            return None
        # Unchecked, since the section may be that of `auto`, or of an earlier release.
        settings = TrainSettings.model_construct(**self.settings["train"] | {"model": self.model})
        if find_family(settings.model, settings.framework) is None:
            return None
        return family_of(settings).trained_loss()

    def document(self) -> dict[str, Any]:
        inputs = [input.model_dump(mode="json", exclude_defaults=True) for input in self.inputs]
        columns = [column.model_dump(mode="json", exclude_defaults=True) for column in self.columns]
        absent = {name for name in ("joins", "decision") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=absent) | {"inputs": inputs, "columns": columns}


def sample_request(tensors: Tensors) -> dict[str, Any]:
    """A body for TensorFlow Serving's REST API, in strict JSON."""
    inputs = {}
    for name, values in tensors.items():
        if values.dtype != object:
            values = np.where(np.isfinite(values), values, MISSING_NUMBER)
        inputs[name] = values.tolist()
    return {"signature_name": "serving_default", "inputs": inputs}
