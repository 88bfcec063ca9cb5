"""A task's operations in TensorFlow, for training and for serving."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.tasks.tensor_ops import Tensor


class TensorFlowOps:
    exp = staticmethod(tf.exp)
    log = staticmethod(tf.math.log)
    maximum = staticmethod(tf.maximum)
    square = staticmethod(tf.square)
    sigmoid = staticmethod(tf.sigmoid)
    softmax = staticmethod(tf.nn.softmax)
    softplus = staticmethod(tf.nn.softplus)
    sort = staticmethod(tf.sort)
    log_softmax = staticmethod(tf.nn.log_softmax)
    mean = staticmethod(tf.reduce_mean)
    logsumexp = staticmethod(tf.reduce_logsumexp)
    cast = staticmethod(tf.cast)

    def column(self, x: Tensor, index: int) -> Tensor:
        return x[..., index]

    def constant_like(self, values: Sequence[float], x: Tensor) -> Tensor:
        return tf.constant(values, x.dtype)

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        return tf.concat(parts, axis=-1)

    def cross_entropy(self, logits: Tensor, places: Tensor) -> Tensor:
        is_right = tf.one_hot(places, tf.shape(logits)[-1])
        return -tf.reduce_sum(tf.nn.log_softmax(logits) * is_right, axis=-1)

    def sum_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        return _in_groups(tf.math.unsorted_segment_sum, x, groups)

    def log_softmax_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        shifted = x - _in_groups(tf.math.unsorted_segment_max, tf.stop_gradient(x), groups)
        return shifted - tf.math.log(self.sum_in_groups(tf.exp(shifted), groups))

    def constant(self, values: Any, dtype: str) -> Tensor:
        return tf.constant(values, dtype)

    def row_sums(self, x: Tensor) -> Tensor:
        return tf.reduce_sum(x, axis=-1, keepdims=True)

    def at_least(self, x: Tensor, limit: float) -> Tensor:
        return tf.cast(x >= tf.constant(limit, x.dtype), tf.int64)

    def argmax(self, x: Tensor) -> Tensor:
        return tf.argmax(x, axis=1)

    def take(self, texts: Sequence[str], places: Tensor) -> Tensor:
        return tf.gather(tf.constant(texts), places)


def _in_groups(reduce: Any, x: Tensor, groups: Tensor) -> Tensor:
    """Reduce the rows of each group, and give the result to all of them."""
    distinct, places = tf.unique(groups)
    return tf.gather(reduce(x, places, tf.size(distinct)), places)
