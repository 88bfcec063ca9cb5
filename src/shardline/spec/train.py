"""The `train` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from shardline.spec.base import Problem, Section
from shardline.spec.workers import Duration, WorkerPodSettings

Count = Annotated[int, Field(ge=1)]

UNKEYED = {"launcher", "kubernetes", "restarts", "checkpoint_every", "start_timeout", "stall_timeout"}
"""The settings that change no result, and so are in no cache key."""

_ONLY_FOR = {"tfjob": "tensorflow", "pytorchjob": "torch"}


def _framework(name: Any) -> Any:
    return "torch" if name == "pytorch" else "tensorflow" if name == "keras" else name


class TrainSettings(Section):
    """The model, and how it is trained."""

    model: str = "mlp"
    """`mlp` is a multilayer perceptron with an embedding for each category. `my_module:build` names a function,
    in a file beside the pipeline file, that returns a Keras model or a `torch.nn.Module`."""
    framework: Annotated[Literal["tensorflow", "torch"], BeforeValidator(_framework)] = "tensorflow"
    """A `torch` model exports to ONNX alone."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for your own model's function."""
    hidden: tuple[Count, ...] = (256, 128)
    """The widths of the hidden layers of `mlp`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each hidden layer of `mlp` that is dropped in training."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.002
    """Adam's step size at the start. It halves after every second epoch in a row that brings no gain."""
    batch_size: Count | None = None
    """Rows per step, over all workers. By default from 32 to 1024, growing with the data."""
    epochs: Count = 100
    """The most passes over the train split."""
    patience: Count = 5
    """Stop after this many epochs with no gain on the validation split. The best epoch's weights are kept."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the weights, dropout and the order of rows."""
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16"] = "float32"
    """Mixed precision computes in 16 bits. The weights and the exported model stay float32."""
    workers: Count = 1
    """How many local processes, or pods, train together."""
    gpus_per_worker: Annotated[int, Field(ge=0)] = 0
    """A worker that finds fewer fails. With 0, training is on the CPU even where there is a GPU."""
    logical_devices: Count = 1
    """Treat each worker's CPU as this many devices, to try a model meant for several GPUs without any."""
    launcher: Literal["local", "kubernetes", "trainjob", "tfjob", "pytorchjob"] = "local"
    """What runs the workers. `kubernetes` is an Indexed Job, which needs no operator. The last three are Kubeflow's."""
    kubernetes: WorkerPodSettings = Field(default_factory=WorkerPodSettings)
    restarts: Annotated[int, Field(ge=0)] = 3
    """How often all workers start again from the last checkpoint after one is lost, before the step fails."""
    checkpoint_every: Duration = 300
    """The time between checkpoints within an epoch. There is also one after each epoch."""
    start_timeout: Duration = 900
    """How long the workers may take to be scheduled, to start and to find each other."""
    stall_timeout: Duration = 300
    """A worker that reports no progress for this long counts as lost. Workers report at least every 64 steps."""

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if model != "mlp" and not re.fullmatch(r"[^:]+:[^\W\d]\w*", model):
            raise ValueError(f"unknown model {model!r}; use mlp, or name a function of yours like my_module:build")
        return model

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (needed := _ONLY_FOR.get(self.launcher, self.framework)) != self.framework:
            raise Problem(("launcher",), f"{self.launcher} is for `framework: {needed}`; use kubernetes or trainjob")
        if self.gpus_per_worker and self.logical_devices > 1:
            raise Problem(("logical_devices",), "stands in for GPUs, so it cannot go with `gpus_per_worker`")
        if self.options and not self.module:
            raise Problem(("options",), "is for a model of your own; mlp takes `hidden` and `dropout`")
        if self.batch_size and self.batch_size < self.devices:
            raise Problem(("batch_size",), f"counts rows over all workers, and is too small for {self.devices} devices")
        return self

    @property
    def devices_per_worker(self) -> int:
        return self.gpus_per_worker or self.logical_devices

    @property
    def devices(self) -> int:
        return self.workers * self.devices_per_worker

    @property
    def module(self) -> str | None:
        """The user's Python file, if `model` is `module:function`."""
        module, found, _ = self.model.rpartition(":")
        if not found:
            return None
        return module if module.endswith(".py") else f"{module if '/' in module else module.replace('.', '/')}.py"
