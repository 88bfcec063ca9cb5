"""One worker of a search: claim the next trial, run it, store it, and go on until the search is over."""

import math
import time
from collections.abc import Sequence
from pkgutil import resolve_name

from shardline import errors, progress
from shardline.errors import InputError, SettingError, ShardlineError
from shardline.models.search.objective import Allowance, Objective, Params, Result
from shardline.models.search.sampling import Sampler
from shardline.models.search.trials import Claim, Trial, TrialStore
from shardline.store.artifact import DamagedArtifactError
from shardline.training.assignment import Assignment, Worker
from shardline.training.recipe import MODEL_KEY

_MOST_SKIPS_IN_A_ROW = 8
# With this many failures and no model, the fault is not in the settings that are searched.
_MOST_FAILURES_AT_FIRST = 10


def work(assignment: Assignment, worker: Worker) -> None:
    """What a launcher starts each worker with."""
    objective = resolve_name(assignment.trainer)(assignment)
    Searcher(objective, worker.rank, worker.threads, worker.gpus.start).run()


class Searcher:
    def __init__(self, objective: Objective, rank: int, threads: int, first_gpu: int = 0) -> None:
        assignment = objective.assignment
        assert assignment.started is not None
        self._objective = objective
        self._rank = rank
        self._threads = threads
        self._first_gpu = first_gpu
        self._started = assignment.started
        self._store = TrialStore(assignment.folder, launch=f"{assignment.started:.6f}")
        self._sampler = Sampler(objective)
        self._portfolio = objective.portfolio()

    def run(self) -> None:
        self._give_up_lost_trial()
        skips = 0
        while skips < _MOST_SKIPS_IN_A_ROW:
            ended = self._store.ended()
            under_way = self._store.under_way()
            claim = self._next_claim(ended, under_way)
            if claim is None:
                return
            if not self._store.claim(claim):
                continue
            trial = self._try(claim, _succeeded(ended), under_way)
            self._save(trial)
            # A later entry of the portfolio may be quicker, so each of them gets its chance.
            is_skip = trial.state == "skipped" and trial.number >= len(self._portfolio)
            skips = skips + 1 if is_skip else 0

    def _give_up_lost_trial(self) -> None:
        """Fail the trial of the lost worker that this one replaces. Its settings may be what killed that."""
        self._store.ended()
        for claim in self._store.under_way():
            if claim.worker == self._rank:
                self._save(_failed(claim, ShardlineError(f"worker {self._rank} was lost while it ran this trial")))

    def _next_claim(self, ended: Sequence[Trial], under_way: Sequence[Claim]) -> Claim | None:
        """The lowest free number, with its settings. None if the search is over."""
        if self._is_over(ended, under_way):
            return None
        taken = {claim.number: claim.params for claim in [*ended, *under_way]}
        number = min(set(range(len(taken) + 1)) - taken.keys())
        params: Params | None
        if number < len(self._portfolio):
            params = self._portfolio[number]
        else:
            params = self._sampler.suggest(number, ended, list(taken.values()))
        return None if params is None else Claim(number=number, params=params, worker=self._rank)

    def _is_over(self, ended: Sequence[Trial], under_way: Sequence[Claim]) -> bool:
        succeeded = _succeeded(ended)
        tried = sum(trial.state != "skipped" for trial in ended)
        most_trials = self._objective.assignment.settings.trials
        if most_trials and tried + len(under_way) >= most_trials:
            return True
        has_model = self._has_model(succeeded)
        if not has_model and tried - len(succeeded) >= _MOST_FAILURES_AT_FIRST:
            return True
        if not has_model and not under_way:  # A budget that is too short still gives a model.
            return False
        deadline = self._deadline(succeeded)
        return deadline is not None and time.time() >= deadline

    def _has_model(self, succeeded: Sequence[Trial]) -> bool:
        """A success is not enough: the only trial that stored a model may have been forgotten as damaged."""
        return any(map(self._objective.gives_model, succeeded))

    def _deadline(self, succeeded: Sequence[Trial]) -> float | None:
        deadline = self._objective.assignment.deadline
        return None if deadline is None else deadline - self._objective.reserve(succeeded)

    def _try(self, claim: Claim, succeeded: Sequence[Trial], under_way: Sequence[Claim]) -> Trial:
        allowance = Allowance(
            number=claim.number,
            deadline=self._deadline(succeeded),
            threads=self._threads,
            first_gpu=self._first_gpu,
            finished=succeeded,
            is_required=not self._has_model(succeeded) and not under_way,
        )
        started = time.monotonic()
        try:
            with progress.watched_by(progress.Labelled(_label(claim, succeeded))):
                progress.update("starting")
                result = self._objective.run(claim.params, allowance)
            trial = self._trial_of(claim, result)
        except (OSError, DamagedArtifactError):  # The store is at fault, and a retry may run the trial.
            raise
        except Exception as error:
            trial = _failed(claim, error)
        timing = {"seconds": time.monotonic() - started, "cut_short": allowance.seconds_left <= 0}
        return trial.model_copy(update=timing)

    def _trial_of(self, claim: Claim, result: Result | None) -> Trial:
        if result is None:
            return Trial(**claim.model_dump(), state="skipped")
        if not math.isfinite(result.loss):
            raise SettingError(MODEL_KEY, f"the loss became {result.loss}")
        trial = Trial(**claim.model_dump(), loss=result.loss, details=result.details, abandoned=result.abandoned)
        return self._store.write_files(trial, result.files)

    def _save(self, trial: Trial) -> None:
        self._store.save(trial.model_copy(update={"ended": time.time() - self._started}))


def _succeeded(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.succeeded]


def _failed(claim: Claim, error: Exception) -> Trial:
    if not isinstance(error, ShardlineError):
        error = ShardlineError(f"{type(error).__name__}: {error}")
    elif not isinstance(error, SettingError):  # Other kinds may hold more than plain data.
        error = InputError(str(error)) if isinstance(error, InputError) else ShardlineError(str(error))
    return Trial(**claim.model_dump(), state="failed", error=errors.as_data(error))


def _label(claim: Claim, succeeded: Sequence[Trial]) -> str:
    if not succeeded:
        return f"trial {claim.number}"
    return f"trial {claim.number} (best so far {min(trial.loss for trial in succeeded):.4f})"
