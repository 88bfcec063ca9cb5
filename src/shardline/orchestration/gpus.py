"""The GPUs of a step's own pod. `resources` says what it holds, and `train` what its workers use."""

from shardline.errors import SettingError
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import TrainSettings
from shardline.steps.table import Step
from shardline.wording import counted


def held(step: Step, pipeline: Pipeline) -> int:
    """How many GPUs the step's pod asks for. The shared `resources.gpus` goes only to the step that trains."""
    if not step.trains:
        differences = pipeline.resources.steps.get(step.name)
        return differences.gpus if differences else 0

    asked = pipeline.resources.of(step.name).gpus
    needed = _needed_by_local_workers(pipeline.train)
    if 0 < asked < needed:
        with pipeline.placing_errors():
            problem = f"the workers need {counted(needed, 'GPU')}, and `resources` gives their pod {asked}"
            raise SettingError(("train", "gpus_per_worker"), f"{problem}; leave one of the two out")
    return asked or needed


def used(step: Step, pipeline: Pipeline) -> int:
    """How many GPUs are put to use within the step's pod."""
    if not step.trains:
        return 0
    return _needed_by_local_workers(shared_among_workers(step, pipeline).train)


def shared_among_workers(step: Step, pipeline: Pipeline) -> Pipeline:
    """The pipeline as the step's pod runs it. Unless the file says otherwise, local workers share the pod's GPUs."""
    train = pipeline.train
    if not step.trains or "gpus_per_worker" in train.model_fields_set:
        return pipeline
    share = pipeline.resources.of(step.name).gpus // train.workers
    can_use_gpus = _has_workers(train) and train.launcher == "local" and train.logical_devices == 1
    if share == 0 or not can_use_gpus:
        return pipeline
    return loading.changed(pipeline, {"train.gpus_per_worker": share}, {})


def idle(step: Step, pipeline: Pipeline) -> str | None:
    """A warning, if the step's pod holds GPUs that nothing in it uses."""
    held_count = held(step, pipeline)
    used_count = used(step, pipeline)
    if held_count <= used_count:
        return None
    problem = f"{step.name} holds {counted(held_count, 'GPU')} and uses {used_count or 'none'}"
    return f"{problem}: {_why_idle(step, pipeline)}; see `gpus` in `resources`"


def needs_shared_memory(step: Step, pipeline: Pipeline) -> bool:
    """Whether the step's pod has several GPUs or workers, which are joined through /dev/shm."""
    train = pipeline.train
    if not step.trains or train.launcher != "local":
        return False
    return held(step, pipeline) > 1 or train.workers > 1


def _has_workers(train: TrainSettings) -> bool:
    """Whether workers train any of the models. The others are fitted on the CPUs of the step itself."""
    return any(settings.family.distributed for settings in train.models())


def _needed_by_local_workers(train: TrainSettings) -> int:
    return train.workers * train.gpus_per_worker if train.launcher == "local" else 0


def _why_idle(step: Step, pipeline: Pipeline) -> str:
    if not step.trains:
        return "only train uses any"
    train = shared_among_workers(step, pipeline).train
    if not _has_workers(train):
        return f"{train.model} trains on the CPU"
    if train.launcher != "local":
        return "the workers have pods of their own, with `train.gpus_per_worker` each"
    return f"`train.workers` is {train.workers} and `train.gpus_per_worker` is {train.gpus_per_worker}"
