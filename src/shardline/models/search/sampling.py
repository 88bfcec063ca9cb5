"""Choosing the settings of the next trial, with Optuna's TPE.

No study is kept. Each choice is made from the seed, the trial's number and the trials that have ended, so a retry or
another worker chooses as this process would.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, create_trial

from shardline.models.search.objective import Objective, Params
from shardline.models.search.trials import Trial

# Optuna's default is 10, which is all the trials of many a search.
_RANDOM_TRIALS = 6
_MOST_DRAWS = 300


class Sampler:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._observations: dict[int, FrozenTrial] = {}

    def suggest(self, number: int, ended: Sequence[Trial], taken: Sequence[Params]) -> Params | None:
        """Settings that are not among `taken`. None if it finds none, as when all choices have been tried."""
        succeeded = [trial for trial in ended if trial.succeeded]
        entropy = np.random.SeedSequence([self._objective.assignment.settings.seed, number])
        seed = int(entropy.generate_state(1)[0])
        with _quiet():
            sampler = TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True, group=True)
            study = optuna.create_study(sampler=sampler)
            study.add_trials([self._observation(trial, succeeded) for trial in ended if trial.state != "skipped"])
            for draw in range(_MOST_DRAWS):
                params = self._objective.suggest(study.ask(), succeeded)
                if params not in taken:
                    return params
                if draw == 0:  # TPE would offer its favourite again and again.
                    study = optuna.create_study(sampler=RandomSampler(seed))
        return None

    def _observation(self, trial: Trial, succeeded: Sequence[Trial]) -> FrozenTrial:
        """The trial as Optuna's. A failure counts as the worst loss, which steers the search away from it."""
        if trial.number not in self._observations:
            replay = _Replay(self._objective.as_suggested(trial.params))
            earlier = [other for other in succeeded if other.number < trial.number]
            self._objective.suggest(optuna.create_study(sampler=replay).ask(), earlier)
            self._observations[trial.number] = replay.observation(trial.loss)
        return self._observations[trial.number]


class _Replay(RandomSampler):
    """Draws given values, to learn which distributions they belong to. So a portfolio's trials inform TPE too."""

    def __init__(self, values: Params) -> None:
        super().__init__(seed=0)
        self._values = values
        self._distributions: dict[str, BaseDistribution] = {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if param_name in self._values and _holds(param_distribution, self._values[param_name]):
            self._distributions[param_name] = param_distribution
            return self._values[param_name]
        return super().sample_independent(study, trial, param_name, param_distribution)

    def observation(self, loss: float) -> FrozenTrial:
        values = {name: self._values[name] for name in self._distributions}
        return create_trial(params=values, distributions=self._distributions, value=loss)


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    with suppress(ValueError, TypeError):
        create_trial(params={"value": value}, distributions={"value": distribution}, value=math.inf)
        return True
    return False


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Optuna off the terminal, and leave its logging as it was for a caller who uses it too."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
