"""From a pipeline file to a KFP pipeline."""

import keyword
from pathlib import Path
from typing import Any, NamedTuple

from kfp import compiler, dsl

from shardline.errors import InputError, SettingError
from shardline.orchestration import form
from shardline.orchestration import window as windows
from shardline.orchestration.kubeflow.components import Port, declare, gate_component, provide, step_component
from shardline.orchestration.kubeflow.task import PARAM_PREFIX
from shardline.orchestration.tasks import may_refuse, resources_of, tasks_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import StepResources
from shardline.steps.table import Step


def pipeline(file: PipelineLike, *, until: str | None = None, window: str | None = None) -> Any:
    """A KFP pipeline of the file's steps, to compile, to run with `kfp.local`, or to call within your own.

    It returns `STEP_uri` for each step, and the exported `model`. With `window`, such as "30d", the parameters
    `start` and `end` are that long a time up to the run's scheduled time.
    """
    settings = loading.checked(file)
    tasks, fields = tasks_of(settings, until), _fields(settings, window)
    # Within a component, the file's parameters are set apart from the component's own inputs.
    inner = {port.name: PARAM_PREFIX + port.name if port.name in settings.params else port.name for port in fields}
    extra = [Port(inner[port.name], port.type, port.description) for port in fields]
    if window:
        extra.append(Port("scheduled_time", str, "When the run was due."))
    outputs: dict[str, type] = {f"{task.step.name}_uri": str for task in tasks}
    if "export_uri" in outputs:
        outputs["model"] = dsl.Model
    returned = NamedTuple("Outputs", list(outputs.items()))  # type: ignore[misc]

    def graph(*channels: Any) -> Any:
        shared = dict(zip(inner.values(), channels, strict=True))
        if window:
            shared["scheduled_time"] = dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER
        made: dict[str, dsl.PipelineTask] = {}
        gates: dict[str, dsl.PipelineTask] = {}
        for task in tasks:
            step = task.step
            inputs = dict(_wire(name, made[name]) for name in step.inputs)
            made[step.name] = current = step_component(step, extra)(pipeline=settings, **shared, **inputs)
            if task.gate:
                current.after(gates[task.gate])
            if may_refuse(step):
                gates[step.name] = _gate_after(step, current, settings)
        uris = {f"{name}_uri": task.outputs["uri"] for name, task in made.items()}
        return returned(**uris, **({"model": made["export"].outputs["model"]} if "export" in made else {}))

    declare(graph, f"Shardline's steps for {settings.name}: {', '.join(task.step.name for task in tasks)}.", fields)
    graph.__signature__ = graph.__signature__.replace(return_annotation=returned)  # type: ignore[attr-defined]
    return dsl.pipeline(graph, name=settings.name.lower().replace("_", "-").replace(".", "-"))


def compile_to(path: Path, settings: Pipeline, until: str | None = None, window: str | None = None) -> None:
    if path.suffix not in (".yaml", ".yml"):
        raise InputError(f"a compiled pipeline is YAML, so {path} must end in .yaml")
    built = pipeline(settings, until=until, window=window)
    path.parent.mkdir(parents=True, exist_ok=True)
    compiler.Compiler().compile(built, str(path))
    # KFP lists the defaults in a comment, out of which one with a line break would spill.
    comment, start, rest = path.read_text().rpartition("\ncomponents:\n")
    path.write_text("\n".join(f"#{line.removeprefix('#')}" for line in comment.splitlines()) + start + rest)


def _fields(settings: Pipeline, window: str | None) -> list[Port]:
    with settings.placing_errors():
        for name in settings.params:
            if keyword.iskeyword(name) or (window and name == "window"):
                raise SettingError(("params", name), "cannot be the name of a Kubeflow parameter here; rename it")
    ports = []
    for field in form.fields_of(settings):
        if window and field.name in windows.NAMES:
            ports.append(Port(field.name, str, f"{field.description} Blank follows the scheduled time.", ""))
        else:
            ports.append(Port(field.name, type(field.default), field.description, field.default))
    if window:
        windows.check(settings, window)
        ports.append(Port("window", str, "The length of the data window, like 12h or 30d.", window))
    return ports


def _wire(name: str, producer: dsl.PipelineTask) -> tuple[str, Any]:
    """By artifact, so that KFP records the lineage."""
    return name, next(producer.outputs[kind] for kind in ("dataset", "model", "metrics") if kind in producer.outputs)


def _gate_after(step: Step, producer: dsl.PipelineTask, settings: Pipeline) -> dsl.PipelineTask:
    """It runs in the step's image, which is pulled already, and is never tried again."""
    own = resources_of(step, settings)
    gate = gate_component(f"{step.name}_gate")
    task = gate(verdict=producer.outputs["verdict"]).set_caching_options(False)
    provide(task, StepResources(image=own.image, pull_secrets=own.pull_secrets, retries=0))
    return task
