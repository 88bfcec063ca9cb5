"""Shards as a `tf.data.Dataset`. TensorFlow opens no file itself, so every store that fsspec knows works."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.features.schema import Schema
from shardline.shards.blocks import Block

Tensor = Any

_BLOCKS_AHEAD = 1
_BATCHES_AHEAD = 4


def dataset(schema: Schema, blocks: Callable[[], Iterator[Block]], steps: int) -> Any:
    """A dataset of `steps` batches. Python hands over whole blocks, and TensorFlow cuts them."""

    def generate() -> Iterator[Any]:
        for block in blocks():
            yield tuple(_as_tensor(block.rows[field.name]) for field in schema.fields), np.diff(block.bounds)

    @tf.autograph.experimental.do_not_convert
    def batches_of(columns: Sequence[Tensor], sizes: Tensor) -> Any:
        *features, labels = columns
        by_name = {field.name: values for field, values in zip(schema.features, features, strict=True)}
        # `rebatch` goes round the sizes until rows are lacking, so it might add empty batches.
        return tf.data.Dataset.from_tensors((by_name, labels)).rebatch(sizes).take(tf.size(sizes, tf.int64))

    column_specs = tuple(tf.TensorSpec((None, *field.shape), field.dtype) for field in schema.fields)
    sizes_spec = tf.TensorSpec([None], tf.int64)
    options = tf.data.Options()
    # The rows are this worker's already, and a strategy would otherwise drop all but a share of them.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return (
        tf.data.Dataset.from_generator(generate, output_signature=(column_specs, sizes_spec))
        .prefetch(_BLOCKS_AHEAD)
        .flat_map(batches_of)
        .apply(tf.data.experimental.assert_cardinality(steps))
        .prefetch(_BATCHES_AHEAD)
        .with_options(options)
    )


def _as_tensor(values: NDArray[Any]) -> Tensor:
    """An op shares the memory of an aligned array. `tf.convert_to_tensor`, which a generator uses, copies it twice."""
    with tf.device("CPU"):
        return tf.raw_ops.Identity(input=values)
