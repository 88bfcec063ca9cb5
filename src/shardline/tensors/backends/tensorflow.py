"""The primitives in TensorFlow, for a SavedModel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from shardline.tensors.backends import tensorflow_words
from shardline.tensors.expr import Expr, evaluate, ordered
from shardline.tensors.words import Cut

Tensor = Any


class Features(tf.Module):
    """Computes some outputs from feeds, and owns the lookup tables and modules that they need."""

    def __init__(self, outputs: Sequence[Expr]) -> None:
        super().__init__()
        self._backend = _Backend(outputs)
        # A SavedModel keeps only what it reaches through attributes.
        self.tables = list(self._backend.tables.values())
        self.modules = [call.attrs["module"].loaded for call in ordered(outputs) if call.primitive == "run_module"]

    def __call__(self, feeds: Mapping[str, Tensor]) -> list[Tensor]:
        return list(evaluate(self._backend.outputs, self._backend, lambda name: feeds[name]))


def _table(keys: pa.Array, ids: Any, default: int) -> Any:
    dtype = tf.string if pa.types.is_string(keys.type) else tf.int64
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant(keys.to_pylist(), dtype), tf.constant(ids, tf.int64))
    return tf.lookup.StaticHashTable(pairs, default)


class _SharedTables(tf.Module):
    """Two tables for any number of columns, since a SavedModel traces and loads three functions for each that it has.

    The first numbers the keys of all columns, so that no text is copied. The second has the id for each pair of such a
    number and a column. The lookups have the same default.
    """

    def __init__(self, lookups: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        keys = pa.concat_arrays([attrs["keys"] for attrs in lookups]).dictionary_encode()
        self.codes = _table(keys.dictionary, np.arange(len(keys.dictionary)), default=-1)

        places = np.repeat(np.arange(len(lookups)), [len(attrs["keys"]) for attrs in lookups])
        pairs = keys.indices.to_numpy().astype(np.int64) * len(lookups) + places
        ids = np.concatenate([attrs["ids"] for attrs in lookups])
        self.ids = _table(pa.array(pairs), ids, lookups[0]["default"])

    def lookup(self, columns: Sequence[Tensor]) -> list[Tensor]:
        """A value that no column knows makes a negative pair, and so gets the default."""
        codes = tf.stack([self.codes.lookup(column) for column in columns])
        places = np.arange(len(columns))[:, None]
        ids = self.ids.lookup(codes * len(columns) + places)
        return list(tf.unstack(ids, len(columns)))


class _Backend:
    """The primitives, with the lookup tables for some outputs."""

    add = staticmethod(tf.add)
    subtract = staticmethod(tf.subtract)
    multiply = staticmethod(tf.multiply)
    divide = staticmethod(tf.divide)
    less = staticmethod(tf.less)
    equal = staticmethod(tf.equal)
    where = staticmethod(tf.where)
    is_nan = staticmethod(tf.math.is_nan)
    absolute = staticmethod(tf.abs)
    floor = staticmethod(tf.floor)
    log1p = staticmethod(tf.math.log1p)
    sin = staticmethod(tf.sin)
    exp = staticmethod(tf.exp)
    sqrt = staticmethod(tf.sqrt)
    maximum = staticmethod(tf.maximum)

    def __init__(self, outputs: Sequence[Expr]) -> None:
        self.outputs = outputs
        # Tables must exist before a function is traced. Each lookup has an `ids` array of its own.
        self.tables = {}
        for call in ordered(outputs):
            if call.primitive == "lookup":
                self.tables[id(call.attrs["ids"])] = _table(**call.attrs)
            elif call.primitive == "lookup_each":
                self.tables[id(call.attrs["lookups"])] = _SharedTables(**call.attrs)

    def constant(self, value: float | np.ndarray) -> Tensor:
        return tf.constant(value, tf.float64)

    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return tf.where(x < low, low, tf.where(high < x, high, x))

    def cast(self, x: Tensor, to: str) -> Tensor:
        return tf.cast(x, to)

    def parse_number(self, text: Tensor) -> Tensor:
        return tf.strings.to_number(text, tf.float64)

    def fill_text(self, text: Tensor, value: str) -> Tensor:
        return tf.where(tf.equal(text, ""), value, text)

    def split_words(self, text: Tensor, cuts: Sequence[Cut], length: int) -> Tensor:
        return tensorflow_words.split(text, cuts, length)

    def lookup(self, x: Tensor, keys: pa.Array, ids: Any, default: int) -> Tensor:
        return self.tables[id(ids)].lookup(x)

    def hash_bucket(self, text: Tensor, buckets: int) -> Tensor:
        return tf.strings.to_hash_bucket_fast(text, buckets)

    def search_sorted(self, x: Tensor, edges: Any) -> Tensor:
        flat = tf.searchsorted(tf.constant(edges), tf.reshape(x, [-1]), side="right", out_type=tf.int64)
        return tf.reshape(flat, tf.shape(x))

    def gather(self, ids: Tensor, table: Any) -> Tensor:
        return tf.gather(tf.constant(table), ids)

    def sum_rows(self, ids: Tensor, table: Any) -> Tensor:
        cells = tf.where(tf.not_equal(ids, 0))
        addends = tf.cast(tf.gather(tf.constant(table), tf.gather_nd(ids, cells)), tf.float64)
        return tf.math.unsorted_segment_sum(addends, cells[:, 0], tf.shape(ids)[0])

    def affine(self, x: Tensor, weights: Any, bias: Any) -> Tensor:
        return tf.matmul(x, tf.constant(weights)) + tf.constant(bias)

    def stack(self, *columns: Tensor) -> Tensor:
        return tf.stack(columns, axis=-1)

    def concatenate(self, *parts: Tensor) -> Tensor:
        return tf.concat(parts, axis=-1)

    def take_columns(self, x: Tensor, places: Any) -> Tensor:
        return tf.gather(x, places, axis=1)

    def one_hot(self, ids: Tensor, size: int, skip: int | None) -> Tensor:
        if skip is None:
            return tf.one_hot(ids, size, dtype=tf.float64)
        ids = tf.where(tf.equal(ids, skip), tf.constant(-1, tf.int64), ids)
        return tf.reduce_max(tf.one_hot(ids, size, dtype=tf.float64), axis=1)

    def run_module(self, *args: Tensor, module: Any) -> list[Tensor]:
        return list(module.loaded.apply(*args))

    def output(self, outputs: list[Tensor], index: int) -> Tensor:
        return outputs[index]

    # The primitives of `tensors.stacking`

    def stack_columns(self, *columns: Tensor) -> Tensor:
        return tf.stack(columns)

    def pick_columns(self, matrix: Tensor, places: Any) -> Tensor:
        return tf.gather(matrix, places)

    def split_columns(self, matrix: Tensor, count: int) -> list[Tensor]:
        return list(tf.unstack(matrix, count))

    def column_of(self, parts: list[Tensor], index: int) -> Tensor:
        return parts[index]

    def lookup_each(self, *columns: Tensor, lookups: Sequence[Mapping[str, Any]]) -> list[Tensor]:
        return list(self.tables[id(lookups)].lookup(columns))
