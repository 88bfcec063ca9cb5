"""Probes: short jobs whose pods are made like those of a run, and check from there what the run will need."""

import uuid
from dataclasses import dataclass, replace

from shardline.cluster import specs
from shardline.cluster.pods import Object
from shardline.doctor.in_pod import VERSION_VARIABLE
from shardline.orchestration import gpus, transport
from shardline.orchestration.tasks import resources_of
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import TrainSettings
from shardline.steps.table import STEPS, steps_of
from shardline.store import files
from shardline.training.assignment import Assignment
from shardline.training.launchers import workload
from shardline.training.launchers.manifests import KINDS, LAUNCH_LABEL, Kind, Workload
from shardline.training.recipe import Recipe
from shardline.version import __version__

_LABELS = {"app.kubernetes.io/managed-by": "shardline", "app.kubernetes.io/component": "doctor"}


@dataclass(frozen=True)
class Probe:
    subject: str
    """Whose pods it stands for."""
    kind: Kind
    job: Object
    image: str


def for_steps(pipeline: Pipeline, seconds: float) -> list[Probe]:
    """One for each set of steps whose pods are alike."""
    alike: dict[str, list[str]] = {}
    for step in steps_of(pipeline):
        resources = resources_of(step, pipeline)
        alike.setdefault(resources.model_dump_json(exclude={"retries"}), []).append(step.name)

    probes = []
    in_use = gpus.put_to_use(pipeline).train
    for steps in alike.values():
        trains_here = "train" in steps and in_use.launcher == "local"
        gpu_count = in_use.workers * in_use.gpus_per_worker if trains_here else 0
        pods = _like_step(steps[0], pipeline)
        probes.append(_probe(", ".join(steps), KINDS["kubernetes"], pods, pipeline, steps, gpu_count, seconds))
    return probes


def for_workers(pipeline: Pipeline, step_runs_in_pod: bool, seconds: float) -> Probe:
    """One worker, under the operator that will run them all."""
    settings = pipeline.train
    resources = resources_of(STEPS["train"], pipeline)
    assignment = Assignment(
        pipeline=pipeline.name,
        recipe=Recipe(settings=settings),
        shards=files.join(pipeline.root_uri, "transform"),
        folder=files.join(pipeline.root_uri, "_checkpoints"),
        batch_size=1,
        env=resources.env,
    )
    own_pod = {"spec": specs.step_pod(resources)} if step_runs_in_pod else None
    pods = workload.describe(assignment, [], own_pod)
    kind = KINDS[settings.launcher]
    return _probe("workers", kind, pods, pipeline, ["train"], settings.gpus_per_worker, seconds)


def _like_step(step: str, pipeline: Pipeline) -> Workload:
    """A step's pod, with no more privileges than a worker's."""
    spec = specs.step_pod(resources_of(STEPS[step], pipeline))
    spec["securityContext"] = specs.DEFAULT_SECCOMP
    [container] = spec.pop("containers")
    del container["name"]
    container["securityContext"] = specs.UNPRIVILEGED
    return Workload(step, TrainSettings(), {}, spec, container)


def _probe(
    subject: str, kind: Kind, pods: Workload, pipeline: Pipeline, steps: list[str], gpu_count: int, seconds: float
) -> Probe:
    """A job of one such pod. Should `doctor` be killed, the job's own deadline ends it."""
    launch = uuid.uuid4().hex[:12]
    env = [
        {"name": transport.PIPELINE_VARIABLE, "value": transport.packed(pipeline)},
        {"name": VERSION_VARIABLE, "value": __version__},
    ]
    container = pods.container | {
        "command": ["python", "-m", "shardline.doctor.in_pod"],
        "args": [str(gpu_count), *steps],
        "env": [*pods.container["env"], *env],
    }
    limited = pods.settings.kubernetes.model_copy(update={"deadline": 2 * seconds})
    pods = replace(
        pods,
        name=f"doctor-{launch}",
        settings=pods.settings.model_copy(update={"workers": 1, "kubernetes": limited}),
        labels=pods.labels | _LABELS | {LAUNCH_LABEL: launch},
        container=container,
    )
    return Probe(subject, kind, kind.manifest(pods), pods.container["image"])
