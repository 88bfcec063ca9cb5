"""The defaults that training and the estimate of its memory must agree on. This module needs no LightGBM."""

ROUNDS = 2000
ROWS_PER_LEAF = 20
_LEAST_LEAVES = 10


def rows_per_leaf(rows: int, wanted: int = ROWS_PER_LEAF) -> int:
    """The fewest rows that a leaf may have. It is lowered for a tiny table, which would get no split at all."""
    return min(wanted, max(1, rows // _LEAST_LEAVES))
