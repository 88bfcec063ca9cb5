"""What all sections of the pipeline file share."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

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


_SIZE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _as_bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", value.strip().lower())
    if not found or found[2] not in _SIZE_UNITS:
        raise ValueError(f"{value!r} is not a size; write one like 64MB or 512KiB")
    return int(float(found[1]) * _SIZE_UNITS[found[2]])


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Size = Annotated[int, BeforeValidator(_as_bytes, json_schema_input_type=int | str), Field(gt=0)]
