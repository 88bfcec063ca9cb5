"""What the model benchmark measures, and the folder that keeps it between runs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from sklearn import metrics

FORMAT_VERSION = 1
WITH_BUDGET = ("ensemble", "autogluon")


@dataclass(frozen=True)
class Result:
    """One contender on one data set. The peers have no export."""

    metric: str
    error: float
    accuracy: float | None
    train_seconds: float
    train_cpu_seconds: float
    export_seconds: float | None = None
    onnx_bytes: int | None = None
    latency_seconds: float | None = None
    """The median for one row."""
    chosen: str | None = None
    """The family that was exported, which `auto` chooses."""


def scored(labels: np.ndarray, predicted: np.ndarray, seconds: float, cpu_seconds: float) -> Result:
    """The error is the RMSE of values, or 1 - AUC of probabilities: the mean over each class against the rest."""
    if predicted.ndim == 1:
        return Result("RMSE", float(metrics.root_mean_squared_error(labels, predicted)), None, seconds, cpu_seconds)
    aucs = [metrics.roc_auc_score(labels == label, predicted[:, label]) for label in _classes_to_score(predicted)]
    accuracy = metrics.accuracy_score(labels, predicted.argmax(axis=1))
    return Result("1 - AUC", float(1 - np.mean(aucs)), float(accuracy), seconds, cpu_seconds)


def _classes_to_score(probabilities: np.ndarray) -> range:
    """Of two classes only the second, since float32 rounds the first one's probability near 1 into ties."""
    classes = probabilities.shape[1]
    return range(1, 2) if classes == 2 else range(classes)


@dataclass(frozen=True)
class SavedResults:
    """A JSON file for each result. Its path holds the seed and any budget, so other settings never reuse it."""

    folder: Path
    seed: int
    budget: float

    def read(self, dataset: str, contender: str) -> Result | None:
        path = self._path(dataset, contender)
        if not path.exists():
            return None
        fields = json.loads(path.read_text())
        if fields.pop("format_version", None) != FORMAT_VERSION:
            raise SystemExit(f"{path} is not of format version {FORMAT_VERSION}; delete it to measure it again")
        return Result(**fields)

    def write(self, dataset: str, contender: str, result: Result) -> None:
        path = self._path(dataset, contender)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(result)}, indent=2) + "\n")
        unfinished.replace(path)

    def _path(self, dataset: str, contender: str) -> Path:
        name = f"{contender}-{self.budget:g}s" if contender in WITH_BUDGET else contender
        return self.folder / f"seed-{self.seed}" / dataset / f"{name}.json"
