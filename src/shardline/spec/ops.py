"""The settings of each feature op. `features/ops` holds what they compute."""

import itertools
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from shardline.errors import unknown
from shardline.spec.base import Section, Text, Texts, as_list

OPS: dict[str, type["OpSettings"]] = {}


class OpSettings(Section):
    name: ClassVar[str]
    short: ClassVar[str | None] = None
    """The field that `{name: value}` sets."""

    def __init_subclass__(cls, name: str, short: str | None = None) -> None:
        cls.name, cls.short = name, short
        OPS[name] = cls

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        if cls.short is None:
            raise ValueError(f"{cls.name} takes no value")
        return {cls.short: value}

    @property
    def operands(self) -> tuple[str, ...]:
        """The columns that the op reads, if it starts a feature under `add`."""
        return ()

    def written(self) -> str | dict[str, Any]:
        """The op as a pipeline file spells it."""
        settings = self.model_dump(mode="json", exclude_defaults=True)
        return {self.name: settings} if settings else self.name


class Impute(OpSettings, name="impute", short="fill"):
    """Replace missing values."""

    fill: float | Text
    """`mean`, `median` or `mode` of the train split, or the number or text to use."""


class Missing(OpSettings, name="missing"):
    """1 where the value is missing, else 0."""


class Log1p(OpSettings, name="log1p"):
    """log(1 + x), and -log(1 - x) for a negative x."""


class Clip(OpSettings, name="clip"):
    """Hold numbers within bounds. Short form: `{clip: [min, max]}`."""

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

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("clip needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


class ZScore(OpSettings, name="zscore"):
    """(x - mean) / standard deviation. A constant column is only centred."""


class MinMax(OpSettings, name="minmax"):
    """(x - min) / (max - min), not clipped. A constant column is only shifted."""


class Robust(OpSettings, name="robust"):
    """(x - median) / interquartile range, or / half the range where the middle half is one value."""


class Quantile(OpSettings, name="quantile", short="knots"):
    """The value's rank in the train split, from 0 to 1. Tied values get their middle rank."""

    knots: Annotated[int, Field(ge=2, le=1000)] = 100
    """How many quantiles to interpolate between."""


class Spread(OpSettings, name="spread"):
    """Standardise in a way that keeps the order and crowds no values: gaps are closed, and a heavy tail becomes ranks.
    A value beyond those of the train split, even an infinite one, counts as the nearest of them."""


class Bucketize(OpSettings, name="bucketize", short="buckets"):
    """The number of edges at or below the value. Missing values get the id after the last bucket."""

    buckets: Annotated[int, Field(ge=2, le=1000)] = 10
    """How many buckets of equal row count to aim for. Tied values give fewer."""
    edges: tuple[float, ...] = ()
    """Fixed edges, in place of fitted ones. Short form: `{bucketize: [18, 65]}`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"edges": value} if isinstance(value, list) else super().expand(value)

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if any(low >= high for low, high in itertools.pairwise(self.edges)):
            raise ValueError("the edges must ascend")
        return self


class Vocabulary(OpSettings, name="vocabulary", short="top_k"):
    """An id per category: 0 is missing, 1 is unknown, and known values follow by falling count."""

    min_count: Annotated[int, Field(ge=1)] = 1
    """Values seen fewer times in the train split are unknown."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Keep this many of the most frequent values. Ties go to the value that sorts first."""


class OneHot(OpSettings, name="one_hot"):
    """A vector with 1 at the id. A list gives 1 at each of its ids. Text goes through a vocabulary first."""


class Hash(OpSettings, name="hash", short="buckets"):
    """FarmHash of the text, modulo `buckets`. Missing values get the id `buckets`. Not in ONNX."""

    buckets: Annotated[int, Field(ge=1, le=2**24)]
    """How many ids the values share."""


class Frequency(OpSettings, name="frequency"):
    """The category's share of the train split's values, and 0 for an unknown one."""

    min_count: Annotated[int, Field(ge=1)] = 1
    """Values seen fewer times are unknown."""


class Target(OpSettings, name="target"):
    """The mean label of the category. A train row gets the mean of the other folds, never its own label."""

    smoothing: Annotated[float, Field(gt=0)] = 20
    """How many rows of the overall mean are mixed into each category's mean."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    """How many folds the train split is cut into."""


CalendarPart = Literal["year", "month", "day", "day_of_year", "weekday", "hour", "minute"]


class Calendar(OpSettings, name="calendar", short="parts"):
    """Parts of a time in UTC, as numbers; Monday is weekday 0. Several parts give a vector."""

    parts: Annotated[tuple[CalendarPart, ...], BeforeValidator(as_list), Field(min_length=1)] = (
        "year",
        "month",
        "day",
        "weekday",
        "hour",
    )
    """The parts to give, in order."""


class Cyclical(OpSettings, name="cyclical", short="periods"):
    """A sine and a cosine for each period."""

    periods: Annotated[
        tuple[Literal["hour", "day", "week", "year"] | Annotated[float, Field(gt=0)], ...],
        BeforeValidator(as_list),
        Field(min_length=1),
    ] = ("day", "week", "year")
    """Names for a time, or lengths in the column's own units."""


class Column(OpSettings, name="column", short="column"):
    """Start an added feature from a column."""

    column: Text
    """The column."""

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.column,)


class Ratio(OpSettings, name="ratio", short="of"):
    """One column divided by another. Missing where either is, or where the second is 0."""

    of: tuple[Text, Text]
    """The two columns."""

    @property
    def operands(self) -> tuple[str, ...]:
        return self.of


class Difference(OpSettings, name="difference", short="of"):
    """One column minus another; for times, in seconds. Missing where either is."""

    of: tuple[Text, Text]
    """The two columns."""

    @property
    def operands(self) -> tuple[str, ...]:
        return self.of


class Cross(OpSettings, name="cross", short="of"):
    """An id for each combination of categories that the train split holds, and 1 for any other."""

    of: Annotated[Texts, Field(min_length=2)]
    """The columns. One that is listed with ops that end in ids is crossed as those ids."""
    min_count: Annotated[int, Field(ge=1)] = 1
    """Combinations seen fewer times are unknown."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Keep this many of the most frequent combinations."""

    @property
    def operands(self) -> tuple[str, ...]:
        return self.of


def parse_op(written: Any) -> OpSettings:
    if isinstance(written, OpSettings):
        return written
    if isinstance(written, str):
        written = {written: {}}
    if not isinstance(written, dict) or len(written) != 1:
        raise ValueError("an op is a name, like `zscore`, or one name with its settings, like `{impute: 0}`")
    ((name, settings),) = written.items()
    if name not in OPS:
        raise ValueError(unknown("op", name, OPS))
    return OPS[name].model_validate(settings)


AnyOp = Annotated[
    OpSettings,
    PlainValidator(parse_op, json_schema_input_type=str | dict[str, Any]),
    PlainSerializer(OpSettings.written),
]
Chain = Annotated[tuple[AnyOp, ...], BeforeValidator(as_list)]
