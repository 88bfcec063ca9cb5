"""How large the matrix is, from which a family works out the memory that it needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardline.models.matrix.text_scores import text_column_count

if TYPE_CHECKING:
    from shardline.features.schema import Schema
    from shardline.models.matrix.layout import Matrix
    from shardline.tasks.label import Field, Label

BINS_PER_NUMBER = 255
_BINS_PER_INDICATOR = 2
_BYTES_PER_CELL = 4


@dataclass(frozen=True)
class MatrixSize:
    rows: int
    """Of the train split."""
    validation_rows: int
    columns: int
    bins: int
    """The most values that trees tell apart, added up over the columns."""
    label: Label
    categories: int = 0
    """How many of the features are one id."""

    @classmethod
    def of(cls, schema: Schema, rows: Mapping[str, int], matrix: Matrix | None) -> MatrixSize:
        """Without the matrix, which is laid out from the shards, it is the least size that the features allow."""
        columns = 0
        bins = 0
        for place, field in enumerate(schema.inputs):
            part = matrix.parts[place] if matrix else None
            if field.terms:
                count = text_column_count(schema.label)
                bins_of_each = BINS_PER_NUMBER
            elif part is not None and part.ids is not None:
                count = len(part.names(field.name))
                bins_of_each = _BINS_PER_INDICATOR
            elif field.padding is not None:
                count = 1
                bins_of_each = _BINS_PER_INDICATOR
            else:
                count = field.width
                bins_of_each = _bins_of(field, rows["train"])
            columns += count
            bins += count * bins_of_each
        categories = sum(field.size is not None and not field.shape for field in schema.inputs)
        return cls(rows["train"], rows["validation"], columns, bins, schema.label, categories)

    @property
    def all_rows(self) -> int:
        return self.rows + self.validation_rows

    @property
    def matrix_bytes(self) -> int:
        """Of the train and the validation split."""
        return _BYTES_PER_CELL * self.columns * self.all_rows


def _bins_of(field: Field, rows: int) -> int:
    return min(rows, field.size or BINS_PER_NUMBER)
