"""The table of steps: what each takes, gives and needs. `graph.py` wires them together for a pipeline file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from shardline.errors import InputError, unknown
from shardline.spec.pipeline import Pipeline

NO_SOURCE = {"source.uri": "none:"}
"""The placeholder for the source of a step that runs by itself and reads none."""

ArtifactKind = Literal["dataset", "model", "metrics"]


@dataclass(frozen=True)
class Port:
    """An input of a step, which takes one artifact."""

    name: str
    """As in `shardline step --input NAME=URI`."""
    kind: ArtifactKind
    producers: tuple[str, ...]
    """The steps whose artifacts fit it, in the order in which they run."""
    takes_any_parquet: bool = False
    """Whether a folder of Parquet that no step wrote fits too."""

    def producer_in(self, pipeline: Pipeline) -> str:
        """The step whose artifact it takes in a run of this pipeline."""
        running = [name for name in self.producers if STEPS[name].applies_to(pipeline)]
        return running[-1]


@dataclass(frozen=True, kw_only=True)
class Step:
    """A function from settings and artifacts to one artifact, described without importing its code."""

    name: str
    job: str
    """The `Job` that does the work, as `module:Class`."""
    summary: str
    ports: tuple[Port, ...] = ()
    sections: tuple[str, ...] = ()
    """The parts of the pipeline file that change its result."""
    output: ArtifactKind
    layout: str = ""
    """A sentence on what its artifact's folder holds, if other programs are meant to read it."""
    version: int = 1
    """Raise it when the same inputs and settings would give another result."""
    only_with: str | None = None
    """A section without which a run leaves the step out."""
    runs_alone: bool = False
    """Whether it is no part of a training run, and has a schedule of its own."""
    source_section: Literal["source", "joins", "predict", "monitor"] | None = None
    """The section that names the sources that it reads, if it reads any."""
    model_work: Literal["train", "export", "score"] | None = None
    """What it does with the model, which decides the libraries that it needs."""
    fits_features: bool = False
    """Whether it fits the features, and so runs the user's `features.module`."""
    runs_on_beam: bool = False
    publishes: bool = False
    """Whether it writes to the serving repository."""
    may_refer: bool = False
    """Whether `reused_files` applies to its artifact."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of its ports."""
        return tuple(port.name for port in self.ports)

    def port_named(self, name: str) -> str:
        """The port that `--input NAME=URI` means. It may be named after any step whose artifact fits it."""
        fitting = [port.name for port in self.ports if name in port.producers]
        return fitting[0] if fitting else name

    def check_inputs(self, given: Collection[str], how_to_pass: Callable[[str], str]) -> None:
        """Refuse a name that is no input, and an input that is left out, for which `how_to_pass` words the advice."""
        for name in given:
            if name not in self.inputs:
                raise InputError(f"{self.name}: {unknown('input', name, self.inputs)}")
        for name in self.inputs:
            if name not in given:
                raise InputError(f"{self.name} needs the artifact of {name}: pass {how_to_pass(name)}")

    @property
    def trains(self) -> bool:
        return self.model_work == "train"

    @property
    def is_gate(self) -> bool:
        """Whether it measures something within a run, and so may stop that."""
        return self.output == "metrics" and not self.runs_alone

    @property
    def defaults(self) -> dict[str, str]:
        """Values for the required settings that it does not use, so that they may be left out when it runs alone."""
        defaults = {}
        if self.output == "dataset" or self.runs_alone:  # A model is published under the pipeline's name.
            defaults["name"] = "unnamed"
        if self.runs_alone:  # It has the label from the model.
            defaults["label.column"] = "unnamed"
        if self.source_section != "source":
            defaults.update(NO_SOURCE)
        return defaults

    def applies_to(self, pipeline: Pipeline) -> bool:
        """Whether a run of this pipeline has the step."""
        return self.only_with is None or bool(getattr(pipeline, self.only_with))


