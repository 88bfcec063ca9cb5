"""train: fit the model, or each of `auto`'s candidates, and keep the best."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from shardline import progress
from shardline.compute import process
from shardline.errors import SettingError, missing_extra
from shardline.export import choosing, writing
from shardline.export.formats import FORMATS
from shardline.export.networks import EXTRAS
from shardline.shards.loading import Shards
from shardline.spec.formats import candidates
from shardline.spec.pipeline import Pipeline
from shardline.steps import warm_start
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.tasks import labels
from shardline.training import fitting, schedule
from shardline.training.assignment import Assignment
from shardline.training.matrix import MOST_INDICATORS
from shardline.training.recipe import KEY, Recipe
from shardline.training.trained import Fit
from shardline.training.weighting import Weighting
from shardline.wording import counted

_NO_VALIDATION = "the validation split is empty, so nothing guards against overfitting"


class Train(Job):
    libraries = ("keras", "lightgbm", "numpy", "scikit-learn", "tensorflow", "torch")

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        module = pipeline.train.module
        self._code = pipeline.code[module] if module else None
        self._candidates = candidates(pipeline.train, pipeline.export)

    def identity(self) -> Any:
        return [self._code, [settings.model for settings in self._candidates]]

    def uses_published(self) -> bool:
        return self.pipeline.train.warm_start

    def run(self, attempt: Attempt) -> Outcome:
        shards, folder = Shards(self.inputs["transform"]), files.join(attempt.root, "_checkpoints", attempt.key)
        passed_over = self._keep_able_candidates(shards)
        self._check(shards)
        assignments, starts = self._assignments(shards, folder)
        fits = {}
        for assignment in assignments:
            model = assignment.settings.model
            with progress.watched_by(_Naming(model) if assignments[1:] else progress.watcher()):
                progress.update("starting")
                fits[model] = fitting.fit(assignment)
        progress.update("choosing" if assignments[1:] else "writing")
        fit, error = choosing.choose(list(fits.values()), shards.uri, assignments[0].weighting)
        chosen, done = fit.recipe.settings.model, fit.position.schedule
        written = [attempt.write(path, content) for path, content in fit.contents().items()]
        files.remove(folder)

        summary, start = _summary(fit, shards), starts[chosen]
        notices = [*passed_over, *self._notices(fit.recipe, shards), *start.notices]
        if self.pipeline.train.model == "auto":
            summary = f"{chosen}, {summary}"
            notices += [_choice(fits, chosen, error)] if assignments[1:] else []
        return Outcome(
            written,
            summary + (f", from version {start.version}" if start.version else ""),
            rows={split: shards.rows[split] for split in ("train", "validation")},
            details={
                "model": chosen,
                "candidates": {model: each.loss for model, each in fits.items()},
                "warm_start": start.version,
                "best_epoch": done.best_epoch,
                "best_loss": done.best_loss,
                "batch_size": fit.batch_size,
                "parameters": fit.position.parameters,
            },
            notices=notices,
            warnings=[] if shards.rows["validation"] else [_NO_VALIDATION],
        )

    def _keep_able_candidates(self, shards: Shards) -> list[str]:
        """Drop those that cannot take as many classes as the label has. Returns notices."""
        label = shards.schema.label
        able = labels.able_models(label, self._candidates)
        unable = [settings for settings in self._candidates if settings not in able]
        self._candidates = able
        return [f"auto left out {each.model}: it takes up to {labels.most_classes(each):,} classes" for each in unable]

    def _check(self, shards: Shards) -> None:
        """Refuse now what would fail only after training."""
        settings, formats = self.pipeline.train, self.pipeline.export
        if self._candidates[1:] and not shards.rows["validation"]:
            raise SettingError(KEY, "auto chooses on the validation split, which is empty; see `split`")
        extras = {f"`train.framework: {each.library}`": EXTRAS.get(each.library) for each in self._candidates}
        extras |= {f"`export: {name}`": FORMATS[name].extra for name in formats}
        for purpose, extra in extras.items():
            # Workers in pods have an image of their own, and this step's may hold no framework at all.
            if extra and settings.launcher == "local" and not find_spec(extra[0]):
                raise missing_extra(purpose, extra[1])
        if settings.module and (traced := [name for name in formats if FORMATS[name].traced]):
            process.call(writing.rehearse, self.inputs["transform"], Recipe(settings=settings, code=self._code), traced)

    def _assignments(self, shards: Shards, folder: str) -> tuple[list[Assignment], dict[str, warm_start.Start]]:
        weighting, assignments, starts = Weighting.fit(self.pipeline.train, shards), [], {}
        published = self.published if self.uses_published() else None
        for settings in self._candidates:
            recipe = fitting.new_recipe(settings, self._code, shards)
            start = starts[settings.model] = warm_start.start(published, recipe, self.inputs["transform"])
            assignments.append(
                Assignment(
                    pipeline=self.pipeline.name,
                    recipe=start.recipe,
                    shards=shards.uri,
                    # A candidate that has finished keeps its last checkpoint, so a retry does not train it again.
                    folder=files.join(folder, settings.model) if self._candidates[1:] else folder,
                    batch_size=schedule.batch_size(settings, shards.rows["train"]),
                    weighting=weighting,
                    start=start.train,
                    env=self.pipeline.resources.of("train").env,
                )
            )
        return assignments, starts

    def _notices(self, recipe: Recipe, shards: Shards) -> Iterator[str]:
        settings = self.pipeline.train
        if settings.warm_start and not self.pipeline.publish:
            yield "`train.warm_start` does nothing without `publish`, where it would find the model to start from"
        if unread := settings.without_effect():
            advice = "; LightGBM's parameters go under `train.options`" * (settings.model == "gbdt")
            yield f"{settings.model} does not use {', '.join(f'`train.{name}`' for name in unread)}{advice}"
        for part in recipe.matrix.parts if recipe.matrix else ():
            if part.left_out:
                yield (
                    f"the model sees the {MOST_INDICATORS} commonest values of {part.field.name!r}, "
                    f"and not {part.left_out:,} rarer ones"
                )


class _Naming(progress.Watcher):
    """Says which candidate is at work."""

    def __init__(self, model: str) -> None:
        self._model, self._outer = model, progress.watcher()

    def update(self, activity: str, done: int, total: int) -> None:
        self._outer.update(f"{self._model}: {activity}", done, total)

    def notice(self, text: str) -> None:
        self._outer.notice(f"{self._model}: {text}")

    def warning(self, text: str) -> None:
        self._outer.warning(f"{self._model}: {text}")


def _choice(fits: dict[str, Fit], chosen: str, error: float | None) -> str:
    ranked = sorted(fits, key=lambda model: fits[model].loss)
    told = f"auto compared validation losses: {', '.join(f'{model} {fits[model].loss:.4f}' for model in ranked)}"
    return told if chosen == ranked[0] else f"{told}; {chosen} stays, being within a standard error ({error:.4f})"


def _summary(fit: Fit, shards: Shards) -> str:
    done, size = fit.position.schedule, fit.position.parameters
    loss = f"{'validation' if shards.rows['validation'] else 'train'} loss {done.best_loss:.4f}"
    if fit.recipe.settings.library == "sklearn":
        return loss
    if fit.recipe.settings.library == "lightgbm":
        return f"{loss} at round {done.best_epoch} of {len(done.epochs)}, {size:,} leaves"
    return f"{loss} at epoch {done.best_epoch} of {len(done.epochs)}, {counted(size, 'weight')}"
