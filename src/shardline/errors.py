"""The errors that Shardline raises on purpose. Each knows the exit status that it stands for."""

import difflib
import os
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

Key = tuple[str | int, ...]
"""A setting's path in the pipeline file, like ("features", "columns", "age", 0)."""

INTERNAL_PREFIX = "_shardline_"
"""Begins the name of a column that Shardline adds for its own use, and that no message offers."""

_MOST_CHOICES_SHOWN = 20


class ShardlineError(Exception):
    """Something went wrong that may go right on a retry."""

    exit_status: int = 1
    """The status with which it ends a command."""
    report: str | None = None
    """The URI of the report of the run that it ended."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, so that a notebook gets the message as the command line does."""
        if os.environ.get("SHARDLINE_DEBUG"):
            return "".join(traceback.format_exception(self)).splitlines()
        lines = [f"{type(self).__name__}: {self}"]
        if self.report:
            lines.append(f"Report: {self.report}")
        return lines


class InputError(ShardlineError):
    """The pipeline file, the arguments or the data are wrong. A retry would fail in the same way."""

    exit_status = 2


class SettingError(InputError):
    """One setting is wrong. `key` is its path in the pipeline file."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(key, problem)
        self.key = tuple(key)
        self.problem = problem

    def __str__(self) -> str:
        return f"{dotted(self.key)}: {self.problem}" if self.key else self.problem


class NoRowsError(InputError):
    """A source is empty. Nothing can be trained on it, but scoring it is no fault."""


class GateError(ShardlineError):
    """A check on the data or the model said no."""

    exit_status = 3
    uri: str | None = None
    """The artifact that holds the verdict."""


def as_data(error: ShardlineError) -> dict[str, Any]:
    """The error as plain data, for where a pickle cannot travel: in Beam's results, and out of a pod."""
    return {"kinds": [kind.__name__ for kind in type(error).__mro__], "args": error.args}


def from_data(data: Mapping[str, Any]) -> ShardlineError:
    """The reverse of `as_data`, as the nearest kind that this process has imported."""
    imported = _with_subclasses(ShardlineError)
    for name in data["kinds"]:
        for kind in imported:
            if kind.__name__ == name:
                return kind(*data["args"])
    return ShardlineError(*data["args"])


def _with_subclasses(kind: type[ShardlineError]) -> list[type[ShardlineError]]:
    kinds = [kind]
    for subclass in kind.__subclasses__():
        kinds += _with_subclasses(subclass)
    return kinds


def dotted(key: Key) -> str:
    """A key as messages write it: `features.columns.age[0]`."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in key]
    return "".join(parts).removeprefix(".")


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, with the nearest right name or else the choices."""
    choices = {choice.lower(): choice for choice in known if not choice.startswith(INTERNAL_PREFIX)}
    problem = f"unknown {what} {name!r}"
    if not choices:
        return f"{problem}; there are none"
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    if nearest:
        return f"{problem}; did you mean {choices[nearest[0]]!r}?"
    shown = list(choices.values())[:_MOST_CHOICES_SHOWN]
    if len(choices) > len(shown):
        shown.append("...")
    return f"{problem}; choose from {', '.join(shown)}"
