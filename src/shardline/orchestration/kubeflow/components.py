"""A KFP container component for each row of the table of steps."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kfp import dsl, kubernetes
from kfp.dsl.container_component_class import ContainerComponent

from shardline.cluster.specs import GPU
from shardline.errors import SettingError
from shardline.orchestration import gpus, transport
from shardline.orchestration.images import default_image
from shardline.orchestration.kubeflow import given
from shardline.orchestration.kubeflow.task import PASSED
from shardline.orchestration.tasks import may_refuse, password_of, resources_of
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import StepResources
from shardline.steps.table import NO_SOURCE, STEPS, Step, step_named

REQUIRED = inspect.Parameter.empty
ARTIFACTS = {"dataset": dsl.Dataset, "model": dsl.Model, "metrics": dsl.Metrics}
# Argo takes the longest backoff for a deadline on all of a task's tries together. The SDK's default is an hour.
_NO_DEADLINE = "8760h"
_OUTPUTS = {
    "dataset": "A small JSON file, so that KFP copies no data. Its `shardline_uri`, also in the metadata, is `uri`.",
    "model": "A copy of the step's files.",
}
_FOLDERS = {
    "ingest": " It has Parquet in `train/`, `validation/` and `test/`.",
    "transform": " It has the shards in `train/`, `validation/` and `test/`, and the features in `schema.json`.",
}


@dataclass(frozen=True)
class Port:
    """One input or output."""

    name: str
    type: type
    description: str
    default: Any = REQUIRED


def inputs_of(step: Step) -> list[Port]:
    ports = [
        Port("pipeline", str, "The pipeline file: its text, in YAML or JSON, or its URI."),
        # KFP's cache key holds the inputs' values but never the data behind them, and a component cannot turn
        # the cache off. It resolves this placeholder in an argument and not in a default, so there is no default.
        Port("run_id", str, "Pass `dsl.PIPELINE_JOB_ID_PLACEHOLDER`. It keeps KFP's cache from serving stale data."),
    ]
    for name in step.inputs:
        foreign = ", or any folder of Parquet" if name == "ingest" else ""
        ports.append(Port(name, ARTIFACTS[STEPS[name].output], f"The output of {name}{foreign}.", None))
        ports.append(Port(f"{name}_uri", str, f"In place of `{name}`: its URI, from which KFP copies nothing.", ""))
    if "source" in step.sections:
        ports.append(Port("source", str, "In place of the file's `source.uri`.", ""))
        ports.append(Port("data", dsl.Dataset, "In place of `source`: another task's output.", None))
    return [
        *ports,
        Port("root", str, "A folder in an object store for the step's files. Required unless the file has one.", ""),
        Port("params", dict, "Values for the file's parameters.", {}),
        Port("settings", dict, "Settings to replace, by dotted key.", {}),
    ]


def outputs_of(step: Step) -> list[Port]:
    ports = [Port(step.output, ARTIFACTS[step.output], _OUTPUTS[step.output])] if step.output in _OUTPUTS else []
    ports += [
        Port("uri", str, f"The artifact's folder in the root.{_FOLDERS.get(step.name, '')}"),
        Port("metrics", dsl.Metrics, "The step's metrics and row counts."),
        Port("report", dsl.HTML, "The run's report, up to and including this step."),
    ]
    if may_refuse(step):
        ports.append(Port("verdict", str, f"`{PASSED}`, or why not. The task succeeds either way: give this to gate."))
    return ports


GATE_SUMMARY = "Fail unless a step's verdict is that it passed."
GATE_INPUTS = [Port("verdict", str, "The output of that name. Make the tasks that it guards run after this one.")]


class StepComponent(ContainerComponent):
    """Called with a path, a mapping or a loaded pipeline, it also gives the task the file's `resources`."""

    step: Step

    def __call__(self, **arguments: Any) -> dsl.PipelineTask:
        pipeline = arguments.get("pipeline")
        if isinstance(pipeline, os.PathLike | Mapping) or (isinstance(pipeline, str) and given.is_file_name(pipeline)):
            sourced = NO_SOURCE if {"source", "data"} & arguments.keys() else {}
            pipeline = loading.checked(pipeline, defaults=self.step.stand_ins | sourced)
        if isinstance(pipeline, Pipeline):
            if not {"root", "settings"} & arguments.keys():
                given.require_root(self.step, pipeline)
            _check_password(self.step, pipeline)
            arguments["pipeline"] = transport.packed(pipeline)
        task = super().__call__(**{"run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER, **arguments})
        if task.state.name == "FUTURE":  # Else it has run already, outside any pipeline.
            # The task gets no display name: back ends up to 2.5 would look its outputs up by it, and find none.
            task.set_caching_options(False)
            if isinstance(pipeline, Pipeline):
                provide(task, resources_of(self.step, pipeline))
                if gpus.shares_memory(self.step, pipeline):
                    size = pipeline.train.kubernetes.shared_memory
                    kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", "Memory", size)
        return task


def component(name: str) -> StepComponent:
    """The component for a step, as components/NAME/component.yaml describes it."""
    return step_component(step_named(name))


def step_component(step: Step, extra: Sequence[Port] = ()) -> StepComponent:
    def container(*_: Any) -> dsl.ContainerSpec:
        # The values travel as one JSON document, so none is ever split, quoted or taken for an option.
        arguments = [step.name, "--kfp", dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]
        return dsl.ContainerSpec(default_image(step), ["shardline", "step"], arguments)

    inputs = list({port.name: port for port in [*inputs_of(step), *extra]}.values())
    plain = _container_component(container, step.name, step.summary, inputs, outputs_of(step))
    built = StepComponent(plain.component_spec, plain.pipeline_func)
    built.step = step
    return built


def gate_component(name: str) -> ContainerComponent:
    """The gate, under a name that tells it from the others in a pipeline's graph."""

    def container(verdict: Any) -> dsl.ContainerSpec:
        return dsl.ContainerSpec(default_image(STEPS["ingest"]), ["shardline", "gate", "--"], [verdict])

    return _container_component(container, name, GATE_SUMMARY, GATE_INPUTS, [])


def provide(task: dsl.PipelineTask, resources: StepResources) -> None:
    task.set_container_image(resources.image)
    if resources.cpu:
        task.set_cpu_request(resources.cpu)
    if resources.memory:
        task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
    if resources.gpus:
        task.set_accelerator_type(GPU).set_accelerator_limit(resources.gpus)
        kubernetes.add_toleration(task, GPU, "Exists", effect="NoSchedule")
    if resources.retries:
        task.set_retry(resources.retries, backoff_duration="30s", backoff_max_duration=_NO_DEADLINE)
    for name, value in resources.env.items():
        task.set_env_variable(name, value)
    for secret, keys in resources.secrets.items():
        for variable, key in keys.items():
            kubernetes.use_secret_as_env(task, secret, {key: variable})
    for folder, secret in resources.secret_files.items():
        kubernetes.use_secret_as_volume(task, secret, folder)
    for folder, claim in resources.volumes.items():
        kubernetes.mount_pvc(task, claim, folder)
    for label, value in resources.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    if resources.pull_secrets:
        kubernetes.set_image_pull_secrets(task, list(resources.pull_secrets))


def declare(function: Callable[..., Any], summary: str, inputs: Sequence[Port], outputs: Sequence[Port] = ()) -> None:
    """Give a function the signature and the docstring from which KFP reads an interface."""
    typed = [(port, dsl.Input[port.type] if _is_artifact(port) else port.type) for port in inputs]
    typed += [(port, dsl.Output[port.type] if _is_artifact(port) else dsl.OutputPath(port.type)) for port in outputs]
    parameters = [
        inspect.Parameter(port.name, inspect.Parameter.KEYWORD_ONLY, default=port.default, annotation=annotation)
        for port, annotation in typed
    ]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    lines = [f"    {port.name}: {port.description}" for port in [*inputs, *outputs]]
    function.__doc__ = "\n".join([summary, "", "Args:", *lines])


def _is_artifact(port: Port) -> bool:
    return issubclass(port.type, dsl.Artifact)


def _container_component(
    function: Callable[..., Any], name: str, summary: str, inputs: Sequence[Port], outputs: Sequence[Port]
) -> ContainerComponent:
    function.__name__ = f"shardline_{name}"
    declare(function, summary, inputs, outputs)
    return dsl.container_component(function)


def _check_password(step: Step, pipeline: Pipeline) -> None:
    if (password := password_of(step, pipeline)) and password.airflow_connection:
        with pipeline.placing_errors():
            raise SettingError(("source", "password"), "Kubeflow has no Airflow connections; use `kubernetes_secret`")


gate = gate_component("gate")