_SOURCE_ROWS = Port("ingest", "dataset", producers=("ingest",), takes_any_parquet=True)
_ROWS = Port("ingest", "dataset", producers=("ingest", "join"), takes_any_parquet=True)
_PROFILE = Port("validate", "metrics", producers=("validate",))
_SHARDS = Port("transform", "dataset", producers=("transform",))
_TRAINED_MODEL = Port("train", "model", producers=("train",))
_EXPORTED_MODEL = Port("export", "model", producers=("export",))
_EVALUATION = Port("evaluate", "metrics", producers=("evaluate",))

_SPLIT_PARQUET = "It has Parquet in `train/`, `validation/` and `test/`: all of it, unless `reused_files` is `refer`."

_IN_ORDER = (
    Step(
        name="ingest",
        job="shardline.steps.ingest:Ingest",
        summary="Read, type and split the source into Parquet.",
        sections=("source", "split"),
        output="dataset",
        layout=_SPLIT_PARQUET,
        source_section="source",
        version=2,
        runs_on_beam=True,
        may_refer=True,
    ),
    Step(
        name="join",
        job="shardline.steps.join:JoinJob",
        summary="Add columns from other tables, as they were known when each row's prediction is made.",
        ports=(_SOURCE_ROWS,),
        sections=("joins",),
        output="dataset",
        layout=f"{_SPLIT_PARQUET} Later steps take it in place of ingest's.",
        only_with="joins",
        source_section="joins",
        runs_on_beam=True,
        may_refer=True,
    ),
    Step(
        name="validate",
        job="shardline.steps.validate:Validate",
        summary="Profile the data, and compare it with the published model's.",
        ports=(_ROWS,),
        output="metrics",
        version=5,
        runs_on_beam=True,
    ),
    Step(
        name="transform",
        job="shardline.steps.transform:Transform",
        summary="Fit features on the train split, and write all splits as shuffled shards.",
        ports=(_ROWS,),
        sections=("label", "features", "shards"),
        output="dataset",
        layout="It has the shards in `train/`, `validation/` and `test/`, and the features in `schema.json`.",
        version=4,
        fits_features=True,
        runs_on_beam=True,
    ),
    Step(
        name="train",
        job="shardline.steps.train:Train",
        summary="Train a model on the shards.",
        ports=(_SHARDS,),
        sections=("train",),
        output="model",
        version=2,
        model_work="train",
    ),
    Step(
        name="export",
        job="shardline.steps.export:Export",
        summary="Join the features to the model, and prove that each format matches the trainer.",
        ports=(_ROWS, _SHARDS, _TRAINED_MODEL),
        sections=("name", "decision", "export"),
        output="model",
        version=3,
        model_work="export",
    ),
    Step(
        name="evaluate",
        job="shardline.steps.evaluate:Evaluate",
        summary="Score the exported model on raw test rows, beside a constant baseline and the published model.",
        ports=(_ROWS, _EXPORTED_MODEL),
        sections=("evaluate",),
        output="metrics",
        version=4,
        model_work="score",
        runs_on_beam=True,
    ),
    Step(
        name="publish",
        job="shardline.steps.publish:Publish",
        summary="Add the model to a serving repository as a numbered version, if both gates have passed it.",
        ports=(_PROFILE, _EXPORTED_MODEL, _EVALUATION),
        output="model",
        only_with="publish",
        publishes=True,
    ),
    Step(
        name="predict",
        job="shardline.steps.predict:Predict",
        summary="Score a source with the exported model.",
        ports=(_EXPORTED_MODEL,),
        sections=("predict",),
        output="dataset",
        version=3,
        only_with="predict",
        source_section="predict",
        model_work="score",
        runs_on_beam=True,
    ),
    Step(
        name="monitor",
        job="shardline.steps.monitor:Monitor",
        summary="Compare new rows and their predictions with the published model's, and score it on any labels.",
        sections=("monitor",),
        output="metrics",
        layout="It has the findings in `monitoring.json`, and their report in `report.html`.",
        only_with="monitor",
        runs_alone=True,
        source_section="monitor",
        model_work="score",
        runs_on_beam=True,
    ),
)

STEPS = {step.name: step for step in _IN_ORDER}


def step_named(name: str) -> Step:
    if name not in STEPS:
        raise InputError(unknown("step", name, STEPS))
    return STEPS[name]
