"""Turning `beam.options` into Beam's PipelineOptions.

Beam reads options as command-line flags. Left to itself, it drops a flag that it does not know, has no way to turn
most switches off, and ends the process over a wrong value.
"""

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from shardline.errors import SettingError, unknown

Options = Mapping[str, str | list[str]]

_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class _Switch:
    """One name for a boolean option. `no_use_public_ips` is a negated name for `use_public_ips`."""

    option: str
    negated: bool


class _KnownOptions:
    """Every option that Beam and the runners imported so far declare. Its parser is asked by trying flags on it."""

    def __init__(self) -> None:
        parsers: list[argparse.ArgumentParser] = []
        self._defaults = PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
        self._parser = parsers[0]
        self._parser.exit_on_error = False

    def __contains__(self, name: str) -> bool:
        return self._try_flag(name) is not None or self.switch(name) is not None

    def names(self) -> set[str]:
        """The names to suggest for a misspelt one."""
        flags = re.findall(r"--([\w-]+)", self._parser.format_usage())  # It shows only one flag of each option.
        return {*flags, *(option for option in self._defaults if option in self)}

    def switch(self, name: str) -> _Switch | None:
        """None unless the name is that of a boolean option, or of a flag that sets one."""
        for option, value in (self._try_flag(name) or {}).items():
            if isinstance(value, bool):
                return _Switch(option, negated=not value)
        if isinstance(self._defaults.get(name), bool):
            return _Switch(name, negated=False)
        return None

    def checked_flags(self, name: str, given: str | list[str]) -> list[str]:
        values = given if isinstance(given, list) else [given]
        flags = [f"--{name}={value}" for value in values]
        try:
            self._parser.parse_known_args(flags)
        except argparse.ArgumentError as error:
            raise _wrong(name, error.message) from None
        except ValueError as error:
            raise _wrong(name, str(error)) from None
        return flags

    def _try_flag(self, name: str) -> dict[str, Any] | None:
        """The options that `--NAME` sets when it is given no value, or None if there is no such flag."""
        if name == "help":  # This one is argparse's own, and would end the process.
            return None
        blank = argparse.Namespace(**dict.fromkeys(self._defaults))
        try:
            parsed, unknown_flags = self._parser.parse_known_args([f"--{name}"], blank)
        except argparse.ArgumentError:  # It wants a value.
            return {}
        if unknown_flags:
            return None
        return {option: value for option, value in vars(parsed).items() if value is not None}


def pipeline_options(options: Options) -> PipelineOptions:
    """Beam's form of the options. Those that it does not know are kept for the job server.

    Booleans are given as values and not as flags, since a job server's flag means "the opposite of the default".
    """
    known = _KnownOptions()
    flags: list[str] = []
    booleans: dict[str, bool] = {}
    for name, given in options.items():
        switch = known.switch(name)
        if switch:
            enabled = _boolean(name, given) != switch.negated
            if booleans.setdefault(switch.option, enabled) != enabled:
                raise _wrong(name, f"contradicts another option that sets {switch.option}; keep one of them")
        elif str(given).lower() in _BOOLEANS and name not in known:
            booleans[name] = _boolean(name, given)
        else:
            flags += known.checked_flags(name, given)
    return PipelineOptions(flags, **booleans)


def check_names(options: Options, server_options: Mapping[str, type]) -> None:
    """Refuse an option that neither Beam nor the job server knows, or whose type is not the job server's."""
    if not options:
        return
    known = _KnownOptions()
    for name, given in options.items():
        if name in known:
            continue
        if name not in server_options:
            raise _wrong(name, unknown("option", name, sorted(known.names() | server_options.keys())))
        if server_options[name] is bool:
            _boolean(name, given)
        if server_options[name] is int and not str(given).removeprefix("-").isdecimal():
            raise _wrong(name, f"must be a whole number, not {given!r}")


def _boolean(name: str, given: str | list[str]) -> bool:
    text = str(given).lower()
    if text not in _BOOLEANS:
        raise _wrong(name, f"must be true or false, not {given!r}")
    return _BOOLEANS[text]


def _wrong(name: str, problem: str) -> SettingError:
    return SettingError(("beam", "options", name), problem)
