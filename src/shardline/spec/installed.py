"""Annotations for a setting that names a plug-in, so that the JSON Schema lists those which are installed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from shardline.errors import unknown


@dataclass(frozen=True)
class OneOf:
    """Like a `Literal`, whose values are not known until they are asked for."""

    names: Callable[[], Collection[str]]

    def _check(self, name: Any) -> Any:
        if not isinstance(name, str) or name not in self.names():
            raise ValueError(unknown("value", name, self.names()))
        return name

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(schema) | {"enum": list(self.names())}


@dataclass(frozen=True)
class Examples:
    """For a setting that takes other values too. Editors offer these."""

    names: Callable[[], Collection[str]]

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(schema) | {"examples": list(self.names())}
