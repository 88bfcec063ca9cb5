"""A forest in TensorFlow's own operators, so that TensorFlow Serving runs it with no custom op.

All rows go down many trees at once, one level at a time.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from shardline.models.gbdt.forest import Forest

Tensor = Any

# Bounds the memory of a call, which holds a few integers for each row and each tree under way.
_PAIRS_AT_ONCE = 1_000_000
# An id's last five bits are its place in a word of 32 bits, and the others are the word's place in the set.
_BITS_OF_PLACE = 5
_PLACE_MASK = 2**_BITS_OF_PLACE - 1
_LARGEST_ID = 2.0**30


def scores(forest: Forest, rows: Tensor) -> Tensor:
    """The task's scores for a float32 matrix, whose width is known."""
    return forest.link.in_tensorflow(sum_of_trees(forest, rows))


def sum_of_trees(forest: Forest, rows: Tensor) -> Tensor:
    """The total before the link, as float64 `[rows, outputs]`."""
    row_count = tf.shape(rows)[0]
    cells = tf.reshape(rows, [-1])
    row_starts = tf.range(row_count)[:, None] * rows.shape[1]
    roots = tf.constant(forest.roots, tf.int32)
    output_of_tree = tf.constant(forest.output_of_tree, tf.int32)
    column = tf.constant(forest.column, tf.int32)
    children = tf.constant(np.stack([forest.right, forest.left], axis=1).ravel(), tf.int32)
    threshold = tf.constant(forest.threshold)
    leaf_value = tf.constant(forest.value)
    sets = _Sets(forest)
    trees_at_once = tf.maximum(1, _PAIRS_AT_ONCE // tf.maximum(row_count, 1))

    def descend(nodes: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes one level down, and whether any row has moved."""
        values = tf.gather(cells, row_starts + tf.gather(column, nodes))
        goes_left = values <= tf.gather(threshold, nodes)
        if forest.sets:
            goes_left |= sets.contain(nodes, values)
        below = tf.gather(children, 2 * nodes + tf.cast(goes_left, tf.int32))
        return below, tf.reduce_any(below != nodes)

    def add_trees(done: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        next_roots = roots[done : done + trees_at_once]
        at_roots = (tf.tile(next_roots[None], (row_count, 1)), True)
        leaves, _ = tf.while_loop(lambda _, moved: moved, descend, at_roots, parallel_iterations=1)
        by_tree = tf.transpose(tf.gather(leaf_value, leaves))
        by_output = tf.math.unsorted_segment_sum(by_tree, output_of_tree[done : done + trees_at_once], forest.outputs)
        return done + trees_at_once, total + tf.reshape(tf.transpose(by_output), (row_count, forest.outputs))

    start = (0, tf.zeros((row_count, forest.outputs), tf.float64))
    _, total = tf.while_loop(lambda done, _: done < len(forest.roots), add_trees, start, parallel_iterations=1)
    return total


class _Sets:
    """The words of all nodes' sets, end to end.

    Each set is followed by a word of 0, at which larger ids look. The nodes that have no set look at the first word,
    which is 0 too.
    """

    def __init__(self, forest: Forest) -> None:
        starts = np.zeros(len(forest.left), np.int32)
        sizes = np.zeros_like(starts)
        zero = np.zeros(1, np.uint32)
        pieces = [zero]
        used = 1
        for node, words in forest.sets.items():
            starts[node] = used
            sizes[node] = len(words)
            pieces += [words, zero]
            used += len(words) + 1
        self._starts = tf.constant(starts)
        self._sizes = tf.constant(sizes)
        self._words = tf.constant(np.concatenate(pieces).view(np.int32))

    def contain(self, nodes: Tensor, values: Tensor) -> Tensor:
        ids = tf.cast(tf.clip_by_value(values, 0, _LARGEST_ID), tf.int32)
        place_in_set = tf.minimum(tf.bitwise.right_shift(ids, _BITS_OF_PLACE), tf.gather(self._sizes, nodes))
        word = tf.gather(self._words, tf.gather(self._starts, nodes) + place_in_set)
        shifted = tf.bitwise.right_shift(word, tf.bitwise.bitwise_and(ids, _PLACE_MASK))
        return tf.equal(tf.bitwise.bitwise_and(shifted, 1), 1) & (values >= 0)
