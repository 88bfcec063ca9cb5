"""`split_words` in TensorFlow's own operators. `tensors.words` gives the rules."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.tensors.words import Cut

Tensor = Any


def split(texts: Tensor, cuts: Sequence[Cut], length: int) -> Tensor:
    row_count = tf.size(texts, tf.int64)
    pieces = texts
    rows = tf.range(row_count)
    for cut in cuts:
        pieces, rows = _apply(cut, pieces, rows, length)
    words = tf.RaggedTensor.from_value_rowids(pieces, rows, row_count, validate=False)
    return words.to_tensor("", shape=(None, length))


def _apply(cut: Cut, pieces: Tensor, rows: Tensor, length: int) -> tuple[Tensor, Tensor]:
    indices, parts, _ = tf.raw_ops.StringSplitV2(input=pieces, sep=cut.delimiter, maxsplit=cut.most)
    parents, places = tf.unstack(indices, 2, axis=1)
    if cut.prefix:
        parts = tf.where(places > 0, cut.prefix, b"") + parts
    filled = _true_places(tf.not_equal(parts, ""))
    filled_rows = tf.gather(rows, tf.gather(parents, filled))
    # A part is among its row's first if the one `length` places before it belongs to an earlier row.
    earlier_rows = tf.pad(filled_rows, [[length, 0]], constant_values=-1)[:-length]
    kept = _true_places(earlier_rows < filled_rows)
    return tf.gather(parts, tf.gather(filled, kept)), tf.gather(filled_rows, kept)


def _true_places(mask: Tensor) -> Tensor:
    return tf.reshape(tf.where(mask), [-1])
