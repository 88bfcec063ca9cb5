"""The base of the families that workers train in steps. `train.framework` chooses between Keras and PyTorch."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.installation import Extra, import_extra
from shardline.models.base import ModelFamily, family_of
from shardline.models.fit import Fit
from shardline.models.networks.network import Network
from shardline.models.offers import (
    KerasModel,
    NamedWeights,
    NeuralNetwork,
    OnnxGraph,
    PlainLayers,
    Stored,
    TensorFlowFunction,
    TorchModule,
)
from shardline.spec.base import Problem, Section
from shardline.spec.demands import Demand
from shardline.training.settings import LoopSettings
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.models.layer_graph import LayerGraph
    from shardline.models.networks.scaling import Scaling
    from shardline.models.networks.weights import LayerWeights
    from shardline.shards.loading import Shards
    from shardline.training.assignment import Assignment, Worker
    from shardline.training.loop import Trainer
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe

_TORCH_PURPOSE = "`train.framework: torch`"


class NetworkFamily(ModelFamily):
    """A subclass gives the untrained model in each framework. `ModelSpec` says what that takes and returns."""

    Settings: ClassVar[type[Section]] = LoopSettings
    distributed = True
    warm_starts = True
    meets = frozenset(Demand)
    default_learning_rate: ClassVar[float] = 0.002
    least_validation_batch: ClassVar[int] = 1024
    """Validation is quicker in larger batches than training takes."""

    @abstractmethod
    def keras_model(self, recipe: Recipe, spec: ModelSpec) -> Any: ...

    @abstractmethod
    def torch_module(self, recipe: Recipe, spec: ModelSpec) -> Any: ...

    @property
    def in_torch(self) -> bool:
        return self.settings.framework == "torch"

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("torch",) if self.in_torch else ("tensorflow",)

    @property
    def title(self) -> str:
        return f"a network with `framework: {self.libraries[0]}`"

    @property
    def offers(self) -> tuple[type, ...]:
        if self.in_torch:
            return OnnxGraph, NamedWeights, TorchModule, NeuralNetwork
        return TensorFlowFunction, OnnxGraph, KerasModel, NamedWeights, NeuralNetwork

    def check(self) -> None:
        super().check()
        batch_size = self.settings.part(LoopSettings).batch_size
        devices = self.settings.devices
        if batch_size and batch_size < devices:
            raise Problem(("batch_size",), f"counts rows over all workers, and is too small for {devices} devices")

    def check_installed(self) -> None:
        if self.in_torch:
            Extra("torch", "onnxscript").require(_TORCH_PURPOSE)

    def prepare(self, recipe: Recipe, shards: Shards) -> Recipe:
        self._batch_size(shards)  # Under `auto`, a wrong one is then refused before any candidate is trained.
        return recipe

    def train(self, assignment: Assignment) -> Fit:
        from shardline.shards.loading import Shards
        from shardline.training.launchers import launch
        from shardline.training.npz import WEIGHTS, pack

        assignment = self.for_workers(assignment, Shards(assignment.shards))
        last = launch(assignment)
        assert last
        loss = last.position.schedule.best_loss
        assert loss is not None
        return Fit(assignment.recipe, last.position, {WEIGHTS: pack(last.best)}, loss, assignment.batch_size)

    def for_workers(self, assignment: Assignment, shards: Shards) -> Assignment:
        """The assignment with all that the training loop needs."""
        batch_size = self._batch_size(shards)
        for_loop = {
            "trainer": f"{__name__}:{make_trainer.__name__}",
            "learning_rate": self.settings.part(LoopSettings).learning_rate or self.default_learning_rate,
            "batch_size": batch_size,
            "validation_batch_size": max(batch_size, self.least_validation_batch),
        }
        return assignment.model_copy(update=for_loop)

    def build(self, recipe: Recipe, spec: ModelSpec) -> Network:
        if self.in_torch:
            from shardline.models.networks.torch_backend.network import TorchNetwork

            return TorchNetwork(partial(self.torch_module, recipe, spec), spec, self.settings.seed)

        from shardline.models.networks.keras_backend.network import KerasNetwork

        return KerasNetwork(partial(self.keras_model, recipe, spec), spec, self.settings.seed)

    def warm_start_obstacle(self, earlier: Recipe, stored: Stored) -> str | None:
        if earlier.settings.framework != self.settings.framework:
            return f"its model is {earlier.settings.model} in {earlier.settings.framework}"
        return super().warm_start_obstacle(earlier, stored)

    def describe_fit(self, fit: Fit) -> str:
        schedule = fit.position.schedule
        return f"at epoch {schedule.best_epoch} of {len(schedule.epochs)}, {counted(fit.position.parameters, 'weight')}"

    def _batch_size(self, shards: Shards) -> int:
        from shardline.shards.loading import extent_of
        from shardline.training import schedule

        return schedule.batch_size(self.settings.part(LoopSettings), self.settings.devices, extent_of(shards, "train"))


class ScaledNetworkFamily(NetworkFamily):
    """For a network that standardises its numbers itself.

    The recipe keeps the scaling, because a warm start must read numbers as the earlier network did.
    """

    @abstractmethod
    def layer_graph(self, recipe: Recipe, spec: ModelSpec, weights: LayerWeights) -> LayerGraph: ...

    @property
    def offers(self) -> tuple[type, ...]:
        return *super().offers, PlainLayers

    @property
    def bins(self) -> int | None:
        """Into how many pieces the range of each number is cut, if it is."""
        return None

    def prepare(self, recipe: Recipe, shards: Shards) -> Recipe:
        from shardline.training.model_spec import ModelSpec

        recipe = super().prepare(recipe, shards)
        return recipe.with_state(scaling=self.scaling(recipe, ModelSpec.of(shards)))

    def build(self, recipe: Recipe, spec: ModelSpec) -> Network:
        network = super().build(recipe, spec)
        network.graph_of_weights = partial(self.layer_graph, recipe, spec)
        return network

    def scaling(self, recipe: Recipe, spec: ModelSpec) -> Scaling:
        """The recipe's, or one that is fitted on the sample if it has none."""
        from shardline.models.networks.scaling import Scaling

        return recipe.state("scaling", Scaling) or Scaling.of(spec.features, spec.sample, self.bins)


def make_trainer(assignment: Assignment, worker: Worker, shards: Shards) -> Trainer:
    """Called in each worker's process. The trainer builds the network itself, once it has set up the devices."""
    from shardline.training.model_spec import ModelSpec

    family = family_of(assignment.settings)
    assert isinstance(family, NetworkFamily)
    build: Any = partial(family.build, assignment.recipe, ModelSpec.of(shards))
    if family.in_torch:
        import_extra("torch", _TORCH_PURPOSE, "torch")
        from shardline.models.networks.torch_backend.trainer import TorchTrainer

        return TorchTrainer(assignment, worker, shards, build)

    from shardline.models.networks.keras_backend.trainer import KerasTrainer

    return KerasTrainer(assignment, worker, shards, build)
