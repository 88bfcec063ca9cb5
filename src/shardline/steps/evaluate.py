"""evaluate: score the exported model on raw test rows, beside a constant baseline and the published model."""

from typing import Any

import numpy as np

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.process import call_isolated_if
from shardline.evaluation import gates, overlap
from shardline.evaluation.criteria import Criteria
from shardline.evaluation.importance import permutation_importance
from shardline.evaluation.measuring import measured
from shardline.evaluation.results import Evaluation
from shardline.evaluation.scoring import ScoredSplit, score
from shardline.evaluation.slices import slices_of
from shardline.export.model import Model
from shardline.monitoring.held_out import HeldOut
from shardline.spec.gates import EvaluateSettings, GateSettings
from shardline.spec.train import FAMILY_PLUGINS
from shardline.steps.checks import check_judged_columns
from shardline.steps.job import Job, Outcome
from shardline.steps.published_model import PublishedModel, open_published
from shardline.store import file_names, verdict
from shardline.store.cache import Attempt
from shardline.store.details import PublishedMetrics
from shardline.store.verdict import Check
from shardline.tasks.uncertainty import interval
from shardline.validation.training_rows import clock_of
from shardline.wording import counted, figure, joined_with_and

_GATES_OF_THIS_STEP = {"accept", "metric", "thresholds", "tolerance"}
_DEFAULT_SLICED_COLUMNS = 3


class Evaluate(Job):
    recorded_packages = ("numpy", "onnxruntime", "scikit-learn", "tensorflow")

    def identity(self) -> Any:
        return [self.pipeline.gated, self.pipeline.gates.model_dump(mode="json", include=_GATES_OF_THIS_STEP)]

    def uses_published(self) -> bool:
        return True

    def run(self, attempt: Attempt) -> Outcome:
        ingest = self.inputs["ingest"]
        model = Model.open(self.inputs["export"].uri)
        self.pipeline.gates.check_metrics(model.description.task, model.description.label.settings)
        check_judged_columns(self.pipeline, Dataset.of(ingest).schema)

        published = None
        checks: list[Check] = []
        if self.published:
            published, checks = open_published(self.published, model.description.label, ingest, self.pipeline)
        needs_tensorflow = model.needs_tensorflow or (published is not None and published.model.needs_tensorflow)
        return call_isolated_if(needs_tensorflow, evaluate, self, attempt, model, published, checks)


def evaluate(
    job: Evaluate, attempt: Attempt, model: Model, published: PublishedModel | None, published_checks: list[Check]
) -> Outcome:
    """The step's work, which runs in a process of its own if either model needs TensorFlow."""
    pipeline = job.pipeline
    ingest = job.inputs["ingest"]
    dataset = Dataset.of(ingest)
    split = next(split for split in _splits_by_preference(model) if ingest.manifest.rows[split])
    published_model = published.model if published else None
    shared_columns = published.shared_columns if published else []
    clock = clock_of(ingest)
    sampled_columns = [*(pipeline.evaluate.slices or ()), *([clock] if clock else [])]
    scored = score(dataset, split, model, published_model, sampled_columns, shared_columns)
    rows = len(scored.truth)

    criteria = Criteria.of(model.description, pipeline.gates.metric, dataset)
    evaluation = measured(model, split, criteria, scored)
    checks = [
        *gates.thresholds(pipeline.gates, criteria, evaluation.metrics),
        *published_checks,
        _has_learnt(pipeline.gates, split, criteria, scored),
    ]
    if published and rows:
        compared = _on_new_rows(published, scored, Beam(pipeline.beam, attempt.scratch))
        checks += _beside_published(pipeline.gates, criteria, compared, published)
        evaluation = _with_published(evaluation, criteria, compared)

    notices = _notices_of_weights(criteria)
    notices += _notices_of_rows_left_out(evaluation, criteria, scored)
    if rows:
        evaluation, more_notices = _in_depth(evaluation, pipeline.evaluate, model, criteria, scored)
        notices += more_notices
    warnings = _warnings_of_weights(model, criteria, scored)
    if split != "test":
        warnings.append(f"the test split is empty, so these metrics are of the {split} split and flatter the model")

    held_out = HeldOut.of(scored.sample, criteria, clock)
    return Outcome(
        files=[
            attempt.write(file_names.METRICS, evaluation.to_json()),
            attempt.write(file_names.PREDICTIONS_PROFILE, held_out.model_dump_json().encode()),
        ],
        summary=_summary(evaluation),
        rows={split: rows},
        dropped=scored.dropped,
        details=evaluation.details(),
        notices=notices,
        checks=verdict.judged(checks, pipeline),
        warnings=warnings,
    )


def _splits_by_preference(model: Model) -> tuple[str, ...]:
    """To a model that has learnt from the validation split, that is no better than the train split."""
    name = model.description.model or ""
    if name in FAMILY_PLUGINS and FAMILY_PLUGINS[name].cross_validates:
        return "test", "train"
    return "test", "validation", "train"


