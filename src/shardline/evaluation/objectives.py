"""TEMPORARY: until the model families tell the loss that they trained for."""

from shardline.export.description import Description
from shardline.spec.train import TrainSettings
from shardline.tasks.losses import Loss


def trained_loss(model: Description) -> Loss | None:
    if hasattr(model, "trained_loss"):
        return model.trained_loss()
    options = model.settings.get("train", {}).get("options", {})
    if model.model and model.model.startswith("sklearn."):
        return _of_estimator(model.model.partition(":")[2], options)
    if model.model != "gbdt" or not options:
        return None
    from shardline.training import gbdt

    name = gbdt.objective(TrainSettings.model_construct(options=options))
    parameters = {
        "quantile": options.get("alpha", 0.9),
        "huber": options.get("alpha", 0.9),
        "fair": options.get("fair_c", 1),
        "tweedie": options.get("tweedie_variance_power", 1.5),
    }
    return Loss("absolute_error" if name == "regression_l1" else name, parameters.get(name))


def _of_estimator(name: str, options: dict) -> Loss | None:
    loss = options.get("loss", options.get("criterion"))
    if name == "QuantileRegressor" or loss == "quantile":
        in_alpha = name == "GradientBoostingRegressor"
        return Loss("quantile", options.get("alpha", 0.9) if in_alpha else options.get("quantile", 0.5))
    if name == "HuberRegressor" or loss in ("absolute_error", "huber"):
        return Loss("absolute_error")
    if name == "PoissonRegressor" or loss == "poisson":
        return Loss("poisson")
    if name == "GammaRegressor" or loss == "gamma":
        return Loss("gamma")
    if name == "TweedieRegressor" and options.get("power", 0) >= 1:
        return Loss("tweedie", options["power"])
    return None
