"""From a pipeline's graph to a KFP pipeline."""

import keyword
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kfp import compiler, dsl

from shardline.errors import InputError, SettingError
from shardline.orchestration import form, required_plugins
from shardline.orchestration import window as windows
from shardline.orchestration.kubeflow.components import apply_resources, gate_component, step_component
from shardline.orchestration.kubeflow.interface import Slot, declare
from shardline.orchestration.kubeflow.task import PARAM_PREFIX
from shardline.orchestration.recording import settings_until
from shardline.orchestration.step_pods import resources_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import StepResources
from shardline.steps.graph import Graph, Node, graph_of

_SCHEDULED_TIME = Slot("scheduled_time", str, "When the run was due.")
_NODE = Slot("node", str, "The name under which the run's record lists this task.")


def pipeline(file: PipelineLike, *, until: str | None = None, window: str | None = None) -> Any:
    """A KFP pipeline of the file's steps, to compile, to run with `kfp.local`, or to call within your own.

    It returns `STEP_uri` for each step, and the exported `model`. With `window`, such as "30d", the parameters
    `start` and `end` are that long a time up to the run's scheduled time.
    """
    settings = settings_until(loading.checked(file), until)
    graph = graph_of(settings, until)
    for warning in required_plugins.warnings_of(graph.steps, settings):
        warnings.warn(warning, stacklevel=2)
    return from_graph(graph, settings, window)


def compile_to(path: Path, graph: Graph, settings: Pipeline, window: str | None = None) -> None:
    if path.suffix not in (".yaml", ".yml"):
        raise InputError(f"a compiled pipeline is YAML, so {path} must end in .yaml")
    built = from_graph(graph, settings, window)
    path.parent.mkdir(parents=True, exist_ok=True)
    compiler.Compiler().compile(built, str(path))
    path.write_text(_with_header_commented(path.read_text()))


def from_graph(graph: Graph, settings: Pipeline, window: str | None = None) -> Any:
    """A KFP pipeline with a task for each node, and after each gate one that fails if the gate said no."""
    fields = _form(settings, window)
    shared_inputs = [_as_component_input(field, settings) for field in fields]
    constants = []
    if window:
        shared_inputs.append(_SCHEDULED_TIME)
        constants.append(dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER)

    model_node = graph.model_node
    output_types: list[tuple[str, type]] = [(f"{node.name}_uri", str) for node in graph]
    if model_node:
        output_types.append(("model", dsl.Model))
    outputs_class = NamedTuple("Outputs", output_types)  # type: ignore[misc]

    def body(*field_values: Any) -> Any:
        names = [slot.name for slot in shared_inputs]
        shared_arguments = dict(zip(names, [*field_values, *constants], strict=True))
        tasks = _add_tasks(graph, settings, shared_inputs, shared_arguments)
        outputs = {f"{name}_uri": task.outputs["uri"] for name, task in tasks.items()}
        if model_node:
            outputs["model"] = tasks[model_node.name].outputs["model"]
        return outputs_class(**outputs)

    summary = f"Shardline's steps for {settings.name}: {', '.join(node.name for node in graph)}."
    declare(body, summary, fields, returns=outputs_class)
    return dsl.pipeline(body, name=settings.name.lower().replace("_", "-").replace(".", "-"))


def _add_tasks(
    graph: Graph, settings: Pipeline, shared_inputs: Sequence[Slot], shared_arguments: Mapping[str, Any]
) -> dict[str, dsl.PipelineTask]:
    """Add the tasks to the pipeline that KFP is building. Returns each node's, by its name."""
    tasks: dict[str, dsl.PipelineTask] = {}
    gate_tasks: dict[str, dsl.PipelineTask] = {}
    for node in graph:
        inputs = list(shared_inputs)
        arguments = dict(shared_arguments)
        if node.name != node.step.name:
            inputs.append(_NODE)
            arguments[_NODE.name] = node.name
        for port in node.step.ports:  # By artifact and not by URI, so that KFP records the lineage.
            arguments[port.name] = tasks[node.inputs[port.name]].outputs[port.kind]
        task = step_component(node.step, node.name, inputs)(pipeline=settings, **arguments)
        tasks[node.name] = task

        gate = graph.gate_before(node)
        if gate:
            task.after(gate_tasks[gate.name])
        if node.step.is_gate:
            gate_tasks[node.name] = _add_gate_task(node, task, settings)
    return tasks


def _add_gate_task(node: Node, judge: dsl.PipelineTask, settings: Pipeline) -> dsl.PipelineTask:
    """Add the task that acts on a verdict. It runs in the node's image, which is pulled already, and only once."""
    resources = resources_of(node.step, settings)
    gate = gate_component(f"{node.name}_gate")
    task = gate(verdict=judge.outputs["verdict"]).set_caching_options(False)
    apply_resources(task, StepResources(image=resources.image, pull_secrets=resources.pull_secrets, retries=0))
    return task


def _form(settings: Pipeline, window: str | None) -> list[Slot]:
    """The inputs of the whole pipeline, which KFP's UI shows as a form."""
    with settings.placing_errors():
        for name in settings.params:
            if keyword.iskeyword(name) or (window and name == "window"):
                raise SettingError(("params", name), "cannot be the name of a Kubeflow parameter here; rename it")
    slots = []
    for field in form.fields_of(settings):
        if window and field.name in windows.NAMES:
            slots.append(Slot(field.name, str, f"{field.description} Blank follows the scheduled time.", ""))
        else:
            slots.append(Slot(field.name, type(field.default), field.description, field.default))
    if window:
        windows.check(settings, window)
        slots.append(Slot("window", str, "The length of the data window, like 12h or 30d.", window))
    return slots


def _as_component_input(field: Slot, settings: Pipeline) -> Slot:
    name = PARAM_PREFIX + field.name if field.name in settings.params else field.name
    return Slot(name, field.type, field.description)


def _with_header_commented(text: str) -> str:
    """Mend the comment in which KFP lists the defaults, out of which a default with a line break would spill."""
    header, separator, rest = text.rpartition("\ncomponents:\n")
    comments = [f"#{line.removeprefix('#')}" for line in header.splitlines()]
    return "\n".join(comments) + separator + rest
