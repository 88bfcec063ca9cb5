"""Probes: short jobs whose pods are made like those of a run, and check from there what the run will need."""

from dataclasses import dataclass

from shardline.cluster import specs
from shardline.cluster.pods import Object
from shardline.doctor.in_pod import VERSION_VARIABLE
from shardline.orchestration import gpus, transport
from shardline.orchestration.step_pods import resources_of
from shardline.spec.pipeline import Pipeline
from shardline.spec.workers import WorkerPodSettings
from shardline.steps.graph import graph_of
from shardline.steps.table import Step
from shardline.store import cache, files
from shardline.training.assignment import Assignment
from shardline.training.launchers import workload
from shardline.training.launchers.manifests import KINDS, LAUNCH_LABEL, Kind, Workload, new_launch_id
from shardline.training.recipe import Recipe
from shardline.version import __version__

_LABELS = {"app.kubernetes.io/managed-by": "shardline", "app.kubernetes.io/component": "doctor"}


@dataclass(frozen=True)
class Probe:
    """A job of one pod, ready to be created."""

    subject: str
    """Whose pods it stands for."""
    kind: Kind
    job: Object
    image: str


def for_steps(pipeline: Pipeline, seconds: float) -> list[Probe]:
    """A probe for each set of steps whose pods are alike."""
    steps_by_resources: dict[str, list[Step]] = {}
    for step in graph_of(pipeline).steps:
        resources = resources_of(step, pipeline).model_dump_json(exclude={"retries"})
        steps_by_resources.setdefault(resources, []).append(step)

    probes = []
    for steps in steps_by_resources.values():
        pod = specs.Pod.of_step(resources_of(steps[0], pipeline))
        pod.drop_privileges()
        _run_checks_in(pod, pipeline, steps, gpu_count=max(gpus.used(step, pipeline) for step in steps))
        subject = ", ".join(step.name for step in steps)
        probes.append(_probe(subject, KINDS["kubernetes"], pod, WorkerPodSettings(), {}, seconds))
    return probes


def for_workers(step: Step, pipeline: Pipeline, step_runs_in_pod: bool, seconds: float) -> Probe:
    """A probe like one worker of the step that trains, under the operator that will run them all."""
    train = pipeline.train
    resources = resources_of(step, pipeline)
    assignment = Assignment(
        pipeline=pipeline.name,
        recipe=Recipe(settings=train),
        shards=files.join(pipeline.root_uri, "transform"),
        folder=files.join(pipeline.root_uri, cache.CHECKPOINTS),
        batch_size=1,
        env=resources.env,
    )
    launcher_pod = specs.Pod.of_step(resources).manifest() if step_runs_in_pod else None
    workers = workload.describe(assignment, [], launcher_pod)
    _run_checks_in(workers.pod, pipeline, [step], train.gpus_per_worker)
    return _probe("workers", KINDS[train.launcher], workers.pod, workers.settings, workers.labels, seconds)


def _run_checks_in(pod: specs.Pod, pipeline: Pipeline, steps: list[Step], gpu_count: int) -> None:
    """Make the pod run the checks for these steps, in place of its own work."""
    pod.container["command"] = ["python", "-m", "shardline.doctor.in_pod"]
    pod.container["args"] = [str(gpu_count), *(step.name for step in steps)]
    pod.container["env"] += [
        {"name": transport.PIPELINE_VARIABLE, "value": transport.packed(pipeline)},
        {"name": VERSION_VARIABLE, "value": __version__},
    ]


def _probe(
    subject: str, kind: Kind, pod: specs.Pod, settings: WorkerPodSettings, labels: dict[str, str], seconds: float
) -> Probe:
    launch = new_launch_id()
    single_pod = Workload(
        name=f"doctor-{launch}",
        replicas=1,
        settings=settings.model_copy(update={"deadline": 2 * seconds}),  # It ends the job, should `doctor` be killed.
        labels=labels | _LABELS | {LAUNCH_LABEL: launch},
        pod=pod,
    )
    return Probe(subject, kind, kind.manifest(single_pod), pod.container["image"])
