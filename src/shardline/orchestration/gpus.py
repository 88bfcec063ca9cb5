"""The GPUs of a step's own pod. `resources` says what it holds, and `train` what its workers use."""

from collections.abc import Iterator

from shardline.errors import SettingError
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import Step
from shardline.wording import counted


def held(step: Step, pipeline: Pipeline) -> int:
    """How many the step's pod asks for. The shared `resources.gpus` goes to train alone."""
    train = pipeline.train
    if step.name != "train":
        own = pipeline.resources.steps.get(step.name)
        return own.gpus if own else 0

    asked = pipeline.resources.of("train").gpus
    needed = train.workers * train.gpus_per_worker if train.launcher == "local" else 0
    if 0 < asked < needed:
        with pipeline.placing_errors():
            problem = f"the workers need {counted(needed, 'GPU')}, and `resources` gives their pod {asked}"
            raise SettingError(("train", "gpus_per_worker"), f"{problem}; leave one of the two out")
    return asked or needed


def put_to_use(pipeline: Pipeline) -> Pipeline:
    """The pipeline as the train step's pod runs it. Unless the file says otherwise, its workers share the GPUs."""
    train = pipeline.train
    share = pipeline.resources.of("train").gpus // train.workers
    can_use_them = train.is_network and train.launcher == "local" and train.logical_devices == 1
    if not share or not can_use_them or "gpus_per_worker" in train.model_fields_set:
        return pipeline
    return loading.changed(pipeline, {"train.gpus_per_worker": share}, {})


def idle(step: Step, pipeline: Pipeline) -> Iterator[str]:
    """A warning, if the step's pod holds GPUs that nothing in it uses."""
    train = put_to_use(pipeline).train
    used = 0
    if step.name != "train":
        cause = "only train uses any"
    elif not train.is_network:
        cause = f"{train.model} trains on the CPU"
    elif train.launcher != "local":
        cause = "the workers have pods of their own, with `train.gpus_per_worker` each"
    else:
        used = train.workers * train.gpus_per_worker
        cause = f"`train.workers` is {train.workers} and `train.gpus_per_worker` is {train.gpus_per_worker}"
    count = held(step, pipeline)
    if count > used:
        yield f"{step.name} holds {counted(count, 'GPU')} and uses {used or 'none'}: {cause}; see `gpus` in `resources`"


def shares_memory(step: Step, pipeline: Pipeline) -> bool:
    """Whether the pod needs a /dev/shm larger than Kubernetes's 64 MB, through which GPUs and workers are joined."""
    train = pipeline.train
    if step.name != "train" or train.launcher != "local":
        return False
    return held(step, pipeline) > 1 or train.workers > 1
