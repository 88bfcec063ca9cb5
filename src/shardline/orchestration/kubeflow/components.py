"""A KFP container component for each step, and one for the gate."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kfp import dsl, kubernetes
from kfp.dsl.container_component_class import ContainerComponent

from shardline.cluster import specs
from shardline.errors import SettingError
from shardline.orchestration import gpus, images, transport
from shardline.orchestration.kubeflow import checks
from shardline.orchestration.kubeflow.interface import GATE_INPUTS, GATE_SUMMARY, Slot, declare, inputs_of, outputs_of
from shardline.orchestration.kubeflow.task import source_key
from shardline.orchestration.step_pods import resources_of
from shardline.orchestration.step_sources import passwords_of
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import StepResources
from shardline.steps.table import NO_SOURCE, Step, step_named

# Argo takes the longest backoff for a deadline on all of a task's tries together. The SDK's default is an hour.
_NO_DEADLINE = "8760h"


class StepComponent(ContainerComponent):
    """A step's component. Called with a path, a mapping or a loaded pipeline, it also applies its `resources`."""

    step: Step

    def __call__(self, **arguments: Any) -> dsl.PipelineTask:
        pipeline = self._loaded(arguments)
        if pipeline is not None:
            if "root" not in arguments and "settings" not in arguments:
                checks.require_root(self.step, pipeline)
            _refuse_airflow_password(self.step, pipeline)
            arguments["pipeline"] = transport.packed(pipeline)
        arguments.setdefault("run_id", dsl.PIPELINE_JOB_ID_PLACEHOLDER)

        task = super().__call__(**arguments)
        if task.state.name != "FUTURE":  # It has run already, outside any pipeline.
            return task
        # The task gets no display name: back ends up to 2.5 would look its outputs up by it, and find none.
        task.set_caching_options(False)
        if pipeline is not None:
            apply_resources(task, resources_of(self.step, pipeline))
            if gpus.needs_shared_memory(self.step, pipeline):
                size = pipeline.train.kubernetes.shared_memory
                kubernetes.empty_dir_mount(task, "shared-memory", specs.SHARED_MEMORY_FOLDER, "Memory", size)
        return task

    def _loaded(self, arguments: Mapping[str, Any]) -> Pipeline | None:
        """The pipeline, or None if only the container will read it, as it does text, a URI or a task's output."""
        given = arguments.get("pipeline")
        if isinstance(given, Pipeline):
            return given
        is_file_name = isinstance(given, str) and checks.is_file_name(given)
        if not is_file_name and not isinstance(given, os.PathLike | Mapping):
            return None
        defaults = self.step.defaults
        if "source" in arguments or "data" in arguments:
            defaults[source_key(self.step)] = NO_SOURCE["source.uri"]
        return loading.checked(arguments["pipeline"], defaults=defaults)


def component(name: str) -> StepComponent:
    """The component for a step, as components/NAME/component.yaml describes it."""
    return step_component(step_named(name), name)


def step_component(step: Step, name: str, more_inputs: Sequence[Slot] = ()) -> StepComponent:
    """A step's component under some name. One of `more_inputs` replaces the step's own input of the same name."""

    def container(*_: Any) -> dsl.ContainerSpec:
        # The values travel as one JSON document, so none is ever split, quoted or taken for an option.
        arguments = [step.name, "--kfp", dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]
        return dsl.ContainerSpec(images.generic_image(step), ["shardline", "step"], arguments)

    inputs = {slot.name: slot for slot in [*inputs_of(step), *more_inputs]}
    plain = _container_component(container, name, step.summary, list(inputs.values()), outputs_of(step))
    built = StepComponent(plain.component_spec, plain.pipeline_func)
    built.step = step
    return built


def gate_component(name: str) -> ContainerComponent:
    """The gate, under a name that tells it from the others in a pipeline's graph."""

    def container(verdict: Any) -> dsl.ContainerSpec:
        return dsl.ContainerSpec(images.smallest_image(), ["shardline", "gate", "--"], [verdict])

    return _container_component(container, name, GATE_SUMMARY, GATE_INPUTS, [])


def apply_resources(task: dsl.PipelineTask, resources: StepResources) -> None:
    """Give a task its resources. KFP takes no pod spec, only a call for each setting."""
    task.set_container_image(resources.image)
    if resources.cpu:
        task.set_cpu_request(resources.cpu)
    if resources.memory:
        task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
    if resources.gpus:
        task.set_accelerator_type(specs.GPU).set_accelerator_limit(resources.gpus)
        kubernetes.add_toleration(task, **specs.gpu_toleration())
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


def _container_component(
    function: Callable[..., Any], name: str, summary: str, inputs: Sequence[Slot], outputs: Sequence[Slot]
) -> ContainerComponent:
    function.__name__ = f"shardline_{name}"
    declare(function, summary, inputs, outputs)
    return dsl.container_component(function)


def _refuse_airflow_password(step: Step, pipeline: Pipeline) -> None:
    for password in passwords_of(step, pipeline):
        if password.reference.airflow_connection:
            with pipeline.placing_errors():
                raise SettingError(password.key, "Kubeflow has no Airflow connections; use `kubernetes_secret`")


gate = gate_component("gate")
