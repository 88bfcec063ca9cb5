"""A multilayer perceptron with an embedding for each category."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shardline.models.networks.family import ScaledNetworkFamily
from shardline.models.networks.settings import LayerSettings

if TYPE_CHECKING:
    from shardline.models.layer_graph import LayerGraph
    from shardline.models.networks.weights import LayerWeights
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class Mlp(ScaledNetworkFamily):
    name = "mlp"
    Settings = LayerSettings
    shaping_keys = ("hidden",)

    def keras_model(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.mlp.keras_network import build

        return build(spec, self.scaling(recipe, spec), self.settings.part(LayerSettings))

    def torch_module(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.mlp.torch_network import MlpModule

        return MlpModule(spec, self.scaling(recipe, spec), self.settings.part(LayerSettings))

    def layer_graph(self, recipe: Recipe, spec: ModelSpec, weights: LayerWeights) -> LayerGraph:
        from shardline.models.mlp.layer_graph import build

        return build(spec, self.scaling(recipe, spec), weights)
