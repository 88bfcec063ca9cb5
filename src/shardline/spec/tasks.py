"""What the pipeline file needs to know of the installed tasks: their names, keys, metrics and demands."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from shardline.registry import Plugin, Registry
from shardline.spec.base import Section
from shardline.spec.demands import Demand
from shardline.spec.installed import OneOf


class TaskPlugin(Plugin):
    """The part of `tasks.base.Task` by which a pipeline file is checked."""

    Settings: ClassVar[type[Section]] = Section
    """The keys that it adds to `label`. A file that has one of them need not name the task."""
    metrics: ClassVar[Mapping[str, Any]]
    losses: ClassVar[tuple[Any, ...]]
    takes_positive: ClassVar[bool] = False
    """Whether `label.positive` may be set."""
    takes_class_weight: ClassVar[bool] = False
    """Whether `train.class_weight` may be set."""
    takes_calibration: ClassVar[bool] = False
    """Whether `decision.calibrate` may be set."""
    takes_threshold: ClassVar[bool] = False
    """Whether `decision.threshold` may be set."""
    takes_objective: ClassVar[bool] = True
    """Whether `train.options` may name the loss, or set its parameter."""

    @classmethod
    def metrics_for(cls, settings: Any) -> Mapping[str, Any]:
        """Those of its `metrics` that it has with these, its own, `Settings`."""
        return cls.metrics

    @classmethod
    def demands(cls, settings: Any) -> Sequence[Demand]:
        """What it asks of a family and of an export format, given its own `Settings`."""
        return ()

    @classmethod
    def group_columns(cls, settings: Any) -> tuple[str, ...]:
        """Given its own `Settings`: the columns whose values make the groups within which it compares rows.

        With any, a group stays whole in the splits, in the batches and in every sample that is measured.
        """
        return ()


TASK_PLUGINS = Registry("shardline.tasks", "task", TaskPlugin)


def _task_names() -> list[str]:
    return list(TASK_PLUGINS)


def _metric_names() -> list[str]:
    names = [name for task in TASK_PLUGINS.values() for name in task.metrics]
    return list(dict.fromkeys(names))


TaskName = Annotated[str, OneOf(_task_names)]
MetricName = Annotated[str, OneOf(_metric_names)]
