"""The columns that an ensemble's members read: the matrix, and blocks of columns that are derived from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.combinations import Combinations
from shardline.models.ensemble.columns.statistics import TargetStatistics
from shardline.models.ensemble.stored_arrays import from_arrays, to_arrays
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.training.checkpoint import pack, unpack

MATRIX = "matrix"
COMBINATIONS = "combinations"
STATISTICS = "statistics"

Selection = Mapping[str, Sequence[int]]
"""The places of some columns in each block. They stand side by side in this order."""


@dataclass(frozen=True)
class DerivedColumns:
    """What all trials share."""

    combinations: Combinations
    statistics: TargetStatistics

    @classmethod
    def from_bytes(cls, content: bytes) -> "DerivedColumns":
        arrays = unpack(content)
        statistics = TargetStatistics(from_arrays(Codes, arrays, "codes"), arrays[STATISTICS])
        return cls(from_arrays(Combinations, arrays, COMBINATIONS), statistics)

    def to_bytes(self) -> bytes:
        arrays = to_arrays(self.combinations, COMBINATIONS) | to_arrays(self.statistics.codes, "codes")
        return bytes(pack(arrays | {STATISTICS: self.statistics.table}))

    def expressions(self, matrix: Expr, selections: Sequence[Selection]) -> list[Expr]:
        """The float32 columns of each selection. A block that none of them reads is not computed."""
        values = expr.cast(matrix, "float64")
        derivations = {COMBINATIONS: self.combinations.expression, STATISTICS: self.statistics.expression}
        wanted = {block for selection in selections for block in selection}
        blocks = {block: derive(values) for block, derive in derivations.items() if block in wanted}
        blocks[MATRIX] = values

        selected = []
        for selection in selections:
            parts = [expr.take_columns(blocks[block], list(places)) for block, places in selection.items()]
            selected.append(expr.cast(expr.concatenate(parts), "float32"))
        return selected
