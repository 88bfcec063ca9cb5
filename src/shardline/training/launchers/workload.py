"""What a worker's pod holds: the settings, and for the rest what the launcher's own pod has."""

from pathlib import PurePosixPath

from shardline import progress
from shardline.cluster import specs
from shardline.cluster.pods import Object
from shardline.errors import SettingError
from shardline.store import files
from shardline.training.assignment import Assignment
from shardline.training.launchers.manifests import KINDS, Workload, job_name

# Workers need the artifact root and no source, so a database's password is not handed on.
_INHERITED = ("AWS_", "AZURE_", "FSSPEC_", "GCSFS_", "GOOGLE_", "NCCL_", "NO_GCE_CHECK", "STORAGE_EMULATOR_HOST")
# EKS adds these to each pod by itself, with the volumes that they point into.
_INJECTED = ("AWS_CONTAINER_", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE")
# Argo, under Kubeflow, calls a step's container `main` and Airflow calls it `base`. The others are sidecars.
_MAIN_CONTAINERS = ("main", "base")
_LABELS = {"app.kubernetes.io/managed-by": "shardline", "app.kubernetes.io/component": "training"}
_SECONDS_TO_STOP = 10


def describe(assignment: Assignment, arguments: list[str], launcher_pod: Object | None) -> Workload:
    """The workers' pods. `arguments` tell a worker where its assignment is."""
    train = assignment.settings
    kind = KINDS[train.launcher]
    settings = train.kubernetes.model_copy(update={"env": assignment.env | train.kubernetes.env})
    pod = specs.Pod.of(settings, train.gpus_per_worker, settings.gpu_resource)

    launcher_spec = launcher_pod["spec"] if launcher_pod else {}
    _inherit(pod, launcher_spec)
    if not pod.container["image"]:
        raise SettingError(("train", "kubernetes", "image"), "is required when the step does not run in a pod")
    if "envFrom" in pod.container and not kind.takes_env_from:
        progress.watcher().notice(f"a {kind.name} cannot take this pod's envFrom; use `train.kubernetes.secrets`")
    _inherit_volumes(pod, launcher_spec, assignment)

    pod.share_memory(settings.shared_memory)
    pod.drop_privileges()
    tolerations = [toleration.model_dump(exclude_none=True) for toleration in settings.tolerations]
    if tolerations:
        pod.spec["tolerations"] = [*tolerations, *pod.spec.get("tolerations", ())]
    pod.spec["terminationGracePeriodSeconds"] = _SECONDS_TO_STOP

    name = job_name(assignment.pipeline, assignment.folder)
    hosts = [kind.host(name, worker) for worker in range(train.workers)]
    pod.container["command"] = ["python", "-m", "shardline.training.launchers.in_pod"]
    pod.container["args"] = [specs.unexpanded(argument) for argument in [*arguments, *hosts]]
    replacements = train.restarts if assignment.independent else 0
    return Workload(name, train.workers, train.kubernetes, settings.labels | _LABELS, pod, replacements)


def _inherit(pod: specs.Pod, launcher_spec: Object) -> None:
    """Fill in the identity, image and store variables that the settings leave out. A secret stays a reference."""
    for field in ("serviceAccountName", "imagePullSecrets", "securityContext"):
        if launcher_spec.get(field):
            pod.spec.setdefault(field, launcher_spec[field])

    container = _main_container(launcher_spec)
    pod.container["image"] = pod.container["image"] or container.get("image")
    if container.get("envFrom"):
        pod.container["envFrom"] = container["envFrom"]
    inherited = [variable for variable in container.get("env", ()) if _is_inherited(variable["name"])]
    by_name = {variable["name"]: variable for variable in [*inherited, *pod.container["env"]]}
    pod.container["env"] = list(by_name.values())


def _inherit_volumes(pod: specs.Pod, launcher_spec: Object, assignment: Assignment) -> None:
    """Mount those of the launcher's volumes that hold the artifacts, or a file that a variable names."""
    mounts = _main_container(launcher_spec).get("volumeMounts", ())
    paths = [variable.get("value", "") for variable in pod.container["env"]]
    for uri in (assignment.folder, assignment.shards):
        path = files.local_path(uri)
        if path is None:
            continue
        if not any(_holds(mount, str(path)) for mount in mounts):
            remedy = "set `root` to an object store or a volume of the step's pod"
            raise SettingError(("train", "launcher"), f"the workers' pods cannot reach {path}; {remedy}")
        paths.append(str(path))

    needed = [mount for mount in mounts if any(_holds(mount, path) for path in paths)]
    names = {mount["name"] for mount in needed}
    volumes = [volume for volume in launcher_spec.get("volumes", ()) if volume["name"] in names]
    pod.add_volumes(volumes, needed)


def _main_container(spec: Object) -> Object:
    containers = spec.get("containers") or [{}]
    for container in containers:
        if container.get("name") in _MAIN_CONTAINERS:
            return container
    return containers[0]


def _is_inherited(variable: str) -> bool:
    return variable.startswith(_INHERITED) and not variable.startswith(_INJECTED)


def _holds(mount: Object, path: str) -> bool:
    return PurePosixPath(path).is_relative_to(mount["mountPath"])
