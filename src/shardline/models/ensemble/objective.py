"""One trial of an ensemble: a learner with some settings, fitted on every fold."""

import math
import statistics
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from threading import Event

import optuna
from threadpoolctl import threadpool_limits

from shardline import progress
from shardline.models.ensemble import pacing, space
from shardline.models.ensemble.abandoning import FirstFold
from shardline.models.ensemble.learners import LEARNERS
from shardline.models.ensemble.learners.base import FoldModel, Limits
from shardline.models.ensemble.learners.perceptrons import Perceptrons
from shardline.models.ensemble.outcomes import is_whole, result_of
from shardline.models.ensemble.rows import Extras, Rows
from shardline.models.ensemble.settings import EnsembleSettings
from shardline.models.gbdt import objectives
from shardline.models.search.objective import Allowance, Objective, Params, Result
from shardline.models.search.trials import Trial

_SEEDS = 2**31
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
        models = []
        with closing(self._fit_folds(params, extras, allowance)) as fitted:
            models.append(next(fitted))
            loss = self._first_fold.hopeless_loss(models[0].held_out_scores, allowance.finished)
            if loss is not None:
                return Result(loss, abandoned=True)
            models += fitted
        return result_of(allowance.number, params["learner"], self.rows.selection(extras), models, self.rows)

    def _fit_folds(self, params: Params, extras: Extras, allowance: Allowance) -> Generator[FoldModel, None, None]:
        """Each fold's model in turn. Closing it stops those that are under way."""
        folds = self.rows.fold_count
        schedule = self._schedule(allowance)
        columns = sum(map(len, self.rows.selection(extras).values()))
        most_learnt = schedule.learnt_rows(len(self.rows.table), columns)
        limits = Limits(
            seconds=schedule.seconds_per_fold,
            threads=schedule.threads_per_fold,
            latency=_MOST_OF_LATENCY * (self._max_latency or math.inf) / folds,
            seed=self.assignment.settings.seed + allowance.number * folds,
            cancelled=Event(),
        )
        fit_fold = partial(self._fit_fold, params, extras, limits, most_learnt)
        # One thread for each product of matrices gives the same weights on any number of cores.
        with threadpool_limits(1, "blas"):
            pool = ThreadPoolExecutor(schedule.folds_at_once)
            try:
                for done, model in enumerate(pool.map(fit_fold, range(folds))):
                    progress.update(params["learner"], done + 1, folds)
                    yield model
            finally:
                limits.cancelled.set()
                pool.shutdown(cancel_futures=True)

    def _fit_fold(self, params: Params, extras: Extras, limits: Limits, most_learnt: int, number: int) -> FoldModel:
        started = time.monotonic()
        fold = self.rows.fold(number, extras, most_learnt)
        seconds = limits.seconds - (time.monotonic() - started)
        own_params = {name: value for name, value in params.items() if name not in ("learner", *space.EXTRAS)}
        own_limits = replace(limits, seconds=seconds, seed=(limits.seed + number) % _SEEDS)
        return LEARNERS[params["learner"]].fit_fold(fold, own_params, own_limits)

    def _schedule(self, allowance: Allowance) -> pacing.FoldSchedule:
        share = pacing.MOST_OF_BUDGET if allowance.finished else pacing.MOST_OF_BUDGET_AT_FIRST
        seconds = min(allowance.seconds_left, share * self._budget)
        return pacing.FoldSchedule.of(self.rows.table.values.size, self.rows.fold_count, seconds, allowance.threads)

    def _is_too_late(self, params: Params, allowance: Allowance) -> bool:
        if allowance.is_required or allowance.seconds_left >= _LEAST_OF_BUDGET * self._budget:
            return False
        alike = [
            trial for trial in allowance.finished if is_whole(trial) and trial.params["learner"] == params["learner"]
        ]
        return not alike or allowance.seconds_left < statistics.median(trial.seconds for trial in alike) / 2

    @cached_property
    def _first_fold(self) -> FirstFold:
        return FirstFold(self.rows)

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
