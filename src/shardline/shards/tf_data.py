"""Shards as a `tf.data.Dataset`. TensorFlow opens no file itself, so every store that fsspec knows works."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from shardline.features.schema import Schema
from shardline.shards.loading import Block


def dataset(schema: Schema, blocks: Callable[[], Iterator[Block]], steps: int) -> Any:
    def generate() -> Iterator[Any]:
        for block in blocks():
            yield tuple(block.rows[field.name] for field in schema.fields), block.bounds

    def batches(arrays: Any, bounds: Any) -> Any:
        def batch(start: Any, stop: Any) -> Any:
            *features, labels = (values[start:stop] for values in arrays)
            return {field.name: values for field, values in zip(schema.features, features, strict=True)}, labels

        sliced = tf.autograph.experimental.do_not_convert(batch)
        return tf.data.Dataset.from_tensor_slices((bounds[:-1], bounds[1:])).map(sliced)

    specs = tuple(tf.TensorSpec((None, *field.shape), field.dtype) for field in schema.fields)
    joined = tf.data.Dataset.from_generator(generate, output_signature=(specs, tf.TensorSpec([None], tf.int64)))
    options = tf.data.Options()
    # The rows are this worker's already, and a strategy would otherwise drop all but a share of them.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return (
        joined.prefetch(1)
        .flat_map(tf.autograph.experimental.do_not_convert(batches))
        .apply(tf.data.experimental.assert_cardinality(steps))
        .prefetch(4)
        .with_options(options)
    )
