"""TabM-mini with piecewise-linear embeddings (Gorishniy, Kotelnikov and Babenko, 2025).

The members of the ensemble share one perceptron. Each scales its inputs in its own way, and has its own last layer.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shardline.models.networks.family import ScaledNetworkFamily
from shardline.models.tabm.settings import TabMSettings

if TYPE_CHECKING:
    from shardline.models.layer_graph import LayerGraph
    from shardline.models.networks.weights import LayerWeights
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class TabM(ScaledNetworkFamily):
    name = "tabm"
    Settings = TabMSettings
    shaping_keys = ("hidden", "members", "bins")

    @property
    def bins(self) -> int:
        return self.settings.part(TabMSettings).bins

    def keras_model(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.tabm.keras_network import build

        return build(spec, self.scaling(recipe, spec), self.settings.part(TabMSettings), self.settings.seed)

    def torch_module(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from shardline.models.tabm.torch_network import TabMModule

        return TabMModule(spec, self.scaling(recipe, spec), self.settings.part(TabMSettings), self.settings.seed)

    def layer_graph(self, recipe: Recipe, spec: ModelSpec, weights: LayerWeights) -> LayerGraph:
        from shardline.models.tabm.layer_graph import build

        return build(spec, self.scaling(recipe, spec), weights)
