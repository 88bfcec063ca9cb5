"""LightGBM's objectives, and the losses that they stand for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shardline.errors import SettingError, unknown
from shardline.spec.tasks import TaskPlugin
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss, LossName


class Objective(NamedTuple):
    loss: LossName
    parameter: str | None = None
    """LightGBM's name for the loss's parameter."""
    default: float = 0
    """LightGBM's default for it."""


OBJECTIVES = {
    "binary": Objective("binary_log_loss"),
    "multiclass": Objective("log_loss"),
    "regression": Objective("squared_error"),
    "regression_l1": Objective("absolute_error"),
    "huber": Objective("huber", "alpha", 0.9),
    "fair": Objective("fair", "fair_c", 1),
    "quantile": Objective("quantile", "alpha", 0.9),
    "mape": Objective("mape"),
    "poisson": Objective("poisson"),
    "gamma": Objective("gamma"),
    "tweedie": Objective("tweedie", "tweedie_variance_power", 1.5),
    "lambdarank": Objective("lambdarank", "eval_at", 10),
}
LOG_LINK = ("poisson", "gamma", "tweedie")
"""Those whose trees add up to the logarithm of the prediction."""
SHIFTABLE = ("regression", "regression_l1", "huber", "fair", "quantile")
"""Those whose predictions move by a constant if the labels do."""

PARAMETERS = tuple(dict.fromkeys(objective.parameter for objective in OBJECTIVES.values() if objective.parameter))
"""Those that belong to an objective."""

_BY_LOSS = {objective.loss: name for name, objective in OBJECTIVES.items()}
_SPELLINGS = {"l2": "regression", "mse": "regression", "l1": "regression_l1", "mae": "regression_l1"}
_KEYS = ("objective", "objective_type", "app", "application", "loss")


def allowed(label: Label) -> list[str]:
    """Those that suit the label's task, the default first."""
    objectives = _of_losses(task_of(label).losses)
    if not objectives:
        raise SettingError(
            ("train", "model"), f"LightGBM has none of the losses of a {label.task} label; use a network"
        )
    return objectives


def default(label: Label) -> str:
    return allowed(label)[0]


def parameters_of(loss: Loss, label: Label) -> dict[str, Any]:
    """The objective of one of a task's losses, and its parameter if the task sets that."""
    name = _BY_LOSS.get(loss.name) or default(label)
    key = OBJECTIVES[name].parameter
    if key is None or loss.parameter is None:
        return {"objective": name}
    return {"objective": name, key: loss.parameter}


def refuse_in(options: Mapping[str, Any], task: str) -> None:
    """Refuse options that name an objective or set its parameter, for a task that decides those itself."""
    for key in options:
        if key in _KEYS or key in PARAMETERS:
            problem = f"cannot be set: a {task} label decides LightGBM's objective and its parameters; leave it out"
            raise SettingError(("train", "options", key), problem)


def check_suits(options: Mapping[str, Any], task: type[TaskPlugin]) -> None:
    """Refuse options that name an objective which the task does not have."""
    suited = _of_losses(task.losses)
    for key, value in options.items():
        if key in _KEYS and suited and canonical(value) not in suited:
            raise SettingError(("train", "options", key), unknown(f"{task.name} objective", value, suited))


def _of_losses(losses: tuple[Loss, ...]) -> list[str]:
    return [_BY_LOSS[loss.name] for loss in losses if loss.name in _BY_LOSS]


def canonical(spelling: object) -> str:
    return _SPELLINGS.get(str(spelling), str(spelling))


def named_in(options: Mapping[str, Any]) -> str | None:
    """The one that `train.options` names, if any."""
    named = [value for key, value in options.items() if key in _KEYS]
    return canonical(named[-1]) if named else None


def loss_of(options: Mapping[str, Any]) -> Loss | None:
    """The loss that `train.options` names, if any."""
    objective = OBJECTIVES.get(named_in(options) or "")
    if objective is None:
        return None
    if objective.parameter is None:
        return Loss(objective.loss)
    value = options.get(objective.parameter)
    return Loss(objective.loss, objective.default if value is None else float(value))
