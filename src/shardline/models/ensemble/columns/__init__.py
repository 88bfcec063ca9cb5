"""The columns that an ensemble's members read: the matrix, and blocks of columns that are derived from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.combinations import Combinations
from shardline.models.ensemble.columns.counts import Counts
from shardline.models.ensemble.columns.means import Means
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.training.npz import from_arrays, pack, to_arrays, unpack

MATRIX = "matrix"
COMBINATIONS = "combinations"
COUNTS = "counts"
MEANS = "means"

Selection = Mapping[str, Sequence[int]]
"""The places of some columns in each block. They stand side by side in this order."""


@dataclass(frozen=True)
class DerivedColumns:
    """What all trials share."""

    combinations: Combinations
    codes: Codes
    counts: Counts
    means: Means

    @classmethod
    def from_bytes(cls, content: bytes) -> "DerivedColumns":
        arrays = unpack(content)
        combinations = from_arrays(Combinations, arrays, COMBINATIONS)
        codes = from_arrays(Codes, arrays, "codes")
        return cls(combinations, codes, Counts(codes, arrays[COUNTS]), Means(codes, arrays[MEANS]))

    def to_bytes(self) -> bytes:
        arrays = to_arrays(self.combinations, COMBINATIONS) | to_arrays(self.codes, "codes")
        return pack(arrays | {COUNTS: self.counts.table, MEANS: self.means.table})

    def expressions(self, matrix: Expr, selections: Sequence[Selection]) -> list[Expr]:
        """The float32 columns of each selection. A block that none of them reads is not computed."""
        values = expr.cast(matrix, "float64")
        slots = expr.cast(self.codes.expression(values), "int64")
        blocks = {
            MATRIX: values,
            COMBINATIONS: self.combinations.expression(values),
            COUNTS: self.counts.expression(slots),
            MEANS: self.means.expression(slots),
        }
        selected = []
        for selection in selections:
            parts = [expr.take_columns(blocks[block], list(places)) for block, places in selection.items()]
            selected.append(expr.cast(expr.concatenate(parts), "float32"))
        return selected
