"""A pipeline's steps as an orchestrator sees them: what each waits for, and what its container gets."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from shardline.errors import SettingError, unknown
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import ResourceSettings, StepResources
from shardline.spec.secrets import PASSWORD_VARIABLE, SecretReference
from shardline.steps.table import STEPS, Step, steps_of

_IN_DATA_IMAGE = ("duckdb:", "postgres:", "postgresql:")
_LOCAL_SCHEME = re.compile(r"^(file://|duckdb:///|sqlite:///)")


@dataclass(frozen=True)
class Task:
    step: Step
    gate: str | None
    """The last step before this one that may stop the run. As in a local run, nothing starts until it has passed."""


def may_refuse(step: Step) -> bool:
    """Whether the step is a gate: one that measures something, and so may say no."""
    return step.output == "metrics"


def tasks_of(pipeline: Pipeline, until: str | None = None) -> list[Task]:
    tasks, gate = [], None
    for step in steps_of(pipeline, until):
        tasks.append(Task(step, gate))
        gate = step.name if may_refuse(step) else gate
    return tasks


def default_image(step: Step, pipeline: Pipeline | None = None) -> str:
    settings = pipeline.resources if pipeline else ResourceSettings()
    kind = _image_kind(step, pipeline) if pipeline else "tensorflow" if step.tensorflow else "data"
    return f"{settings.registry}/shardline-{kind}:{settings.tag}"


def _image_kind(step: Step, pipeline: Pipeline) -> str:
    if step.tensorflow and pipeline.train.framework == "torch" and "train" in (step.name, *step.inputs):
        return "torch"
    if step.tensorflow or (pipeline.features.module and "features" in step.sections):
        # Workers in pods of their own take the train step's image.
        on_gpus = step.name == "train" and (pipeline.resources.of("train").gpus or pipeline.train.gpus_per_worker)
        return "tensorflow-cuda" if on_gpus else "tensorflow"
    source = pipeline.source
    from_database = "source" in step.sections and (source.query or source.table)
    return "databases" if from_database and not source.uri.startswith(_IN_DATA_IMAGE) else "data"


def resources_of(step: Step, pipeline: Pipeline) -> StepResources:
    """The step's resources, with its image and GPUs chosen, and the source's Kubernetes secret among its own."""
    with pipeline.placing_errors():
        for name in pipeline.resources.steps:
            if name not in STEPS:
                raise SettingError(("resources", "steps", name), unknown("step", name, STEPS))
    own = pipeline.resources.of(step.name)
    image, secrets = own.image or default_image(step, pipeline), dict(own.secrets)
    if (password := password_of(step, pipeline)) and (secret := password.kubernetes_secret):
        secrets[secret] = {**secrets.get(secret, {}), PASSWORD_VARIABLE: password.key}
    gpus, train = own.gpus, pipeline.train
    if step.name == "train" and train.launcher == "local":
        gpus = gpus or train.workers * train.gpus_per_worker
    return own.model_copy(update={"image": image, "secrets": secrets, "gpus": gpus})


def password_of(step: Step, pipeline: Pipeline) -> SecretReference | None:
    """Where the step's database password is. Only the steps that read a source get one."""
    if "predict" in step.sections and pipeline.predict and (own := pipeline.predict.source.get("password")):
        return SecretReference.model_validate(own)
    return pipeline.source.password if {"source", "predict"} & set(step.sections) else None


def unshared(pipeline: Pipeline) -> dict[str, str]:
    """The settings that name a path on this machine which no volume gives to a pod, with their values."""
    places = {"root": ("transform", pipeline.root), "source.uri": ("ingest", pipeline.source.uri)}
    for name in ("publish", "predict"):
        if section := getattr(pipeline, name):
            places[f"{name}.uri"] = (name, section.uri)
    return {
        key: uri
        for key, (step, uri) in places.items()
        if (path := PurePosixPath(_LOCAL_SCHEME.sub("", uri))).is_absolute()
        and not any(map(path.is_relative_to, pipeline.resources.of(step).volumes))
    }
