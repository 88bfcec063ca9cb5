"""Serialized tf.Examples to raw tensors.

`tf.io.parse_example` wants one kind of list per feature, but people write a number now as a float and now as an
integer, and only an integer holds a timestamp exactly. So the protos are decoded field by field.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardline.tensors.inputs import Input

Tensor = Any


def parse_examples(examples: Tensor, inputs: Sequence[Input]) -> dict[str, Tensor]:
    """A feature is found under its column's name or its input's. One that is absent or empty is missing."""
    (features,) = _messages(examples, "Example", ["features"])
    _, (entries,) = tf.io.decode_proto(features, "tensorflow.Features", ["feature"], [tf.string])
    keys, values = _messages(entries, "Features.FeatureEntry", ["key", "value"])
    by_input = _by_input(keys, values, inputs)
    # Inputs of one kind are decoded together, or a wide table's graph would have dozens of nodes a column.
    kinds: dict[tuple[str, tuple[int, ...]], list[int]] = {}
    for place, input in enumerate(inputs):
        kinds.setdefault((input.dtype, input.shape), []).append(place)
    tensors: dict[str, Tensor] = {}
    for (dtype, shape), places in kinds.items():
        decoded = _decoded(tf.reshape(tf.gather(by_input, places, axis=1), [-1]), dtype, math.prod(shape))
        columns = tf.unstack(tf.reshape(decoded, (-1, len(places), *shape)), axis=1)
        tensors |= {inputs[place].name: column for place, column in zip(places, columns, strict=True)}
    return tensors


def _by_input(keys: Tensor, values: Tensor, inputs: Sequence[Input]) -> Tensor:
    """The serialized features as [batch, inputs + 1]. The last column has those that no input wants."""
    places = {getattr(input, key): place for key in ("name", "column") for place, input in enumerate(inputs)}
    _, found = tf.unique(tf.concat([list(places), tf.reshape(keys, [-1])], axis=0))
    columns = tf.gather([*places.values(), len(inputs)], tf.minimum(found[len(places) :], len(places)))
    rows, width = tf.shape(keys)[0], len(inputs) + 1
    cells = tf.reshape(columns, tf.shape(keys)) + tf.range(rows)[:, None] * width
    joined = tf.strings.unsorted_segment_join(tf.reshape(values, [-1]), tf.reshape(cells, [-1]), rows * width)
    return tf.reshape(joined, (-1, width))


def _decoded(features: Tensor, dtype: str, width: int) -> Tensor:
    texts, floats, integers = _messages(features, "Feature", ["bytes_list", "float_list", "int64_list"])
    found = [_values(floats, "FloatList", tf.float32, width), _values(integers, "Int64List", tf.int64, width)]
    if dtype == "string":
        tensor = _values(texts, "BytesList", tf.string, width)[1]
        (has_float, as_float), (has_integer, as_integer) = found
        whole = has_float & tf.equal(as_float, tf.floor(as_float))
        tensor = tf.where(has_float & tf.math.is_finite(as_float), tf.as_string(as_float, shortest=True), tensor)
        number = tf.as_string(tf.where(has_integer, as_integer, tf.cast(as_float, tf.int64)))
        return tf.where(has_integer | whole, number, tensor)
    tensor = tf.constant(math.nan, tf.float64)
    for present, numbers in found:
        tensor = tf.where(present, tf.cast(numbers, tf.float64), tensor)
    return tensor


def _messages(serialized: Tensor, message: str, fields: list[str]) -> list[Tensor]:
    """Singular fields that hold text or a message, with "" for one that is absent."""
    _, values = tf.io.decode_proto(serialized, f"tensorflow.{message}", fields, [tf.string] * len(fields))
    return [value[..., 0] for value in values]


def _values(serialized: Tensor, message: str, dtype: Any, width: int) -> tuple[Tensor, Tensor]:
    """Which of a list's first `width` values exist, and those values."""
    sizes, (values,) = tf.io.decode_proto(serialized, f"tensorflow.{message}", ["value"], [dtype])
    padding = tf.zeros((tf.shape(values)[0], width), dtype)
    return tf.range(width) < sizes, tf.concat([values, padding], axis=1)[:, :width]
