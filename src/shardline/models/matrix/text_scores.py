"""A text's columns of the matrix: the scores of a linear model over the TF-IDF weights of its terms.

For a label with one class a row they are logits: the positive class's, or one for each of several classes. For any
other label they estimate the task's scores. `text_fitting.py` fits the model.
"""

from __future__ import annotations

import base64
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from shardline.lazy import np
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors import expr

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array


class TextScores(BaseModel, frozen=True, defer_build=True):
    """It lies in the recipe with the rest of the matrix, so every family that takes the matrix stores it alike."""

    bias: tuple[float, ...]
    """The scores of a text with no known term."""
    packed_ids: str = ""
    """The ids of the terms that the model knows, as int32 in base64."""
    packed_rows: str = ""
    """For each, as float32 in base64: its weights times its IDF, then the square of its IDF."""

    @classmethod
    def of(cls, ids: Array, idf: Array, weights: Array, bias: Array) -> TextScores:
        """`weights` is `[terms, columns]`."""
        rows = np.column_stack([weights * idf[:, None], idf**2])
        return cls(bias=tuple(bias.tolist()), packed_ids=_packed(ids, "<i4"), packed_rows=_packed(rows, "<f4"))

    @property
    def columns(self) -> int:
        return len(self.bias)

    def expression(self, ids: expr.Expr, id_count: int) -> expr.Expr:
        """The float64 scores `[batch, columns]` of a text feature, whose ids are below `id_count`."""
        row_of_id = np.zeros(id_count)
        row_of_id[self._ids] = 1 + np.arange(len(self._ids))
        sums = expr.sum_rows(self._rows, expr.cast(expr.gather(row_of_id, ids), "int64"))
        # No IDF is below 1, so the floor only keeps a text with no known term from dividing by 0.
        norm = expr.sqrt(expr.maximum(expr.take_columns(sums, [self.columns]), 1))
        return expr.take_columns(sums, range(self.columns)) / norm + expr.constants(self.bias)

    @cached_property
    def _ids(self) -> Array:
        return _unpacked(self.packed_ids, "<i4")

    @cached_property
    def _rows(self) -> Array:
        """With a first row of zeros, for padding and for the terms that the model does not know."""
        rows = _unpacked(self.packed_rows, "<f4").reshape(-1, self.columns + 1)
        return np.pad(rows, ((1, 0), (0, 0)))


def text_column_count(label: Label) -> int:
    if label.is_one_class and len(label.classes) == 2:
        return 1
    no_labels = np.empty((0, *label.shape), label.field.dtype)
    return math.prod(task_of(label).exact_scores(no_labels).shape[1:])


def _packed(values: Array, dtype: Any) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _unpacked(text: str, dtype: Any) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype)
