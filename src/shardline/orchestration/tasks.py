"""A pipeline's steps as an orchestrator sees them: what each waits for, and what its container gets."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from shardline.errors import SettingError, unknown
from shardline.orchestration import gpus, images
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import StepResources
from shardline.spec.secrets import PASSWORD_VARIABLE, SecretReference, looks_secret
from shardline.steps.table import STEPS, Step, steps_of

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


def resources_of(step: Step, pipeline: Pipeline) -> StepResources:
    """The step's resources, with its image and GPUs chosen, and the source's Kubernetes secret among its own."""
    with pipeline.placing_errors():
        for name in pipeline.resources.steps:
            if name not in STEPS:
                raise SettingError(("resources", "steps", name), unknown("step", name, STEPS))
    own = pipeline.resources.of(step.name)
    image = own.image or images.default_image(step, pipeline)
    secrets = dict(own.secrets)
    if (password := password_of(step, pipeline)) and (secret := password.kubernetes_secret):
        secrets[secret] = {**secrets.get(secret, {}), PASSWORD_VARIABLE: password.key}
    return own.model_copy(update={"image": image, "secrets": secrets, "gpus": gpus.held(step, pipeline)})


def warnings_of(step: Step, pipeline: Pipeline) -> list[str]:
    """What is amiss with the pod that the step would get."""
    unmet = images.unmet_needs(step, pipeline)
    return [*([unmet] if unmet else []), *gpus.idle(step, pipeline)]


def exposed_variables(pipeline: Pipeline) -> list[str]:
    """A warning for each variable under `resources` that seems to hold a secret."""
    sections = [pipeline.resources, *pipeline.resources.steps.values()]
    names = {name for section in sections for name, value in section.env.items() if looks_secret(name, value)}
    remedy = "if it is a secret, move it to `resources.secrets`"
    return [f"whoever can see the run can read {name} in `resources.env`; {remedy}" for name in sorted(names)]


def service_account(pipeline: Pipeline, until: str | None = None) -> str | None:
    """The account for a whole run under Kubeflow, which cannot give a task its own."""
    named = [pipeline.resources.of(step.name).service_account for step in steps_of(pipeline, until)]
    accounts = sorted({account for account in named if account})
    if len(accounts) > 1:
        problem = f"Kubeflow runs all steps under one service account, and these name {', '.join(accounts)}"
        with pipeline.placing_errors():
            raise SettingError(("resources", "steps"), f"{problem}; set one, as `resources.service_account`")
    return accounts[0] if accounts else None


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
