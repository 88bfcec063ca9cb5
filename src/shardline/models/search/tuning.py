"""Tuning any single model over `train.search`. A trial trains the family as usual, and the best trial's fit is kept."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import optuna
from pydantic import BaseModel

from shardline.compute import process
from shardline.errors import SettingError
from shardline.models.base import family_of
from shardline.models.fit import Fit
from shardline.models.search import engine, record
from shardline.models.search.objective import Allowance, Objective, Params, Result
from shardline.models.search.trials import Trial
from shardline.shards.loading import Shards
from shardline.spec.search import OPTION_PREFIX, OPTIONS, Dimension
from shardline.spec.train import TrainSettings
from shardline.store import files
from shardline.store.artifact import digest
from shardline.store.documents import parse_document
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Position
from shardline.training.recipe import Recipe

_FIT = "fit.json"
_SIGNIFICANT_DIGITS = 3
# Of the budget: what is kept for writing the winner, and how far past its deadline a trial may run before it is ended.
_RESERVED_SHARE = 0.02
_GRACE_SHARE = 0.08


class _StoredFit(BaseModel):
    """All of a `Fit` but its files, which lie beside this."""

    format_version: int = 1
    recipe: Recipe
    position: Position
    loss: float
    batch_size: int | None


def tune(assignment: Assignment) -> Fit:
    """The fit of the best trial, with the list of all trials among its files."""
    objective = Tuning(assignment)
    objective.check()
    trials = engine.search(objective)
    best = min((trial for trial in trials if objective.gives_model(trial)), key=lambda trial: trial.loss)

    stored = parse_document(_StoredFit, best.read(_FIT), f"trial {best.number}")
    recipe = stored.recipe.model_copy(update={"settings": assignment.settings.for_trial(best.params)})
    contents = {path: best.read(path) for path in best.checksums if path != _FIT}
    contents |= record.trials_file(trials, {best.number: 1})
    return Fit(recipe, stored.position, contents, stored.loss, stored.batch_size)


class Tuning(Objective):
    """A trial's params are values for some of the keys of `train.search`."""

    def check(self) -> None:
        """Refuse what only the data or the model's library can show to be wrong."""
        if not self._shards.rows["validation"]:
            raise SettingError(
                ("train", "search"), "compares trials on the validation split, which is empty; see `split`"
            )
        self._check_options({})
        for params in self._examples():
            try:
                self._check_options(params)
            except SettingError as error:
                (key,) = params
                raise SettingError(("train", "search", *key.split(".", 1)), error.problem) from None

    def portfolio(self) -> Sequence[Params]:
        """The settings as they are written. A key with no value is left out, and so to the library."""
        settings = self.assignment.settings
        written = {key: value for key, value in settings.in_full().items() if value is not None}
        written |= {f"{OPTION_PREFIX}{name}": value for name, value in written.pop(OPTIONS).items()}
        return [{key: written[key] for key in sorted(settings.search) if key in written}]

    def suggest(self, trial: optuna.Trial, finished: Sequence[Trial]) -> Params:
        # Sorted, since the order of the keys is not in the cache key, and so must not change the result.
        space = self.assignment.settings.search
        return {key: _draw(trial, key, space[key]) for key in sorted(space)}

    def as_suggested(self, params: Params) -> Params:
        space = self.assignment.settings.search
        return {key: _as_text(value) if space[key].choices else value for key, value in params.items()}

    def gives_model(self, trial: Trial) -> bool:
        return _FIT in trial.checksums

    def reserve(self, finished: Sequence[Trial]) -> float:
        return _RESERVED_SHARE * (self.assignment.settings.budget or 0)

    def run(self, params: Params, allowance: Allowance) -> Result | None:
        grace = _GRACE_SHARE * (self.assignment.settings.budget or 0)
        try:
            # It ends what cannot stop early: an estimator, or a framework that is still starting.
            with process.time_limit(math.inf if allowance.is_required else allowance.seconds_left + grace):
                fit = self._train(params, allowance)
        except process.OutOfTimeError:
            return None

        loss = fit.position.schedule.best_loss if self._compares_trained_loss else fit.loss
        assert loss is not None
        result = Result(loss)
        if any(trial.loss <= loss for trial in allowance.finished if self.gives_model(trial)):
            return result  # It cannot win, so its model is not stored.
        stored = _StoredFit(recipe=fit.recipe, position=fit.position, loss=fit.loss, batch_size=fit.batch_size)
        document = stored.model_dump(mode="json") | {"recipe": fit.recipe.document()}
        return replace(result, files={**fit.files, _FIT: files.to_json(document)})

    def _train(self, params: Params, allowance: Allowance) -> Fit:
        recipe = self._recipe(params)
        family = family_of(recipe.settings)
        assignment = Assignment(
            pipeline=self.assignment.pipeline,
            recipe=family.prepare(recipe, self._shards),
            shards=self.assignment.shards,
            # Named by the settings, so that a retry which tries them again finds their checkpoint.
            folder=files.join(self.assignment.folder, f"trial-{digest(params)}"),
            weighting=self.assignment.weighting,
            deadline=allowance.deadline,
            threads=allowance.threads,
            first_gpu=allowance.first_gpu,
        )
        fit = family.train(assignment)
        files.remove(assignment.folder)
        return fit

    @cached_property
    def _shards(self) -> Shards:
        return Shards(self.assignment.shards)

    @cached_property
    def _compares_trained_loss(self) -> bool:
        """Whether all trials minimise one loss other than the task's. Squared error would misjudge a quantile."""
        losses = {family_of(self._settings(params)).trained_loss() for params in [{}, *self._examples()]}
        return len(losses) == 1 and None not in losses

    def _examples(self) -> list[Params]:
        space = self.assignment.settings.search
        return [{key: value} for key, dimension in space.items() for value in dimension.examples]

    def _settings(self, params: Params) -> TrainSettings:
        return self.assignment.settings.for_trial(params)

    def _recipe(self, params: Params) -> Recipe:
        return Recipe(settings=self._settings(params), code=self.assignment.recipe.code)

    def _check_options(self, params: Params) -> None:
        recipe = self._recipe(params)
        family_of(recipe.settings).check_options(recipe, self._shards.schema.label)


def _draw(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    if dimension.choices:
        return json.loads(trial.suggest_categorical(key, [_as_text(choice) for choice in dimension.choices]))
    low = dimension.low
    high = dimension.high
    assert low is not None
    assert high is not None
    if dimension.is_whole:
        return trial.suggest_int(key, int(low), int(high), log=dimension.log)
    return _rounded(trial.suggest_float(key, low, high, log=dimension.log), low, high)


def _rounded(value: float, low: float, high: float) -> float:
    """Short enough to read and to paste, yet fine beside the width of its range, and within it."""
    scale = min(abs(value), high - low) or 1
    decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale))
    return float(min(max(round(value, decimals), low), high))


def _as_text(choice: Any) -> str:
    """Optuna takes no list or mapping as a choice."""
    return json.dumps(choice, sort_keys=True)
