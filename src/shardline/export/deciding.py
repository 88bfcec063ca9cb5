"""Fitting the `decision` section to a trained model's scores of the validation split."""

import numpy as np

from shardline.errors import SettingError
from shardline.models.held_out import validation_truth
from shardline.shards.loading import Shards
from shardline.spec.decision import DecisionSettings, ThresholdSettings
from shardline.tasks import thresholds
from shardline.tasks.base import TASKS
from shardline.tasks.decision import Calibrator, Decision, chosen_places
from shardline.tasks.metrics import LOG_LOSS, PRECISION, RECALL
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array
from shardline.wording import counted, figure

_LEAST_ROWS = 20
# Both count the rows that are not of the commonest class, which for a binary label are those of the rarer one.
_LEAST_RARER_ROWS = 3
_ENOUGH_RARER_ROWS = 50
_ENOUGH_ROWS_FOR_PRECISION = 30
# Beyond these, a random part of the rows is used.
_MOST_ROWS = 1_000_000
_MOST_CELLS = 4_000_000
_MORE_ROWS = "hold out more rows with `split.validation`"


def check(settings: DecisionSettings, shards: Shards) -> list[str]:
    """Refuse a label or a validation split that the section cannot work with. Returns warnings."""
    label = shards.schema.label
    settings.check_task(TASKS[label.task])
    key = settings.key_that_learns
    if key is None:
        return []
    if not shards.rows["validation"]:
        raise SettingError(("decision", key), "is fitted on the validation split, which is empty; see `split`")

    truth = validation_truth(shards)
    rows_by_class = np.bincount(truth.labels[_counting_rows(truth)].astype(int), minlength=len(label.classes))
    rows = int(rows_by_class.sum())
    rarer_rows = rows - int(rows_by_class.max())
    if rarer_rows >= _ENOUGH_RARER_ROWS:
        return []
    commonest = label.classes[rows_by_class.argmax()]
    size = f"the validation split, which has {counted(rows, 'row')}, {rarer_rows} of them not {commonest!r}"
    if rows < _LEAST_ROWS or rarer_rows < _LEAST_RARER_ROWS:
        needed = f"it needs {_LEAST_ROWS} and {_LEAST_RARER_ROWS}"
        raise SettingError(("decision", key), f"is fitted on {size}; {needed}, so {_MORE_ROWS}")
    return [f"`decision` is fitted on {size}, so chance decides much of it; {_MORE_ROWS}"]


def fit(settings: DecisionSettings, shards: Shards, validation_scores: Array) -> Decision:
    """The calibration first, and then the threshold on the calibrated probabilities. `check` must have passed."""
    truth = validation_truth(shards)
    rows = _counting_rows(truth)
    most_rows = min(_MOST_ROWS, _MOST_CELLS // validation_scores.shape[1])
    if len(rows) > most_rows:
        rows = np.random.default_rng(0).choice(rows, most_rows, replace=False)
    truth = truth[rows]
    probabilities = validation_scores[rows].astype(np.float32)
    measured: dict[str, float | None] = {"rows": len(rows)}

    calibrator = _calibrator(settings, truth, probabilities)
    if calibrator:
        measured["uncalibrated_log_loss"] = LOG_LOSS(truth, probabilities)
        probabilities = calibrator(probabilities).astype(np.float32)
        measured["log_loss"] = LOG_LOSS(truth, probabilities)

    threshold = None
    if settings.threshold:
        threshold = thresholds.choose(settings.threshold, truth, probabilities[:, 1])
        measured["precision"] = PRECISION.at(threshold)(truth, probabilities)
        measured["recall"] = RECALL.at(threshold)(truth, probabilities)
        measured["rows_called_positive"] = int(chosen_places(probabilities, threshold).sum())
    validation = {name: value for name, value in measured.items() if value is not None}
    return Decision(calibration=calibrator, threshold=threshold, rule=settings.threshold, validation=validation)


def fixed(rule: ThresholdSettings | None) -> Decision | None:
    """The decision of a section that learns nothing."""
    return Decision(threshold=rule.value, rule=rule) if rule else None


def achievements(decision: Decision) -> list[str]:
    """What it does on the rows that it was fitted on, in one sentence or none."""
    measured = decision.validation
    parts = []
    if "log_loss" in measured:
        before = figure(measured["uncalibrated_log_loss"])
        parts.append(f"calibration takes log_loss from {before} to {figure(measured['log_loss'])}")
    if "precision" in measured:
        precision = figure(measured["precision"])
        parts.append(f"the threshold gives precision {precision} and recall {figure(measured['recall'])}")
    if not parts:
        return []
    return [f"on {counted(int(measured['rows']), 'validation row')}, {', and '.join(parts)}"]


def warnings_about(decision: Decision) -> list[str]:
    """Of a threshold that parts nothing, or whose precision rests on few rows."""
    called_positive = decision.validation.get("rows_called_positive")
    if decision.rule is None or called_positive is None:
        return []
    place = f"at the threshold {decision.threshold}"
    if called_positive in (0, decision.validation["rows"]):
        rows = "every" if called_positive else "no"
        return [f"{place}, {rows} validation row is called positive; see `decision.threshold`"]
    if decision.rule.min_precision and called_positive < _ENOUGH_ROWS_FOR_PRECISION:
        problem = f"only {called_positive} validation rows are called positive, so their precision may be luck"
        return [f"{place}, {problem}; ask for less precision, or {_MORE_ROWS}"]
    return []


def _calibrator(settings: DecisionSettings, truth: Truth, scores: Array) -> Calibrator | None:
    if settings.calibrate is False:
        return None
    from shardline.tasks import calibrating  # SciPy is slow to import.

    return calibrating.fit(truth, scores, None if settings.calibrate is True else settings.calibrate)


def _counting_rows(truth: Truth) -> Array:
    """The places of the rows whose weight is not 0."""
    return np.arange(len(truth)) if truth.weights is None else np.flatnonzero(truth.weights)
