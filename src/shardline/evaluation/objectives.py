"""The loss that a regression model was trained to minimise, where that is not the squared error.

Such a model does not predict the mean, so RMSE would refuse a sound one, and the mean is too easy a baseline for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import huber
from sklearn import metrics

from shardline.evaluation.metrics import METRICS, Metric
from shardline.export.description import Description
from shardline.spec.train import TrainSettings
from shardline.tensors.backends.arrow import Array

_SMALLEST = 1e-12


@dataclass(frozen=True)
class Objective:
    name: str
    """Among the run's metrics."""
    metric: Metric
    parameter: float | None = None

    def best_constant(self, labels: Array) -> float:
        """The one prediction with the least loss on these labels. Every loss here has a single minimum."""
        centre = float(np.median(labels))
        low = labels.min() - centre
        high = labels.max() - centre

        def loss(offset: float) -> float | None:
            return self.metric.function(labels, np.full(len(labels), centre + offset))

        tolerance = {"xatol": (high - low) * 1e-15}
        return centre + float(minimize_scalar(loss, bounds=(low, high), method="bounded", options=tolerance).x)


def of(model: Description) -> Objective | None:
    """None for a classifier, for the squared error, and for a function of the user's, whose loss is not known."""
    if model.task != "regression" or "train" not in model.settings:
        return None
    settings = TrainSettings.model_construct(options=model.settings["train"].get("options", {}))
    if model.model == "gbdt" and settings.options:
        return _of_lightgbm(settings)
    if model.model and model.model.startswith("sklearn."):
        return _of_estimator(model.model.partition(":")[2], settings)
    return None


def _of_lightgbm(settings: TrainSettings) -> Objective | None:
    from shardline.training import gbdt

    alpha = _number(settings, "alpha", 0.9)
    objectives = {
        "regression_l1": Objective("mae", METRICS["mae"]),
        "quantile": _with_parameter("quantile_loss", _quantile_loss, alpha),
        "huber": _with_parameter("huber_loss", _huber_loss, alpha),
        "fair": _with_parameter("fair_loss", _fair_loss, _number(settings, "fair_c", 1)),
        "mape": Objective("mape", Metric.of_loss(_mape)),
        "poisson": _tweedie(1),
        "gamma": _tweedie(2),
        "tweedie": _tweedie(_number(settings, "tweedie_variance_power", 1.5)),
    }
    return objectives.get(gbdt.objective(settings) or "")


def _of_estimator(name: str, settings: TrainSettings) -> Objective | None:
    loss = settings.options.get("loss", settings.options.get("criterion"))
    if name == "QuantileRegressor" or loss == "quantile":
        in_alpha = name == "GradientBoostingRegressor"
        share = _number(settings, "alpha", 0.9) if in_alpha else _number(settings, "quantile", 0.5)
        return _with_parameter("quantile_loss", _quantile_loss, share)
    # scikit-learn's Huber losses find their own threshold. Like the absolute error, they ignore the tails.
    if name == "HuberRegressor" or loss in ("absolute_error", "huber"):
        return Objective("mae", METRICS["mae"])
    if name == "PoissonRegressor" or loss == "poisson":
        return _tweedie(1)
    if name == "GammaRegressor" or loss == "gamma":
        return _tweedie(2)
    if name == "TweedieRegressor" and _number(settings, "power", 0) >= 1:
        return _tweedie(_number(settings, "power", 0))
    return None


def _number(settings: TrainSettings, option: str, default: float) -> float:
    value = settings.options.get(option)
    return float(value) if isinstance(value, int | float | str) else default


def _with_parameter(name: str, loss: Callable[[float, Array, Array], float], parameter: float) -> Objective:
    return Objective(name, Metric.of_loss(partial(loss, parameter)), parameter)


def _tweedie(power: float) -> Objective:
    family = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
    return _with_parameter(f"{family}_deviance", _deviance, power)


def _quantile_loss(share: float, truth: Array, predicted: Array) -> float:
    return float(metrics.mean_pinball_loss(truth, predicted, alpha=share))


def _huber_loss(threshold: float, truth: Array, predicted: Array) -> float:
    return float(huber(threshold, truth - predicted).mean())


def _fair_loss(scale: float, truth: Array, predicted: Array) -> float:
    errors = np.abs(truth - predicted) / scale
    return float(scale**2 * (errors - np.log1p(errors)).mean())


def _mape(truth: Array, predicted: Array) -> float:
    """As LightGBM has it, which divides by no less than 1."""
    return float((np.abs(truth - predicted) / np.maximum(1, np.abs(truth))).mean())


def _deviance(power: float, truth: Array, predicted: Array) -> float:
    """A published model of another objective may predict below 0, where no deviance is defined."""
    truth = np.maximum(truth, _SMALLEST)
    return float(metrics.mean_tweedie_deviance(truth, np.maximum(predicted, _SMALLEST), power=power))
