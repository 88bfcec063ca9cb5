"""The one table of steps, from which the local runner, the container entry point and the orchestrators work."""

from dataclasses import dataclass
from typing import Literal

from shardline.errors import InputError, unknown
from shardline.spec.pipeline import Pipeline

NO_SOURCE = {"source.uri": "none:"}


@dataclass(frozen=True)
class Step:
    name: str
    """Also that of its module, which holds a `Job` of the same name in capitals."""
    summary: str
    inputs: tuple[str, ...]
    """The steps whose artifacts it reads."""
    sections: tuple[str, ...]
    """The parts of the pipeline file that change its result."""
    output: Literal["dataset", "model", "metrics"]
    tensorflow: bool
    """Whether it needs the model libraries, and so with default settings TensorFlow."""
    version: int = 1
    """Raise it when the same inputs and settings would give another result."""
    only_with: str | None = None
    """A section without which a run leaves the step out."""

    @property
    def stand_ins(self) -> dict[str, str]:
        """Values for the required settings that it has no use for, so that by itself it needs neither."""
        name = {"name": "unnamed"} if self.output == "dataset" else {}  # A model is published under its name.
        return name | ({} if "source" in self.sections else NO_SOURCE)


STEPS = {
    step.name: step
    for step in (
        Step(
            "ingest",
            "Read, type and split the source into Parquet.",
            inputs=(),
            sections=("source", "split"),
            output="dataset",
            tensorflow=False,
        ),
        Step(
            "validate",
            "Profile the data, and compare it with the published model's.",
            inputs=("ingest",),
            sections=(),
            output="metrics",
            tensorflow=False,
            version=2,
        ),
        Step(
            "transform",
            "Fit features on the train split, and write all splits as shuffled shards.",
            inputs=("ingest",),
            sections=("label", "features", "shards"),
            output="dataset",
            tensorflow=False,
            version=2,
        ),
        Step(
            "train",
            "Train a network on the shards.",
            inputs=("transform",),
            sections=("train",),
            output="model",
            tensorflow=True,
            version=2,
        ),
        Step(
            "export",
            "Join the features to the network, and prove that each format matches the trainer.",
            inputs=("ingest", "transform", "train"),
            sections=("name", "export"),
            output="model",
            tensorflow=True,
            version=2,
        ),
        Step(
            "evaluate",
            "Score the exported model on raw test rows, beside a constant baseline and the published model.",
            inputs=("ingest", "export"),
            sections=("evaluate",),
            output="metrics",
            tensorflow=True,
            version=2,
        ),
        Step(
            "publish",
            "Add the model to a serving repository as a numbered version, if both gates have passed it.",
            inputs=("validate", "export", "evaluate"),
            sections=(),
            output="model",
            tensorflow=False,
            only_with="publish",
        ),
        Step(
            "predict",
            "Score a source with the exported model.",
            inputs=("export",),
            sections=("predict",),
            output="dataset",
            tensorflow=True,
            version=2,
            only_with="predict",
        ),
    )
}


def step_named(name: str) -> Step:
    if name not in STEPS:
        raise InputError(unknown("step", name, STEPS))
    return STEPS[name]


def steps_of(pipeline: Pipeline, until: str | None = None) -> list[Step]:
    """The steps of a run, each after its inputs. `until` is included."""
    steps = list(STEPS.values())
    if until is not None:
        steps = steps[: steps.index(step_named(until)) + 1]
    return [step for step in steps if step.only_with is None or getattr(pipeline, step.only_with) is not None]
