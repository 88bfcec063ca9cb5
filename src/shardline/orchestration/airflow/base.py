"""What the two operators share: from a DAG run to one step's command, and from its exit status to the task's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from shardline.errors import GateError, InputError, dotted, unknown
from shardline.orchestration import dataset_facts, transport
from shardline.orchestration import form as forms
from shardline.orchestration import window as windows
from shardline.orchestration.airflow import credentials
from shardline.orchestration.airflow.assets import announced_model, announcement
from shardline.orchestration.drift import drift_verdict
from shardline.orchestration.step_sources import passwords_of
from shardline.spec import loading
from shardline.spec.loading import PipelineLike
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import STEPS, step_named
from shardline.store import files, verdict
from shardline.store.file_names import MONITORING_REPORT
from shardline.store.runs import Journal

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage


@dataclass(frozen=True)
class Call:
    """One run of `shardline step`."""

    pipeline: Pipeline
    packed: str
    """The pipeline, as the step is handed it."""
    arguments: list[str]
    secrets: dict[str, str]
    """Environment variables from Airflow's connections."""
    report: str
    """The URI that the run's report will have."""


@dataclass
class _Execution:
    """What a task keeps for OpenLineage's listener. That may copy all of an operator's fields, so here is no secret."""

    pipeline: Pipeline
    input_uris: Mapping[str, str]
    result: Mapping[str, Any]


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
    :param node: The name under which the run's record lists this task; by default, the step's.
    :param fail_on_drift: For monitor: whether drift fails the task, with no retry. Its XCom `result` tells either way.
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
        node: str | None = None,
        fail_on_drift: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        definition = step_named(step)
        self.step = step
        self.node = node or step
        self.pipeline = loading.checked(pipeline, defaults=definition.defaults)
        inputs = inputs or {}
        definition.check_inputs(inputs, how_to_pass=lambda port: f"inputs={{{port!r}: ...}}")
        if fail_on_drift and not definition.runs_alone:
            raise InputError(f"`fail_on_drift` is for monitor, and not for {step}; a run's limits are its `gates`")
        if window is not None:
            windows.check(self.pipeline, window, str(settings))

        self.assets = {port: value for port, value in inputs.items() if isinstance(value, Asset)}
        self.inlets = [*self.inlets, *self.assets.values()]
        self.inputs = {port: value for port, value in inputs.items() if port not in self.assets}
        self.settings = dict(settings or {})
        self.parameters = dict(parameters or {})
        self.model = model
        self.window = window
        self.fail_on_drift = fail_on_drift
        self.form = dict(form or {})
        self.connections = [connections] if isinstance(connections, str) else list(connections or ())
        self.doc_md = self.doc_md or definition.summary
        self._execution: _Execution | None = None

    def prepare(self, context: Context) -> Call:
        """The command for this run. Its pipeline is checked here, so that a wrong value starts nothing."""
        with without_retry():
            pipeline = self._pipeline_of_run(context)
            run = f"{self.dag_id}-{context['dag_run'].run_id}"
            input_uris = self._input_uris(context)
            self._execution = _Execution(pipeline, input_uris, result={})
            arguments = ["step", self.step]
            arguments += [f"--input={port}={uri}" for port, uri in input_uris.items()]
            arguments.append(f"--run={run}")
            if self.node != self.step:
                arguments.append(f"--node={self.node}")

            passwords = passwords_of(STEPS[self.step], pipeline)
            secrets = credentials.environment(self.connections, passwords)
            for password in passwords:
                if password.reference.airflow_connection:
                    message = "Connection %r gives %s; the host and the user are the URL's"
                    self.log.info(message, password.reference.airflow_connection, dotted(password.key))
            times = {name: pipeline.params[name] for name in windows.declared(pipeline)}
            if times:
                self.log.info("Data window: %s", times)

            report = Journal.named(pipeline.root_uri, pipeline.name, run).report
            return Call(pipeline, transport.packed(pipeline), arguments, secrets, report)

    def conclude(self, context: Context, call: Call, status: int, message: str | None) -> str:
        """Pass on the step's result and return its artifact's URI, or raise what its exit status stands for."""
        result = transport.decode_result(message)
        if status != 0 or "uri" not in result:
            raise self._failure(call, status, result.get("error", "see the log above"))

        if self._execution:
            self._execution.result = result
        shown = {key: value for key, value in result.items() if key not in dataset_facts.KEYS}
        report = files.join(result["uri"], MONITORING_REPORT) if STEPS[self.step].runs_alone else call.report
        context["ti"].xcom_push("result", shown | {"report": report})
        if self.fail_on_drift and result["drifted"]:
            raise AirflowFailException(f"{drift_verdict(result.get('reasons', []))}\nReport: {report}")
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = announcement(result, self.model)
        return str(result["uri"])

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> "OperatorLineage | None":
        """The step's datasets. OpenLineage's provider asks when the task has ended, well or not, and logs any error."""
        if self._execution is None:
            return None
        from shardline.orchestration.airflow.lineage.events import Datasets

        datasets = Datasets(STEPS[self.step], self._execution.pipeline, self._execution.result)
        return datasets.lineage(self._execution.input_uris, self.assets)

    def _pipeline_of_run(self, context: Context) -> Pipeline:
        """The pipeline with the operator's values, then the form's. The window fills in what neither gives."""
        self._check_conf(context["dag_run"].conf or {})
        filled_in = {field: context["params"].get(param) for field, param in self.form.items()}
        form_settings, form_params = forms.changes(self.pipeline, filled_in)
        params = self.parameters | form_params
        params = self._window_params(context, params) | params
        return loading.changed(self.pipeline, self.settings | form_settings, params)

    def _check_conf(self, conf: Mapping[str, Any]) -> None:
        """Refuse an unknown key. Airflow takes any, so a misspelt one would train and publish with the defaults."""
        if not self.form:
            return
        known = list(self.dag.params)
        for task in self.dag.tasks:
            known += task.params
        for name in conf:
            if name in known:
                continue
            problem = f"the run's conf has an {unknown('field', name, known)}"
            if all(isinstance(task, BaseStepOperator) for task in self.dag.tasks):
                raise InputError(problem)
            self.log.warning("Unless it is for another task, %s", problem)

    def _window_params(self, context: Context, given: Mapping[str, Any]) -> dict[str, str]:
        """`start` and `end` as the run's time implies them, unless both are given."""
        if all(name in given for name in windows.declared(self.pipeline)):
            return {}
        run = context["dag_run"]
        zone = self.dag.timezone
        start = run.data_interval_start
        end = run.data_interval_end

        if self.window is not None:
            end = (end or run.run_after).astimezone(zone)
            if "end" in given:
                end = parse_time(str(given["end"]), ("end",))
            return windows.params(self.pipeline, end - windows.length(self.window), end)
        if start and end and start < end:
            return windows.params(self.pipeline, start.astimezone(zone), end.astimezone(zone))
        if run.run_type in ("scheduled", "backfill"):
            raise InputError(
                "this run's data interval is empty, as it is for a cron string in Airflow 3, so every run would read "
                'the same rows; pass window="1d", or schedule the DAG with a CronDataIntervalTimetable'
            )
        return {}

    def _input_uris(self, context: Context) -> dict[str, Any]:
        uris = self.inputs | {port: announced_model(asset, context) for port, asset in self.assets.items()}
        for port, uri in uris.items():
            if not uri:
                raise InputError(f"{self.step} got no URI for its input {port}; run or clear the task that gives it")
        return uris

    def _failure(self, call: Call, status: int, error: str) -> AirflowException:
        """The task's exception. Airflow tries again after any but an `AirflowFailException`."""
        problem = f"{self.step} ended with status {status}: {error}"
        if status == GateError.exit_status:
            return AirflowFailException(f"{self._advising_conf(problem)}\nReport: {call.report}")
        if status == InputError.exit_status:
            return AirflowFailException(problem)
        return AirflowException(problem)

    def _advising_conf(self, refusal: str) -> str:
        """A gate's refusal, in which the flag that would accept the change is written as the run's conf."""
        param = self.form.get("accept")
        if not param or "accept" in self.pipeline.params:
            return refusal
        return verdict.with_flag_replaced(refusal, lambda names: f'the conf {{"{param}": "{names}"}}')


@contextmanager
def without_retry() -> Iterator[None]:
    """Let wrong input within the block end the task for good."""
    try:
        yield
    except InputError as error:
        raise AirflowFailException(str(error)) from None
