"""Wrapping a `transform_fn` so that it takes a model's raw tensors and gives dense features of fixed shape."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from shardline.errors import SettingError
from shardline.features.module import SAVED_MODEL
from shardline.features.tft.columns import Column
from shardline.features.tft.tracing import KEY, Traced
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array

Tensor = Any


def wrap(
    traced: Traced, columns: Sequence[Column], sample: Sequence[Array], longest: int, folder: Path
) -> tuple[list[Field], list[str]]:
    """Save the wrapper beside the `transform_fn` in `folder`. Returns its outputs, and notices.

    A sparse or ragged output is padded to its longest row in the sample, but to no more than `longest`.
    """
    output = tft.TFTransformOutput(str(folder))
    layer = output.transform_features_layer()
    domains = output.transformed_domains()

    def transformed(args: Sequence[Tensor]) -> dict[str, Tensor]:
        return layer({column.input.column: column.to_tensor(arg) for column, arg in zip(columns, args, strict=True)})

    sample_outputs = transformed([tf.constant(values) for values in sample])
    fields = []
    notices = []
    for name in traced.needs:
        field = _field(name, sample_outputs[name], domains.get(name), traced.hash_buckets.get(name), longest)
        fields.append(field)
        if field.shape and not isinstance(sample_outputs[name], tf.Tensor):
            notices.append(f"the module's {name!r} is padded or cut to {field.shape[0]} items")

    def apply(*args: Tensor) -> list[Tensor]:
        outputs = transformed(args)
        return [_dense(outputs[field.name], field) for field in fields]

    specs = [
        tf.TensorSpec((None, *column.input.shape), column.input.dtype, f"feature_{index}")
        for index, column in enumerate(columns)
    ]
    module = tf.Module()
    module.layer = layer
    module.apply = tf.function(apply, input_signature=specs, autograph=False)

    def serve(*args: Tensor) -> dict[str, Tensor]:
        """What tf2onnx converts. The outputs' names sort in the order of the fields."""
        return {f"output_{index:06d}": value for index, value in enumerate(module.apply(*args))}

    tf.saved_model.save(module, str(folder / SAVED_MODEL), tf.function(serve, input_signature=specs, autograph=False))
    return fields, notices


def _field(name: str, value: Tensor, domain: Any, buckets: int | None, longest: int) -> Field:
    """Describe an output, from its value for the sample and from what is known of its range."""
    shape = _row_shape(name, value, longest)
    if value.dtype.is_floating:
        return Field(name=name, dtype="float32", shape=shape)
    if buckets:
        lowest = 0
        size = buckets
    elif getattr(domain, "is_categorical", False):
        lowest = min(0, domain.min)
        size = domain.max + 1
    else:
        return Field(name=name, dtype="int64", shape=shape)
    if isinstance(value, tf.Tensor):
        return Field(name=name, dtype="int64", shape=shape, size=size, lowest=lowest)
    # One more id stands for what a sparse output lacks.
    return Field(name=name, dtype="int64", shape=shape, size=size + 1, lowest=lowest, padding=size if shape else None)


def _row_shape(name: str, value: Tensor, longest: int) -> tuple[int, ...]:
    if isinstance(value, tf.Tensor):
        shape = tuple(value.shape[1:])
    elif value.shape.rank != 2:
        raise SettingError(KEY, f"{name!r} is sparse or ragged in more than one dimension; make it dense or flat")
    else:
        width = value.dense_shape[1] if isinstance(value, tf.SparseTensor) else value.bounding_shape(axis=1)
        shape = (max(1, min(longest, int(width))),)
    return () if shape == (1,) else shape


def _dense(value: Tensor, field: Field) -> Tensor:
    """An output as its field. What a sparse one lacks becomes 0, or for ids the last. Numbers become finite."""
    value = tf.cast(value, field.dtype)
    absent = field.size - 1 if field.size else 0
    if isinstance(value, tf.RaggedTensor):
        value = value.to_tensor(absent, shape=(None, field.width))
    elif isinstance(value, tf.SparseTensor):
        shape = tf.stack([value.dense_shape[0], tf.maximum(value.dense_shape[1], field.width)])
        widened = tf.SparseTensor(value.indices, value.values, shape)
        value = tf.sparse.to_dense(widened, absent, validate_indices=False)[:, : field.width]
    if field.dtype == "float32":
        value = tf.where(tf.abs(value) < np.inf, value, tf.zeros_like(value))
    return tf.reshape(value, (-1, *field.shape))
