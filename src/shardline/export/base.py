"""What an export format is, and the registry of those that are installed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.installation import Extra
from shardline.registry import Registry
from shardline.spec.export import ExportFormatPlugin

if TYPE_CHECKING:
    import pyarrow as pa

    from shardline.features.plan import Plan
    from shardline.tasks.base import Task
    from shardline.tensors.backends.arrow import Array

Tensors = Mapping[str, "Array"]
"""Raw rows, by the names of a model's inputs."""
Scorer = Callable[[Tensors], dict[str, "Array"]]
"""From raw rows to the task's outputs by name."""


class ExportFormat(ExportFormatPlugin, ABC):
    """One way to write a model. Its methods get a `Predictor` of the type that `needs` names.

    The export step keeps no file until it has been loaded again, and has given what the trainer gives. For that, a
    format has `score`, or `load` if it takes raw rows.
    """

    path: ClassVar[str]
    """Its file or folder in the artifact."""
    extra: ClassVar[Extra | None] = None
    """The optional part of Shardline that it needs."""
    records_structure: ClassVar[bool] = False
    """Whether it holds a network's layers, which a user's own network may not allow. It is tried before training."""

    @property
    def stand_in(self) -> str | None:
        """What runs the file in the check, if that is not the runtime that it is for. It follows "was compared in"."""
        return None

    def check_installed(self) -> None:
        """Raise an InputError if something that it is written or loaded with is missing."""
        if self.extra:
            self.extra.require(f"`export: {self.name}`")

    @abstractmethod
    def write(self, predictor: Any, plan: Plan, path: Path) -> None:
        """`plan` holds the features, for a format that takes raw rows."""

    def score(self, path: Path, blank: Any, features: list[Array]) -> Array:
        """What `Predictor.predict` gives, from the file. `blank` is the model without what it has learnt."""
        raise NotImplementedError(f"the export format {self.name!r} needs a `score` method")

    def load(self, path: Path) -> Scorer:
        """Open the file with the format's own runtime, and nothing of Shardline's."""
        raise NotImplementedError(f"the export format {self.name!r} takes raw rows, so it needs a `load` method")

    def check_plan(self, plan: Plan) -> None:
        """Raise a SettingError for features that it cannot hold. The first call comes before the plan is fitted."""

    @property
    def may_refuse_plans(self) -> bool:
        """Whether the format has a `check_plan` of its own."""
        return type(self).check_plan is not ExportFormat.check_plan


class BatchFormat(ExportFormat):
    """A format that takes raw rows, and whose runtime can be set up for scoring many."""

    @abstractmethod
    def load_with_threads(self, path: Path, threads: int) -> Scorer:
        """As `load`, for a runtime that uses so many threads in each call."""

    @abstractmethod
    def text_array(self, texts: pa.Array) -> Array:
        """The texts as the kind of array that the runtime reads fastest."""


EXPORT_FORMATS = Registry("shardline.export_formats", "export format", ExportFormat)  # type: ignore[type-abstract]


def format_named(name: str) -> ExportFormat:
    return EXPORT_FORMATS.named(name)()


def name_of_scores(task: Task, inputs: Collection[str]) -> str:
    """The output's name in a format that takes features, and that cannot give an input and an output one name."""
    name = task.scores_name
    while name in inputs:
        name += "_output"
    return name


def serves_float32(task: Task) -> bool:
    """Whether a format that takes raw rows must round the scores to float32. Values keep all the digits they have."""
    return any(output.name == task.predictions_name and output.dtype == "float32" for output in task.outputs)
