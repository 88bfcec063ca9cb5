"""A network that a function of the user's builds, in Keras or PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shardline.errors import SettingError
from shardline.lazy import np
from shardline.models import user_function
from shardline.models.networks.family import NetworkFamily
from shardline.models.networks.network import Network
from shardline.training.recipe import MODEL_KEY, Recipe

if TYPE_CHECKING:
    from shardline.shards.rows import Rows
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array
    from shardline.training.model_spec import ModelSpec

_TRIAL_ROWS = 7


class Custom(NetworkFamily):
    name = "custom"
    needs_argument = True
    takes_options = True
    needs_rehearsal = True
    shaping_keys = ("options",)
    least_validation_batch = 1  # Nothing tells whether the user's network has the memory for more than it trains on.

    @classmethod
    def claims(cls, model: str, framework: str) -> bool:
        return user_function.is_function(model) and framework != "sklearn"

    @property
    def module(self) -> str:
        return user_function.file_of(self.settings.model)

    def check_options(self, recipe: Recipe, label: Label) -> None:
        user_function.check_options(recipe)

    def keras_model(self, recipe: Recipe, spec: ModelSpec) -> Any:
        import keras

        return user_function.call(recipe, spec, keras.Model)

    def torch_module(self, recipe: Recipe, spec: ModelSpec) -> Any:
        from torch import nn

        return user_function.call(recipe, spec, nn.Module)

    def build(self, recipe: Recipe, spec: ModelSpec) -> Network:
        network = super().build(recipe, spec)
        check_outputs(recipe, spec, network.call_model)  # This also makes the weights of layers that are lazy.
        return network


def check_outputs(recipe: Recipe, spec: ModelSpec, call_model: Callable[[Rows], Array]) -> None:
    """Try the untrained model on a few rows, so that a mistake in it is told before any training."""
    rows = {name: values[np.arange(_TRIAL_ROWS) % len(values)] for name, values in spec.sample.items()}
    try:
        with recipe.blaming():
            logits = call_model(rows)
    except (TypeError, ValueError, KeyError, AttributeError, RuntimeError) as error:
        problem = f"the model must take a dict of {', '.join(rows)}, and return a tensor: {error}"
        raise SettingError(MODEL_KEY, problem) from None

    expected = (_TRIAL_ROWS, spec.outputs)
    takes_one_logit = spec.outputs == 1 or (spec.outputs == 2 and spec.label.is_one_class)
    is_one_logit = takes_one_logit and logits.shape in [(_TRIAL_ROWS, 1), (_TRIAL_ROWS,)]
    is_ensemble = logits.ndim == 3 and logits.shape[::2] == expected
    if logits.shape != expected and not is_one_logit and not is_ensemble:
        problem = f"for {_TRIAL_ROWS} rows the model returns the shape {logits.shape}, not {expected}"
        raise SettingError(MODEL_KEY, problem)
    if logits.size > _TRIAL_ROWS and (logits > 0).all() and np.allclose(logits.sum(axis=-1), 1, atol=1e-2):
        raise SettingError(MODEL_KEY, "the model returns probabilities; it must return logits, so remove its softmax")
