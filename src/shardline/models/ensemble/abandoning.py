"""Giving up a trial after its first fold, if it would be of no use by itself or in the blend."""

from collections.abc import Sequence

from shardline.models.ensemble import blend
from shardline.models.ensemble.outcomes import held_out_scores, is_whole
from shardline.models.ensemble.rows import Rows
from shardline.models.search.trials import Trial
from shardline.tensors.backends.arrow import Array

# On fewer rows the comparison is noise, and a trial costs little anyway.
_FEWEST_ROWS = 500
# A trial goes on if its loss is within this factor of the best trial's,
_CLOSE = 1.02
# or if the blend's loss falls below this factor when it is mixed in at this weight.
_GAIN = 0.998
_WEIGHT = 0.2
_MOST_BLENDED = 12


class FirstFold:
    """Compares trials on the rows that the first fold holds out."""

    def __init__(self, rows: Rows) -> None:
        self._is_held_out = rows.folds == 0
        self._table = rows.table[self._is_held_out]
        self._scores: dict[int, Array] = {}

    def hopeless_loss(self, scores: Array, finished: Sequence[Trial]) -> float | None:
        """For a trial to give up, the loss that these scores suggest for all rows. None for one that should go on."""
        whole = sorted(filter(is_whole, finished), key=lambda trial: trial.loss)
        if not whole or len(scores) < _FEWEST_ROWS:
            return None
        loss = self._table.loss
        best_loss = loss(self._scores_of(whole[0]))
        if best_loss == 0 or loss(scores) <= _CLOSE * best_loss:
            return None

        others = {trial.number: self._scores_of(trial) for trial in whole[:_MOST_BLENDED]}
        so_far = blend.select(others, loss)
        blended = sum(weight * others[number] for number, weight in so_far.weights.items())
        if loss((1 - _WEIGHT) * blended + _WEIGHT * scores) < _GAIN * so_far.loss:
            return None
        return whole[0].loss * loss(scores) / best_loss

    def _scores_of(self, trial: Trial) -> Array:
        if trial.number not in self._scores:
            self._scores[trial.number] = held_out_scores(trial)[self._is_held_out]
        return self._scores[trial.number]
