"""The `split` section."""

import math
from datetime import datetime, timedelta
from typing import Self

from pydantic import model_validator

from shardline.errors import SettingError
from shardline.spec.base import Problem, Section, Text, Texts
from shardline.spec.params import Params, fill, is_time, params_filled, parse_shifted_time

SPLITS = ("train", "validation", "test")

_DEFAULT_HELD_OUT_SHARE = 0.1
_WINDOW_KEYS = ("window_start", "window_end")
_SECOND = timedelta(seconds=1)
_DAY = timedelta(days=1)


class SplitSettings(Section):
    """How rows are divided: by hash (the default), by `column`, or by `time`."""

    train: float | None = None
    """The share of rows to train on. By default, what the other two leave."""
    validation: float | str | None = None
    """The share for early stopping (0.1 by default). With `time`, a share of the window or when the split starts,
    like `{end} - 14d`."""
    test: float | str | None = None
    """The share for evaluation (0.1 by default). With `time`, a share of the window or when the split starts."""
    key: Texts = ()
    """Hash these columns instead of the whole row. Rows with one key stay together. By default
    `label.group`, if there is one."""
    column: Text | None = None
    """A column whose values name the splits."""
    time: Text | None = None
    """A date or timestamp column. Rows before `validation` train."""
    window_start: Text = "{start}"
    """With `time`, the start of the window that shares divide. It leaves no row out; `source.where` does."""
    window_end: Text = "{end}"
    """With `time`, the end of the window that shares divide."""

    @model_validator(mode="after")
    def _check_one_method(self) -> Self:
        methods = [name for name in ("key", "column", "time") if getattr(self, name)]
        if len(methods) > 1:
            raise Problem((methods[1],), f"cannot be combined with `{methods[0]}`")
        given = {name: getattr(self, name) for name in SPLITS if getattr(self, name) is not None}
        for name in _WINDOW_KEYS:
            is_changed = getattr(self, name) != type(self).model_fields[name].default
            if is_changed and not self._divides_window:
                raise Problem((name,), "applies only to a split by `time` into shares, like `test: 0.1`")
        if self.time and not self._divides_window:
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

    @property
    def may_have_validation(self) -> bool:
        """False if the validation split is empty whatever the data is."""
        if self.column:
            return True
        if self.time and not self._divides_window:
            return self.validation is not None and self.validation != self.test
        return not math.isclose(self.shares[1], 0, abs_tol=1e-9)

    @property
    def _divides_window(self) -> bool:
        """Whether it is a split by time into shares."""
        values = [getattr(self, name) for name in SPLITS if getattr(self, name) is not None]
        return bool(self.time and values) and not any(isinstance(value, str) for value in values)

    def keeping_whole(self, group: tuple[str, ...]) -> Self:
        """The settings for a label whose groups are made by these columns. A split by hash is by them, or by some."""
        for index, column in enumerate(self.key):
            if column not in group:
                problem = f"{column!r} is not in `label.group`, so a group's rows could land in different splits"
                remedy = f"leave the key out, or if a group has only one {column!r}, add that column to `label.group`"
                raise Problem(("key", index), f"{problem}; {remedy}")
        if self.key or self.column or self.time:
            return self
        return self.model_copy(update={"key": group})

    def check_params(self, params: Params) -> None:
        """Refuse times that are wrong whatever the data is. A default that is no time may be replaced at run time."""
        if not self.time:
            return
        used = []
        for name in _WINDOW_KEYS if self._divides_window else SPLITS:
            text = getattr(self, name) or ""
            used += params_filled(text)
            self._filled(name, params)
        if all(is_time(str(params[name])) for name in used):
            self.starts(params, whole_days=False)

    def starts(self, params: Params, whole_days: bool) -> tuple[datetime | None, datetime | None]:
        """When validation and test start, in a split by time. None is never.

        A share's length is rounded to whole days or else to seconds, is at least one of those, and is counted back
        from the window's end.
        """
        if self._divides_window:
            return self._starts_of_shares(params, _DAY if whole_days else _SECOND)
        test = None if self.test is None else self._time("test", params)
        validation = test if self.validation is None else self._time("validation", params)
        if validation and test and validation > test:
            raise SettingError(("split", "test"), "must not start before validation does")
        return validation, test

    def _starts_of_shares(self, params: Params, unit: timedelta) -> tuple[datetime | None, datetime | None]:
        start = self._time("window_start", params)
        end = self._time("window_end", params)
        window = f"the window from {self._filled('window_start', params)} to {self._filled('window_end', params)}"
        if end <= start:
            raise SettingError(("split",), f"{window} is empty; its end must come after its start")
        _, validation_share, test_share = self.shares
        test = end - _rounded_length(test_share, end - start, unit)
        validation = test - _rounded_length(validation_share, end - start, unit)
        if validation <= start:
            remedy = "widen it, or lower the shares"
            raise SettingError(("split",), f"{window} leaves no time to train on; {remedy}")
        # Rows after the window belong to the last split that has a share.
        return (validation if validation < end else None), (test if test < end else None)

    def _time(self, name: str, params: Params) -> datetime:
        return parse_shifted_time(self._filled(name, params), ("split", name))

    def _filled(self, name: str, params: Params) -> str:
        text = getattr(self, name) or ""
        missing = [param for param in params_filled(text) if param not in params]
        if missing and name in _WINDOW_KEYS:
            problem = f"shares of time need a window, and there is no parameter {missing[0]!r}"
            raise SettingError(("split",), f"{problem}; declare it under `params`, or set `split.{name}`")
        return fill(text, params, ("split", name))


def _rounded_length(share: float, window: timedelta, unit: timedelta) -> timedelta:
    if math.isclose(share, 0, abs_tol=1e-9):
        return timedelta()
    units = math.floor(share * (window / unit) + 0.5)
    return max(units, 1) * unit


def _check_times(given: dict[str, float | str]) -> None:
    if not given:
        raise Problem(("time",), "needs `validation` and `test`: when those splits start, or their shares of time")
    for name, value in given.items():
        if not isinstance(value, str):
            raise Problem((name,), "is a share, beside a time; give either times or shares for all splits")
