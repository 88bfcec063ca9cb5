"""What a model family is, and the registry of those that are installed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.registry import Registry
from shardline.spec.train import FamilyPlugin, TrainSettings
from shardline.tasks.survey import MOST_CLASSES

if TYPE_CHECKING:
    from shardline.features.schema import Schema
    from shardline.models.fit import Fit
    from shardline.models.offers import Predictor, Stored
    from shardline.shards.loading import Shards
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class ModelFamily(FamilyPlugin, ABC):
    """One kind of model. An instance belongs to one `train` section; `family_of` gives it.

    The train step calls `prepare` and then `train`. Every later step calls `build`, and loads the stored files into
    what that returns. A family that holds others trains and loads them through `models.members`.
    """

    most_classes: ClassVar[int] = MOST_CLASSES
    shaping_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `train` that must not have changed for a warm start."""
    needs_own_process: ClassVar[bool] = True
    """Whether the export step keeps its library out of the step's own process, for its noise, memory or state."""
    needs_rehearsal: ClassVar[bool] = False
    """Whether a format that records a model's structure may refuse its models, and so is tried before training."""
    advice_on_keys: ClassVar[str] = ""
    """Added to the notice that some keys of `train` have no effect on it."""

    def check_installed(self) -> None:
        """Raise an InputError if an optional library that it needs is missing."""

    def check_options(self, recipe: Recipe, label: Label) -> None:
        """Raise a SettingError for a key of `train.options` that training would refuse. A search asks beforehand."""

    def prepare(self, recipe: Recipe, shards: Shards) -> Recipe:
        """Refuse data that it cannot train on, and add to the recipe what it takes from the data beforehand."""
        return recipe

    def memory_needed(self, schema: Schema, rows: Mapping[str, int], recipe: Recipe | None) -> int:
        """The bytes that training adds to its process at its peak, given the rows by split. 0 if it streams them.

        `recipe` is what `prepare` gave. Before the shards are written it is None, and the answer is no higher.
        """
        return 0

    @abstractmethod
    def train(self, assignment: Assignment) -> Fit: ...

    @abstractmethod
    def build(self, recipe: Recipe, spec: ModelSpec) -> Predictor:
        """The model without what training has learnt. It is an instance of each of `offers`."""

    def warm_start_obstacle(self, earlier: Recipe, stored: Stored) -> str | None:
        """Why it cannot go on from an earlier model of the same name and features. None if it can."""
        if not self.warm_starts:
            return f"{self.settings.model} is always fitted anew"
        before = earlier.settings.in_full()
        now = self.settings.in_full()
        for key in self.shaping_keys:
            if before.get(key) != now[key]:
                return f"`train.{key}` has changed"
        return None

    def trained_loss(self) -> Loss | None:
        """The loss that the settings have it minimise. None for the task's default, and where it is not known."""
        return None

    def describe_inputs(self, recipe: Recipe, schema: Schema) -> list[dict[str, Any]]:
        """For model.json: the name, dtype and shape of each thing that `Predictor.inputs` holds."""
        from shardline.tensors.inputs import tensor_names

        names = tensor_names(field.name for field in schema.inputs)
        return [{"name": names[field.name], "dtype": field.dtype, "shape": field.shape} for field in schema.inputs]

    def describe_fit(self, fit: Fit) -> str:
        """What follows the loss in the step's summary, such as "at epoch 3 of 8"."""
        return ""

    def notices(self, recipe: Recipe) -> list[str]:
        """What the user should know of how the model was made."""
        unread = self.settings.without_effect()
        if not unread:
            return []
        keys = ", ".join(f"`train.{key}`" for key in unread)
        notice = f"{self.settings.model} does not use {keys}"
        return [f"{notice}; {self.advice_on_keys}" if self.advice_on_keys else notice]


FAMILIES = Registry("shardline.models", "model", ModelFamily)  # type: ignore[type-abstract]


def family_of(settings: TrainSettings) -> ModelFamily:
    """`settings.family` as the full class, which `spec` cannot import. The model must not be `auto`."""
    return FAMILIES[settings.family.name](settings)


def blank_model(recipe: Recipe, spec: ModelSpec) -> Predictor:
    """A recipe's model without what training has learnt."""
    family = family_of(recipe.settings)
    family.check_installed()
    return family.build(recipe, spec)


def load_model(recipe: Recipe, spec: ModelSpec, stored: Stored) -> Predictor:
    predictor = blank_model(recipe, spec)
    predictor.load(stored)
    return predictor
