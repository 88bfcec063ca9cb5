"""How many folds are fitted at once."""

# Above this many cells LightGBM keeps several threads busy itself, and each fold's copy of the rows is large.
_MOST_CELLS_IN_PARALLEL = 10_000_000


def folds_at_once(cells: int, folds: int, threads: int) -> int:
    return 1 if cells > _MOST_CELLS_IN_PARALLEL else min(folds, threads)
