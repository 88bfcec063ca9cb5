"""The `joins` section."""

import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from shardline.spec.base import Problem, Section, Text, Texts, as_list
from shardline.spec.source import SourceSettings
from shardline.spec.units import length_of_time

Function = Literal["count", "sum", "mean", "min", "max", "std", "last", "distinct", "since"]
Kind = Literal["lookup", "as-of", "window"]

EVERY_ROW = "*"
_FUNCTIONS_OF_ROWS = ("count", "since")
_NO_TIME = "0"
_MICROSECOND = timedelta(microseconds=1)


def _check_length_of_time(text: str) -> str:
    if text != _NO_TIME and length_of_time(text) is None:
        raise ValueError(f"{text!r} is not a length of time; write one like 30s, 10m, 3h, 7d or 2w")
    return text


LengthOfTime = Annotated[str, AfterValidator(_check_length_of_time)]
"""It needs its unit: `over: 7` is more likely meant as days than as seconds."""


def microseconds(length: LengthOfTime) -> int:
    return (length_of_time(length) or timedelta()) // _MICROSECOND


def _as_pairs(value: Any) -> Any:
    """Let a column stand for the pair of it and their column of the same name."""
    pairs: dict[Any, Any] = {}
    for item in as_list(value):
        if isinstance(item, list | tuple):
            raise ValueError("takes a column, a list of columns, or a mapping from our columns to theirs")
        pairs |= item if isinstance(item, dict) else {item: item}
    return pairs


class AggregateSettings(Section):
    """One function of their rows in a window. Each passes over the rows in which its column is missing."""

    count: Text | None = None
    """How many rows have a value in this column, or with `"*"`, how many there are."""
    sum: Text | None = None
    """The sum of a column of numbers."""
    mean: Text | None = None
    """The mean of a column of numbers. That of a boolean one is the share that is true."""
    min: Text | None = None
    """The least value of a column of numbers or times."""
    max: Text | None = None
    """The greatest value of a column of numbers or times."""
    std: Text | None = None
    """The sample standard deviation of a column of numbers. It needs two values."""
    last: Text | None = None
    """The latest value of a column."""
    distinct: Text | None = None
    """How many different values a column has."""
    since: Text | None = None
    """The seconds from the latest row with a value in this column, or with `"*"` from the latest row, to `at`."""
    over: LengthOfTime | None = None
    """How far the window reaches back from `at`. By default, it holds all visible rows."""
    where: Text | None = None
    """A SQL condition that their row must meet. `:name` is a parameter."""

    @model_validator(mode="after")
    def _check_function(self) -> Self:
        given = self._given_functions()
        if not given:
            raise ValueError(f"needs one of {', '.join(get_args(Function))}, as in {{mean: price, over: 7d}}")
        if len(given) > 1:
            raise Problem((given[1],), f"cannot be combined with `{given[0]}`; give each an aggregate of its own")
        if self.column is None and self.function not in _FUNCTIONS_OF_ROWS:
            raise Problem((self.function,), f"needs a column; only `count` and `since` take {EVERY_ROW!r}")
        return self

    def _given_functions(self) -> list[Function]:
        return [function for function in get_args(Function) if getattr(self, function) is not None]

    @cached_property
    def function(self) -> Function:
        return self._given_functions()[0]

    @property
    def column(self) -> str | None:
        """Their column that it reads, if it reads one."""
        column: str = getattr(self, self.function)
        return None if column == EVERY_ROW else column


class JoinSettings(Section):
    """Another table, from which each row gets columns named NAME_COLUMN."""

    source: Annotated[SourceSettings, AfterValidator(SourceSettings.for_join)]
    """Their table. It takes all the keys of `source`."""
    key: Annotated[
        dict[Text, Text],
        BeforeValidator(_as_pairs, json_schema_input_type=str | list[str | dict[str, str]] | dict[str, str]),
        Field(min_length=1),
    ]
    """The columns that must be equal: one, a list, or a mapping from ours to theirs."""
    time: Text | None = None
    """Their column that tells when a row became true. Without it, the join is a lookup, and no key may repeat."""
    at: Text | None = None
    """Our column that tells when the prediction is made. Their row is visible if `time + delay < at`."""
    delay: LengthOfTime = _NO_TIME
    """How long it takes until their row is known."""
    max_age: LengthOfTime | None = None
    """The latest visible row is taken only if `time >= at - max_age`."""
    columns: Annotated[Texts, Field(min_length=1)] | None = None
    """Their columns to add. By default, all but the key."""
    aggregate: dict[Text, AggregateSettings] = {}
    """Functions of the visible rows by name, which are added in place of the latest row's columns."""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.time is None:
            self._check_lookup()
        elif self.at is None:
            raise Problem(("time",), "needs `at`: our column that tells when the prediction is made")
        for name in ("max_age", "columns"):
            if self.aggregate and getattr(self, name) is not None:
                raise Problem((name,), "is for the latest row, and cannot be combined with `aggregate`")

        self._check_longer_than_delay(self.max_age, ("max_age",))
        for name, aggregate in self.aggregate.items():
            self._check_longer_than_delay(aggregate.over, ("aggregate", name, "over"))
        return self

    def _check_lookup(self) -> None:
        for name in ("at", "delay", "max_age", "aggregate"):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise Problem((name,), "needs `time`: their column that tells when a row became true")

    def _check_longer_than_delay(self, length: str | None, key: tuple[str, ...]) -> None:
        if length is not None and microseconds(length) <= microseconds(self.delay):
            raise Problem(key, f"must be longer than the `delay` of {self.delay}, or no row is ever visible")

    @property
    def kind(self) -> Kind:
        if self.time is None:
            return "lookup"
        return "window" if self.aggregate else "as-of"

    @property
    def our_columns(self) -> list[str]:
        """The columns of the source that it reads."""
        names = list(self.key)
        if self.at is not None and self.at not in names:
            names.append(self.at)
        return names

    @property
    def conditions(self) -> list[str]:
        """The `where` of each aggregate that has one."""
        return [aggregate.where for aggregate in self.aggregate.values() if aggregate.where]

    @property
    def reach(self) -> int | None:
        """By how many microseconds a row that counts may be older than `at`. None if there is no limit."""
        limits = [aggregate.over for aggregate in self.aggregate.values()] or [self.max_age]
        known = [microseconds(limit) for limit in limits if limit is not None]
        return max(known) if len(known) == len(limits) else None


def check_join_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise Problem(("joins", name), "a join's name starts with a letter, and has only letters, digits and `_`")


def joined_name(join: str, column: str) -> str:
    """What our rows call a column or an aggregate of a join."""
    return f"{join}_{column}"
