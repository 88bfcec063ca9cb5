"""Training an ensemble: search, then blend."""

import math
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from shardline import progress
from shardline.errors import SettingError
from shardline.models.ensemble import blend
from shardline.models.ensemble.composition import COMPOSITION, DERIVED_COLUMNS, VALIDATION_SCORES, Composition
from shardline.models.ensemble.latency import Stopwatch
from shardline.models.ensemble.objective import BaggedTrial
from shardline.models.ensemble.outcomes import cost_of, held_out_scores, is_whole, member_of
from shardline.models.ensemble.rows import Rows
from shardline.models.ensemble.settings import EnsembleSettings
from shardline.models.fit import Fit
from shardline.models.search import engine
from shardline.models.search.record import trials_file
from shardline.models.search.trials import Trial
from shardline.store import files
from shardline.tensors.backends.arrow import Array
from shardline.training.assignment import Assignment
from shardline.training.npz import pack

_LATENCY_KEY = ("train", "max_latency")
# Beside the portfolio's trials, which differ most from each other, so many of the best are offered to the blend.
_BEST_TRIALS = 16
# The blend is chosen on as many folds as hold about this many scores.
_MOST_SCORES = 400_000
# Members make the exports larger and slower. So each, and each of its bytes, must lower the loss by this share.
_GAIN_PER_MEMBER = 2e-4
_GAIN_PER_BYTE = 5e-11
_MOST_BYTES = 100_000_000
# After a blend has proved too slow, the next aims this far below the limit.
_LATENCY_MARGIN = 0.9


def fit(assignment: Assignment) -> Fit:
    max_latency = assignment.settings.part(EnsembleSettings).max_latency
    stopwatch = Stopwatch(assignment) if max_latency else None
    if stopwatch and max_latency and stopwatch.feature_seconds >= max_latency:
        taken = _in_words(stopwatch.feature_seconds)
        raise SettingError(_LATENCY_KEY, f"the features alone take {taken} a row; raise it")

    objective = BaggedTrial(assignment)
    trials = engine.search(objective)
    progress.update("blending")
    blender = _Blender(assignment, objective.rows, trials, len(objective.portfolio()))
    if stopwatch and max_latency:
        return _within(max_latency, blender, stopwatch)
    return blender.fit_of(blender.weights(math.inf))


class _Blender:
    def __init__(self, assignment: Assignment, rows: Rows, trials: Sequence[Trial], portfolio_size: int) -> None:
        self._recipe = assignment.recipe.with_state(matrix=rows.matrix)
        self._rows = rows
        self._trials = trials
        succeeded = sorted(filter(is_whole, trials), key=lambda trial: trial.loss)
        of_portfolio = [trial for trial in succeeded if trial.number < portfolio_size]
        quickest = min(succeeded, key=lambda trial: cost_of(trial).latency)
        self._offered = {trial.number: trial for trial in [*succeeded[:_BEST_TRIALS], *of_portfolio, quickest]}

        all_scores = held_out_scores(quickest).size
        is_compared = rows.folds < math.ceil(rows.fold_count * _MOST_SCORES / all_scores)
        self._compared = rows.table[is_compared]
        self._scores = {number: held_out_scores(trial)[is_compared] for number, trial in self._offered.items()}

    def weights(self, latency: float) -> dict[int, float]:
        """Those of the best blend whose members' estimated latencies add up to no more than this, if any do."""
        penalty = partial(self._penalty, max(latency, self.least_latency))
        return blend.select(self._scores, self._compared.loss, penalty).weights

    def estimated_latency(self, members: Collection[int]) -> float:
        return sum(cost_of(self._offered[number]).latency for number in members)

    @property
    def least_latency(self) -> float:
        """The estimate for the quickest trial alone."""
        return min(self.estimated_latency([number]) for number in self._offered)

    def fit_of(self, weights: dict[int, float], latency: float | None = None) -> Fit:
        members = []
        contents: dict[str, bytes] = {}
        scores: Array = np.zeros(1)
        for number, weight in sorted(weights.items()):
            trial = self._offered[number]
            member = member_of(trial).model_copy(update={"weight": weight})
            members.append(member)
            contents |= {member.path(file): trial.read(file) for file in member.files}
            scores = scores + weight * held_out_scores(trial).astype(float)

        table = self._rows.table
        validation = slice(self._rows.train_rows, None)
        composition = Composition(members=tuple(members), trials=len(self._trials), latency=latency)
        contents |= trials_file(self._trials, weights)
        contents[COMPOSITION] = files.to_json(composition.model_dump(mode="json"))
        contents[DERIVED_COLUMNS] = self._rows.derived.to_bytes()
        contents[VALIDATION_SCORES] = pack({"scores": scores[validation]})
        validation_loss = table[validation].loss(scores[validation]) if len(table[validation]) else None
        fit = Fit.in_one_pass(self._recipe, contents, table.loss(scores), validation_loss)
        fit.position.parameters = sum(cost_of(self._offered[number]).parameters for number in weights)
        return fit

    def _penalty(self, latency: float, members: Collection[int]) -> float:
        size = sum(cost_of(self._offered[number]).size for number in members)
        is_too_large = len(members) > 1 and size > _MOST_BYTES
        if is_too_large or self.estimated_latency(members) > latency:
            return math.inf
        return _GAIN_PER_MEMBER * len(members) + _GAIN_PER_BYTE * size


def _within(max_latency: float, blender: _Blender, stopwatch: Stopwatch) -> Fit:
    """The best blend that is measured to be quick enough. Each that is not corrects the estimates for the next."""
    room = max_latency - stopwatch.feature_seconds
    allowed = room
    while True:
        weights = blender.weights(allowed)
        progress.update("measuring the latency")
        measured = stopwatch.time(blender.fit_of(weights))
        if measured <= room:
            return blender.fit_of(weights, stopwatch.feature_seconds + measured)
        estimated = blender.estimated_latency(weights)
        if estimated <= blender.least_latency:
            quickest = _in_words(stopwatch.feature_seconds + measured)
            raise SettingError(
                _LATENCY_KEY, f"the quickest trial alone takes {quickest} a row; raise it, or use `gbdt`"
            )
        allowed = _LATENCY_MARGIN * estimated * room / measured


def _in_words(seconds: float) -> str:
    return f"{seconds * 1000:.2g} ms"
