"""Workers as the pods of a Kubernetes job, of any kind in `manifests.KINDS`."""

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
from shardline.training.launchers.client import JobClient
from shardline.training.launchers.independent_watch import IndependentWatch
from shardline.training.launchers.manifests import KINDS, LAUNCH_LABEL, SPEC_ANNOTATION, Workload
from shardline.training.launchers.processes import LostWorkerError
from shardline.training.launchers.watch import Watch, condition, is_being_deleted

# A managed control plane is away for a minute or two when it is upgraded. That must not end a day's training.
_OUTAGE_SECONDS = 300


def run(assignment: Assignment) -> Checkpoint | None:
    settings = assignment.settings
    try:
        client = JobClient(KINDS[settings.launcher], settings.kubernetes.namespace)
    except NoClusterError as error:
        raise SettingError(("train", "launcher"), str(error)) from None

    job = _start(client, assignment)
    try:
        client.outage_seconds = _OUTAGE_SECONDS
        if client.kind.is_built_in:
            client.put_service(manifests.headless_service(job))
        watch = IndependentWatch if assignment.independent and client.kind.is_built_in else Watch
        watch(client, job, settings).wait()
    except LostWorkerError:
        client.delete_job_and_wait(job)
        final = _final_checkpoint(assignment)
        if final:  # One worker's exit tripped another that was also done.
            return final
        raise
    except BaseException:
        client.outage_seconds = 0
        with suppress(ShardlineError):  # The owner reference and the deadline remain.
            client.delete_job(job)
        raise

    client.delete_job(job)
    final = _final_checkpoint(assignment)
    if not final and not assignment.independent:
        raise ShardlineError(f"the workers finished, but their last checkpoint is not in {assignment.folder}")
    return final


def _start(client: JobClient, assignment: Assignment) -> Object:
    """Store the assignment, and return a job that works on it: an earlier launcher's, or else a new one."""
    launcher_pod = client.own_pod()
    # The assignment holds the user's code, so the pods are told its digest as well as its place.
    document = assignment.model_dump(mode="json")
    uri = files.join(assignment.folder, f"assignment-{digest(document)}.json")
    wanted = workload.describe(assignment, [uri, digest(document)], launcher_pod)
    files.write(uri, files.to_json(document))

    owners = [manifests.reference_to(launcher_pod)] if launcher_pod else []
    return _reattach(client, wanted, owners) or _create(client, wanted, owners)


def _reattach(client: JobClient, wanted: Workload, owners: list[Object]) -> Object | None:
    """Take over the job of an earlier launcher. One that has failed, or was made from other settings, is removed."""
    job = client.job(wanted.name)
    if not job:
        return None
    spec_digest = job["metadata"].get("annotations", {}).get(SPEC_ANNOTATION)
    if spec_digest != _spec_digest(client, wanted) or condition(job, "Failed") or is_being_deleted(job):
        client.delete_job_and_wait(job)
        return None
    client.set_owners(wanted.name, owners)
    progress.watcher().notice(f"reattached to the {client.kind.name} {wanted.name}")
    return job


def _create(client: JobClient, wanted: Workload, owners: list[Object]) -> Object:
    labels = wanted.labels | {LAUNCH_LABEL: manifests.new_launch_id()}
    job = client.kind.manifest(replace(wanted, labels=labels))
    job["metadata"]["annotations"] = {SPEC_ANNOTATION: _spec_digest(client, wanted)}
    job["metadata"]["ownerReferences"] = owners
    return client.create_job(job)


def _spec_digest(client: JobClient, wanted: Workload) -> str:
    return digest(client.kind.manifest(wanted))


def _final_checkpoint(assignment: Assignment) -> Checkpoint | None:
    """The checkpoint that ends the training, if it has been written."""
    checkpoint = Checkpoint.load(assignment.folder)
    return checkpoint if checkpoint and checkpoint.position.fingerprints else None
