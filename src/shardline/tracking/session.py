"""What the child process runs: connecting to MLflow, updating or checking it, and saying in a line what went wrong."""

import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from shardline import progress
from shardline.errors import ShardlineError
from shardline.spec import urls
from shardline.store import failures
from shardline.store.repository import Repository
from shardline.tracking.experiment import Experiment
from shardline.tracking.records import DATABASE_PASSWORD_VARIABLE, RunRecord, Tracker
from shardline.tracking.registry import Registry

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_LONGEST_CAUSE = 300
_REFUSALS = ("UNAUTHENTICATED", "PERMISSION_DENIED")
_LOGIN_VARIABLES = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"


def update(tracker: Tracker, run: RunRecord | None, repository: Repository | None, root: str) -> list[str]:
    """Copy a run, a repository's versions, or both. Returns where each is in MLflow."""
    places = []
    with _explained(tracker):
        client = _connect(tracker)
        experiment = Experiment(client, tracker)
        if run:
            places.append(experiment.place_of(experiment.update(run)))
        if repository:
            places += Registry(client, tracker, experiment).update(repository, root)
    return places


def check(tracker: Tracker) -> str:
    file = tracker.sqlite_file
    if file and not file.exists():
        return f"the first run will create {file}"
    with _explained(tracker):
        client = _connect(tracker)
        experiment = client.get_experiment_by_name(tracker.experiment)
        client.search_registered_models(max_results=1)
    if experiment is None:
        return f"{tracker.uri} answers; the first run will create the experiment {tracker.experiment!r}"
    Experiment.require_active(experiment)
    return f"{tracker.uri} answers, and has the experiment {tracker.experiment!r}"


def _connect(tracker: Tracker) -> MlflowClient:
    mlflow.clear_active_model()  # The caller's is inherited through a variable, and would be given our metrics.
    uri = os.environ["MLFLOW_TRACKING_URI"]  # Unlike the tracker's, it has any tokens that were typed into it.
    file = tracker.sqlite_file
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        with chdir(file.parent):  # MLflow puts a database's artifacts in ./mlruns.
            return MlflowClient(uri, registry_uri=uri)

    progress.update("reaching MLflow")
    if urls.scheme(uri).partition("+")[0] in _DATABASES:
        uri = _log_in_to_database(uri)
        mlflow.set_tracking_uri(uri)  # The registry makes a client of its own.
    return MlflowClient(uri, registry_uri=uri)


def _log_in_to_database(uri: str) -> str:
    """Try the login once, since MLflow would go on for 100 seconds. Returns the URI with its password."""
    import sqlalchemy

    url = sqlalchemy.make_url(uri).set(password=os.environ.get(DATABASE_PASSWORD_VARIABLE) or None)
    sqlalchemy.create_engine(url).connect().close()
    return url.render_as_string(hide_password=False)


@contextmanager
def _explained(tracker: Tracker) -> Iterator[None]:
    try:
        with failures.explained():
            yield
    except ShardlineError:
        raise
    except Exception as error:  # Those of MLflow, and of every driver and artifact store behind it.
        raise ShardlineError(f"{tracker.uri} {_what_happened(error)}") from None


def _what_happened(error: BaseException) -> str:
    if isinstance(error, MlflowException) and error.error_code in _REFUSALS:
        return f"refuses the login; check {_LOGIN_VARIABLES}"
    innermost = error
    while innermost.__context__ and not isinstance(innermost, ConnectionError | TimeoutError):
        innermost = innermost.__context__
    if isinstance(innermost, TimeoutError):
        return f"gave no answer within {os.environ['MLFLOW_HTTP_REQUEST_TIMEOUT']} s (MLFLOW_HTTP_REQUEST_TIMEOUT)"
    if isinstance(innermost, OSError) and innermost.strerror:
        return f"cannot be used ({innermost})"
    cause = " ".join(urls.redacted(str(error)).split())
    return f"cannot be used ({cause[:_LONGEST_CAUSE]})"
