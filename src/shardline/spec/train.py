"""The `train` section: the keys that all model families share, and what the pipeline file needs to know of a family."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from shardline.errors import unknown
from shardline.registry import Plugin, Registry
from shardline.spec.base import Problem, Section, Text, as_list
from shardline.spec.demands import Demand
from shardline.spec.extensible import Extensible
from shardline.spec.installed import Examples, OneOf
from shardline.spec.search import SearchSpace, with_values
from shardline.spec.tasks import TaskPlugin
from shardline.spec.units import Duration
from shardline.spec.workers import WorkerPodSettings

Count = Annotated[int, Field(ge=1)]
Framework = Literal["tensorflow", "torch", "sklearn"]

AUTO = "auto"
KEYS_OUTSIDE_CACHE_KEY = {"launcher", "kubernetes", "restarts", "checkpoint_every", "start_timeout", "stall_timeout"}
"""The settings that change no result, and so are in no cache key."""
SEARCH_KEYS = ("search", "budget", "trials")

_DISTRIBUTION_KEYS = ("workers", "gpus_per_worker", "logical_devices", "launcher")
_WORKER_KEYS = ("workers", "launcher")
_FRAMEWORK_OF_LAUNCHER = {"tfjob": "tensorflow", "pytorchjob": "torch"}
_FRAMEWORK_ALIASES = {"pytorch": "torch", "keras": "tensorflow", "scikit-learn": "sklearn"}
# So that a model without a search has the same cache key and recipe as in releases that had none.
_LEFT_OUT_IF_EMPTY = Field(exclude_if=lambda value: not value)


class FamilyPlugin(Plugin):
    """What the pipeline file needs to know of a model family. `models.base.ModelFamily` adds what it does."""

    Settings: ClassVar[type[Section]] = Section
    """The keys that it adds to `train`."""
    needs_argument: ClassVar[bool] = False
    """Whether `train.model` holds something for it to train, such as a function, in place of its name."""
    takes_options: ClassVar[bool] = False
    """Whether it reads `train.options`."""
    distributed: ClassVar[bool] = False
    """Whether workers train it, so that `workers`, `launcher` and the keys for devices apply."""
    warm_starts: ClassVar[bool] = False
    """Whether it can go on from a published model."""
    cross_validates: ClassVar[bool] = False
    """Whether it cuts the train and validation splits into folds of its own, and so learns from both."""
    meets: ClassVar[frozenset[Demand]] = frozenset()
    """The demands of tasks that it can meet. A task that has another is refused."""
    default_budget: ClassVar[float | None] = None
    """A family that runs a search of its own sets this: its seconds, if `train` has neither `budget` nor `trials`."""

    def __init__(self, settings: TrainSettings) -> None:
        self.settings = settings

    @classmethod
    def claims(cls, model: str, framework: str) -> bool:
        """For a family that needs an argument: whether this value of `train.model` is one."""
        return False

    @classmethod
    def expand(cls, section: dict[str, Any]) -> dict[str, Any]:
        """For a family that needs an argument: the section as written, with what that argument implies."""
        return section

    @property
    def title(self) -> str:
        """What messages about export formats call its models."""
        return self.name

    @property
    def offers(self) -> tuple[type, ...]:
        """The interfaces that its trained models have. It gives each export format that needs one of them."""
        return ()

    @property
    def libraries(self) -> tuple[str, ...]:
        """The model libraries that it trains and exports with, by the names that import them."""
        return ()

    @property
    def module(self) -> str | None:
        """The user's Python file that it runs, if any."""
        return None

    def check_task(self, task: type[TaskPlugin]) -> None:
        """Raise a SettingError, with the whole key, for a setting of the family's that cannot go with this task."""

    def check(self) -> None:
        """Raise a `Problem` for settings that cannot work together."""
        settings = self.settings
        for key in settings.changed(_DISTRIBUTION_KEYS):
            if not self.distributed and not (settings.has_search and key in _WORKER_KEYS):
                raise Problem((key,), f"is for networks; {settings.model} trains on the CPUs of the train step itself")
        if settings.warm_start and not self.warm_starts:
            raise Problem(("warm_start",), f"does not apply; {settings.model} is always fitted anew")
        if settings.options and not self.takes_options:
            problem = f"is not read by {settings.model}, whose settings go directly under `train`"
            raise Problem(("options",), problem)


FAMILY_PLUGINS = Registry("shardline.models", "model", FamilyPlugin)


