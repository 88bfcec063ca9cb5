"""A Keras model as the trainer and the export both use it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline.training.checkpoint import Arrays
from shardline.training.recipe import ModelSpec, Recipe


class KerasModel:
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        keras.utils.set_random_seed(recipe.settings.seed)
        self.spec = spec
        self.model = recipe.build(spec, keras.Model)
        if recipe.settings.module:  # Which also makes the weights of a model that is not built yet.
            recipe.check(spec, lambda rows: tf.cast(self.model(rows, training=False), tf.float32).numpy())

    def scores(self, features: Sequence[Any], training: bool = False) -> Any:
        """From the features in order to [batch, outputs], or to [batch, members, outputs]."""
        scores = tf.cast(self.model(self.spec.named(features), training=training), tf.float32)
        scores = scores[:, None] if scores.shape.rank == 1 else scores
        if scores.shape[-1] == 1 and self.spec.outputs == 2:  # The positive class's logit alone.
            return tf.concat([tf.zeros_like(scores), scores], axis=-1)
        return scores

    def pooled(self, scores: Any) -> Any:
        """An ensemble's scores as those of one model: the mean value, or logits of the mean probabilities."""
        if scores.shape.rank == 2:
            return scores
        if self.spec.label.task == "regression":
            return tf.reduce_mean(scores, axis=1)
        return tf.reduce_logsumexp(tf.nn.log_softmax(scores), axis=1)


def values_of(variables: Sequence[Any]) -> Arrays:
    """By position, because Keras numbers its layers' names anew in each process."""
    return {str(index): np.array(variable.numpy()) for index, variable in enumerate(variables)}


def assign(variables: Sequence[Any], arrays: Arrays) -> None:
    for variable, values in zip(variables, arrays.values(), strict=True):
        variable.assign(values)