def _summary(evaluation: Evaluation) -> str:
    rows = counted(evaluation.rows, f"{evaluation.split} row")
    if evaluation.groups is not None:
        rows += f" in {counted(evaluation.groups, 'group')}"
    summary = f"{evaluation.metric} {figure(evaluation.metrics[evaluation.metric])} on {rows}"
    return f"{summary}, weighted by {evaluation.weight!r}" if evaluation.weight else summary


def _notices_of_rows_left_out(evaluation: Evaluation, criteria: Criteria, scored: ScoredSplit) -> list[str]:
    notices = []
    if scored.dropped["unsampled"]:
        drawn = (
            f"{evaluation.groups:,} random groups" if evaluation.groups else f"{evaluation.rows:,} evenly spaced rows"
        )
        notices.append(f"the metrics are of {drawn} of the {evaluation.split} split")
    unmeasured = scored.dropped.get("unmeasurable_group")
    if unmeasured:
        rows = counted(unmeasured, f"{evaluation.split} row")
        notices.append(f"the metrics leave out {rows} in groups with {criteria.task.unmeasurable_groups}")
    return notices


def _notices_of_weights(criteria: Criteria) -> list[str]:
    unweighted = [name for name, metric in criteria.metrics.items() if not metric.weighs_rows]
    if criteria.weight and unweighted:
        return [f"the task {criteria.task.name} does not weigh the rows for {joined_with_and(unweighted)}"]
    return []


def _warnings_of_weights(model: Model, criteria: Criteria, scored: ScoredSplit) -> list[str]:
    column = model.description.weight_column
    if column and not criteria.weight:
        return [f"the rows lack the model's weight column {column!r}, so the metrics are not weighted"]
    invalid = scored.dropped.get("invalid_weight")
    if invalid:
        return [f"the metrics leave out {counted(invalid, 'row')} in which {column!r} is missing or negative"]
    if scored.dropped.get("zero_weight") and not len(scored.truth):
        return [f"the weight {column!r} is 0 in every row of the split, so nothing was measured"]
    return []


def _has_learnt(settings: GateSettings, split: str, criteria: Criteria, scored: ScoredSplit) -> Check:
    if split == "train":
        return Check.of(False, None, "no row is held out, so nothing shows that the model has learnt")
    return gates.beats_baseline(criteria, scored.truth, scored.predicted, strict=settings.metric is not None)


def _on_new_rows(published: PublishedModel, scored: ScoredSplit, beam: Beam) -> gates.Compared:
    """Both models' predictions for the rows that the published one was not trained on."""
    is_new = np.ones(len(scored.truth), bool)
    if published.trained_on:
        is_new = ~overlap.seen_in_training(published.trained_on, published.shared_columns, scored.hashes, beam)
    if scored.truth.groups is not None:  # A group is new only if all its rows are.
        is_new = ~np.isin(scored.truth.groups, scored.truth.groups[~is_new])
    number = published.version.number
    threshold = published.model.description.label.threshold
    return gates.Compared(number, scored.truth[is_new], scored.predicted[is_new], scored.published[is_new], threshold)


def _beside_published(
    settings: GateSettings, criteria: Criteria, compared: gates.Compared, published: PublishedModel
) -> list[Check]:
    checks = [gates.matches_published(criteria, settings.tolerance, compared)]
    earlier = Evaluation.read_if_whole(published.version.uri)
    if earlier:
        checks += gates.published_declined(criteria, compared, earlier)
    return checks


def _with_published(evaluation: Evaluation, criteria: Criteria, compared: gates.Compared) -> Evaluation:
    metrics = criteria.at(compared.published_threshold).measure(compared.truth, compared.published)
    published = PublishedMetrics(version=compared.version, rows=len(compared.truth), metrics=metrics)
    return evaluation.adding(published=published)


def _in_depth(
    evaluation: Evaluation, settings: EvaluateSettings, model: Model, criteria: Criteria, scored: ScoredSplit
) -> tuple[Evaluation, list[str]]:
    """The evaluation with what no gate needs: intervals, importance, slices and curves. Also notices."""
    notices = []
    importance = permutation_importance(model, criteria.metric, scored.sample) if settings.importance else {}
    if importance is None:
        importance = {}
        if evaluation.metrics[criteria.name] is not None:
            notices.append("permutation importance is left out: the model takes too many values for it")

    sliced_columns = settings.slices
    if sliced_columns is None:
        scalars = {input.column for input in model.description.inputs if not input.shape}
        sliced_columns = tuple(column for column in importance if column in scalars)[:_DEFAULT_SLICED_COLUMNS]

    evaluation = evaluation.adding(
        intervals={name: interval(metric, scored.truth, scored.predicted) for name, metric in criteria.metrics.items()},
        importance=importance,
        slices={column: slices_of(column, criteria.metric, scored.sample) for column in sliced_columns},
        **dict(criteria.task.curves(scored.truth.as_taken_by(criteria.task.curves), scored.predicted)),
    )
    return evaluation, notices
