"""`clip`: fixed bounds."""

from typing import Any, Self

from pydantic import model_validator
from pydantic.json_schema import JsonSchemaValue

from shardline.ops.base import Arguments, Op, State, Value
from shardline.tensors import expr


class Clip(Op):
    """Hold numbers within bounds. Short form: `{clip: [min, max]}`."""

    name = "clip"
    keeps_units = True

    min: float | None = None
    """The lower bound."""
    max: float | None = None
    """The upper bound."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        if not isinstance(value, list) or len(value) != 2:
            raise ValueError("clip takes [min, max], or a mapping with `min`, `max` or both")
        return {"min": value[0], "max": value[1]}

    @classmethod
    def short_forms(cls, keys: dict[str, JsonSchemaValue]) -> list[JsonSchemaValue]:
        return [{"type": "array", "prefixItems": [keys["min"], keys["max"]], "minItems": 2, "maxItems": 2}]

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("clip needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        low = -expr.LARGEST if self.min is None else self.min
        high = expr.LARGEST if self.max is None else self.max
        whole = x.whole and low.is_integer() and high.is_integer()
        return x.numbers(expr.clip(x.expr, low, high), whole=whole, time=x.time)
