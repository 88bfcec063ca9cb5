"""What all sections of the pipeline file share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from shardline.errors import SettingError, unknown


class Problem(ValueError):
    """Raised by a validator to blame a key below the section that it checks."""

    def __init__(self, key: tuple[str | int, ...], problem: str) -> None:
        super().__init__(problem)
        self.setting = SettingError(key, problem)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn the section's short form, if it has one, into a mapping."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _expand_and_check_keys(cls, value: Any) -> Any:
        value = {} if value is None else cls.expand(value)
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields:
                    raise Problem((str(key),), unknown("key", key, cls.model_fields))
        return value


def as_list(value: Any) -> Any:
    """Let one item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
