"""evaluate: score the exported model on raw test rows, beside a constant baseline."""

import math

import numpy as np

from shardline import progress
from shardline.compute import arrays
from shardline.compute.dataset import Dataset
from shardline.export.model import Model
from shardline.features import labels
from shardline.features.backends.arrow import Array
from shardline.steps.job import Job, Outcome, counted
from shardline.store import files
from shardline.store.cache import Attempt

# Exact metrics need all predictions in one place, so a test split with more than this many is sampled evenly.
_MOST_PREDICTIONS = 20_000_000


class Evaluate(Job):
    libraries = ("numpy", "onnxruntime", "scikit-learn", "tensorflow")

    def run(self, attempt: Attempt) -> Outcome:
        from shardline.export import metrics  # scikit-learn is slow to import, and a cached run needs none of it.

        ingest, model = self.inputs["ingest"], Model.open(self.inputs["export"].uri)
        label, rows, notices = model.description.label, ingest.manifest.rows, []
        split = next(split for split in ("test", "validation", "train") if rows[split])
        if split != "test":
            notices.append(f"the test split is empty, so these metrics are of the {split} split and flatter the model")
        stride = math.ceil(rows[split] * max(1, len(label.classes)) / _MOST_PREDICTIONS)
        if stride > 1:
            notices.append(f"the metrics are of one in {stride} of the {split} split's rows")
        truth, predicted, dropped = model.where_it_runs(predict_split, model, Dataset.of(ingest), split, stride)

        results = {"split": split, "rows": len(truth), "format": model.format, "metrics": {}, "baseline": {}}
        summary = f"no labelled row in the {split} split"
        if len(truth):
            found = results["metrics"] = metrics.measure(label, truth, predicted)
            results["baseline"] = metrics.measure(label, truth, metrics.constant_prediction(label, len(truth)))
            name, value = next((name, value) for name, value in found.items() if value is not None)
            summary = f"{name} {value:,.4f} on {counted(len(truth), f'{split} row')}"
        written = attempt.write("metrics.json", files.to_json({"format_version": 1, "task": label.task, **results}))
        return Outcome([written], summary, {split: len(truth)}, dropped, results, notices)


def predict_split(model: Model, dataset: Dataset, split: str, stride: int) -> tuple[Array, Array, dict[str, int]]:
    """The encoded labels, the predictions, and how many rows were left out for each cause."""
    label, chunks = model.description.label, dataset.chunks(split)
    columns = dataset.columns([label.column, *(input.column for input in model.description.inputs)])
    output = "value" if label.task == "regression" else "probabilities"
    truths, predictions = [], []
    dropped = {"unlabelled": 0, "unknown_class": 0, "unsampled": 0}
    for done, chunk in enumerate(chunks):
        progress.update("scoring", done, len(chunks))
        table = chunk.read(columns)
        truth = labels.encode(arrays.whole(table[label.column]), label)
        unlabelled, unknown = np.isnan(truth), (truth < 0) & bool(label.classes)
        usable = np.flatnonzero(~unlabelled & ~unknown)
        chosen = usable[::stride]
        for cause, count in zip(dropped, (unlabelled.sum(), unknown.sum(), len(usable) - len(chosen)), strict=True):
            dropped[cause] += int(count)
        truths.append(truth[chosen])
        predictions += [outputs[output] for outputs in model.score(table.take(chosen))]
    return np.concatenate(truths), np.concatenate(predictions or [np.empty(0)]), dropped
