"""The `decision` section: how a classifier's scores become probabilities, and those a label."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from shardline.errors import SettingError, dotted
from shardline.spec.base import Section
from shardline.spec.split import SplitSettings
from shardline.spec.tasks import TASK_PLUGINS, TaskPlugin

CalibrationMethod = Literal["sigmoid", "isotonic"]
ThresholdMetric = Literal["f1", "accuracy", "balanced_accuracy", "mcc"]
_Share = Annotated[float, Field(gt=0, le=1)]
_Cost = Annotated[float, Field(gt=0)]
_SUITED_LABELS = {"calibrate": "a binary or multiclass label", "threshold": "a binary label"}


class Costs(Section):
    """What each kind of error costs, in any one unit."""

    false_positive: _Cost
    """The cost of calling a negative row positive."""
    false_negative: _Cost
    """The cost of missing a positive row."""


class ThresholdSettings(Section):
    """From which probability a binary label is positive. Give one key. Short form: a number, or a metric's name."""

    value: Annotated[float, Field(gt=0, lt=1)] | None = None
    """A fixed threshold."""
    metric: ThresholdMetric | None = None
    """The threshold that is best by this metric on the validation split."""
    min_precision: _Share | None = None
    """The threshold with the most recall, of those that reach this precision on the validation split."""
    min_recall: _Share | None = None
    """The threshold with the most precision, of those that reach this recall on the validation split."""
    costs: Costs | None = None
    """The threshold at which the errors on the validation split cost the least."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, bool | list):
            raise ValueError("give a number, a metric such as `f1`, or a mapping such as `{min_precision: 0.9}`")
        if not isinstance(value, str | int | float):
            return value
        with suppress(ValueError):
            return {"value": float(value)}
        return {"metric": value}

    @model_validator(mode="after")
    def _check_one_rule(self) -> Self:
        given = [name for name, value in self if value is not None]
        if not given:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}")
        if len(given) > 1:
            raise ValueError(f"`{given[0]}` cannot be combined with `{given[1]}`; a threshold follows one rule")
        return self

    def describe(self) -> str:
        """What a threshold was chosen for, to follow its value in a sentence. Empty for a fixed one."""
        if self.metric:
            return f"for the best {self.metric}"
        if self.min_precision:
            return f"for a precision of {self.min_precision:g}"
        if self.min_recall:
            return f"for a recall of {self.min_recall:g}"
        return "for the least cost" if self.costs else ""


def _known_method(value: Any) -> Any:
    """pydantic would give one error for each member of the union."""
    if isinstance(value, bool) or value in get_args(CalibrationMethod):
        return value
    raise ValueError(f"must be true, false, sigmoid (for several classes, a temperature) or isotonic, not {value!r}")


class DecisionSettings(Section):
    """How a classifier's probabilities are calibrated, and its label chosen. Both go inside the exported model."""

    calibrate: Annotated[bool | CalibrationMethod, BeforeValidator(_known_method)] = False
    """Fit the probabilities to the validation split, without class weights. `true` takes `sigmoid`, unless `isotonic`
    is clearly better."""
    threshold: ThresholdSettings | None = None
    """For a binary label. Without it, the label is the likelier class."""

    @property
    def key_that_learns(self) -> str | None:
        """The first key that needs held-out rows, if any does."""
        if self.calibrate:
            return "calibrate"
        if self.threshold and self.threshold.value is None:
            return "threshold"
        return None

    def check_task(self, task: type[TaskPlugin]) -> None:
        """Refuse a key that the task cannot take."""
        key = self._unsuited_key(task)
        if key:
            problem = f"is for {_SUITED_LABELS[key]}, and this one's task is {task.name}"
            raise SettingError(("decision", key), f"{problem}; leave the key out, or change `label.task`")

    def check_some_task(self, check_other_keys: Callable[[type[TaskPlugin]], None]) -> None:
        """For a task that is not named: refuse the section if other keys rule out every task that takes it."""
        if not self.calibrate and not self.threshold:
            return
        obstacles = []
        for task in TASK_PLUGINS.values():
            if self._unsuited_key(task):
                continue
            try:
                check_other_keys(task)
                return
            except SettingError as obstacle:
                obstacles.append(obstacle)
        key = "threshold" if self.threshold else "calibrate"
        other_key = dotted(obstacles[0].key)
        problem = f"is for {_SUITED_LABELS[key]}, which `{other_key}` rules out: {obstacles[0].problem}"
        raise SettingError(("decision", key), problem)

    def check_split(self, split: SplitSettings) -> None:
        if self.key_that_learns and not split.may_have_validation:
            problem = "is fitted on the validation split, and `split` gives that no rows; set `split.validation`"
            raise SettingError(("decision", self.key_that_learns), problem)

    def _unsuited_key(self, task: type[TaskPlugin]) -> str | None:
        if self.calibrate and not task.takes_calibration:
            return "calibrate"
        if self.threshold and not task.takes_threshold:
            return "threshold"
        return None
