"""Run parameters, and how they enter URIs."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

from shardline.errors import InputError, Key, SettingError, unknown
from shardline.spec.urls import split_secrets

Param = str | bool | int | float
Params = Mapping[str, Param]

_NO_SECRETS = "a parameter cannot hold a password, since runs record theirs; use `source.password`"
_IN_TEXT = re.compile(r"\{([A-Za-z_]\w*)(?::([^{}]+))?\}")


def override(defaults: Params, given: Mapping[str, object]) -> dict[str, Param]:
    """Replace defaults with given values, each read as the type of its default."""
    params = dict(defaults)
    for name, value in given.items():
        if name not in defaults:
            raise InputError(unknown("parameter", name, defaults) + " (parameters are declared under `params`)")
        if split_secrets(str(value))[1]:
            raise InputError(f"parameter {name}: {_NO_SECRETS}")
        params[name] = _like(defaults[name], name, str(value))
    return params


def _like(default: Param, name: str, text: str) -> Param:
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(default, int):
            return int(text.removesuffix(".0"))  # Kubeflow turns some integers into floats.
        return float(text) if isinstance(default, float) else text
    except (KeyError, ValueError):
        raise InputError(f"parameter {name} takes a value like {default!r}, not {text!r}") from None


def fill(text: str, params: Params, key: Key) -> str:
    """Put parameters in place of `{name}`, or of `{name:%Y/%m/%d}` for a time."""

    def value(found: re.Match[str]) -> str:
        name, layout = found.groups()
        if name not in params:
            raise SettingError(key, unknown("parameter", name, params))
        return parse_time(str(params[name]), key).strftime(layout) if layout else str(params[name])

    filled = _IN_TEXT.sub(value, text)
    if filled != text and split_secrets(filled)[1]:
        raise SettingError(key, _NO_SECRETS)
    return filled


def params_filled(text: str) -> list[str]:
    """The names of the parameters that `fill` would put into the text."""
    return [name for name, _ in _IN_TEXT.findall(text)]


def parse_time(text: str, key: Key) -> datetime:
    """Read an ISO date or time. One with no zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(key, f"{text!r} is not a time; write 2026-01-31 or 2026-01-31T08:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
