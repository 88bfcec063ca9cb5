"""The `split` section."""

import math
from typing import Any, Self

from pydantic import model_validator

from shardline.spec.base import Problem, Section, Text, Texts

SPLITS = ("train", "validation", "test")


class SplitSettings(Section):
    """How rows are divided: by hash (the default), by `column`, or by `time`."""

    train: float | None = None
    """The share of rows to train on. By default, what the other two leave."""
    validation: float | str | None = None
    """The share for early stopping (0.1 by default); with `time`, when that split starts."""
    test: float | str | None = None
    """The share for evaluation (0.1 by default); with `time`, when that split starts."""
    key: Texts = ()
    """Hash these columns instead of the whole row. Rows with one key stay together."""
    column: Text | None = None
    """A column whose values name the splits."""
    time: Text | None = None
    """A date or timestamp column. Rows before `validation` train."""

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        methods = [name for name in ("key", "column", "time") if getattr(self, name)]
        if len(methods) > 1:
            raise Problem((methods[1],), f"cannot be combined with `{methods[0]}`")
        given = {name: value for name in SPLITS if (value := getattr(self, name)) is not None}
        for name, value in given.items():
            if self.column:
                raise Problem((name,), "cannot be combined with `column`, whose values name the splits")
            if self.time and (name == "train" or not isinstance(value, str)):
                raise Problem((name,), "a split by time takes the times at which validation and test start")
            if not self.time and (isinstance(value, str) or not 0 <= value <= 1):
                raise Problem((name,), f"must be a share between 0 and 1, not {value!r}")
        if self.time and not given:
            raise Problem(("time",), "needs `validation` and `test`: the times at which those splits start")
        if not self.time and not math.isclose(total := sum(self.shares), 1, abs_tol=1e-6):
            raise ValueError(f"the shares add up to {total:g}, not 1")
        if not self.time and self.shares[0] <= 0:
            raise ValueError("no rows are left to train on")
        return self

    @property
    def shares(self) -> tuple[float, float, float]:
        """The shares of a split by hash. Those left out divide the rest equally, once `train` is set."""
        held: list[Any] = [self.validation, self.test]
        if self.train is None:
            validation, test = (0.1 if share is None else share for share in held)
            return max(0, 1 - validation - test), validation, test
        rest = max(0, 1 - self.train - sum(share or 0 for share in held))
        validation, test = (rest / held.count(None) if share is None else share for share in held)
        return self.train, validation, test
