"""Workers as the pods of a Kubernetes job, of any kind in `manifests.KINDS`."""

import time
import uuid
from contextlib import suppress
from dataclasses import replace

from shardline import progress
from shardline.cluster.client import NoClusterError
from shardline.cluster.pods import Object
from shardline.errors import SettingError, ShardlineError
from shardline.store import files
from shardline.store.artifact import digest
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Checkpoint
from shardline.training.launchers import manifests, workload
from shardline.training.launchers.api import Api
from shardline.training.launchers.manifests import KINDS, LAUNCH_LABEL, SPEC_ANNOTATION, Workload
from shardline.training.launchers.processes import LostWorkerError
from shardline.training.launchers.watch import Watch, condition

# Pods on a lost node never go, so the wait for them is short.
_SECONDS_TO_VANISH = 30


def run(assignment: Assignment) -> Checkpoint:
    settings = assignment.settings
    try:
        api = Api(KINDS[settings.launcher], settings.kubernetes.namespace)
    except NoClusterError as error:
        raise SettingError(("train", "launcher"), str(error)) from None
    own_pod = api.own_pod()
    # The assignment holds the user's code, so the pods are told its digest as well as its place.
    document = assignment.model_dump(mode="json")
    uri = files.join(assignment.folder, f"assignment-{digest(document)}.json")
    wanted = workload.describe(assignment, [uri, digest(document)], own_pod)
    files.write(uri, files.to_json(document))

    owners = [manifests.reference_to(own_pod)] if own_pod else []
    job = _reattached(api, wanted, owners) or api.create_job(_manifest(api, wanted, owners))
    try:
        api.ride_out_outages()
        if api.kind.name == "Job":
            api.put_service(manifests.headless_service(job))
        Watch(api, job, settings).wait()
    except LostWorkerError:
        remove(api, job)
        if last := _last_checkpoint(assignment):  # One worker's exit tripped another that was also done.
            return last
        raise
    except BaseException:
        api.patience = 0
        with suppress(ShardlineError):  # The owner reference and the deadline remain.
            api.delete_job(job)
        raise
    api.delete_job(job)
    if not (last := _last_checkpoint(assignment)):
        raise ShardlineError(f"the workers finished, but their last checkpoint is not in {assignment.folder}")
    return last


def _manifest(api: Api, wanted: Workload, owners: list[Object]) -> Object:
    job = api.kind.manifest(replace(wanted, labels=wanted.labels | {LAUNCH_LABEL: uuid.uuid4().hex[:12]}))
    job["metadata"] |= {"annotations": {SPEC_ANNOTATION: digest(api.kind.manifest(wanted))}, "ownerReferences": owners}
    return job


def _reattached(api: Api, wanted: Workload, owners: list[Object]) -> Object | None:
    """The job of an earlier launcher, unless it has failed or was made from other settings."""
    if not (job := api.job(wanted.name)):
        return None
    same = job["metadata"].get("annotations", {}).get(SPEC_ANNOTATION) == digest(api.kind.manifest(wanted))
    if not same or condition(job, "Failed") or "deletionTimestamp" in job["metadata"]:
        remove(api, job)
        return None
    api.set_owners(wanted.name, owners)
    progress.watcher().notice(f"reattached to the {api.kind.name} {wanted.name}")
    return job


def remove(api: Api, job: Object) -> None:
    """Delete a job, and wait until it and its pods are gone."""
    api.delete_job(job)
    give_up = time.monotonic() + _SECONDS_TO_VANISH
    while (api.pods(job) or api.job(job["metadata"]["name"])) and time.monotonic() < give_up:
        time.sleep(0.5)


def _last_checkpoint(assignment: Assignment) -> Checkpoint | None:
    checkpoint = Checkpoint.load(assignment.folder)
    return checkpoint if checkpoint and checkpoint.position.fingerprints else None
