"""`Matrix.fill` in TensorFlow."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.models.matrix.layout import Matrix, Part, noise_by_column
from shardline.tensors.backends.tensorflow import Features

Tensor = Any


def fill(matrix: Matrix, features: Sequence[Tensor]) -> Tensor:
    columns = [_columns(parts, tensors) for parts, tensors in matrix.runs(features)]
    values = tf.concat(columns, axis=1)
    if not matrix.bounds:
        return values
    lowest, highest = matrix.bounds
    return tf.minimum(tf.maximum(values, lowest), highest)


def _columns(parts: Sequence[Part], features: Sequence[Tensor]) -> Tensor:
    """Those of one of `Matrix.runs`."""
    part = parts[0]
    if part.ids is None and not part.text:
        return _numbers(parts, features)
    flat = tf.reshape(features[0], (-1, part.field.width))
    if part.text:
        (scores,) = Features([part.text_expression("ids")])({"ids": flat})
        return scores
    assert part.ids is not None
    indicators = tf.equal(flat[:, :, None], tf.constant(part.ids, tf.int64))
    if part.is_list:
        return tf.cast(tf.reduce_any(indicators, axis=1), tf.float32)
    return tf.reshape(tf.cast(indicators, tf.float32), (-1, part.field.width * len(part.ids)))


def _numbers(parts: Sequence[Part], features: Sequence[Tensor]) -> Tensor:
    noise = noise_by_column(parts)
    stacked = tf.stack([tf.cast(feature, tf.float32) for feature in features], axis=1)
    numbers = tf.reshape(stacked, (-1, len(noise)))
    return tf.where(tf.abs(numbers) > noise, numbers, 0.0)
