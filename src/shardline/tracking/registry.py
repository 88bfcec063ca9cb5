"""Keeping one version in MLflow's registry for each published one, and an alias on the one that is being served."""

import tempfile
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from shardline import progress
from shardline.errors import InputError
from shardline.store import cache, files
from shardline.store.artifact import Artifact
from shardline.store.details import PublishDetails
from shardline.store.repository import Repository, Version
from shardline.store.runs import Entry, journals
from shardline.tracking.experiment import Experiment, unless_done_already
from shardline.tracking.records import RunRecord, Tracker

_NUMBER_TAG = "shardline.version"
_MODEL_TAG = "shardline.model"
# Between a version's time, which is its publisher's, and that of a file in the store.
_CLOCK_DIFFERENCE = timedelta(hours=1)


class Registry:
    """A pipeline's registered model."""

    def __init__(self, client: MlflowClient, tracker: Tracker, experiment: Experiment) -> None:
        self._client = client
        self._tracker = tracker
        self._experiment = experiment
        self._name = tracker.model

    def update(self, repository: Repository, root: str) -> list[str]:
        """Register what was published since the last registered version. Returns a line on the alias, if it is set."""
        current = repository.current()
        if current is None:
            return []
        with unless_done_already():
            self._client.create_registered_model(self._name)
        for version in self._missed(repository):
            progress.update(f"registering version {version.number} in MLflow")
            try:
                self._register(version, root)
            except InputError as error:
                if version.number >= current.number:
                    raise
                progress.watcher().notice(f"MLflow: version {version.number} is left out, since {error}")
        return self._point_alias(repository.current() or current)

    def _point_alias(self, served: Version) -> list[str]:
        copies = _copies_of(served, self._registered())
        if not copies:  # It was published a moment ago, by a run that will register it.
            return []
        set_alias = partial(self._client.set_registered_model_alias, self._name, self._tracker.alias, copies[0].version)
        try:
            set_alias()
        except MlflowException:  # Of two runs that create the alias at once, MLflow refuses one. Now it exists.
            set_alias()
        return [f"models:/{self._name}@{self._tracker.alias} is version {served.number}"]

    def _registered(self) -> list[ModelVersion]:
        """The oldest first."""
        registered = self._client.search_model_versions(f"name = '{self._name}'")
        return sorted(registered, key=lambda copy: int(copy.version))

    def _missed(self, repository: Repository) -> list[Version]:
        """Those after the newest that is registered. So one that a user has deleted in MLflow does not come back."""
        registered = self._registered()
        missed: list[Version] = []
        for version in repository.newest_first():
            if _copies_of(version, registered):
                break
            missed.insert(0, version)
        return missed

    def _register(self, version: Version, root: str) -> None:
        tags = {_NUMBER_TAG: str(version.number), _MODEL_TAG: version.model, "shardline.uri": version.uri}
        if version.restores:
            tags["shardline.restores"] = str(version.restores)
        originals = [copy for copy in self._registered() if copy.tags.get(_MODEL_TAG) == version.model]
        if _copies_of(version, originals):  # Another run came first.
            return
        if originals:  # A rollback's version shares the files and the run of the one that it restores.
            run_id = originals[0].run_id or None
            model_id = str(originals[0].source).removeprefix("models:/")
        else:
            run_id = self._publishing_run(version, root)
            model_id = self._upload(version, run_id)
        self._client.create_model_version(self._name, f"models:/{model_id}", run_id, tags, model_id=model_id)

        # MLflow cannot create a version only if it is absent, so runs that overlap may each have created one.
        for duplicate in _copies_of(version, self._registered())[1:]:
            with unless_done_already():
                self._client.delete_model_version(self._name, duplicate.version)

    def _publishing_run(self, version: Version, root: str) -> str | None:
        """MLflow's id for the run that published a version, unless its record is gone. A missed run is copied now."""
        earliest = datetime.fromisoformat(version.created) - _CLOCK_DIFFERENCE
        for journal, last_written in reversed(journals(root, self._tracker.pipeline).items()):
            if last_written < earliest:
                continue
            entries = journal.entries()
            if any(_has_published(entry, version, root) for entry in entries):
                return self._experiment.id_of(RunRecord(journal, entries, has_ended=True))
        return None

    def _upload(self, version: Version, run_id: str | None) -> str:
        """Log a version's model, and return its id."""
        from shardline.tracking import packaging

        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            packaging.save(version, folder)
            logged = self._client.create_logged_model(self._experiment.id, "model", run_id)
            model_id: str = logged.model_id
            self._client.log_model_artifacts(model_id, str(folder))
        self._client.finalize_logged_model(model_id, "READY")
        if run_id:
            self._client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
        return model_id


def _has_published(entry: Entry, version: Version, root: str) -> bool:
    """The model must match as well as the number, since the runs of one root may publish to several repositories."""
    if entry.step != "publish" or entry.uri is None:
        return False
    try:
        manifest = Artifact.open(files.join(root, cache.path_from_root(entry.uri))).manifest
    except InputError:  # It has been cleaned away since.
        return False
    number = manifest.details_as(PublishDetails).version
    return number == version.number and manifest.inputs["export"].digest == version.model


def _copies_of(version: Version, registered: list[ModelVersion]) -> list[ModelVersion]:
    """The number alone would also match a version of a repository that has since been begun afresh."""
    return [
        copy
        for copy in registered
        if copy.tags.get(_NUMBER_TAG) == str(version.number) and copy.tags.get(_MODEL_TAG) == version.model
    ]
