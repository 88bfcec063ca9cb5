"""Linear or logistic regression: a coefficient for each number, and one for each category."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shardline.models.networks.family import ScaledNetworkFamily
from shardline.models.offers import ScalarFormula

if TYPE_CHECKING:
    from shardline.models.layer_graph import LayerGraph
    from shardline.models.networks.weights import LayerWeights
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class Linear(ScaledNetworkFamily):
    name = "linear"
    default_learning_rate = 0.02

    @property
    def offers(self) -> tuple[type, ...]:
        return *super().offers, ScalarFormula

    def keras_model(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.linear.keras_network import build

        return build(spec, self.scaling(recipe, spec))

    def torch_module(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.linear.torch_network import LinearModule

        return LinearModule(spec, self.scaling(recipe, spec))

    def layer_graph(self, recipe: Recipe, spec: ModelSpec, weights: LayerWeights) -> LayerGraph:
        from shardline.models.linear.layer_graph import build

        return build(spec, self.scaling(recipe, spec), weights)
