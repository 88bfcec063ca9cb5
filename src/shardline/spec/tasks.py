"""What the pipeline file needs to know of the installed tasks: their names, and those of their metrics."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from shardline.registry import Plugin, Registry
from shardline.spec.installed import OneOf


class TaskPlugin(Plugin):
    """The part of `tasks.base.Task` by which a pipeline file is checked."""

    metrics: ClassVar[Mapping[str, Any]]
    takes_positive: ClassVar[bool] = False
    """Whether `label.positive` may be set."""


TASK_PLUGINS = Registry("shardline.tasks", "task", TaskPlugin)


def _task_names() -> list[str]:
    return list(TASK_PLUGINS)


def _metric_names() -> list[str]:
    names = [name for task in TASK_PLUGINS.values() for name in task.metrics]
    return list(dict.fromkeys(names))


TaskName = Annotated[str, OneOf(_task_names)]
MetricName = Annotated[str, OneOf(_metric_names)]
