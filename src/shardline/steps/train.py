"""train: fit the model, or each of `auto`'s candidates, and keep the best."""

import time
from collections.abc import Mapping
from typing import Any

from shardline import progress
from shardline.compute import forks, process
from shardline.errors import SettingError
from shardline.export import deciding, writing
from shardline.export.base import format_named
from shardline.models import choosing, held_out
from shardline.models.base import family_of, load_model
from shardline.models.fit import Fit
from shardline.shards.loading import Shards
from shardline.spec.export import candidates, format_libraries
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import TrainSettings
from shardline.steps import memory_check, search_notes, warm_start
from shardline.steps.checks import check_task
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import Metrics, TrainDetails
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.training.assignment import Assignment
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import MODEL_KEY, Recipe
from shardline.training.weighting import Weighting

_NO_VALIDATION = "the validation split is empty, so nothing guards against overfitting"
_NOT_PUBLISHING = "`train.warm_start` does nothing without `publish`, where it would find the model to start from"


class Train(Job):
    recorded_packages = ("keras", "lightgbm", "numpy", "scikit-learn", "tensorflow", "torch")

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        self._started = time.time()
        module = pipeline.train.module
        self._code = pipeline.code[module] if module else None
        self._candidates = candidates(pipeline.train, pipeline.export)

    def identity(self) -> Any:
        """The recipes hold the families' defaults, which the section itself leaves out."""
        return [self._recipe(settings).document() for settings in self._candidates]

    def uses_published(self) -> bool:
        return self.pipeline.train.warm_start

    def is_still_valid(self, artifact: Artifact) -> bool:
        """Memory is in no cache key, so `auto` chooses again once a candidate that it left out for that fits."""
        trained = artifact.manifest.details.get("candidates", {})
        if not trained or len(trained) == len(self._candidates):
            return True
        shards = Shards(self.inputs["transform"])
        able = choosing.able_candidates(shards.schema.label, self._candidates)
        left_out = [self._prepared(settings, shards) for settings in able if settings.model not in trained]
        return all(memory_check.shortage(self.pipeline, recipe, shards) for recipe in left_out)

    def run(self, attempt: Attempt) -> Outcome:
        shards = Shards(self.inputs["transform"])
        check_task(self.pipeline, shards.schema.label)
        able = choosing.able_candidates(shards.schema.label, self._candidates)
        self._check(able, shards)
        weighting = Weighting.fit(self.pipeline.train, shards)
        recipes = [self._prepared(settings, shards) for settings in able]
        too_large = memory_check.shortages(self.pipeline, recipes, shards)
        starts = {
            recipe.settings.model: self._start(recipe) for recipe in recipes if recipe.settings.model not in too_large
        }

        fits = self._train_each(starts, shards, weighting, attempt.checkpoints)
        progress.update("choosing" if len(fits) > 1 else "writing")
        fit, standard_error = choosing.choose(list(fits.values()), shards.uri, weighting)
        written = [attempt.write(path, content) for path, content in fit.contents().items()]
        validation_metrics = _validation_metrics(fit, shards)
        files.remove(attempt.checkpoints)

        start = starts[fit.recipe.settings.model]
        notices = [*self._notices(able, fit.recipe), *start.notices]
        notices += [f"auto left out {model}: it {shortage}" for model, shortage in too_large.items()]
        if len(fits) > 1:
            notices.append(_comparison(fits, fit, standard_error))
        has_held_out_rows = shards.rows["validation"] or fit.recipe.settings.family.cross_validates
        outcome = Outcome(
            written,
            self._summary(fit, start, shards),
            rows={split: shards.rows[split] for split in ("train", "validation")},
            details=TrainDetails(
                model=fit.recipe.settings.model,
                candidates={model: candidate.loss for model, candidate in fits.items()},
                warm_start=start.version,
                best_epoch=fit.position.schedule.best_epoch,
                best_loss=fit.position.schedule.best_loss,
                batch_size=fit.batch_size,
                parameters=fit.position.parameters,
                validation_metrics=validation_metrics,
            ),
            notices=notices,
            warnings=[] if has_held_out_rows else [_NO_VALIDATION],
        )
        return search_notes.added(outcome, fit, self.pipeline.train, time.time() - self._started)

    def _recipe(self, settings: TrainSettings) -> Recipe:
        return Recipe(settings=settings, code=self._code)

    def _prepared(self, settings: TrainSettings, shards: Shards) -> Recipe:
        return family_of(settings).prepare(self._recipe(settings), shards)

    def _check(self, able: list[TrainSettings], shards: Shards) -> None:
        """Refuse now what would fail only after training."""
        if len(able) > 1 and not shards.rows["validation"]:
            raise SettingError(MODEL_KEY, "auto chooses on the validation split, which is empty; see `split`")
        deciding.check(self.pipeline.decision, shards)

        families = [family_of(settings) for settings in able]
        formats = [format_named(name) for name in self.pipeline.export]
        # Workers in pods have an image of their own, and this step's may hold no framework at all.
        if self.pipeline.train.launcher == "local":
            for family in families:
                family.check_installed()
            for format in formats:
                format.check_installed()

        rehearsed = [format.name for format in formats if format.records_structure]
        for family in families:
            if rehearsed and family.needs_rehearsal:
                recipe = self._recipe(family.settings)
                library = forks.shared_library({*family.libraries, *format_libraries(rehearsed)})
                process.call(writing.rehearse, self.inputs["transform"], recipe, rehearsed, library=library)

    def _start(self, recipe: Recipe) -> warm_start.Start:
        published = self.published if self.uses_published() else None
        return warm_start.start(published, recipe, self.inputs["transform"])

    def _train_each(
        self, starts: dict[str, warm_start.Start], shards: Shards, weighting: Weighting, checkpoints: str
    ) -> dict[str, Fit]:
        several = len(starts) > 1
        fits = {}
        for model, start in starts.items():
            assignment = Assignment(
                pipeline=self.pipeline.name,
                recipe=start.recipe,
                shards=shards.uri,
                # A candidate that has finished keeps its last checkpoint, so a retry does not train it again.
                folder=files.join(checkpoints, model) if several else checkpoints,
                weighting=weighting,
                start=start.train_uri,
                env=self.pipeline.resources.of("train").env,
            )
            with progress.watched_by(progress.Labelled(model) if several else progress.watcher()):
                progress.update("starting")
                fits[model] = self._train(assignment)
        return fits

    def _train(self, assignment: Assignment) -> Fit:
        settings = assignment.settings
        if not settings.has_search:
            return family_of(settings).train(assignment)
        from shardline.models.search import engine, tuning  # Other runs need not wait for Optuna's import.

        assignment = engine.start_clock(assignment, self._started)
        return tuning.tune(assignment) if settings.search else family_of(settings).train(assignment)

    def _notices(self, able: list[TrainSettings], kept: Recipe) -> list[str]:
        notices = []
        for settings in self._candidates:
            if settings not in able:
                most_classes = family_of(settings).most_classes
                notices.append(f"auto left out {settings.model}: it takes up to {most_classes:,} classes")
        if self.pipeline.train.warm_start and not self.pipeline.publish:
            notices.append(_NOT_PUBLISHING)
        return notices + family_of(kept.settings).notices(kept)

    def _summary(self, fit: Fit, start: warm_start.Start, shards: Shards) -> str:
        settings = fit.recipe.settings
        split = "validation" if shards.rows["validation"] else "train"
        loss = fit.position.schedule.best_loss
        detail = family_of(settings).describe_fit(fit)
        unit = " (standardised label)" if _is_loss_standardised(settings, shards.schema.label) else ""
        summary = f"{split} loss {loss:.4f}{unit} {detail}".rstrip()
        if self.pipeline.train.is_auto:
            summary = f"{settings.model}, {summary}"
        if start.version:
            summary += f", from version {start.version}"
        return summary


def _is_loss_standardised(settings: TrainSettings, label: Label) -> bool:
    """A task of values takes its own loss of the label in standard deviations. Another objective's need not be."""
    has_own_loss = family_of(settings).trained_loss() in (None, Loss("squared_error"))
    return has_own_loss and bool(task_of(label).scores_unit)


def _validation_metrics(fit: Fit, shards: Shards) -> Metrics:
    """None yet if loading the model would take a process of its own, which export starts anyway."""
    if family_of(fit.recipe.settings).needs_own_process:
        return {}
    return held_out.validation_metrics(load_model(fit.recipe, ModelSpec.of(shards), fit), shards)


def _comparison(fits: dict[str, Fit], kept: Fit, standard_error: float | None) -> str:
    ranked = sorted(fits, key=lambda model: fits[model].loss)
    losses = ", ".join(f"{model} {fits[model].loss:.4f}" for model in ranked)
    notice = f"auto compared validation losses: {losses}"
    model = kept.recipe.settings.model
    if model == ranked[0]:
        return notice
    return f"{notice}; {model} stays, being within a standard error ({standard_error:.4f})"
