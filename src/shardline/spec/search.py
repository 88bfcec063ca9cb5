"""`train.search`: the values that each tuned setting may take."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from shardline.spec.base import Problem, Section

OPTIONS = "options"
OPTION_PREFIX = f"{OPTIONS}."
"""Starts the key under which a search knows one of `train.options`."""

# Where a range is tried besides its ends. It is irrational, so that it finds a setting that takes whole numbers only.
_INNER_SHARE = 0.5**0.5


class Dimension(Section):
    """What one setting may be: a list of choices, or a range."""

    choices: Annotated[tuple[JsonValue, ...] | None, Field(exclude_if=lambda choices: choices is None)] = None
    """The values to try. A plain list means the same."""
    low: int | float | None = None
    """The least value of a range."""
    high: int | float | None = None
    """The greatest. If both are written as whole numbers, only whole numbers are tried."""
    log: bool = False
    """Whether to search the range on a logarithmic scale, as suits a rate or a size."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return {"choices": value}
        if not isinstance(value, dict | cls):
            raise ValueError(f"must be a list of choices, or a range like {{low: 1, high: 8}}, not {value!r}")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.choices is None:
            self._check_range()
        elif self.low is not None or self.high is not None or self.log:
            raise ValueError("has both choices and a range; give one of them")
        elif not self.choices:
            raise ValueError("has no choices; list some, or give a range with `low` and `high`")
        return self

    def _check_range(self) -> None:
        if self.low is None or self.high is None:
            raise ValueError("needs both `low` and `high`, or else a list of choices")
        if self.low >= self.high:
            raise Problem(("high",), f"must be above `low`, which is {self.low}")
        if self.log and self.low <= 0:
            raise Problem(("low",), "must be above 0 on a logarithmic scale")
        if self.is_whole and self.high - self.low == 1:
            remedy = f"write {self.high}.0 for the numbers in between, or the list [{self.low}, {self.high}]"
            raise ValueError(f"holds two whole numbers only; {remedy}")

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def examples(self) -> list[JsonValue]:
        """Values that stand for all of its own, when it is checked."""
        if self.choices is not None:
            return list(self.choices)
        assert self.low is not None
        assert self.high is not None
        if self.is_whole:
            return [self.low, self.high]
        return [self.low, self.high, self.low + _INNER_SHARE * (self.high - self.low)]


def _flattened(space: Any) -> Any:
    """With the keys under `options` beside the others, as `options.NAME`."""
    if space is None:
        return {}
    if not isinstance(space, dict) or not isinstance(space.get(OPTIONS), dict):
        return space
    flat = {key: value for key, value in space.items() if key != OPTIONS}
    return flat | {f"{OPTION_PREFIX}{name}": value for name, value in space[OPTIONS].items()}


SearchSpace = Annotated[dict[str, Dimension], BeforeValidator(_flattened, json_schema_input_type=dict[str, JsonValue])]


def with_values(section: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A `train` section as plain data, with some values under the keys of a search put in their places."""
    changed = dict(section)
    for key, value in values.items():
        if key.startswith(OPTION_PREFIX):
            changed[OPTIONS] = {**changed.get(OPTIONS, {}), key.removeprefix(OPTION_PREFIX): value}
        else:
            changed[key] = value
    return changed
