"""Raw columns in the forms that a `preprocessing_fn` takes: for tracing, for analysis and in a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import tensorflow as tf

from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Text
from shardline.tensors.inputs import Input

Form = Literal["scalar", "column", "sparse"]
Tensor = Any


@dataclass(frozen=True)
class Column:
    """Text is string, floats are float32, and integers, booleans and times (in seconds) are int64, as in TFX.

    In a dense tensor a missing value is "", NaN or 0.
    """

    input: Input
    form: Form

    @property
    def dtype(self) -> Any:
        return {"text": tf.string, "float": tf.float32}.get(self.input.element, tf.int64)

    @property
    def sparse(self) -> bool:
        return self.input.padded or (self.form == "sparse" and not self.input.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.input.shape or (() if self.form == "scalar" else (1,))

    @property
    def feature_spec(self) -> Any:
        return tf.io.VarLenFeature(self.dtype) if self.sparse else tf.io.FixedLenFeature(self.shape, self.dtype)

    @property
    def type_spec(self) -> Any:
        if self.sparse:
            return tf.SparseTensorSpec((None, None), self.dtype)
        return tf.TensorSpec((None, *self.shape), self.dtype)

    def to_arrow(self, table: pa.Table) -> pa.Array:
        """A list per row, which is how tensorflow-transform reads batches."""
        raw, width = inputs.tensor(table, self.input), math.prod(self.shape)
        if isinstance(raw, Text):
            values = raw.dictionary.cast(pa.large_binary()).take(raw.codes.ravel())
            present = raw.map(np.asarray(raw.dictionary) != "").ravel()
        else:
            present = np.abs(raw.ravel()) < inputs.LARGEST
            numbers = np.where(present, raw.ravel(), np.nan if self.dtype == tf.float32 else 0)
            values = pa.array(numbers.astype(self.dtype.as_numpy_dtype))
        lengths = present.reshape(-1, width).sum(axis=1) if self.sparse else np.full(len(table), width)
        offsets = np.append(0, np.cumsum(lengths))
        return pa.LargeListArray.from_arrays(offsets, values.filter(present) if self.sparse else values)

    def to_tensor(self, raw: Tensor) -> Tensor:
        """The same values, from a model's input."""
        if self.dtype == tf.string:
            present = tf.not_equal(raw, "")
        else:
            present = tf.equal(raw, raw)
            raw = tf.cast(raw if self.dtype == tf.float32 else tf.where(present, raw, tf.zeros_like(raw)), self.dtype)
        raw = tf.reshape(raw, (-1, *(self.shape or (1,) * self.sparse)))
        if not self.sparse:
            return raw
        present = tf.reshape(present, tf.shape(raw))
        places = tf.where(present)
        values = tf.gather_nd(raw, places)
        if self.input.padded:  # Close the gaps that missing items leave.
            order = tf.gather_nd(tf.cumsum(tf.cast(present, tf.int64), axis=1, exclusive=True), places)
            places = tf.stack([places[:, 0], order], axis=1)
        return tf.SparseTensor(places, values, tf.shape(raw, out_type=tf.int64))


def record_batch(columns: Sequence[Column], table: pa.Table) -> pa.RecordBatch:
    return pa.record_batch({column.input.column: column.to_arrow(table) for column in columns})
