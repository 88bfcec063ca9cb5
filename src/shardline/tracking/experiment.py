"""Keeping one MLflow run for each of a pipeline's runs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from mlflow import MlflowClient, entities
from mlflow.entities import Param, Run, RunTag
from mlflow.exceptions import MlflowException

from shardline import progress
from shardline.errors import InputError
from shardline.spec import urls
from shardline.store import files
from shardline.store.artifact import digest
from shardline.store.runs import REPORT, Journal
from shardline.tracking.contents import RunContents, milliseconds
from shardline.tracking.params import fitted_name, fitted_value
from shardline.tracking.records import RunRecord, Tracker

_RUN_TAG = "shardline.id"
_REASON_TAG = "shardline.reason"
_SETTINGS = "settings.json"


class Experiment:
    """A pipeline's experiment, which is created if need be."""

    def __init__(self, client: MlflowClient, tracker: Tracker) -> None:
        self._client = client
        self._tracker = tracker
        self._updated: set[Journal] = set()
        progress.update("reaching MLflow")
        experiment = client.get_experiment_by_name(tracker.experiment)
        if experiment is None:
            with unless_done_already():
                client.create_experiment(tracker.experiment, tags={"mlflow.experimentKind": "custom_model_development"})
            experiment = client.get_experiment_by_name(tracker.experiment)
        assert experiment
        self.require_active(experiment)
        self.id: str = experiment.experiment_id

    @staticmethod
    def require_active(experiment: entities.Experiment) -> None:
        if experiment.lifecycle_stage != "active":
            remedy = "restore it, or name another in `tracking.mlflow.experiment`"
            raise InputError(f"the experiment {experiment.name!r} has been deleted; {remedy}")

    def update(self, run: RunRecord) -> str:
        """Bring the run's copy up to date, and return its id."""
        progress.update(f"copying the run {run.journal.run} to MLflow")
        contents = RunContents(run)
        copy = self._find_or_create(run)
        run_id: str = copy.info.run_id
        self._log_values(copy, contents)
        self._set_status(copy, run, contents.reason())
        datasets = contents.datasets()
        if datasets:
            self._client.log_inputs(run_id, datasets)
        self._log_files(run_id, run, contents)
        self._updated.add(run.journal)
        return run_id

    def id_of(self, run: RunRecord) -> str:
        """The id of an earlier run's copy, which is brought up to date unless it has been finished."""
        for copy in self._copies(run):
            if copy.info.status == "FINISHED" or run.journal in self._updated:
                return str(copy.info.run_id)
        return self.update(run)

    def place_of(self, run_id: str) -> str:
        """Where a person finds a run."""
        if urls.scheme(self._tracker.uri) in urls.WEB:
            return f"{self._tracker.uri.rstrip('/')}/#/experiments/{self.id}/runs/{run_id}"
        return f"run {run_id} of the experiment {self._tracker.experiment!r} in {self._tracker.uri}"

    def _find_or_create(self, run: RunRecord) -> Run:
        copies = self._copies(run)
        if not copies:
            tags = {_RUN_TAG: _identity(run), "mlflow.source.name": run.journal.pipeline, "mlflow.source.type": "JOB"}
            created = self._client.create_run(self.id, milliseconds(run.entries[0].started), tags, run.journal.run)
            copies = self._copies(run) or [created]
        # Steps that run side by side may each have created one. They all choose the same, which then gets everything.
        kept, *others = sorted(copies, key=lambda copy: copy.info.run_id)
        for other in others:
            self._client.delete_run(other.info.run_id)
        return kept

    def _copies(self, run: RunRecord) -> list[Run]:
        return list(self._client.search_runs([self.id], f"tags.`{_RUN_TAG}` = '{_identity(run)}'"))

    def _log_values(self, copy: Run, contents: RunContents) -> None:
        tags = {fitted_name(name): fitted_value(text) for name, text in contents.tags().items()}
        params = []
        for setting, text in contents.settings().items():
            name = fitted_name(setting)
            value = fitted_value(text)
            if name not in copy.data.params:
                params.append(Param(name, value))
            elif copy.data.params[name] != value:  # A step ran again with other settings, and a param is final.
                tags[f"shardline.changed.{name}"] = value
        run_tags = [RunTag(name, value) for name, value in tags.items()]
        self._client.log_batch(copy.info.run_id, contents.metrics(), params, run_tags)

    def _set_status(self, copy: Run, run: RunRecord, reason: str | None) -> None:
        run_id = copy.info.run_id
        if reason:
            self._client.set_tag(run_id, _REASON_TAG, fitted_value(reason))
        elif _REASON_TAG in copy.data.tags:  # A retry has succeeded.
            self._client.delete_tag(run_id, _REASON_TAG)

        if run.has_ended:
            end = max(entry.started + timedelta(seconds=entry.seconds) for entry in run.entries)
            self._client.set_terminated(run_id, "FAILED" if reason else "FINISHED", milliseconds(end))
        elif copy.info.status == "FAILED":
            self._client.update_run(run_id, "RUNNING")

    def _log_files(self, run_id: str, run: RunRecord, contents: RunContents) -> None:
        documents = contents.documents()
        documents[_SETTINGS] = files.to_json({"format_version": 1, "settings": contents.settings()})
        if files.exists(run.journal.report):
            documents[REPORT] = files.read(run.journal.report)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in documents.items():
                Path(folder, name).write_bytes(content)
            self._client.log_artifacts(run_id, folder)


def _identity(run: RunRecord) -> str:
    """A run's name alone is not enough, since pipelines may share an experiment."""
    return digest(run.journal.uri)


@contextmanager
def unless_done_already() -> Iterator[None]:
    """Around creating or deleting something, which another run may have done first."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"):
            raise
