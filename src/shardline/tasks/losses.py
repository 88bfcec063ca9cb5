"""The names by which tasks and model families speak of the losses that libraries bring, and how each is measured.

A task lists the losses that suit it, and a family knows what its library calls each. So neither knows of the other.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from shardline.lazy import np
from shardline.tasks import metrics
from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

LossName = Literal[
    "binary_log_loss",
    "log_loss",
    "squared_error",
    "absolute_error",
    "huber",
    "fair",
    "quantile",
    "mape",
    "poisson",
    "gamma",
    "tweedie",
    "lambdarank",
]

_SMALLEST_POSITIVE = 1e-12
_POISSON_POWER = 1
_GAMMA_POWER = 2


@dataclass(frozen=True)
class Loss:
    name: LossName
    parameter: float | None = None
    """The quantile, Huber's threshold, the fair loss's scale, Tweedie's power or the cut-off of lambdarank.
    None leaves it to the library."""


@dataclass(frozen=True)
class LossMetric:
    """A loss as a metric, for a model that does not predict the mean.

    RMSE would refuse a sound model of that kind, and the mean is too easy a baseline for it.
    """

    name: str
    """Among the run's metrics."""
    metric: Metric
    parameter: float | None = None

    def best_constant(self, truth: Truth | Array) -> float:
        """The one prediction with the least loss on these labels. Every loss here has a single minimum."""
        from scipy.optimize import minimize_scalar

        truth = Truth.of(truth)
        labels = truth.labels
        centre = float(np.median(labels))
        low = labels.min() - centre
        high = labels.max() - centre

        def loss(offset: float) -> float | None:
            return self.metric.function(truth.as_taken_by(self.metric.function), np.full(len(labels), centre + offset))

        tolerance = {"xatol": (high - low) * 1e-15}
        best = minimize_scalar(loss, bounds=(low, high), method="bounded", options=tolerance)
        return centre + float(best.x)


def objective_of(loss: Loss) -> LossMetric | None:
    """How to measure a model that minimised this loss. None where the task's own metrics and baseline do."""
    match loss:
        case Loss("absolute_error"):
            return LossMetric("mae", metrics.MAE)
        case Loss("mape"):
            return LossMetric("mape", Metric.of_loss(_percentage_error))
        case Loss("poisson"):
            return _deviance_objective(_POISSON_POWER)
        case Loss("gamma"):
            return _deviance_objective(_GAMMA_POWER)
        case Loss(parameter=None):
            return None
        case Loss("tweedie", float() | int() as power):
            return _deviance_objective(power)
        case Loss("quantile" | "huber" | "fair" as name, float() | int() as parameter):
            function = {"quantile": _quantile_loss, "huber": _huber_loss, "fair": _fair_loss}[name]
            return LossMetric(f"{name}_loss", Metric.of_loss(partial(function, parameter)), parameter)
    return None


def _deviance_objective(power: float) -> LossMetric:
    special_cases: dict[float, str] = {_POISSON_POWER: "poisson", _GAMMA_POWER: "gamma"}
    distribution = special_cases.get(power, "tweedie")
    return LossMetric(f"{distribution}_deviance", Metric.of_loss(partial(_deviance, power)), power)


@takes_truth
def _quantile_loss(quantile: float, truth: Truth, predicted: Array) -> float:
    from sklearn.metrics import mean_pinball_loss

    return float(mean_pinball_loss(truth.labels, predicted, alpha=quantile, sample_weight=truth.weights))


@takes_truth
def _huber_loss(threshold: float, truth: Truth, predicted: Array) -> float:
    from scipy.special import huber

    return truth.mean(huber(threshold, truth.labels - predicted))


@takes_truth
def _fair_loss(scale: float, truth: Truth, predicted: Array) -> float:
    errors = np.abs(truth.labels - predicted) / scale
    return scale**2 * truth.mean(errors - np.log1p(errors))


@takes_truth
def _percentage_error(truth: Truth, predicted: Array) -> float:
    """The mean absolute percentage error as LightGBM has it, which unlike scikit-learn divides by no less than 1."""
    return truth.mean(np.abs(truth.labels - predicted) / np.maximum(1, np.abs(truth.labels)))


@takes_truth
def _deviance(power: float, truth: Truth, predicted: Array) -> float:
    """Tweedie's deviance. A published model of another objective may predict below 0, where none is defined."""
    from sklearn.metrics import mean_tweedie_deviance

    labels = np.maximum(truth.labels, _SMALLEST_POSITIVE)
    predicted = np.maximum(predicted, _SMALLEST_POSITIVE)
    return float(mean_tweedie_deviance(labels, predicted, power=power, sample_weight=truth.weights))
