"""The primitives in NumPy and Arrow. Text stays dictionary-encoded, so each distinct value is looked up once."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from shardline.compute.farmhash import fingerprint
from shardline.tensors.backends import arrow_words
from shardline.tensors.expr import Expr, evaluate
from shardline.tensors.words import Cut

Array = NDArray[Any]

_LOG1P_OF_COUNTS = np.log1p(np.arange(2.0**15))


@dataclass(frozen=True)
class Text:
    """A tensor of texts."""

    codes: Array
    """The place of each text in `dictionary`."""
    dictionary: pa.Array
    """Has no nulls, and may repeat a value."""

    def map(self, per_entry: Array) -> Array:
        """A tensor of this shape, from a result for each entry of the dictionary."""
        return per_entry.take(self.codes)

    def to_numpy(self) -> Array:
        return self.map(self.dictionary.to_numpy(zero_copy_only=False))


def run(outputs: Sequence[Expr], feeds: Callable[[str], Array | Text]) -> Iterator[Any]:
    """Compute the outputs one at a time. The functions below are this back end's primitives."""
    return evaluate(outputs, sys.modules[__name__], feeds)


def run_in_slices(output: Expr, matrix: Array, dtype: DTypeLike | None = None, rows_at_once: int = 4096) -> Array:
    """An expression whose one feed is the matrix, a few rows at a time, so that its steps take little memory."""
    parts = []
    for start in range(0, max(1, len(matrix)), rows_at_once):
        rows = matrix[start : start + rows_at_once]
        (part,) = run([output], lambda _, rows=rows: rows)  # type: ignore[misc]
        parts.append(np.asarray(part, dtype))
    return np.concatenate(parts)


add = np.add
subtract = np.subtract
multiply = np.multiply
divide = np.divide
absolute = np.absolute
less = np.less
equal = np.equal
is_nan = np.isnan
clip = np.clip
floor = np.floor
sin = np.sin
exp = np.exp
sqrt = np.sqrt
maximum = np.maximum


def constant(value: float | Array) -> Array:
    return np.asarray(value, np.float64)


def log1p(x: Array) -> Array:
    """It is mostly used on counts, and looking one up takes a fifth of the time."""
    counts = np.clip(x.astype(np.intp), 0, len(_LOG1P_OF_COUNTS) - 1)
    result: Array = np.log1p(x, out=np.asarray(_LOG1P_OF_COUNTS.take(counts)), where=counts != x)
    return result


def where(condition: Array, then: Array, otherwise: Array) -> Array:
    # Most conditions are about rare values, and a test costs far less than a selection.
    if np.ndim(otherwise) and not condition.any():
        return otherwise
    if np.ndim(then) and condition.all():
        return then
    return np.where(condition, then, otherwise)


def cast(x: Array, to: str) -> Array:
    return x.astype(to, copy=False)


def parse_number(text: Text) -> Array:
    return text.map(text.dictionary.cast(pa.float64()).to_numpy())


def fill_text(text: Text, value: str) -> Text:
    return Text(text.codes, pc.if_else(pc.equal(text.dictionary, ""), value, text.dictionary))


def split_words(text: Text, cuts: Sequence[Cut], length: int) -> Text:
    used, place_of_row = np.unique(text.codes, return_inverse=True)
    codes, words = arrow_words.split(text.dictionary.take(used), cuts, length)
    return Text(codes[place_of_row], words)


def lookup(x: Array | Text, keys: pa.Array, ids: Array, default: int) -> Array:
    if isinstance(x, Text):
        return x.map(_find(x.dictionary, keys, ids, default))
    return _find(pa.array(x.ravel()), keys, ids, default).reshape(x.shape)


def _find(values: pa.Array, keys: pa.Array, ids: Array, default: int) -> Array:
    places = pc.index_in(values, keys).fill_null(len(keys)).to_numpy()
    return np.append(ids, default).take(places)


def hash_bucket(text: Text, buckets: int) -> Array:
    return text.map((fingerprint(text.dictionary) % np.uint64(buckets)).astype(np.int64))


def search_sorted(x: Array, edges: Array) -> Array:
    return np.searchsorted(edges, x, side="right")


def gather(ids: Array, table: Array) -> Array:
    return table.take(ids, axis=0)


def sum_rows(ids: Array, table: Array) -> Array:
    from scipy.sparse import csr_array

    rows, places = np.nonzero(ids)
    used, columns = np.unique(ids[rows, places], return_inverse=True)
    counts = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(ids), len(used)))
    sums: Array = counts @ table[used].astype(np.float64)
    return sums


def affine(x: Array, weights: Array, bias: Array) -> Array:
    return x @ weights + bias


def stack(*columns: Array) -> Array:
    return np.stack(columns, axis=-1)


def concatenate(*parts: Array) -> Array:
    return np.concatenate(parts, axis=-1)


def take_columns(x: Array, places: Array) -> Array:
    return x.take(places, axis=1)


def one_hot(ids: Array, size: int, skip: int | None) -> Array:
    hot = np.zeros((len(ids), size))
    ids_by_row = ids[:, None] if skip is None else ids
    np.put_along_axis(hot, ids_by_row, 1, axis=1)
    if skip is not None:
        hot[:, skip] = 0
    return hot


def run_module(*args: Array | Text, module: Any) -> list[Array]:
    return module.run([arg.to_numpy() if isinstance(arg, Text) else arg for arg in args])


def output(outputs: list[Array], index: int) -> Array:
    return outputs[index]
