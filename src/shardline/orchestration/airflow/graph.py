"""A task group or a DAG with all the steps of a pipeline file."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, DeltaDataIntervalTimetable, Param, TaskGroup

from shardline.errors import InputError
from shardline.orchestration import form
from shardline.orchestration import window as windows
from shardline.orchestration.airflow.base import BaseStepOperator
from shardline.orchestration.airflow.process import StepOperator
from shardline.orchestration.tasks import resources_of, tasks_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.pipeline import Pipeline

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def model_asset(pipeline: PipelineLike) -> Asset:
    """The Asset that gets an event, with the model's `uri` and `metrics`, when a model has passed every gate."""
    name = loading.checked(pipeline).name
    return Asset(name=f"{name}-model", uri=f"shardline://{name.lower()}/model", group="model")


def pipeline_dag(
    pipeline: PipelineLike,
    *,
    dag_id: str | None = None,
    schedule: Any = None,
    window: str | timedelta | None = None,
    until: str | None = None,
    pods: bool = False,
    connections: Sequence[str] = (),
    operator_args: Mapping[str, Any] = {},
    **dag_args: Any,
) -> DAG:
    """A DAG of the file's steps. `dag_args` go to `DAG`, and the rest is as for `pipeline_group`.

    A cron string or a timedelta gives each run a data interval, which in Airflow 3 it otherwise would not.
    Runs take turns, so that each model is compared with the one before it and the last to be published is the newest.
    """
    settings = loading.checked(pipeline)
    if isinstance(schedule, timedelta):
        schedule = DeltaDataIntervalTimetable(schedule)
    elif isinstance(schedule, str) and schedule not in ("@once", "@continuous"):
        dates = {name: dag_args[name] for name in ("start_date", "default_args") if name in dag_args}
        schedule = CronDataIntervalTimetable(schedule, DAG("zone", **dates).timezone)  # Airflow's own rule for it.
    description = f"Trains {settings.name} with Shardline"
    defaults: dict[str, Any] = {"description": description, "tags": ["shardline"], "max_active_runs": 1}
    with DAG(dag_id or settings.name, schedule=schedule, **defaults | dag_args) as dag:
        _add_tasks(dag, settings, "", until, pods, {"window": window, "connections": connections, **operator_args})
    return dag


def pipeline_group(
    pipeline: PipelineLike,
    *,
    group_id: str | None = None,
    window: str | timedelta | None = None,
    until: str | None = None,
    pods: bool = False,
    connections: Sequence[str] = (),
    operator_args: Mapping[str, Any] = {},
) -> TaskGroup:
    """The file's steps within your own DAG, whose trigger form gains a field `GROUP_root`, and so on.

    With `pods`, each step runs in a pod. `window`, `connections` and `operator_args` go to every operator.
    """
    settings = loading.checked(pipeline)
    with TaskGroup(group_id or settings.name.replace(".", "_")) as group:
        prefix = f"{group.group_id}_".replace(".", "_")
        arguments = {"window": window, "connections": connections, **operator_args}
        _add_tasks(group.dag, settings, prefix, until, pods, arguments)
    return group


def _add_tasks(
    dag: DAG, pipeline: Pipeline, prefix: str, until: str | None, pods: bool, arguments: Mapping[str, Any]
) -> None:
    operator: type[BaseStepOperator] = StepOperator
    if pods:
        from shardline.orchestration.airflow import StepPodOperator  # The Kubernetes client is slow to import.

        operator = StepPodOperator
    fields = form.fields_of(pipeline)
    for field in fields:
        if prefix + field.name in dag.params:
            raise InputError(f"the DAG has a Param {prefix + field.name!r} already; rename it, or set `group_id`")
        dag.params[prefix + field.name] = _param(field, pipeline.name if prefix else None, arguments["window"])
    names = {field.name: prefix + field.name for field in fields}

    tasks, made = tasks_of(pipeline, until), dict[str, BaseStepOperator]()
    # The model is announced once all that judges or publishes it is done.
    last = [task.step for task in tasks if task.step.output != "dataset"][-1:]
    for task in tasks:
        step, own = task.step, dict[str, Any]()
        if "retries" not in dag.default_args:
            own["retries"] = resources_of(step, pipeline).retries
        if step in last and "export" in (*made, step.name):
            own |= {"outlets": [model_asset(pipeline)], "model": made["export"].output if "export" in made else None}
        inputs = {name: made[name].output for name in step.inputs}
        made[step.name] = operator(
            task_id=step.name, step=step.name, pipeline=pipeline, inputs=inputs, form=names, **{**own, **arguments}
        )
        if task.gate:
            made[task.gate] >> made[step.name]


def _param(field: form.Field, section: str | None, window: str | timedelta | None) -> Param:
    shown: dict[str, Any] = {"title": field.name, **({"section": section} if section else {})}
    kind = _TYPES[type(field.default)]
    if field.name in windows.NAMES:
        advice = f"Blank follows the run's data interval; with none, it is {field.default}."
        if window:
            advice = f"Blank is {window} before the end." if field.name == "start" else "Blank follows the run's date."
        return Param(None, type=["null", kind], description=f"{field.description} {advice}", **shown)
    if field.setting and kind == "integer":
        shown["minimum"] = 1
    # Airflow's form takes a field for required unless it may be null.
    optional = field.default == ""
    return Param(field.default, type=["null", kind] if optional else kind, description=field.description, **shown)
