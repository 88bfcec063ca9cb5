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
from pathlib import Path

import kfp
import kfp_server_api
import urllib3

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.orchestration import window as windows
from shardline.orchestration.kubeflow import versions
from shardline.orchestration.kubeflow.compiler import compile_to
from shardline.orchestration.tasks import service_account, unshared
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline

TOKEN_VARIABLE = "SHARDLINE_KFP_TOKEN"


@dataclass(frozen=True)
class Target:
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
    """Returns the id of the run, or with a `schedule` that of the recurring run."""
    _check(pipeline, window, schedule, since)
    cron, account = schedule and _with_seconds(schedule), service_account(pipeline, until)
    first = since and parse_time(since, ("--since",)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        compile_to(package := Path(folder, "pipeline.yaml"), pipeline, until, window)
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
                start_time=first,
                no_catchup=first is None,
                **common,
            )
            return str(recurring.recurring_run_id)


def back_end_version(target: Target) -> str | None:
    """The version that the back end reports, or None if it was built without one."""
    with _connected(target) as client:
        return _version(client)


def _version(client: kfp.Client) -> str | None:
    # The client has no public call that keeps the version: its model of this answer leaves it out.
    answer = client._healthz_api.healthz_service_get_healthz(_preload_content=False)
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
    if schedule and not window and windows.is_used(pipeline):
        raise InputError("every run would read the same `start` and `end`; say how much each reads, like --window 1d")
    if root := unshared(pipeline).get("root"):
        with pipeline.placing_errors():
            raise SettingError(("root",), f"pods cannot share {root}; pass --root s3://... or gs://..., or mount it")


def _with_seconds(schedule: str) -> str:
    """KFP reads the first field as seconds, also when there are five, so `0 2 * * *` would run every hour."""
    fields = schedule.split()
    if len(fields) == 5:
        return " ".join(["0", *fields])
    if schedule not in ("@hourly", "@daily", "@weekly", "@monthly", "@yearly"):
        raise InputError(f"{schedule!r} is not a schedule; write five cron fields, like '0 2 * * *', or @daily")
    return schedule


@contextmanager
def _connected(target: Target) -> Iterator[kfp.Client]:
    host = target.host or "Kubeflow Pipelines"
    try:
        # The client prints links and a warning about versions that are long gone.
        with warnings.catch_warnings(action="ignore", category=FutureWarning), redirect_stdout(io.StringIO()):
            token = os.environ.get(TOKEN_VARIABLE)
            yield kfp.Client(target.host, namespace=target.namespace or "kubeflow", existing_token=token)
    except kfp_server_api.ApiException as error:
        body = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body or ""
        problem = f"{host} answered {error.status} {error.reason}: {body[:500]}"
        if error.status in (401, 403):
            raise InputError(f"{problem}; check --namespace, and put a bearer token in {TOKEN_VARIABLE}") from None
        raise (InputError if error.status in (400, 404) else ShardlineError)(problem) from None
    except (urllib3.exceptions.HTTPError, TimeoutError) as error:
        raise ShardlineError(f"cannot reach {host}: {getattr(error, 'reason', error)}; check --host") from None
