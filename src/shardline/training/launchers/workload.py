"""What a worker's pod holds: the settings, and for the rest what the launcher's own pod has."""

from pathlib import PurePosixPath

from shardline import progress
from shardline.cluster import specs
from shardline.cluster.pods import Object
from shardline.errors import SettingError
from shardline.spec.resources import unexpanded
from shardline.store import files
from shardline.training.assignment import Assignment
from shardline.training.launchers.manifests import KINDS, Workload, job_name

# Workers need the artifact root and no source, so a database's password is not handed on.
_INHERITED = ("AWS_", "AZURE_", "FSSPEC_", "GCSFS_", "GOOGLE_", "NCCL_", "NO_GCE_CHECK", "STORAGE_EMULATOR_HOST")
# EKS adds these to each pod by itself, with the volumes that they point into.
_INJECTED = ("AWS_CONTAINER_", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE")
_SHARED_MEMORY = "shardline-shared-memory"


def describe(assignment: Assignment, arguments: list[str], own_pod: Object | None) -> Workload:
    """`arguments` tell a worker where its assignment is."""
    settings, wanted = assignment.settings, assignment.settings.kubernetes
    own_spec = own_pod["spec"] if own_pod else {}
    own = _main_container(own_spec)
    if not (image := wanted.image or own.get("image")):
        raise SettingError(("train", "kubernetes", "image"), "is required when the step does not run in a pod")
    if own.get("envFrom") and settings.launcher == "trainjob":
        progress.watcher().notice("a TrainJob cannot take this pod's envFrom; use `train.kubernetes.secrets`")

    env = _environment(assignment, own)
    mounts = _mounts(assignment, own, env)
    volumes = [volume for volume in own_spec.get("volumes", ()) if any(volume["name"] == m["name"] for m in mounts)]
    tolerations = [toleration.model_dump(exclude_none=True) for toleration in wanted.tolerations]
    if settings.gpus_per_worker:
        tolerations.append(specs.gpu_toleration(wanted.gpu_resource))
    memory = {"name": _SHARED_MEMORY, "emptyDir": {"medium": "Memory", "sizeLimit": wanted.shared_memory}}

    name = job_name(assignment.pipeline, assignment.folder)
    hosts = [KINDS[settings.launcher].host(name, worker) for worker in range(settings.workers)]
    pod = {
        "serviceAccountName": wanted.service_account or own_spec.get("serviceAccountName"),
        "imagePullSecrets": own_spec.get("imagePullSecrets"),
        "securityContext": specs.DEFAULT_SECCOMP | own_spec.get("securityContext", {}),
        "nodeSelector": wanted.node_selector,
        "tolerations": tolerations,
        "terminationGracePeriodSeconds": 10,
        "volumes": [*volumes, memory],
    }
    container = specs.without_empty({"envFrom": own.get("envFrom")}) | {
        "image": image,
        "command": ["python", "-m", "shardline.training.launchers.in_pod"],
        "args": [unexpanded(argument) for argument in [*arguments, *hosts]],
        "env": env,
        "resources": specs.requirements(wanted.cpu, wanted.memory, settings.gpus_per_worker, wanted.gpu_resource),
        "securityContext": specs.UNPRIVILEGED,
        "volumeMounts": [*mounts, {"name": _SHARED_MEMORY, "mountPath": "/dev/shm"}],
    }
    labels = {"app.kubernetes.io/managed-by": "shardline", "app.kubernetes.io/component": "training"}
    return Workload(name, settings, wanted.labels | labels, specs.without_empty(pod), container)


def _main_container(spec: Object) -> Object:
    """Argo, under Kubeflow, calls it `main` and Airflow calls it `base`. The others are sidecars."""
    containers = spec.get("containers") or [{}]
    return next((each for each in containers if each.get("name") in ("main", "base")), containers[0])


def _environment(assignment: Assignment, own: Object) -> list[Object]:
    """A reference to a secret stays a reference."""
    wanted = assignment.settings.kubernetes
    env = [e for e in own.get("env", ()) if e["name"].startswith(_INHERITED) and not e["name"].startswith(_INJECTED)]
    env += specs.variables(assignment.env | wanted.env, wanted.secrets)
    return list({variable["name"]: variable for variable in env}.values())


def _mounts(assignment: Assignment, own: Object, env: list[Object]) -> list[Object]:
    """Those that hold the artifacts, or a file that a variable names."""
    mounts = own.get("volumeMounts", ())
    local = [str(found) for uri in (assignment.folder, assignment.shards) if (found := files.local_path(uri))]
    for path in local:
        if not any(PurePosixPath(path).is_relative_to(mount["mountPath"]) for mount in mounts):
            raise SettingError(
                ("train", "launcher"),
                f"the workers' pods cannot reach {path}; set `root` to an object store or a volume of the step's pod",
            )
    paths = [PurePosixPath(path) for path in [*local, *(variable.get("value", "") for variable in env)]]
    return [mount for mount in mounts if any(path.is_relative_to(mount["mountPath"]) for path in paths)]
