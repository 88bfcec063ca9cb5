"""The checks that decide whether a model is good enough to serve."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from shardline.evaluation.criteria import Criteria
from shardline.evaluation.results import Evaluation
from shardline.spec.gates import MODEL, GateSettings
from shardline.store.details import Metrics
from shardline.store.verdict import Check, Status
from shardline.tasks.truth import Truth
from shardline.tasks.uncertainty import estimate
from shardline.tensors.backends.arrow import Array
from shardline.wording import figure

# Chance passes a model that has learnt nothing, or refuses one that is as good as the last, one night in 200.
_SURE = 0.995
_VERY_SURE = 0.999
_LIKELY = 0.95
_FEW_ROWS = 1000
_MOST_SKILL_LOST = 0.25
_STANDARD_ERRORS_OF_DECLINE = 3
# From a metric to either end of its 95% interval.
_ERRORS_TO_END = 2


@dataclass(frozen=True)
class Compared:
    """The test rows that are new to the published version, with both models' predictions."""

    version: int
    truth: Truth
    predicted: Array
    published: Array
    published_threshold: float | None = None


@dataclass(frozen=True)
class SkillChange:
    """A model's metric on new rows, beside that on its own held-out rows."""

    then: float
    now: float
    baseline_now: float
    skill_then: float
    skill_now: float
    noise: float
    """The loss of skill that chance may give."""

    @property
    def is_sure_fall(self) -> bool:
        return self.skill_then - self.skill_now > self.noise

    @property
    def is_large_fall(self) -> bool:
        return self.is_sure_fall and self.skill_then - self.skill_now > _MOST_SKILL_LOST * abs(self.skill_then)


def thresholds(gates: GateSettings, criteria: Criteria, measured: Metrics) -> Iterator[Check]:
    """A check for each of `gates.thresholds`."""
    for name, limit in gates.thresholds.items():
        value = measured[name]
        sign = criteria.metrics[name].sign
        bound = "at least" if sign > 0 else "at most"
        is_met = value is not None and sign * (value - limit) >= 0
        yield Check.of(is_met, None, f"{name} is {figure(value)}, and must be {bound} {limit:g}")


def beats_baseline(criteria: Criteria, truth: Truth, predicted: Array, strict: bool) -> Check:
    """Whether the model is surely better than a constant.

    Unless `strict`, a gain that few rows leave in doubt is enough if the model surely ranks them above chance.
    A low threshold lifts any model's F1 over a constant's, so a gain under a threshold needs that ranking too.
    """
    name = criteria.name
    metric = criteria.metric
    rows = len(truth)
    baseline = criteria.baseline(name, rows)
    baseline_metric = metric.at(None)
    gain = estimate(metric, truth, predicted, baseline, baseline_metric)
    if gain is None:
        return Check.of(False, None, f"{rows:,} rows of these classes are too few to compare {name} on")

    of_model = figure(metric(truth, predicted))
    of_baseline = figure(baseline_metric(truth, baseline))
    beats = f"{name} {of_model} beats a constant's {of_baseline}"
    if gain.value > gain.margin(_SURE):
        follows_threshold = metric.of_chosen_class and metric.threshold is not None
        if follows_threshold and not _ranks_above_chance(criteria, truth, predicted, _SURE):
            problem = f"on {rows:,} rows the model does not clearly rank them above chance"
            return Check.of(False, None, f"{beats}, but its threshold alone may do that: {problem}")
        return Check.of(True, None, beats)
    may_be_lenient = not strict and gain.value > 0 and rows < _FEW_ROWS
    if may_be_lenient and _ranks_above_chance(criteria, truth, predicted, _VERY_SURE):
        return Check.of(True, None, f"{beats}; on {rows:,} rows that is unsure, but it ranks them above chance")

    if gain.value > gain.error:
        remedy = "hold out more rows with `split.test`"
    else:
        remedy = "look at the labels and the features"
    problem = f"{name} {of_model} is, on {rows:,} rows, not clearly better than a constant's {of_baseline}"
    return Check.of(False, None, f"{problem}; {remedy}")


