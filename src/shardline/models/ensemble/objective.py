"""One trial of an ensemble: a learner with some settings, fitted on every fold."""

import math
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from shardline import progress
from shardline.models.ensemble import space
from shardline.models.ensemble.composition import Member
from shardline.models.ensemble.learners import LEARNERS
from shardline.models.ensemble.learners.base import FoldModel, Limits
from shardline.models.ensemble.learners.perceptrons import Perceptrons
from shardline.models.ensemble.parallelism import folds_at_once
from shardline.models.ensemble.rows import Extras, Rows
from shardline.models.ensemble.settings import EnsembleSettings
from shardline.models.gbdt import objectives
from shardline.models.search.objective import Allowance, Objective, Params, Result
from shardline.models.search.trials import Trial
from shardline.tensors.backends.arrow import Array
from shardline.training.checkpoint import pack, unpack

_SCORES = "held_out_scores.npz"
# No trial takes more of the budget than this, but the first, which may be all that there is time for.
_MOST_OF_BUDGET = 0.2
_MOST_OF_BUDGET_AT_FIRST = 0.35
# A trial is skipped if less is left than this share of the budget, and than half of what its kind usually takes.
_LEAST_OF_BUDGET = 0.05
# At the portfolio's own rates, two cores get through about this many cells for each second of the budget.
_CELLS_PER_SECOND = 8000
_FASTEST_PACE = 4
# One member may take this share of `max_latency`.
_MOST_OF_LATENCY = 0.4
_SECONDS_TO_FINISH = 0.5
_SECONDS_TO_FINISH_PER_SCORE = 5e-6
_SECONDS_TO_MEASURE_LATENCY = 3


class BaggedTrial(Objective):
    @cached_property
    def rows(self) -> Rows:
        return Rows(self.assignment)

    def portfolio(self) -> Sequence[Params]:
        return self._space.portfolio()

    def suggest(self, trial: optuna.Trial, finished: Sequence[Trial]) -> Params:
        return self._space.suggest(trial)

    def as_suggested(self, params: Params) -> Params:
        return space.as_suggested(params)

    def reserve(self, finished: Sequence[Trial]) -> float:
        seconds = _SECONDS_TO_FINISH + _SECONDS_TO_FINISH_PER_SCORE * len(self.rows.table) * self._outputs
        return seconds + _SECONDS_TO_MEASURE_LATENCY if self._max_latency else seconds

    def run(self, params: Params, allowance: Allowance) -> Result | None:
        if self._is_too_late(params, allowance):
            return None
        extras = Extras(*(params.get(name, False) for name in space.EXTRAS))
        models = self._fit_folds(params, extras, allowance)

        scores = np.empty((len(self.rows.table), models[0].held_out_scores.shape[1]), np.float32)
        files = {}
        for fold, model in enumerate(models):
            scores[self.rows.folds == fold] = model.held_out_scores
            files |= {f"fold-{fold}-{place}": part for place, part in enumerate(model.parts)}
        columns = self.rows.selection(extras)
        member = Member(trial=allowance.number, learner=params["learner"], columns=columns, files=tuple(files))
        details = {
            "member": member.model_dump(mode="json"),
            "size": sum(model.size for model in models),
            "latency": sum(model.latency for model in models),
        }
        return Result(self.rows.table.loss(scores), files | {_SCORES: bytes(pack({"scores": scores}))}, details)

    def _fit_folds(self, params: Params, extras: Extras, allowance: Allowance) -> list[FoldModel]:
        folds = self.rows.fold_count
        at_once = folds_at_once(self.rows.table.values.size, folds, allowance.threads)
        threads = allowance.threads // at_once
        share = _MOST_OF_BUDGET_AT_FIRST if allowance.is_required else _MOST_OF_BUDGET
        seconds = min(allowance.seconds_left, share * self._budget) / math.ceil(folds / at_once)
        latency = _MOST_OF_LATENCY * (self._max_latency or math.inf) / folds
        first_seed = self.assignment.settings.seed + allowance.number * folds
        limits = [Limits(seconds, threads, latency, (first_seed + fold) % 2**31) for fold in range(folds)]

        models = []
        # One thread for each product of matrices gives the same weights on any number of cores.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(at_once) as pool:
            progress.update(params["learner"], 0, folds)
            for model in pool.map(partial(self._fit_fold, params, extras), range(folds), limits):
                models.append(model)
                progress.update(params["learner"], len(models), folds)
        return models

    def _fit_fold(self, params: Params, extras: Extras, number: int, limits: Limits) -> FoldModel:
        own_params = {name: value for name, value in params.items() if name not in ("learner", *space.EXTRAS)}
        return LEARNERS[params["learner"]].fit_fold(self.rows.fold(number, extras), own_params, limits)

    def _is_too_late(self, params: Params, allowance: Allowance) -> bool:
        if allowance.is_required or allowance.seconds_left >= _LEAST_OF_BUDGET * self._budget:
            return False
        alike = [trial for trial in allowance.finished if trial.params["learner"] == params["learner"]]
        return not alike or allowance.seconds_left < statistics.median(trial.seconds for trial in alike) / 2

    @cached_property
    def _space(self) -> space.Space:
        table = self.rows.table
        cells_per_second = table.values.size * self._outputs / self._budget
        return space.Space(
            available=self.rows.available,
            takes_perceptrons=Perceptrons.suits(table.label),
            other_objective="tweedie" if self._suits_tweedie() else None,
            pace=min(_FASTEST_PACE, max(1, math.sqrt(cells_per_second / _CELLS_PER_SECOND))),
        )

    def _suits_tweedie(self) -> bool:
        """It also predicts the mean, and does better on amounts whose effects multiply, such as prices and counts."""
        table = self.rows.table
        if "tweedie" not in objectives.allowed(table.label) or table.label.double:
            return False
        return bool(table.labels.min() >= 0 and table.label.mean > 0)

    @cached_property
    def _outputs(self) -> int:
        """How many trees a round grows."""
        scores = self.rows.table[:1].targets().size
        return 1 if scores == 2 and self.rows.table.label.is_one_class else scores

    @property
    def _budget(self) -> float:
        return self.assignment.settings.search_budget or math.inf

    @property
    def _max_latency(self) -> float | None:
        return self.assignment.settings.part(EnsembleSettings).max_latency


def member_of(trial: Trial) -> Member:
    return Member.model_validate(trial.details["member"])


def held_out_scores(trial: Trial) -> Array:
    """Each row's, from the model of the fold that held it out."""
    return unpack(trial.read(_SCORES))["scores"]
