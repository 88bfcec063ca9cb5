"""How a trial divides its time and its threads among the folds, and how many rows that lets each model learn from."""

import math
from dataclasses import dataclass

# No trial takes more of the budget than this, but the first, which may be all that there is time for.
MOST_OF_BUDGET = 0.2
MOST_OF_BUDGET_AT_FIRST = 0.35
# Above this many cells LightGBM keeps several threads busy itself, and each fold's copy of the rows is large.
_MOST_CELLS_IN_PARALLEL = 10_000_000
# A thread fits a model on about this many cells, derived ones included, for each second that it is given.
_CELLS_PER_THREAD_SECOND = 1_500_000
_ALWAYS_LEARNT_CELLS = 2_000_000


@dataclass(frozen=True)
class FoldSchedule:
    folds_at_once: int
    seconds_per_fold: float
    """Infinite for a search that has no budget."""
    threads_per_fold: int

    @classmethod
    def of(cls, cells: int, folds: int, seconds: float, threads: int) -> "FoldSchedule":
        """For a trial that has these seconds and threads, on a matrix of this many cells."""
        at_once = 1 if cells > _MOST_CELLS_IN_PARALLEL else min(folds, threads)
        return cls(at_once, seconds / math.ceil(folds / at_once), threads // at_once)

    def learnt_rows(self, rows: int, columns: int) -> int:
        """As many of these rows as leave a fold's model the time to converge on them."""
        affordable_cells = _CELLS_PER_THREAD_SECOND * self.seconds_per_fold * self.threads_per_fold
        return int(min(rows, max(affordable_cells, _ALWAYS_LEARNT_CELLS) / columns))
