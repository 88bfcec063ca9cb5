"""What the two operators share: from a DAG run to one step's command, and from its exit status to the task's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from shardline.errors import GateError, InputError, unknown
from shardline.orchestration import form as forms
from shardline.orchestration import transport
from shardline.orchestration import window as windows
from shardline.orchestration.airflow import credentials
from shardline.orchestration.tasks import password_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import STEPS, step_named
from shardline.store.runs import Journal

_FINAL = {InputError.exit_status, GateError.exit_status}


@dataclass(frozen=True)
class Call:
    """One run of `shardline step`."""

    pipeline: Pipeline
    packed: str
    arguments: list[str]
    secrets: dict[str, str]
    report: str


class BaseStepOperator(BaseOperator):
    """Runs one step, and returns its artifact's URI. The XCom `result` has its rows, metrics and report.

    :param step: The step's name.
    :param pipeline: The pipeline file, a mapping like one, or what `shardline.load` made of either.
    :param inputs: For each step that this one reads: a URI, a task's output, or the Asset of a model. (templated)
    :param settings: Settings to replace, by dotted key. (templated)
    :param parameters: Values for the file's parameters. (templated)
    :param window: How far `start` lies before `end`, like "30d". By default they are the run's data interval.
    :param connections: The ids of `aws` and `google_cloud_platform` connections that give access to the stores.
    :param form: The DAG's Param for each field of the trigger form.
    :param model: The URI to announce in the events of this task's outlets; by default, its own. (templated)
    """

    template_fields: Sequence[str] = ("inputs", "settings", "parameters", "model")
    ui_color = "#dbe9f6"

    def __init__(
        self,
        *,
        step: str,
        pipeline: PipelineLike,
        inputs: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        window: str | timedelta | None = None,
        connections: Sequence[str] | None = None,
        form: Mapping[str, str] | None = None,
        model: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        chosen = step_named(step)
        self.step, self.pipeline = step, loading.checked(pipeline, defaults=chosen.stand_ins)
        inputs, needed = inputs or {}, chosen.inputs
        for name in inputs.keys() - set(needed):
            raise InputError(f"{step}: {unknown('input', name, needed)}")
        for name in set(needed) - inputs.keys():
            raise InputError(f"{step} needs the artifact of {name}: pass inputs={{{name!r}: ...}}")
        if window is not None:
            windows.check(self.pipeline, window, str(settings))
        self.assets = {name: value for name, value in inputs.items() if isinstance(value, Asset)}
        self.inlets = [*self.inlets, *self.assets.values()]
        self.inputs = {name: value for name, value in inputs.items() if name not in self.assets}
        self.settings, self.parameters, self.model = dict(settings or {}), dict(parameters or {}), model
        self.window, self.form = window, dict(form or {})
        self.connections = [connections] if isinstance(connections, str) else list(connections or ())
        self.doc_md = self.doc_md or STEPS[step].summary

    def prepare(self, context: Context) -> Call:
        """The pipeline is checked here, with the run's values in it, so that a wrong one starts nothing."""
        with without_retry():
            self._check_conf(context["dag_run"].conf or {})
            filled = {field: context["params"].get(param) for field, param in self.form.items()}
            settings, params = forms.changes(self.pipeline, filled)
            params = self.parameters | params
            params = self._window(context, params) | params
            pipeline = loading.changed(self.pipeline, self.settings | settings, params)
            inputs = self.inputs | {name: _announced(asset, context) for name, asset in self.assets.items()}
            for name in [name for name, uri in inputs.items() if not uri]:
                raise InputError(f"{self.step} got no URI for its input {name}; run or clear the task that gives it")
            arguments = ["step", self.step, *(f"--input={name}={uri}" for name, uri in inputs.items())]
            run = f"{self.dag_id}-{context['dag_run'].run_id}"
            password = password_of(STEPS[self.step], pipeline)
            secrets = credentials.environment(self.connections, password)
            if password and (connection := password.airflow_connection):
                self.log.info("Connection %r gives the password; the host and the user are the URL's", connection)
            if times := {name: pipeline.params[name] for name in windows.NAMES if name in pipeline.params}:
                self.log.info("Data window: %s", times)
            report = Journal.named(pipeline.root_uri, pipeline.name, run).report
            return Call(pipeline, transport.packed(pipeline), [*arguments, f"--run={run}"], secrets, report)

    def conclude(self, context: Context, call: Call, status: int, message: str | None) -> str:
        result = transport.decode_result(message)
        if status or "uri" not in result:
            problem = f"{self.step} ended with status {status}: {result.get('error', 'see the log above')}"
            if status == GateError.exit_status:
                problem = f"{self._with_conf_for_flag(problem)}\nReport: {call.report}"
            raise (AirflowFailException if status in _FINAL else AirflowException)(problem)
        context["ti"].xcom_push("result", result | {"report": call.report})
        for asset in self.outlets:
            if isinstance(asset, Asset):
                extra = {"uri": self.model or result["uri"], "metrics": result.get("metrics", {})}
                if "version" in result:
                    extra |= {"version": result["version"], "published": result["model"]}
                context["outlet_events"][asset].extra = extra
        return str(result["uri"])

    def _check_conf(self, conf: Mapping[str, Any]) -> None:
        """Airflow takes any key, so a misspelt one would train and publish with the defaults."""
        known = [*self.dag.params, *(name for task in self.dag.tasks for name in task.params)]
        for name in [name for name in conf if self.form and name not in known]:
            problem = f"the run's conf has an {unknown('field', name, known)}"
            if all(isinstance(task, BaseStepOperator) for task in self.dag.tasks):
                raise InputError(problem)
            self.log.warning("Unless it is for another task, %s", problem)

    def _with_conf_for_flag(self, problem: str) -> str:
        if not (field := self.form.get("accept")) or "accept" in self.pipeline.params:
            return problem
        return re.sub(r"--set gates\.accept=(.+)", lambda found: f'the conf {{"{field}": "{found[1]}"}}', problem)

    def _window(self, context: Context, given: Mapping[str, Any]) -> dict[str, str]:
        if all(name in given for name in windows.NAMES if name in self.pipeline.params):
            return {}
        run, zone = context["dag_run"], self.dag.timezone
        start, end = run.data_interval_start, run.data_interval_end
        if self.window is not None:
            end = parse_time(str(given["end"]), ("end",)) if "end" in given else (end or run.run_after).astimezone(zone)
            return windows.params(self.pipeline, end - windows.length(self.window), end)
        if start and end and start < end:
            return windows.params(self.pipeline, start.astimezone(zone), end.astimezone(zone))
        if run.run_type in ("scheduled", "backfill"):
            raise InputError(
                "this run's data interval is empty, as it is for a cron string in Airflow 3, so every run would read "
                'the same rows; pass window="1d", or schedule the DAG with a CronDataIntervalTimetable'
            )
        return {}


@contextmanager
def without_retry() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise AirflowFailException(str(error)) from None


def _announced(asset: Asset, context: Context) -> str:
    """The model that started this run, or else the newest one."""
    events = sorted(context["triggering_asset_events"].get(asset, ()), key=lambda event: event.timestamp)
    events = events or list(context["inlet_events"][asset].ascending(False).limit(1))
    if not events or "uri" not in events[-1].extra:
        raise InputError(f"the asset {asset.name} has announced no model yet; run the DAG that trains it first")
    return str(events[-1].extra["uri"])