def find_family(model: str, framework: str) -> type[FamilyPlugin] | None:
    """The installed family that trains this value of `train.model`."""
    if model in FAMILY_PLUGINS and not FAMILY_PLUGINS[model].needs_argument:
        return FAMILY_PLUGINS[model]
    for family in FAMILY_PLUGINS.values():
        if family.claims(model, framework):
            return family
    return None


def _family_names() -> list[str]:
    """Those that a pipeline file can write as they are."""
    return [name for name, family in FAMILY_PLUGINS.items() if not family.needs_argument]


def _model_names() -> list[str]:
    return [*_family_names(), AUTO]


def _canonical_framework(name: Any) -> Any:
    return _FRAMEWORK_ALIASES.get(str(name), name)


FamilyName = Annotated[str, OneOf(_family_names)]
DEFAULT_CANDIDATES = ("gbdt", "linear", "mlp", "tabm")


class TrainSettings(Extensible):
    """The model, and how it is trained."""

    model: Annotated[str, Examples(_model_names)] = "mlp"
    """`gbdt` is LightGBM, and `ensemble` a tuned blend. `linear`, `mlp` and `tabm` are networks. `auto` trains the
    `candidates` and keeps the best on the validation split. `my_module:build` names a function, in a file beside the
    pipeline file, that returns a model of the `framework`. `sklearn.ensemble.RandomForestClassifier` names an
    estimator directly."""
    framework: Annotated[Framework, BeforeValidator(_canonical_framework)] = "tensorflow"
    """What the networks are built in, or what your own function returns."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for your own function or estimator. For `gbdt`, also under `auto`, LightGBM's parameters."""
    candidates: Annotated[tuple[FamilyName, ...], BeforeValidator(as_list), Field(min_length=1)] = DEFAULT_CANDIDATES
    """What `auto` tries, less those that cannot give every format under `export`. The first is kept unless
    another's validation loss is lower by more than a standard error."""
    class_weight: Literal["balanced"] | dict[Text, Annotated[float, Field(gt=0)]] | None = None
    """A weight by class, with 1 for those not named. `balanced` gives all classes the same total weight."""
    warm_start: bool = False
    """Go on from the published model and keep its features, for as long as they suit the data."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the weights, dropout and the order of rows."""
    search: Annotated[SearchSpace, _LEFT_OUT_IF_EMPTY] = {}
    """The settings to tune on the validation split, laid out as they are under `train`. Each has a list of choices,
    or a range like `{low: 0.01, high: 0.3, log: true}`. It needs `budget` or `trials`."""
    budget: Annotated[Duration | None, _LEFT_OUT_IF_EMPTY] = None
    """For `ensemble` or `search`: the wall time of the whole train step. With no `trials`, an ensemble has `10m`."""
    trials: Annotated[Count | None, _LEFT_OUT_IF_EMPTY] = None
    """For `ensemble` or `search`: the most trials. With no `budget` and one worker, each run gives the same model."""
    workers: Count = 1
    """How many local processes, or pods, train together. In a search, each runs trials of its own."""
    gpus_per_worker: Annotated[int, Field(ge=0)] = 0
    """A worker that finds fewer fails. With 0, training is on the CPU even where there is a GPU. If it is left out, the
    workers in a step's pod share the `gpus` that `resources` gives it."""
    logical_devices: Count = 1
    """Treat each worker's CPU as this many devices, to try a model meant for several GPUs without any."""
    launcher: Literal["local", "kubernetes", "trainjob", "tfjob", "pytorchjob"] = "local"
    """What runs the workers. `kubernetes` is an Indexed Job, which needs no operator. The last three are Kubeflow's."""
    kubernetes: WorkerPodSettings = Field(default_factory=WorkerPodSettings)
    restarts: Annotated[int, Field(ge=0)] = 3
    """How often all workers start again from the last checkpoint after one is lost, before the step fails. In a
    search, the lost one starts again alone."""
    checkpoint_every: Duration = 300
    """The time between checkpoints within an epoch. There is also one after each epoch."""
    start_timeout: Duration = 900
    """How long the workers may take to be scheduled, to start and to find each other."""
    stall_timeout: Duration = 300
    """A worker that reports no progress for this long counts as lost. Workers report at least every 64 steps."""

    @classmethod
    def all_parts(cls) -> Sequence[type[Section]]:
        return list(dict.fromkeys(family.Settings for family in FAMILY_PLUGINS.values()))

    def chosen_parts(self) -> Sequence[type[Section]]:
        if self.is_auto:
            return [FAMILY_PLUGINS[name].Settings for name in self.candidates]
        return [self.family.Settings]

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict) or "model" not in value or str(value["model"]) in FAMILY_PLUGINS:
            return value
        for family in FAMILY_PLUGINS.values():
            value = family.expand(value)
        return value

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if model == AUTO or any(find_family(model, framework) for framework in get_args(Framework)):
            return model
        problem = unknown("model", model, _model_names())
        raise ValueError(f"{problem} (a function of yours is named like my_module:build)")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.framework == "sklearn" and (self.is_auto or not self.family.needs_argument):
            remedy = "name one like sklearn.linear_model.Ridge, or a function like my_module:build"
            raise Problem(("model",), f"{self.model} is no scikit-learn estimator; {remedy}")
        for settings in self.models():
            settings.family.check()
        needed = _FRAMEWORK_OF_LAUNCHER.get(self.launcher, self.framework)
        if needed != self.framework:
            raise Problem(("launcher",), f"{self.launcher} is for `framework: {needed}`; use kubernetes or trainjob")
        if self.gpus_per_worker and self.logical_devices > 1:
            raise Problem(("logical_devices",), "stands in for GPUs, so it cannot go with `gpus_per_worker`")
        return self

    @property
    def is_auto(self) -> bool:
        return self.model == AUTO

    @property
    def has_search(self) -> bool:
        """Whether many settings are tried."""
        return not self.is_auto and (bool(self.search) or self.family.default_budget is not None)

    @property
    def search_budget(self) -> float | None:
        """In seconds. None if only `trials` ends the search."""
        if self.budget or self.trials:
            return self.budget
        return self.family.default_budget

    @property
    def family(self) -> FamilyPlugin:
        """That of `model`, with these settings. `auto` has none, but each of its `models` has."""
        family = find_family(self.model, self.framework)
        if family is None:
            raise ValueError(unknown("model", self.model, _family_names()))
        return family(self)

    def models(self) -> list[TrainSettings]:
        """The settings of each model that may be trained: one, unless the model is `auto`."""
        if not self.is_auto:
            return [self]
        return [self.for_family(name) for name in dict.fromkeys(self.candidates)]

    def for_family(self, name: str) -> TrainSettings:
        """These settings for a candidate of `auto` or a member of an ensemble, less those that it does not take."""
        family = FAMILY_PLUGINS.named(name)
        dropped = ["candidates", *self._foreign_keys(family), *SEARCH_KEYS]
        if self.has_search:  # Its workers run trials, each of which trains alone.
            dropped += _WORKER_KEYS
        if not family.distributed:
            dropped += _DISTRIBUTION_KEYS
        if not family.takes_options:
            dropped.append("options")
        if not family.warm_starts:
            dropped.append("warm_start")
        return self.without(dropped).model_copy(update={"model": name})

    def for_trial(self, values: Mapping[str, Any]) -> TrainSettings:
        """The checked settings of one trial of `search`, which has these values for some of the searched keys."""
        section = dict(self.without([*SEARCH_KEYS, *_WORKER_KEYS]))
        return TrainSettings.model_validate(with_values(section, values))

    def without_effect(self) -> list[str]:
        """The settings that were changed and that the model does not read."""
        if self.is_auto:
            return []
        return [*self._foreign_keys(type(self.family)), *self.changed(["candidates"])]

    def changed(self, keys: Collection[str]) -> list[str]:
        """Those of some shared keys that do not have their defaults."""
        return [key for key in keys if getattr(self, key) != TrainSettings.model_fields[key].default]

    def in_full(self) -> dict[str, Any]:
        """As plain data, with every key of the family's and no other's. It means the same after a default changes."""
        shared = self.model_dump(mode="json", include=set(TrainSettings.model_fields))
        if self.is_auto:
            return shared
        return shared | self.part(self.family.Settings).model_dump(mode="json")

    def _foreign_keys(self, family: type[FamilyPlugin]) -> list[str]:
        """The keys that were given for other families than this one, in the order in which those declare them."""
        foreign = set(self.part_keys) - family.Settings.model_fields.keys()
        if not foreign:
            return []
        return [key for key in dict.fromkeys(self._known_keys()) if key in foreign]

    @property
    def devices_per_worker(self) -> int:
        return self.gpus_per_worker or self.logical_devices

    @property
    def devices(self) -> int:
        """How many train one model together."""
        return self.devices_per_worker if self.has_search else self.workers * self.devices_per_worker

    @property
    def module(self) -> str | None:
        """The user's Python file, if `model` is `module:function`."""
        return None if self.is_auto else self.family.module
