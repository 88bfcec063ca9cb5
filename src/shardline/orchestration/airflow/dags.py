"""A task group or a DAG with a task for each node of a pipeline's graph."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from importlib import import_module
from typing import Any

from airflow.sdk import DAG, CronDataIntervalTimetable, DeltaDataIntervalTimetable, Param, TaskGroup

from shardline.errors import InputError
from shardline.orchestration import form, required_plugins
from shardline.orchestration import window as windows
from shardline.orchestration.airflow.assets import model_asset
from shardline.orchestration.airflow.base import BaseStepOperator
from shardline.orchestration.airflow.process import StepOperator
from shardline.orchestration.recording import settings_until
from shardline.orchestration.step_pods import resources_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.pipeline import Pipeline
from shardline.steps.graph import Graph, Node, graph_of

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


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
    settings = settings_until(loading.checked(pipeline), until)
    defaults: dict[str, Any] = {
        "description": f"Trains {settings.name} with Shardline",
        "tags": ["shardline"],
        "max_active_runs": 1,
    }
    timetable = _with_data_intervals(schedule, dag_args)
    with DAG(dag_id or settings.name, schedule=timetable, **(defaults | dag_args)) as dag:
        arguments = {"window": window, "connections": connections, **operator_args}
        add_graph(dag, graph_of(settings, until), settings, pods=pods, operator_args=arguments)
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
    settings = settings_until(loading.checked(pipeline), until)
    with TaskGroup(group_id or settings.name.replace(".", "_")) as group:
        prefix = f"{group.group_id}_".replace(".", "_")
        arguments = {"window": window, "connections": connections, **operator_args}
        graph = graph_of(settings, until)
        add_graph(group.dag, graph, settings, pods=pods, operator_args=arguments, param_prefix=prefix)
    return group


def add_graph(
    dag: DAG, graph: Graph, pipeline: Pipeline, *, pods: bool, operator_args: Mapping[str, Any], param_prefix: str = ""
) -> None:
    """Add the trigger form and the graph's tasks to the DAG that is being built."""
    operator = _operator_class(pods)
    if pods and not operator_args.get("image"):
        for warning in required_plugins.warnings_of(graph.steps, pipeline):
            warnings.warn(warning, stacklevel=3)
    param_names = _add_form(dag, pipeline, param_prefix, operator_args.get("window"))
    announcer = _announcer(graph)

    tasks: dict[str, BaseStepOperator] = {}
    for node in graph:
        arguments: dict[str, Any] = {}
        if "retries" not in dag.default_args:
            arguments["retries"] = resources_of(node.step, pipeline).retries
        if graph.model_node and node is announcer:
            arguments["outlets"] = [model_asset(pipeline)]
            if node is not graph.model_node:
                arguments["model"] = tasks[graph.model_node.name].output
        tasks[node.name] = operator(
            task_id=node.name,
            step=node.step.name,
            node=node.name,
            pipeline=pipeline,
            inputs={port: tasks[producer].output for port, producer in node.inputs.items()},
            form=param_names,
            **(arguments | dict(operator_args)),
        )
        gate = graph.gate_before(node)
        if gate:
            tasks[gate.name] >> tasks[node.name]


def _with_data_intervals(schedule: Any, dag_args: Mapping[str, Any]) -> Any:
    """A timetable that gives each run a data interval, if the schedule is a timedelta or a cron string."""
    if isinstance(schedule, timedelta):
        return DeltaDataIntervalTimetable(schedule)
    if isinstance(schedule, str) and schedule not in ("@once", "@continuous"):
        # A throwaway DAG finds the time zone by Airflow's own rule.
        dates = {name: dag_args[name] for name in ("start_date", "default_args") if name in dag_args}
        return CronDataIntervalTimetable(schedule, DAG("zone", **dates).timezone)
    return schedule


def _operator_class(pods: bool) -> type[BaseStepOperator]:
    if not pods:
        return StepOperator
    # The Kubernetes client is slow to import, and the package checks the provider's version first.
    operator: type[BaseStepOperator] = import_module("shardline.orchestration.airflow").StepPodOperator
    return operator


def _announcer(graph: Graph) -> Node | None:
    """The node that announces the model: the last of those that make, judge or publish it."""
    candidates = [node for node in graph if node.step.output != "dataset"]
    return candidates[-1] if candidates else None


def _add_form(dag: DAG, pipeline: Pipeline, prefix: str, window: str | timedelta | None) -> dict[str, str]:
    """Give the DAG a Param for each field of the form. Returns the Params' names by field."""
    param_names = {}
    for field in form.fields_of(pipeline):
        name = prefix + field.name
        if name in dag.params:
            raise InputError(f"the DAG has a Param {name!r} already; rename it, or set `group_id`")
        dag.params[name] = _param(field, pipeline.name if prefix else None, window)
        param_names[field.name] = name
    return param_names


def _param(field: form.Field, section: str | None, window: str | timedelta | None) -> Param:
    json_type = _JSON_TYPES[type(field.default)]
    schema: dict[str, Any] = {"title": field.name}
    if section:
        schema["section"] = section
    if field.name in windows.NAMES:
        description = f"{field.description} {_meaning_of_blank(field, window)}"
        return Param(None, type=["null", json_type], description=description, **schema)

    if field.setting and json_type == "integer":
        schema["minimum"] = 1
    # Airflow's form takes a field for required unless it may be null.
    allowed_types = ["null", json_type] if field.default == "" else json_type
    return Param(field.default, type=allowed_types, description=field.description, **schema)


def _meaning_of_blank(field: form.Field, window: str | timedelta | None) -> str:
    if not window:
        return f"Blank follows the run's data interval; with none, it is {field.default}."
    if field.name == "start":
        return f"Blank is {window} before the end."
    return "Blank follows the run's date."
