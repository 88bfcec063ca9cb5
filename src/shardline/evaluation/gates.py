"""Whether a model is good enough to serve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from shardline.evaluation.metrics import METRICS, Metric
from shardline.evaluation.uncertainty import estimate
from shardline.evaluation.yardstick import Yardstick
from shardline.spec.gates import MODEL, GateSettings
from shardline.store.verdict import Check, Status
from shardline.tensors.backends.arrow import Array
from shardline.wording import figure

# Chance passes a model that has learnt nothing, or refuses one that is as good as the last, one night in 200.
_SURE = 0.995
_VERY_SURE = 0.999
_LIKELY = 0.95
_FEW_ROWS = 1000
_MOST_SKILL_LOST = 0.25


@dataclass(frozen=True)
class Compared:
    """The test rows that are new to the published version, with both models' predictions."""

    version: int
    truth: Array
    predicted: Array
    published: Array


def thresholds(gates: GateSettings, measured: Mapping[str, float | None]) -> Iterator[Check]:
    for name, limit in gates.thresholds.items():
        value, sign = measured[name], METRICS[name].sign
        text = f"{name} is {figure(value)}, and must be at {'least' if sign > 0 else 'most'} {limit:g}"
        yield Check.of(value is not None and sign * (value - limit) >= 0, None, text)


def beats_baseline(name: str, metric: Metric, truth: Array, predicted: Array, baseline: Array, strict: bool) -> Check:
    """Unless `strict`, a gain that few rows leave in doubt is enough if the model surely ranks them above chance."""
    gain = estimate(metric, truth, predicted, baseline)
    if gain is None:
        return Check.of(False, None, f"{len(truth):,} rows of these classes are too few to compare {name} on")
    own, other = (figure(metric(truth, one)) for one in (predicted, baseline))
    text = f"{name} {own} beats a constant's {other}"
    if gain.value > gain.margin(_SURE):
        return Check.of(True, None, text)
    if not strict and gain.value > 0 and len(truth) < _FEW_ROWS and _ranks_above_chance(truth, predicted):
        return Check.of(True, None, f"{text}; on {len(truth):,} rows that is unsure, but it ranks them above chance")
    remedy = (
        "hold out more rows with `split.test`" if gain.value > gain.error else "look at the labels and the features"
    )
    text = f"{name} {own} is, on {len(truth):,} rows, not clearly better than a constant's {other}; {remedy}"
    return Check.of(False, None, text)


def _ranks_above_chance(truth: Array, predicted: Array) -> bool:
    if predicted.ndim == 1:
        varies = np.ptp(truth) > 0 and np.ptp(predicted) > 0
        return bool(varies and spearmanr(truth, predicted, alternative="greater").pvalue < 1 - _VERY_SURE)
    auc = estimate(METRICS["auc"], truth, predicted)
    return auc is not None and auc.value - 0.5 > auc.margin(_VERY_SURE)


def matches_published(yardstick: Yardstick, tolerance: float, compared: Compared) -> Check:
    metric = yardstick.metric
    version = f"version {compared.version}"
    gain = estimate(metric, compared.truth, compared.predicted, compared.published)
    other = metric(compared.truth, compared.published)
    if gain is None or other is None:
        return Check.of(
            False, MODEL, f"only {len(compared.truth):,} test rows are new to {version}, too few to compare"
        )
    shortfall = -gain.value - tolerance * abs(other)
    status: Status = "passed"
    if shortfall > gain.margin(_SURE):
        status = "failed"
        verb = "is worse than"
    elif shortfall > gain.margin(_LIKELY):
        status = "warning"
        verb = "is probably worse than"
    else:
        verb = "is not clearly worse than" if gain.value < 0 else "is at least as good as"
    own = figure(metric(compared.truth, compared.predicted))
    text = f"{yardstick.name} {own} {verb} {version}'s {figure(other)} on the same rows"
    return Check(status=status, subject=MODEL, text=text)


def published_declined(yardstick: Yardstick, compared: Compared, earlier: Mapping[str, Any]) -> Iterator[Check]:
    """A warning if the published model does far worse on tonight's rows than in its own metrics.json, `earlier`."""
    name = yardstick.name
    metric = yardstick.metric
    then = earlier.get("metrics", {}).get(name)
    baseline_then = earlier.get("baseline", {}).get(name)
    now = estimate(metric, compared.truth, compared.published)
    baseline_now = metric(compared.truth, yardstick.baseline(name, len(compared.truth)))
    if then is None or baseline_then is None or now is None or baseline_now is None:
        return
    if earlier.get("parameter") != yardstick.parameter or earlier["split"] == "train":
        return
    # A loss also moves with the label's spread, so each is taken beside its own night's baseline.
    skill_then = metric.skill(then, baseline_then)
    skill_now = metric.skill(now.value, baseline_now)
    error = abs(metric.skill(now.value + now.error, baseline_now) - skill_now)
    noise = 3 * error * (1 + len(compared.truth) / earlier["rows"]) ** 0.5
    if skill_then > 0 and skill_then - skill_now > max(_MOST_SKILL_LOST * skill_then, noise):
        yield Check.warning(
            f"version {compared.version}'s {name} went from {figure(then)} on its own test rows to {figure(now.value)} "
            f"on tonight's, where a constant has {figure(baseline_now)}. Columns may have been swapped or changed "
            "their meaning; if so, mend the source, and undo a new version with `shardline rollback`"
        )
