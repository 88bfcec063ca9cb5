"""Wrapping a `transform_fn` so that it takes a model's raw tensors and gives dense features of fixed shape."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from shardline.errors import SettingError
from shardline.features.module import SAVED_MODEL
from shardline.features.schema import Field
from shardline.features.tft.columns import Column
from shardline.features.tft.tracing import KEY, Traced
from shardline.tensors.backends.arrow import Array

Tensor = Any


def wrap(
    traced: Traced, columns: Sequence[Column], sample: Sequence[Array], longest: int, folder: Path
) -> tuple[list[Field], list[str]]:
    """Save the wrapper beside the `transform_fn` in `folder`. Returns its outputs, and notices.

    A sparse or ragged output is padded to its longest row in the sample, but to no more than `longest`.
    """
    output = tft.TFTransformOutput(str(folder))
    layer, domains = output.transform_features_layer(), output.transformed_domains()

    def transformed(args: Sequence[Tensor]) -> dict[str, Tensor]:
        return layer({column.input.column: column.to_tensor(arg) for column, arg in zip(columns, args, strict=True)})

    seen, fields, notices = transformed([tf.constant(values) for values in sample]), [], []
    for name in traced.needs:
        fields.append(field := _field(name, seen[name], domains.get(name), traced.hash_buckets.get(name), longest))
        if field.shape and not isinstance(seen[name], tf.Tensor):
            notices.append(f"the module's {name!r} is padded or cut to {field.shape[0]} items")

    def apply(*args: Tensor) -> list[Tensor]:
        outputs = transformed(args)
        return [_dense(outputs[field.name], field) for field in fields]

    specs = [
        tf.TensorSpec((None, *column.input.shape), column.input.dtype, f"feature_{index}")
        for index, column in enumerate(columns)
    ]
    module = tf.Module()
    module.layer, module.apply = layer, tf.function(apply, input_signature=specs, autograph=False)
    signature = tf.function(
        lambda *args: {f"output_{index:06d}": value for index, value in enumerate(module.apply(*args))},
        input_signature=specs,
        autograph=False,
    )
    tf.saved_model.save(module, str(folder / SAVED_MODEL), signature)
    return fields, notices


def _field(name: str, value: Tensor, domain: Any, buckets: int | None, longest: int) -> Field:
    dense = isinstance(value, tf.Tensor)
    if dense:
        shape = tuple(value.shape[1:])
    elif value.shape.rank != 2:
        raise SettingError(KEY, f"{name!r} is sparse or ragged in more than one dimension; make it dense or flat")
    else:
        width = value.dense_shape[1] if isinstance(value, tf.SparseTensor) else value.bounding_shape(axis=1)
        shape = (max(1, min(longest, int(width))),)
    shape = () if shape == (1,) else shape
    if value.dtype.is_floating:
        return Field(name=name, dtype="float32", shape=shape)
    if buckets is None and not getattr(domain, "is_categorical", False):
        return Field(name=name, dtype="int64", shape=shape)
    lowest, size = (0, buckets) if buckets else (min(0, domain.min), domain.max + 1)
    if dense:
        return Field(name=name, dtype="int64", shape=shape, size=size, lowest=lowest)
    return Field(name=name, dtype="int64", shape=shape, size=size + 1, lowest=lowest, padding=size if shape else None)


def _dense(value: Tensor, field: Field) -> Tensor:
    """What a sparse output lacks becomes 0, or for ids the one after the last."""
    value, absent = tf.cast(value, field.dtype), field.size - 1 if field.size else 0
    if isinstance(value, tf.RaggedTensor):
        value = value.to_tensor(absent, shape=(None, field.width))
    elif isinstance(value, tf.SparseTensor):
        shape = tf.stack([value.dense_shape[0], tf.maximum(value.dense_shape[1], field.width)])
        value = tf.sparse.to_dense(tf.SparseTensor(value.indices, value.values, shape), absent, False)[:, : field.width]
    if field.dtype == "float32":
        value = tf.where(tf.abs(value) < np.inf, value, tf.zeros_like(value))
    return tf.reshape(value, (-1, *field.shape))
