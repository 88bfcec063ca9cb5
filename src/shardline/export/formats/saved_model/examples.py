"""Serialized tf.Examples to raw tensors.

`tf.io.parse_example` wants one kind of list per feature, but people write a number now as a float and now as an
integer, and only an integer holds a timestamp exactly. So the protos are decoded field by field.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from shardline.tensors.inputs import Input

Tensor = Any


class _List(NamedTuple):
    """The first values of one kind of list in each feature, padded to the input's width."""

    exists: Tensor
    values: Tensor


def parse_examples(examples: Tensor, inputs: Sequence[Input]) -> dict[str, Tensor]:
    """A feature is found under its column's name or its input's. One that is absent or empty is missing."""
    (features,) = _fields(examples, "Example", ["features"])
    _, (entries,) = tf.io.decode_proto(features, "tensorflow.Features", ["feature"], [tf.string])
    keys, values = _fields(entries, "Features.FeatureEntry", ["key", "value"])
    by_input = _by_input(keys, values, inputs)

    # Inputs of one type and shape are decoded together, or a wide table's graph would have dozens of nodes a column.
    groups: dict[tuple[str, tuple[int, ...]], list[int]] = {}
    for place, input in enumerate(inputs):
        groups.setdefault((input.dtype, input.shape), []).append(place)
    tensors: dict[str, Tensor] = {}
    for (dtype, shape), places in groups.items():
        serialized = tf.reshape(tf.gather(by_input, places, axis=1), [-1])
        decoded = _decoded(serialized, dtype, math.prod(shape))
        columns = tf.unstack(tf.reshape(decoded, (-1, len(places), *shape)), axis=1)
        for place, column in zip(places, columns, strict=True):
            tensors[inputs[place].name] = column
    return tensors


def _by_input(keys: Tensor, values: Tensor, inputs: Sequence[Input]) -> Tensor:
    """The serialized features as [batch, inputs + 1]. The last column has those that no input wants."""
    places = {input.name: place for place, input in enumerate(inputs)}
    places |= {input.column: place for place, input in enumerate(inputs)}
    # `tf.unique` numbers texts in order of appearance. So a known key gets its index in `places`, and others more.
    _, numbers = tf.unique(tf.concat([list(places), tf.reshape(keys, [-1])], axis=0))
    key_numbers = tf.minimum(numbers[len(places) :], len(places))
    columns = tf.gather([*places.values(), len(inputs)], key_numbers)

    rows = tf.shape(keys)[0]
    width = len(inputs) + 1
    cells = tf.reshape(columns, tf.shape(keys)) + tf.range(rows)[:, None] * width
    joined = tf.strings.unsorted_segment_join(tf.reshape(values, [-1]), tf.reshape(cells, [-1]), rows * width)
    return tf.reshape(joined, (-1, width))


def _decoded(features: Tensor, dtype: str, width: int) -> Tensor:
    bytes_lists, float_lists, int64_lists = _fields(features, "Feature", ["bytes_list", "float_list", "int64_list"])
    floats = _list(float_lists, "FloatList", tf.float32, width)
    integers = _list(int64_lists, "Int64List", tf.int64, width)
    if dtype == "string":
        return _as_text(_list(bytes_lists, "BytesList", tf.string, width), floats, integers)
    numbers = tf.where(floats.exists, tf.cast(floats.values, tf.float64), tf.constant(math.nan, tf.float64))
    return tf.where(integers.exists, tf.cast(integers.values, tf.float64), numbers)


def _as_text(texts: _List, floats: _List, integers: _List) -> Tensor:
    """Numbers are spelled as in training, where a whole one has no decimal point."""
    is_finite = floats.exists & tf.math.is_finite(floats.values)
    spelled = tf.where(is_finite, tf.as_string(floats.values, shortest=True), texts.values)
    is_whole_float = floats.exists & tf.equal(floats.values, tf.floor(floats.values))
    whole = tf.where(integers.exists, integers.values, tf.cast(floats.values, tf.int64))
    return tf.where(integers.exists | is_whole_float, tf.as_string(whole), spelled)


def _fields(serialized: Tensor, message: str, fields: list[str]) -> list[Tensor]:
    """Singular fields that hold text or a message, with "" for one that is absent."""
    _, values = tf.io.decode_proto(serialized, f"tensorflow.{message}", fields, [tf.string] * len(fields))
    return [value[..., 0] for value in values]


def _list(serialized: Tensor, message: str, dtype: Any, width: int) -> _List:
    sizes, (values,) = tf.io.decode_proto(serialized, f"tensorflow.{message}", ["value"], [dtype])
    padding = tf.zeros((tf.shape(values)[0], width), dtype)
    return _List(exists=tf.range(width) < sizes, values=tf.concat([values, padding], axis=1)[:, :width])
