"""Checking settings against their model, and wording what pydantic finds for the author of a pipeline file."""

import re
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shardline.errors import Key, SettingError, unknown
from shardline.spec.base import Problem, Section
from shardline.spec.origin import Origin
from shardline.spec.urls import redacted
from shardline.wording import shortened

S = TypeVar("S", bound=Section)

_MOST_MISTAKES = 50
_LONGEST_VALUE = 200
# Into an error's location, pydantic puts the name of each member of a union that it tried.
_UNION_MEMBER = re.compile(r"(float|int|str|bool|constrained-\w+)$|[\w-]*\[")
_SHAPES = {"model_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list", "list_type": "a list"}


def validate(model: type[S], document: Any, origin: Origin) -> S:
    """The checked settings. If they are wrong, one error reports every mistake, each with its place."""
    try:
        return model.model_validate(document)
    except ValidationError as invalid:
        mistakes: dict[Key, SettingError] = {}
        for details in invalid.errors(include_url=False):
            if len(mistakes) == _MOST_MISTAKES:
                mistakes[()] = SettingError((), "and more mistakes")
                break
            mistake = _mistake(details)
            mistakes.setdefault(mistake.key, mistake)
        raise origin.error(list(mistakes.values())) from None


def _mistake(details: ErrorDetails) -> SettingError:
    key = tuple(part for part in details["loc"] if not _UNION_MEMBER.match(str(part)))
    raised_by_validator = details.get("ctx", {}).get("error")
    if isinstance(raised_by_validator, Problem):
        below = raised_by_validator.setting
        return SettingError(key + below.key, below.problem)
    if raised_by_validator is not None:
        return SettingError(key, str(raised_by_validator))
    return SettingError(key, _reworded(details))


def _reworded(details: ErrorDetails) -> str:
    kind = details["type"]
    given = details["input"]
    if kind == "missing":
        return "is required"
    if kind == "too_short":
        return f"needs at least {details['ctx']['min_length']}"
    if kind in _SHAPES:
        return f"must be {_SHAPES[kind]}, not {_shown(given)}"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", details["ctx"]["expected"])
        if choices:
            return unknown("value", given, choices)
    requirement = re.sub(r"^(Input|String) should", "must", details["msg"]).partition(", unable")[0]
    return f"{requirement}, not {_shown(given)}"


def _shown(value: object) -> str:
    """Secrets go before the text is cut, since half a URL may not be known for one."""
    return shortened(redacted(repr(value)), _LONGEST_VALUE)
