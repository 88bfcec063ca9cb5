"""evaluate: score the exported model on raw test rows, beside a constant baseline and the published model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.process import call_if
from shardline.evaluation import overlap
from shardline.evaluation.scoring import Scores, score
from shardline.export.model import Model
from shardline.steps.checks import check_judged_columns
from shardline.steps.job import Job, Outcome
from shardline.steps.published_model import PublishedModel
from shardline.store import files, names, verdict
from shardline.store.cache import Attempt
from shardline.store.repository import Version
from shardline.store.verdict import Check
from shardline.wording import counted, figure

if TYPE_CHECKING:
    from shardline.evaluation.yardstick import Yardstick

_FORMAT_VERSION = 1
_GATES = {"accept", "metric", "thresholds", "tolerance"}
_DEFAULT_SLICES = 3
_IN_MANIFEST = ("split", "rows", "format", "metric", "metrics", "intervals", "baseline", "published")


class Evaluate(Job):
    libraries = ("numpy", "onnxruntime", "scikit-learn", "tensorflow")

    def identity(self) -> Any:
        return [self.pipeline.gated, self.pipeline.gates.model_dump(mode="json", include=_GATES)]

    def uses_published(self) -> bool:
        return True

    def run(self, attempt: Attempt) -> Outcome:
        model = Model.open(self.inputs["export"].uri)
        self.pipeline.gates.check_metrics(model.description.task)
        check_judged_columns(self.pipeline, Dataset.of(self.inputs["ingest"]).schema)
        published = PublishedModel()
        if self.published:
            published = PublishedModel.open(
                self.published, model.description.label, self.inputs["ingest"], self.pipeline
            )
        tensorflow = any(one.needs_tensorflow for one in (model, published.model) if one)
        return call_if(tensorflow, evaluate, self, attempt, model, published)


def evaluate(job: Evaluate, attempt: Attempt, model: Model, published: PublishedModel) -> Outcome:
    # scikit-learn is slow to import, and a cached run needs none of it.
    from shardline.evaluation import gates
    from shardline.evaluation.yardstick import Yardstick

    pipeline = job.pipeline
    ingest = job.inputs["ingest"]
    dataset = Dataset.of(ingest)
    split = next(split for split in ("test", "validation", "train") if ingest.manifest.rows[split])
    present = set(dataset.schema.names)
    shared = [name for name in published.trained_on.schema.names if name in present] if published.trained_on else []
    scores = score(dataset, split, model, published.model, pipeline.evaluate.slices or (), shared)
    truth = scores.truth
    predicted = scores.predicted
    notices = []
    warnings = []
    if split != "test":
        warnings.append(f"the test split is empty, so these metrics are of the {split} split and flatter the model")
    if scores.dropped["unsampled"]:
        notices.append(f"the metrics are of {len(truth):,} evenly spaced rows of the {split} split")

    yardstick = Yardstick.of(model.description, pipeline.gates.metric, dataset)
    name = yardstick.name
    results: dict[str, Any] = {"split": split, "rows": len(truth), "format": model.format, "metric": name}
    if yardstick.parameter is not None:
        results["parameter"] = yardstick.parameter
    results["metrics"] = yardstick.measure(truth, predicted)
    results["baseline"] = yardstick.measure_baseline(truth)
    checks = [*gates.thresholds(pipeline.gates, results["metrics"]), *published.checks]
    if split == "train":
        checks.append(Check.of(False, None, "no row is held out, so nothing shows that the model has learnt"))
    else:
        baseline = yardstick.baseline(name, len(truth))
        strict = pipeline.gates.metric is not None
        checks.append(gates.beats_baseline(name, yardstick.metric, truth, predicted, baseline, strict))
    if published.model and job.published and len(truth):
        new = np.ones(len(truth), bool)
        if published.trained_on:
            beam = Beam(pipeline.beam, attempt.scratch)
            new = ~overlap.seen_in_training(published.trained_on, shared, scores.hashes, beam)
        compared = gates.Compared(job.published.number, truth[new], predicted[new], scores.rival[new])
        checks.append(gates.matches_published(yardstick, pipeline.gates.tolerance, compared))
        checks += gates.published_declined(yardstick, compared, _stored_metrics(job.published))
        theirs = yardstick.measure(compared.truth, compared.published)
        results["published"] = {"version": compared.version, "rows": len(compared.truth), "metrics": theirs}
    if len(truth):
        results |= _in_depth(job, model, yardstick, scores, notices)

    document = {"format_version": _FORMAT_VERSION, "task": model.description.task, **results}
    return Outcome(
        [attempt.write(names.METRICS, files.to_json(document))],
        f"{name} {figure(results['metrics'][name])} on {counted(len(truth), f'{split} row')}",
        {split: len(truth)},
        scores.dropped,
        {key: results[key] for key in _IN_MANIFEST if key in results},
        notices,
        verdict.judged(checks, pipeline),
        warnings,
    )


def _stored_metrics(version: Version) -> dict[str, Any]:
    """A version's metrics.json, or nothing if it is damaged: no gate needs it."""
    try:
        stored = files.read_json(files.join(version.uri, names.METRICS))
    except ValueError:
        return {}
    return stored if isinstance(stored, dict) else {}


def _in_depth(
    job: Evaluate, model: Model, yardstick: "Yardstick", scores: Scores, notices: list[str]
) -> dict[str, Any]:
    from shardline.evaluation import columns, curves, uncertainty

    settings = job.pipeline.evaluate
    scored = (scores.truth, scores.predicted)
    importance = columns.importance(model, yardstick.metric, scores.sample) if settings.importance else {}
    if importance is None and yardstick.metric(*scored) is not None:
        notices.append("permutation importance is left out: the model takes too many values for it")
    scalars = {input.column for input in model.description.inputs if not input.shape}
    chosen = [column for column in importance or () if column in scalars][:_DEFAULT_SLICES]
    chosen = chosen if settings.slices is None else list(settings.slices)
    return {
        "intervals": {name: uncertainty.interval(metric, *scored) for name, metric in yardstick.metrics.items()},
        "importance": importance or {},
        "slices": {column: columns.slices(column, yardstick.metric, scores.sample) for column in chosen},
        **curves.curves(yardstick.label, *scored),
    }
