"""The loss that a scikit-learn regressor minimises, as far as its name and its options tell."""

from collections.abc import Mapping
from typing import Any

from shardline.tasks.losses import Loss


def loss_of(class_name: str, options: Mapping[str, Any]) -> Loss | None:
    """None for the squared error, and for a classifier."""
    named = options.get("loss", options.get("criterion"))
    if class_name == "GradientBoostingRegressor" and named == "quantile":
        return Loss("quantile", _number(options, "alpha", 0.9))
    if class_name == "QuantileRegressor" or named == "quantile":
        return Loss("quantile", _number(options, "quantile", 0.5))
    # scikit-learn's Huber losses find their own threshold. Like the absolute error, they ignore the tails.
    if class_name == "HuberRegressor" or named in ("absolute_error", "huber"):
        return Loss("absolute_error")
    if class_name == "PoissonRegressor" or named == "poisson":
        return Loss("poisson")
    if class_name == "GammaRegressor" or named == "gamma":
        return Loss("gamma")
    if class_name == "TweedieRegressor" and _number(options, "power", 0) >= 1:
        return Loss("tweedie", _number(options, "power", 0))
    return None


def _number(options: Mapping[str, Any], key: str, default: float) -> float:
    value = options.get(key)
    return float(value) if isinstance(value, int | float | str) else default
