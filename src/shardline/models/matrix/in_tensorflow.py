"""`Matrix.fill` in TensorFlow."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.models.matrix.layout import Matrix, Part
from shardline.tensors.backends.tensorflow import Features

Tensor = Any


def fill(matrix: Matrix, features: Sequence[Tensor]) -> Tensor:
    columns = [_columns(part, values) for part, values in zip(matrix.parts, features, strict=True)]
    values = tf.concat(columns, axis=1)
    if not matrix.bounds:
        return values
    lowest, highest = matrix.bounds
    return tf.minimum(tf.maximum(values, lowest), highest)


def _columns(part: Part, values: Tensor) -> Tensor:
    flat = tf.reshape(values, (-1, part.field.width))
    if part.text:
        (scores,) = Features([part.text_expression("ids")])({"ids": flat})
        return scores
    if part.ids is None:
        numbers = tf.cast(flat, tf.float32)
        return tf.where(tf.abs(numbers) > part.noise, numbers, 0.0)
    indicators = tf.equal(flat[:, :, None], tf.constant(part.ids, tf.int64))
    if part.is_list:
        return tf.cast(tf.reduce_any(indicators, axis=1), tf.float32)
    return tf.reshape(tf.cast(indicators, tf.float32), (-1, part.field.width * len(part.ids)))
