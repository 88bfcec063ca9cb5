"""Raw columns in the forms that a `preprocessing_fn` takes: for tracing, for analysis and in a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import tensorflow as tf

from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

Form = Literal["scalar", "column", "sparse"]
"""How a column of single values is given: as `[batch]`, as `[batch, 1]`, or as a SparseTensor."""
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
        """The shape of a row, in a dense tensor."""
        if self.input.shape:
            return self.input.shape
        return () if self.form == "scalar" else (1,)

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
        values, is_present = self._flat_values(table)
        width = math.prod(self.shape)
        if self.sparse:
            lengths = is_present.reshape(-1, width).sum(axis=1)
            values = values.filter(is_present)
        else:
            lengths = np.full(len(table), width)
        return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), values)

    def _flat_values(self, table: pa.Table) -> tuple[pa.Array, Array]:
        """The values of all rows end to end, and which of them are not missing."""
        raw = inputs.tensor(table, self.input)
        if isinstance(raw, Text):
            texts = raw.dictionary.cast(pa.large_binary()).take(raw.codes.ravel())
            return texts, raw.map(np.asarray(raw.dictionary) != "").ravel()
        is_present = np.abs(raw.ravel()) < inputs.LARGEST
        missing = np.nan if self.dtype == tf.float32 else 0
        numbers = np.where(is_present, raw.ravel(), missing)
        return pa.array(numbers.astype(self.dtype.as_numpy_dtype)), is_present

    def to_tensor(self, raw: Tensor) -> Tensor:
        """The same values, from a model's input."""
        if self.dtype == tf.string:
            is_present = tf.not_equal(raw, "")
        else:
            is_present = tf.equal(raw, raw)
            if self.dtype != tf.float32:
                raw = tf.where(is_present, raw, tf.zeros_like(raw))
            raw = tf.cast(raw, self.dtype)
        raw = tf.reshape(raw, (-1, *self.shape))
        return self._to_sparse(raw, is_present) if self.sparse else raw

    def _to_sparse(self, dense: Tensor, is_present: Tensor) -> Tensor:
        is_present = tf.reshape(is_present, tf.shape(dense))
        indices = tf.where(is_present)
        values = tf.gather_nd(dense, indices)
        if self.input.padded:  # Close the gaps that missing items leave.
            present_before = tf.cumsum(tf.cast(is_present, tf.int64), axis=1, exclusive=True)
            places_in_row = tf.gather_nd(present_before, indices)
            indices = tf.stack([indices[:, 0], places_in_row], axis=1)
        return tf.SparseTensor(indices, values, tf.shape(dense, out_type=tf.int64))


def record_batch(columns: Sequence[Column], table: pa.Table) -> pa.RecordBatch:
    return pa.record_batch({column.input.column: column.to_arrow(table) for column in columns})
