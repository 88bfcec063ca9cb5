"""A forest in TensorFlow's own operators, so that TensorFlow Serving runs it with no custom op.

All rows go down many trees at once, one level at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shardline.export.networks.forest import Forest
from shardline.features.schema import Label
from shardline.training.matrix import Matrix, Part

Tensor = Any

# Bounds the memory of a call, which holds a few integers for each row and each tree under way.
_PAIRS_AT_ONCE = 1_000_000


def scores(forest: Forest, matrix: Matrix, label: Label, features: Sequence[Tensor]) -> Tensor:
    columns = [_columns(part, values) for part, values in zip(matrix.parts, features, strict=True)]
    total = _total(forest, tf.concat(columns, axis=1))
    if forest.exponential:
        return tf.math.expm1(total) * (label.mean / label.std)
    if label.task == "binary":
        total = tf.concat([tf.zeros_like(total), total], axis=1)
    return tf.cast(tf.nn.softmax(total), tf.float32) if label.classes else total


def _columns(part: Part, values: Tensor) -> Tensor:
    flat = tf.reshape(values, (-1, part.field.width))
    if part.ids is not None:  # For trees, that is only a list.
        return tf.cast(tf.reduce_any(tf.equal(flat[:, :, None], tf.constant(part.ids, tf.int64)), axis=1), tf.float32)
    numbers = tf.cast(flat, tf.float32)
    return tf.where(tf.abs(numbers) > part.noise, numbers, 0.0)


def _total(forest: Forest, rows: Tensor) -> Tensor:
    count, width = tf.shape(rows)[0], rows.shape[1]
    cells, row_starts = tf.reshape(rows, [-1]), tf.range(count)[:, None] * width
    roots, column = (tf.constant(each, tf.int32) for each in (forest.roots, forest.column))
    children = tf.constant(np.stack([forest.right, forest.left], axis=1).ravel(), tf.int32)
    threshold, value, in_set = tf.constant(forest.threshold), tf.constant(forest.value), _membership(forest)
    at_once = tf.maximum(1, _PAIRS_AT_ONCE // forest.outputs // tf.maximum(count, 1)) * forest.outputs

    def descend(nodes: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        values = tf.gather(cells, row_starts + tf.gather(column, nodes))
        left = values <= tf.gather(threshold, nodes)
        if forest.sets:
            left |= in_set(nodes, values)
        below = tf.gather(children, 2 * nodes + tf.cast(left, tf.int32))
        return below, tf.reduce_any(below != nodes)

    def add_trees(done: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        some = roots[done : done + at_once]
        start = (tf.tile(some[None], (count, 1)), True)
        leaves, _ = tf.while_loop(lambda _, moving: moving, descend, start, parallel_iterations=1)
        by_output = tf.reshape(tf.gather(value, leaves), (count, tf.size(some) // forest.outputs, forest.outputs))
        return done + at_once, total + tf.reduce_sum(by_output, axis=1)

    start = (0, tf.zeros((count, forest.outputs), tf.float64))
    return tf.while_loop(lambda done, _: done < len(forest.roots), add_trees, start, parallel_iterations=1)[1]


def _membership(forest: Forest) -> Any:
    """Each set's words are followed by a word of 0, at which larger ids look. So do the nodes that have no set."""
    first, size = np.zeros((2, len(forest.left)), np.int32)
    words, used = [np.zeros(1, np.uint32)], 1
    for node, own in forest.sets.items():
        first[node], size[node] = used, len(own)
        words += [own, words[0]]
        used += len(own) + 1
    firsts, sizes, bits = map(tf.constant, (first, size, np.concatenate(words).view(np.int32)))

    def in_set(nodes: Tensor, values: Tensor) -> Tensor:
        ids = tf.cast(tf.clip_by_value(values, 0, 2.0**30), tf.int32)
        place = tf.gather(firsts, nodes) + tf.minimum(tf.bitwise.right_shift(ids, 5), tf.gather(sizes, nodes))
        bit = tf.bitwise.right_shift(tf.gather(bits, place), tf.bitwise.bitwise_and(ids, 31))
        return tf.equal(tf.bitwise.bitwise_and(bit, 1), 1) & (values >= 0)

    return in_set