def _ranks_above_chance(criteria: Criteria, truth: Truth, predicted: Array, confidence: float) -> bool:
    ranks_above_chance = criteria.task.ranks_above_chance
    return ranks_above_chance(truth.as_taken_by(ranks_above_chance), predicted, confidence)


def matches_published(criteria: Criteria, tolerance: float, compared: Compared) -> Check:
    """Fails if the model is surely worse than the published one, by more than that share of its metric."""
    metric = criteria.metric
    version = f"version {compared.version}"
    published_metric = metric.at(compared.published_threshold)
    gain = estimate(metric, compared.truth, compared.predicted, compared.published, published_metric)
    of_published = published_metric(compared.truth, compared.published)
    if gain is None or of_published is None:
        problem = f"only {len(compared.truth):,} test rows are new to {version}, too few to compare"
        return Check.of(False, MODEL, problem)

    shortfall = -gain.value - tolerance * abs(of_published)
    status: Status = "passed"
    if shortfall > gain.margin(_SURE):
        status = "failed"
        verb = "is worse than"
    elif shortfall > gain.margin(_LIKELY):
        status = "warning"
        verb = "is probably worse than"
    elif gain.value < 0:
        verb = "is not clearly worse than"
    else:
        verb = "is at least as good as"
    of_model = metric(compared.truth, compared.predicted)
    text = f"{criteria.name} {figure(of_model)} {verb} {version}'s {figure(of_published)} on the same rows"
    return Check(status=status, subject=MODEL, text=text)


def published_declined(criteria: Criteria, compared: Compared, earlier: Evaluation) -> Iterator[Check]:
    """A warning if the published model does far worse on tonight's rows than in its own evaluation, `earlier`."""
    if why_not_comparable(criteria, earlier):
        return
    change = skill_change(criteria.at(compared.published_threshold), compared.truth, compared.published, earlier)
    if change and change.skill_then > 0 and change.is_large_fall:
        yield Check.warning(
            f"version {compared.version}'s {criteria.name} went from {figure(change.then)} on its own test rows to "
            f"{figure(change.now)} on tonight's, where a constant has {figure(change.baseline_now)}. Columns may have "
            "been swapped or changed their meaning; if so, mend the source, and undo a new version with "
            "`shardline rollback`"
        )


def why_not_comparable(criteria: Criteria, earlier: Evaluation) -> str | None:
    """Why a model's stored metrics are no measure of it on other rows, if they are not."""
    if earlier.split == "train":
        return "the model had no held-out rows"
    if earlier.parameter != criteria.parameter:
        return "the model's own metric had another parameter"
    if earlier.weight != criteria.weight:
        return "the model's own rows were weighted otherwise"
    return None


def skill_change(criteria: Criteria, truth: Truth, predicted: Array, earlier: Evaluation) -> SkillChange | None:
    """None if these rows, or those of `earlier`, do not define the metric."""
    name = criteria.name
    metric = criteria.metric
    rows = len(truth)
    then = earlier.metrics.get(name)
    baseline_then = earlier.baseline.get(name)
    now = estimate(metric, truth, predicted)
    baseline_now = metric.at(None)(truth, criteria.baseline(name, rows))
    if then is None or baseline_then is None or now is None or baseline_now is None:
        return None

    # A loss also moves with the label's spread, so each is taken beside its own night's baseline.
    skill_now = metric.skill(now.value, baseline_now)
    skill_then = metric.skill(then, baseline_then)
    error_now = abs(metric.skill(now.value + now.error, baseline_now) - skill_now)
    error_then = error_now * math.sqrt(rows / earlier.rows)
    interval_then = earlier.intervals.get(name)
    if interval_then:
        error_then = max(abs(metric.skill(end, baseline_then) - skill_then) for end in interval_then) / _ERRORS_TO_END
    noise = _STANDARD_ERRORS_OF_DECLINE * math.hypot(error_now, error_then)
    return SkillChange(then, now.value, baseline_now, skill_then, skill_now, noise)
