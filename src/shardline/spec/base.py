"""What all sections of the pipeline file share."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from shardline.errors import SettingError, unknown
from shardline.spec.descriptions import describe


class Problem(ValueError):
    """Raised by a validator to blame a key below the section that it checks."""

    def __init__(self, key: tuple[str | int, ...], problem: str) -> None:
        super().__init__(problem)
        self.setting = SettingError(key, problem)


class Section(BaseModel):
    """Some keys of the pipeline file. A field's docstring describes it in the reference and the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn the section's short form, if it has one, into a mapping."""
        return value

    @classmethod
    def _known_keys(cls) -> Collection[str]:
        return cls.model_fields

    @model_validator(mode="before")
    @classmethod
    def _expand_and_check_keys(cls, value: Any) -> Any:
        if value is None:
            return {}
        value = cls.expand(value)
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields and key not in cls._known_keys():
                    raise Problem((str(key),), unknown("key", key, cls._known_keys()))
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        reference = handler(schema)
        describe(cls, handler.resolve_ref_schema(reference))
        return reference


def as_list(value: Any) -> Any:
    """Let one item stand for a list of one, and nothing for an empty list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return value
    return [value]


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
