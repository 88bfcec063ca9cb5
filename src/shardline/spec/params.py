"""Run parameters, and how they enter URIs and times."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

from shardline.errors import InputError, Key, SettingError, unknown
from shardline.spec.units import length_of_time
from shardline.spec.urls import holds_secret

Param = str | bool | int | float
Params = Mapping[str, Param]

_PLACEHOLDER = re.compile(r"\{(?P<name>[A-Za-z_]\w*)(?::(?P<time_format>[^{}]+))?\}")
# No ISO time ends in a number and a word, nor has a sign between spaces.
_SHIFT = re.compile(r"(?P<time>.*[^\s+-])\s*(?P<sign>[+-])(?P<length>\s*[\d.]+\s*[A-Za-z]+|\s+[^+-]*)")
_BOOLEANS = {"true": True, "false": False}


def check_no_secret(text: str, key: Key) -> None:
    """Refuse a parameter's value, or a text with parameters filled in, that holds a secret."""
    if holds_secret(text):
        raise secret_in_parameter(key)


def secret_in_parameter(key: Key) -> SettingError:
    problem = "a parameter cannot hold a password, since runs record theirs"
    return SettingError(key, f"{problem}; use the source's `password`")


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(text) is not None


def override(defaults: Params, given: Mapping[str, object]) -> dict[str, Param]:
    """Replace defaults with given values, each read as the type of its default."""
    params = dict(defaults)
    for name, value in given.items():
        if name not in defaults:
            raise InputError(unknown("parameter", name, defaults) + " (parameters are declared under `params`)")
        check_no_secret(str(value), ("params", name))
        params[name] = _read_like(defaults[name], name, str(value))
    return params


def _read_like(default: Param, name: str, text: str) -> Param:
    try:
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        if isinstance(default, int):
            return int(text.removesuffix(".0"))  # Kubeflow turns some integers into floats.
        return float(text) if isinstance(default, float) else text
    except (KeyError, ValueError):
        raise InputError(f"parameter {name} takes a value like {default!r}, not {text!r}") from None


def fill(text: str, params: Params, key: Key) -> str:
    """Put parameters in place of `{name}`, or of `{name:%Y/%m/%d}` for a time. `key` is the text's setting."""

    def value_of(placeholder: re.Match[str]) -> str:
        name = placeholder["name"]
        if name not in params:
            raise SettingError(key, unknown("parameter", name, params))
        value = str(params[name])
        if placeholder["time_format"]:
            return parse_time(value, key).strftime(placeholder["time_format"])
        return value

    filled = _PLACEHOLDER.sub(value_of, text)
    if filled != text:
        check_no_secret(filled, key)
    return filled


def params_filled(text: str) -> list[str]:
    """The names of the parameters that `fill` would put into the text."""
    return [placeholder["name"] for placeholder in _PLACEHOLDER.finditer(text)]


def parse_time(text: str, key: Key) -> datetime:
    """Read an ISO date or time. One with no zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(key, f"{text!r} is not a time; write 2026-01-31 or 2026-01-31T08:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def is_time(text: str) -> bool:
    try:
        parse_time(text, ())
    except SettingError:
        return False
    return True


def parse_shifted_time(text: str, key: Key) -> datetime:
    """Read the time of a setting: an ISO time, to which lengths may be added, as in `2026-01-31 - 7d`."""
    shift = _SHIFT.fullmatch(text.strip())
    if shift is None:
        return parse_time(text, key)
    time = parse_shifted_time(shift["time"], key)
    length = length_of_time(shift["length"])
    if length is None:
        problem = f"{shift['length'].strip()!r} is not a length of time; write one like 30min, 6h, 7d or 2w"
        raise SettingError(key, problem)
    try:
        return time + length if shift["sign"] == "+" else time - length
    except OverflowError:
        raise SettingError(key, f"{text!r} is outside the years 1 to 9999") from None
