"""`split_words` in TensorFlow's own operators. `tensors.words` gives the rules."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import tensorflow as tf

from shardline.tensors.words import Cut

Tensor = Any


def split(texts: Tensor, cuts: Sequence[Cut], length: int) -> Tensor:
    row_count = tf.size(texts, tf.int64)
    pieces = texts
    rows = tf.range(row_count)
    for most, alike in groupby(cuts, lambda cut: cut.most):
        pieces, rows = _apply_in_turn(list(alike), most, pieces, rows, length)
    words = tf.RaggedTensor.from_value_rowids(pieces, rows, row_count, validate=False)
    return words.to_tensor("", shape=(None, length))


def _apply_in_turn(cuts: Sequence[Cut], most: int, pieces: Tensor, rows: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """In a loop, which keeps the graph small. `most` is an attribute of the operator, so the cuts must share it."""
    delimiters = tf.constant([cut.delimiter for cut in cuts])
    prefixes = tf.constant([cut.prefix for cut in cuts])

    def step(done: Tensor, pieces: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        return done + 1, *_apply(tf.gather(delimiters, done), most, tf.gather(prefixes, done), pieces, rows, length)

    shapes = (tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape([None]))
    _, pieces, rows = tf.while_loop(lambda done, *_: done < len(cuts), step, (tf.constant(0), pieces, rows), shapes)
    return pieces, rows


def _apply(
    delimiter: Tensor, most: int, prefix: Tensor, pieces: Tensor, rows: Tensor, length: int
) -> tuple[Tensor, Tensor]:
    indices, parts, _ = tf.raw_ops.StringSplitV2(input=pieces, sep=delimiter, maxsplit=most)
    parents, places = tf.unstack(indices, 2, axis=1)
    parts = tf.where(places > 0, prefix, b"") + parts
    filled = _true_places(tf.not_equal(parts, ""))
    filled_rows = tf.gather(rows, tf.gather(parents, filled))
    # A part is among its row's first if the one `length` places before it belongs to an earlier row.
    earlier_rows = tf.pad(filled_rows, [[length, 0]], constant_values=-1)[:-length]
    kept = _true_places(earlier_rows < filled_rows)
    return tf.gather(parts, tf.gather(filled, kept)), tf.gather(filled_rows, kept)


def _true_places(mask: Tensor) -> Tensor:
    return tf.reshape(tf.where(mask), [-1])
