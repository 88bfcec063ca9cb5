"""What the pipeline file needs to know of the installed tasks: their names, and those of their metrics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from shardline.errors import unknown
from shardline.registry import Plugin, Registry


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


@dataclass(frozen=True)
class _OneOf:
    """Like `Literal`, with choices that are looked up when a value is checked or the JSON Schema is made."""

    choices: Callable[[], list[str]]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"enum": self.choices(), "type": "string"}

    def _check(self, value: Any) -> Any:
        choices = self.choices()
        if value not in choices:
            raise ValueError(unknown("value", value, choices))
        return value


TaskName = Annotated[str, _OneOf(_task_names)]
MetricName = Annotated[str, _OneOf(_metric_names)]
