"""Starting a run, or a recurring run, through `kfp.Client`."""

import io
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

import kfp
import kfp_server_api
import urllib3

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.orchestration import window as windows
from shardline.orchestration.kubeflow import versions
from shardline.orchestration.kubeflow.compiler import compile_to
from shardline.orchestration.recording import settings_until
from shardline.orchestration.step_pods import service_account, unshared_paths
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.graph import graph_of

TOKEN_VARIABLE = "SHARDLINE_KFP_TOKEN"
_CRON_FIELDS = 5
_NAMED_SCHEDULES = ("@hourly", "@daily", "@weekly", "@monthly", "@yearly")
_MOST_CHARACTERS_QUOTED = 500


@dataclass(frozen=True)
class Target:
    """The back end, and the place within it where a run belongs."""

    host: str | None = None
    namespace: str | None = None
    experiment: str | None = None


def submit(
    pipeline: Pipeline,
    target: Target,
    *,
    until: str | None = None,
    window: str | None = None,
    schedule: str | None = None,
    since: str | None = None,
) -> str:
    """Start a run and return its id, or with a `schedule` make a recurring run and return the id of that."""
    _check(pipeline, window, schedule, since)
    cron = _with_seconds(schedule) if schedule else None
    graph = graph_of(pipeline, until)
    account = service_account(graph, pipeline)
    start_time = _as_timestamp(since) if since else None

    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        package = Path(folder, "pipeline.yaml")
        compile_to(package, graph, settings_until(pipeline, until), window)
        with _connected(target) as client:
            version = _version(client)
            if version:
                versions.check(version, window)
            experiment = client.create_experiment(target.experiment or pipeline.name, namespace=target.namespace)
            common = {"pipeline_package_path": str(package), "service_account": account}
            if not cron:
                name = f"{pipeline.name} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
                return str(client.run_pipeline(experiment.experiment_id, name, **common).run_id)
            recurring = client.create_recurring_run(
                experiment.experiment_id,
                pipeline.name,
                cron_expression=cron,
                start_time=start_time,
                no_catchup=start_time is None,
                **common,
            )
            return str(recurring.recurring_run_id)


def back_end_version(target: Target) -> str | None:
    """The version that the back end reports, or None if it was built without one."""
    with _connected(target) as client:
        return _version(client)


def _version(client: kfp.Client) -> str | None:
    # `get_kfp_healthz` parses the answer into a model that leaves the version out, so ask the generated API for it raw.
    answer = client.healthzs.healthz_service_get_healthz(_preload_content=False)
    try:
        health = json.loads(answer.data)
    except ValueError:
        remedy = f"check --host, and put a bearer token in {TOKEN_VARIABLE}"
        raise InputError(f"the host answered with a page, such as one to log in, and not as KFP; {remedy}") from None
    # The UI's server, which is often in front, passes the API server's answer on under other names.
    tag = str(health.get("tag_name") or health.get("apiServerTagName"))
    return tag if versions.parse(tag) else None


def _check(pipeline: Pipeline, window: str | None, schedule: str | None, since: str | None) -> None:
    if since and not schedule:
        raise InputError("--since says when a schedule starts, so it needs --schedule")
    if schedule and not window and windows.declared(pipeline):
        raise InputError("every run would read the same `start` and `end`; say how much each reads, like --window 1d")
    root = unshared_paths(pipeline).get("root")
    if root:
        with pipeline.placing_errors():
            raise SettingError(("root",), f"pods cannot share {root}; pass --root s3://... or gs://..., or mount it")


def _with_seconds(schedule: str) -> str:
    """The schedule with a field for the seconds. KFP reads the first as that, so `0 2 * * *` would run every hour."""
    fields = schedule.split()
    if len(fields) == _CRON_FIELDS:
        return " ".join(["0", *fields])
    if schedule not in _NAMED_SCHEDULES:
        raise InputError(f"{schedule!r} is not a schedule; write five cron fields, like '0 2 * * *', or @daily")
    return schedule


def _as_timestamp(since: str) -> str:
    return parse_time(since, ("--since",)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@contextmanager
def _connected(target: Target) -> Iterator[kfp.Client]:
    """A client, whose errors within the block become ours."""
    host = target.host or "Kubeflow Pipelines"
    token = os.environ.get(TOKEN_VARIABLE)
    try:
        # The client prints links and a warning about versions that are long gone.
        with warnings.catch_warnings(action="ignore", category=FutureWarning), redirect_stdout(io.StringIO()):
            yield kfp.Client(target.host, namespace=target.namespace or "kubeflow", existing_token=token)
    except kfp_server_api.ApiException as error:
        raise _refusal(host, error) from None
    except (urllib3.exceptions.HTTPError, TimeoutError) as error:
        raise ShardlineError(f"cannot reach {host}: {getattr(error, 'reason', error)}; check --host") from None


def _refusal(host: str, error: kfp_server_api.ApiException) -> ShardlineError:
    body = error.body or ""
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    problem = f"{host} answered {error.status} {error.reason}: {body[:_MOST_CHARACTERS_QUOTED]}"
    if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return InputError(f"{problem}; check --namespace, and put a bearer token in {TOKEN_VARIABLE}")
    if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
        return InputError(problem)
    return ShardlineError(problem)
