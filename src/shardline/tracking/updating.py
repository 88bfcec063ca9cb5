"""Updating MLflow from a child process, and warning if that fails.

A process of its own can be stopped when the tracker hangs. It also has MLflow's global state to itself, so the caller's
active run, tracking URI and environment are left alone.
"""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from shardline import progress
from shardline.compute import process
from shardline.errors import ShardlineError
from shardline.installation import Extra
from shardline.spec import urls
from shardline.spec.pipeline import Pipeline
from shardline.store.repository import Repository
from shardline.store.runs import Entry, Journal
from shardline.tracking.records import DATABASE_PASSWORD_VARIABLE, RunRecord, Tracker

_EXTRA = Extra("mlflow", "mlflow")
# For importing MLflow and creating a SQLite database, which would be left damaged if that were stopped.
_SECONDS_TO_START = 180
_FORCED_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # It would copy the working folder's project files into the model.
}
# By default MLflow waits two minutes for an answer, and tries eight times.
_DEFAULT_VARIABLES = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "5", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}


def update_run(pipeline: Pipeline, journal: Journal, own_entries: Sequence[Entry], is_whole_run: bool) -> None:
    """Copy a run as far as it has got, and the versions that the registry lacks.

    `own_entries` are those of the steps that this process ran. Unless `is_whole_run`, others run elsewhere.
    """
    try:
        run = RunRecord.of(pipeline, journal, own_entries, is_whole_run)
        repository = Repository.of(pipeline) if pipeline.publish and _updates_registry(run, own_entries) else None
        _update(pipeline, run, repository)
    except Exception as error:  # The steps' work is done, and nothing here may undo or hide it.
        _warn(error, "a later run will register any version that it lacks")


def update_registry(pipeline: Pipeline) -> None:
    """Register the versions that the registry lacks, and point the alias at the one that is being served."""
    try:
        _update(pipeline, None, Repository.of(pipeline))
    except Exception as error:
        _warn(error, "its alias stays on the withdrawn version until the next run")


def check(pipeline: Pipeline) -> str:
    """Say what the tracker holds of this pipeline, or raise why it cannot be used. Nothing is written."""
    description: str = _call(pipeline, "check")
    return description


def _updates_registry(run: RunRecord, own_entries: Sequence[Entry]) -> bool:
    """Only one of a run's processes does, since publish and predict may run at the same time."""
    for entry in run.entries:
        if entry.step == "publish":
            return entry in own_entries
    return run.has_ended


def _update(pipeline: Pipeline, run: RunRecord | None, repository: Repository | None) -> None:
    for place in _call(pipeline, "update", run, repository, pipeline.root_uri):
        progress.watcher().notice(f"MLflow: {place}")


def _call(pipeline: Pipeline, function: str, *args: Any) -> Any:
    """Call a function of `session` with the tracker and these arguments."""
    settings = pipeline.tracking.mlflow
    assert settings
    _EXTRA.require("`tracking.mlflow`")
    tracker = Tracker.of(pipeline)
    defaults = {name: value for name, value in _DEFAULT_VARIABLES.items() if name not in os.environ}
    try:
        (result,) = process.call_together(
            f"shardline.tracking.session:{function}",
            {f"the client of {tracker.uri}": (tracker, *args)},
            environment=defaults | _FORCED_VARIABLES | _login_variables(tracker.uri, settings.typed_secrets),
            patience=process.Patience(at_first=_SECONDS_TO_START, later=settings.timeout),
        )
    except process.StalledError as error:
        raise ShardlineError(f"{error} (`tracking.mlflow.timeout`)") from None
    return result


def _login_variables(uri: str, database_secrets: urls.TypedSecrets | None) -> dict[str, str]:
    """The secrets that were typed into the URI, in the variables from which the child takes them."""
    if database_secrets:
        password = database_secrets.password or ""
        return {"MLFLOW_TRACKING_URI": database_secrets.restored(uri), DATABASE_PASSWORD_VARIABLE: password}
    variables = {"MLFLOW_TRACKING_URI": uri}
    login = urls.with_secrets(uri).secrets
    if login and login.user:
        variables["MLFLOW_TRACKING_USERNAME"] = login.user
    if login and login.password:
        variables["MLFLOW_TRACKING_PASSWORD"] = login.password
    return variables


def _warn(error: Exception, consequence: str) -> None:
    # Another library's message may hold a secret.
    cause = str(error).partition("\n")[0] if isinstance(error, ShardlineError) else type(error).__name__
    text = f"MLflow was not updated: {cause}; {consequence}"
    if progress.is_watched():
        progress.watcher().warning(text)
    else:
        warnings.warn(text, stacklevel=2)
