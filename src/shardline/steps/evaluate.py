"""evaluate: score the exported model on raw test rows, beside a constant baseline and the published model."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.process import call_if
from shardline.errors import InputError
from shardline.evaluation import overlap
from shardline.evaluation.scoring import Scores, score
from shardline.export.model import Model, raw_tensors
from shardline.spec.gates import METRICS_BY_TASK, MODEL
from shardline.steps.checks import check_judged_columns
from shardline.steps.job import Job, Outcome
from shardline.store import files, names, verdict
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.verdict import Check
from shardline.wording import counted, figure

_FORMAT_VERSION = 1
_GATES = {"accept", "metric", "thresholds", "tolerance"}
_DEFAULT_SLICES = 3
_IN_MANIFEST = ("split", "rows", "format", "metric", "metrics", "intervals", "baseline", "published")


@dataclass
class _Rival:
    """The published model, if it can score tonight's rows."""

    model: Model | None = None
    trained_on: Dataset | None = None
    """Its data, if a test row may be among them."""
    checks: list[Check] = field(default_factory=list)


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
        rival = self._rival(model)
        tensorflow = any(one.needs_tensorflow for one in (model, rival.model) if one)
        return call_if(tensorflow, evaluate, self, attempt, model, rival)

    def _rival(self, model: Model) -> _Rival:
        if (version := self.published) is None:
            return _Rival()
        rival, ingest, name = Model.open(version.uri), self.inputs["ingest"], f"version {version.number}"
        old, new = rival.description.label, model.description.label
        if (old.column, old.task) != (new.column, new.task) or (old.task == "binary" and old.classes != new.classes):
            was, now = (f"{one.column!r} ({', '.join(one.classes[:2]) or one.task})" for one in (old, new))
            return _Rival(checks=[Check.of(False, MODEL, f"{name} predicts {was}, and this model {now}")])
        try:
            used = rival.description.inputs
            raw_tensors(next(Dataset.of(ingest).tables("train", [input.column for input in used])), used)
        except (KeyError, InputError):  # validate has judged that change already.
            return _Rival(checks=[_warning(f"{name} takes other columns than there are now, so it was not compared")])
        with suppress(InputError):
            data = Artifact.open(version.artifacts["ingest"].uri)
            if (alike := overlap.split_alike(data, ingest)) or data.is_whole():
                return _Rival(rival, None if alike else Dataset.of(data))
        return _Rival(rival, checks=[_warning(f"the data of {name} is gone, so it may have seen the test rows")])


def evaluate(job: Evaluate, attempt: Attempt, model: Model, rival: _Rival) -> Outcome:
    # scikit-learn is slow to import, and a cached run needs none of it.
    from shardline.evaluation import gates, metrics

    pipeline, ingest, label = job.pipeline, job.inputs["ingest"], model.description.label
    dataset, notices = Dataset.of(ingest), []
    split = next(split for split in ("test", "validation", "train") if ingest.manifest.rows[split])
    present = set(dataset.schema.names)
    shared = [name for name in rival.trained_on.schema.names if name in present] if rival.trained_on else []
    scores = score(dataset, split, model, rival.model, pipeline.evaluate.slices or (), shared)
    truth, predicted, name = scores.truth, scores.predicted, pipeline.gates.metric or METRICS_BY_TASK[label.task][0]
    if split != "test":
        notices.append(f"the test split is empty, so these metrics are of the {split} split and flatter the model")
    if scores.dropped["unsampled"]:
        notices.append(f"the metrics are of {len(truth):,} evenly spaced rows of the {split} split")

    constant = metrics.constant_prediction(label, len(truth))
    results: dict[str, Any] = {"split": split, "rows": len(truth), "format": model.format, "metric": name}
    results |= {
        "metrics": metrics.measure(label, truth, predicted),
        "baseline": metrics.measure(label, truth, constant),
    }
    checks = [*gates.thresholds(pipeline.gates, results["metrics"]), *rival.checks]
    if split == "train":
        checks.append(Check.of(False, None, "no row is held out, so nothing shows that the model has learnt"))
    else:
        checks.append(gates.beats_baseline(name, truth, predicted, constant))
    if rival.model and job.published and len(truth):
        new = np.ones(len(truth), bool)
        if rival.trained_on:
            beam = Beam(pipeline.beam, attempt.scratch)
            new = ~overlap.seen_in_training(rival.trained_on, shared, scores.hashes, beam)
        compared, number = (truth[new], predicted[new], scores.rival[new]), job.published.number
        checks.append(gates.matches_published(name, pipeline.gates.tolerance, *compared, number))
        theirs = metrics.measure(label, compared[0], compared[2])
        results["published"] = {"version": number, "rows": int(new.sum()), "metrics": theirs}
    if len(truth):
        results |= _in_depth(job, model, name, scores, notices)

    document = {"format_version": _FORMAT_VERSION, "task": label.task, **results}
    return Outcome(
        [attempt.write(names.METRICS, files.to_json(document))],
        f"{name} {figure(results['metrics'][name])} on {counted(len(truth), f'{split} row')}",
        {split: len(truth)},
        scores.dropped,
        {key: results[key] for key in _IN_MANIFEST if key in results},
        notices,
        verdict.judged(checks, pipeline),
    )


def _in_depth(job: Evaluate, model: Model, name: str, scores: Scores, notices: list[str]) -> dict[str, Any]:
    from shardline.evaluation import columns, curves, uncertainty
    from shardline.evaluation.metrics import METRICS

    settings, described, scored = job.pipeline.evaluate, model.description, (scores.truth, scores.predicted)
    importance = columns.importance(model, METRICS[name], scores.sample) if settings.importance else {}
    if importance is None and METRICS[name](*scored) is not None:
        notices.append("permutation importance is left out: the model takes too many values for it")
    scalars = {input.column for input in described.inputs if not input.shape}
    chosen = [column for column in importance or () if column in scalars][:_DEFAULT_SLICES]
    chosen = chosen if settings.slices is None else list(settings.slices)
    return {
        "intervals": {each: uncertainty.interval(METRICS[each], *scored) for each in METRICS_BY_TASK[described.task]},
        "importance": importance or {},
        "slices": {column: columns.slices(column, METRICS[name], scores.sample) for column in chosen},
        **curves.curves(described.label, *scored),
    }


def _warning(text: str) -> Check:
    return Check(status="warning", subject=None, text=text)
