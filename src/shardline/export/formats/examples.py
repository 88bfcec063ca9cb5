"""Serialized tf.Examples to raw tensors.

`tf.io.parse_example` wants one kind of list per feature, but people write a number now as a float and now as an
integer, and only an integer holds a timestamp exactly. So the protos are decoded field by field.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.features.inputs import Input

Tensor = Any


def parse_examples(examples: Tensor, inputs: Sequence[Input]) -> dict[str, Tensor]:
    """A feature is found under its column's name or its input's. One that is absent or empty is missing."""
    (features,) = _messages(examples, "Example", ["features"])
    _, (entries,) = tf.io.decode_proto(features, "tensorflow.Features", ["feature"], [tf.string])
    keys, values = _messages(entries, "Features.FeatureEntry", ["key", "value"])
    tensors = {}
    for input in inputs:
        wanted = tf.equal(keys, input.column) | tf.equal(keys, input.name)
        feature = tf.strings.reduce_join(tf.where(wanted, values, ""), axis=1)
        texts, floats, integers = _messages(feature, "Feature", ["bytes_list", "float_list", "int64_list"])
        width = math.prod(input.shape)
        found = [_values(floats, "FloatList", tf.float32, width), _values(integers, "Int64List", tf.int64, width)]
        if input.dtype == "string":
            tensor = _values(texts, "BytesList", tf.string, width)[1]
            (has_float, as_float), (has_integer, as_integer) = found
            whole = has_float & tf.equal(as_float, tf.floor(as_float))
            tensor = tf.where(has_float & tf.math.is_finite(as_float), tf.as_string(as_float, shortest=True), tensor)
            number = tf.as_string(tf.where(has_integer, as_integer, tf.cast(as_float, tf.int64)))
            tensor = tf.where(has_integer | whole, number, tensor)
        else:
            tensor = tf.constant(math.nan, tf.float64)
            for present, numbers in found:
                tensor = tf.where(present, tf.cast(numbers, tf.float64), tensor)
        tensors[input.name] = tf.reshape(tensor, (-1, *input.shape))
    return tensors


def _messages(serialized: Tensor, message: str, fields: list[str]) -> list[Tensor]:
    """Singular fields that hold text or a message, with "" for one that is absent."""
    _, values = tf.io.decode_proto(serialized, f"tensorflow.{message}", fields, [tf.string] * len(fields))
    return [value[..., 0] for value in values]


def _values(serialized: Tensor, message: str, dtype: Any, width: int) -> tuple[Tensor, Tensor]:
    """Which of a list's first `width` values exist, and those values."""
    sizes, (values,) = tf.io.decode_proto(serialized, f"tensorflow.{message}", ["value"], [dtype])
    padding = tf.zeros((tf.shape(values)[0], width), dtype)
    return tf.range(width) < sizes, tf.concat([values, padding], axis=1)[:, :width]
