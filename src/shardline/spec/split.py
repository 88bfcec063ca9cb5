"""The `split` section."""

import math
from typing import Self

from pydantic import model_validator

from shardline.spec.base import Problem, Section, Text, Texts

SPLITS = ("train", "validation", "test")

_DEFAULT_HELD_OUT_SHARE = 0.1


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
    def _check_one_method(self) -> Self:
        methods = [name for name in ("key", "column", "time") if getattr(self, name)]
        if len(methods) > 1:
            raise Problem((methods[1],), f"cannot be combined with `{methods[0]}`")
        given = {name: getattr(self, name) for name in SPLITS if getattr(self, name) is not None}
        if self.time:
            _check_times(given)
        elif self.column and given:
            raise Problem((next(iter(given)),), "cannot be combined with `column`, whose values name the splits")
        else:
            self._check_shares(given)
        return self

    def _check_shares(self, given: dict[str, float | str]) -> None:
        for name, value in given.items():
            if isinstance(value, str) or not 0 <= value <= 1:
                raise Problem((name,), f"must be a share between 0 and 1, not {value!r}")
        total = sum(self.shares)
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the shares add up to {total:g}, not 1")
        if self.shares[0] <= 0:
            raise ValueError("no rows are left to train on")

    @property
    def shares(self) -> tuple[float, float, float]:
        """The shares of a split by hash. Those left out divide the rest equally, once `train` is set."""
        held_out = [self.validation, self.test]
        default = _DEFAULT_HELD_OUT_SHARE
        if self.train is not None and None in held_out:
            taken = sum(float(share) for share in held_out if share is not None)
            default = max(0, 1 - self.train - taken) / held_out.count(None)
        validation = default if self.validation is None else float(self.validation)
        test = default if self.test is None else float(self.test)
        train = max(0, 1 - validation - test) if self.train is None else self.train
        return train, validation, test


def _check_times(given: dict[str, float | str]) -> None:
    if not given:
        raise Problem(("time",), "needs `validation` and `test`: the times at which those splits start")
    for name, value in given.items():
        if name == "train" or not isinstance(value, str):
            raise Problem((name,), "a split by time takes the times at which validation and test start")
