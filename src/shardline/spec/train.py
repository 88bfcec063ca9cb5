"""The `train` section."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from shardline.errors import unknown
from shardline.spec.base import Problem, Section, Text, as_list
from shardline.spec.units import Duration
from shardline.spec.workers import WorkerPodSettings

Count = Annotated[int, Field(ge=1)]

UNKEYED = {"launcher", "kubernetes", "restarts", "checkpoint_every", "start_timeout", "stall_timeout"}
"""The settings that change no result, and so are in no cache key."""

NETWORKS = ("linear", "mlp", "tabm")
BuiltIn = Literal["gbdt", "linear", "mlp", "tabm"]
Library = Literal["tensorflow", "torch", "lightgbm", "sklearn"]

_SPREADING = ("workers", "gpus_per_worker", "logical_devices", "launcher")
_FOR_NETWORKS = ("learning_rate", "batch_size", "epochs", "patience", "precision")
_FOR_LAYERS = {"hidden": ("mlp", "tabm"), "dropout": ("mlp", "tabm"), "members": ("tabm",), "bins": ("tabm",)}
_ESTIMATOR = re.compile(r"(sklearn(?:\.\w+)+)[.:]([A-Z]\w*)")
_ONLY_FOR = {"tfjob": "tensorflow", "pytorchjob": "torch"}


def _framework(name: Any) -> Any:
    return {"pytorch": "torch", "keras": "tensorflow", "scikit-learn": "sklearn"}.get(str(name), name)


class TrainSettings(Section):
    """The model, and how it is trained."""

    model: str = "mlp"
    """`linear`, `mlp` and `tabm` are networks, and `gbdt` is LightGBM. `auto` trains the `candidates` and keeps the
    best on the validation split. `my_module:build` names a function, in a file beside the pipeline file, that
    returns a model of the `framework`. `sklearn.ensemble.RandomForestClassifier` names an estimator directly."""
    framework: Annotated[Literal["tensorflow", "torch", "sklearn"], BeforeValidator(_framework)] = "tensorflow"
    """What the networks are built in, or what your own function returns."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for your own function or estimator. For `gbdt`, also under `auto`, LightGBM's parameters."""
    candidates: Annotated[tuple[BuiltIn, ...], BeforeValidator(as_list), Field(min_length=1)] = get_args(BuiltIn)
    """What `auto` tries, less those that cannot give every format under `export`. The first is kept unless
    another's validation loss is lower by more than a standard error."""
    class_weight: Literal["balanced"] | dict[Text, Annotated[float, Field(gt=0)]] | None = None
    """A weight by class, with 1 for those not named. `balanced` gives all classes the same total weight."""
    warm_start: bool = False
    """Go on from the published model and keep its features, for as long as they suit the data."""
    hidden: tuple[Count, ...] = (256, 128)
    """The widths of the hidden layers of `mlp` and `tabm`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each hidden layer of `mlp` and `tabm` that is dropped in training."""
    members: Annotated[int, Field(ge=2, le=256)] = 16
    """How many members the ensemble of `tabm` has."""
    bins: Annotated[int, Field(ge=1, le=512)] = 48
    """The most linear pieces in `tabm`'s embedding of a number."""
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    """Adam's step size at the start: by default 0.002, and 0.02 for `linear`. It halves after every second epoch in a
    row that brings no gain."""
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
    """A worker that finds fewer fails. With 0, training is on the CPU even where there is a GPU. If it is left out, the
    workers in a step's pod share the `gpus` that `resources` gives it."""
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

    @classmethod
    def expand(cls, value: Any) -> Any:
        named = isinstance(value, dict) and _ESTIMATOR.fullmatch(str(value.get("model")))
        return {"framework": "sklearn", **value} if named else value

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if found := _ESTIMATOR.fullmatch(model):
            return f"{found[1]}:{found[2]}"
        if model not in (known := (*get_args(BuiltIn), "auto")) and not re.fullmatch(r"[^:]+:[^\W\d]\w*", model):
            raise ValueError(f"{unknown('model', model, known)} (a function of yours is named like my_module:build)")
        return model

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.framework == "sklearn" and ":" not in self.model:
            remedy = "name one like sklearn.linear_model.Ridge, or a function like my_module:build"
            raise Problem(("model",), f"{self.model} is no scikit-learn estimator; {remedy}")
        if self.framework != "sklearn" and _ESTIMATOR.fullmatch(self.model):
            raise Problem(("framework",), f"must be sklearn for {self.model}")
        if not self.is_network and (spread := self._changed(_SPREADING)):
            raise Problem((spread[0],), f"is for networks; {self.model} trains on the CPUs of the train step itself")
        if self.warm_start and self.framework == "sklearn":
            raise Problem(("warm_start",), "is for networks and gbdt; an estimator is always fitted anew")
        if (needed := _ONLY_FOR.get(self.launcher, self.framework)) != self.framework:
            raise Problem(("launcher",), f"{self.launcher} is for `framework: {needed}`; use kubernetes or trainjob")
        if self.gpus_per_worker and self.logical_devices > 1:
            raise Problem(("logical_devices",), "stands in for GPUs, so it cannot go with `gpus_per_worker`")
        if self.options and self.model in NETWORKS:
            raise Problem(("options",), f"is for gbdt or a model of your own; {self.model} has settings under `train`")
        if self.batch_size and self.batch_size < self.devices:
            raise Problem(("batch_size",), f"counts rows over all workers, and is too small for {self.devices} devices")
        return self

    def candidate(self, model: str) -> "TrainSettings":
        """The settings with which `auto` trains one of its candidates."""
        foreign = (*_SPREADING, *_FOR_NETWORKS) if model == "gbdt" else ("options",)
        defaults = {name: TrainSettings.model_fields[name].default for name in foreign}
        return self.model_copy(update={"model": model, **defaults})

    def without_effect(self) -> list[str]:
        """The settings that were changed and that the model does not read."""
        if self.model == "auto":
            return []
        unread = [name for name, models in _FOR_LAYERS.items() if self.model not in models]
        return self._changed([*(() if self.is_network else _FOR_NETWORKS), *unread, "candidates"])

    def _changed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self, name) != TrainSettings.model_fields[name].default]

    @property
    def library(self) -> Library:
        return "lightgbm" if self.model == "gbdt" else self.framework

    @property
    def is_network(self) -> bool:
        """Whether workers train it in steps. The others are fitted on all rows at once."""
        return self.library in ("tensorflow", "torch")

    @property
    def first_learning_rate(self) -> float:
        return self.learning_rate or (0.02 if self.model == "linear" else 0.002)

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
        if not found or _ESTIMATOR.fullmatch(self.model):
            return None
        return module if module.endswith(".py") else f"{module if '/' in module else module.replace('.', '/')}.py"
