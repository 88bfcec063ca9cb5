"""Turning `beam.options` into Beam's PipelineOptions.

Beam reads options as command-line flags. Left to itself, it drops a flag that it does not know, has no way to turn
most switches off, and ends the process over a wrong value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from shardline.errors import SettingError, unknown

Options = Mapping[str, str | list[str]]

_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class _Switch:
    """One name for a boolean option. `no_use_public_ips` is a negated name for `use_public_ips`."""

    option: str
    negated: bool


class _Parser(_BeamArgumentParser):
    """Every option that Beam and the runners imported so far declare."""

    def __init__(self) -> None:
        super().__init__(allow_abbrev=False, add_help=False, conflict_handler="resolve")
        for group in PipelineOptions.__subclasses__():
            group._add_argparse_args(self)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def names(self) -> set[str]:
        flags = {flag.removeprefix("--") for action in self._actions for flag in action.option_strings}
        return flags | self.switches().keys()

    def switches(self) -> dict[str, _Switch]:
        switches = {}
        for action in self._actions:
            if isinstance(action.const, bool) or isinstance(action.default, bool):
                switches[action.dest] = _Switch(action.dest, negated=False)
                for flag in action.option_strings:
                    switches[flag.removeprefix("--")] = _Switch(action.dest, negated=action.const is False)
        return switches


def pipeline_options(options: Options) -> PipelineOptions:
    """Beam's form of the options. Those that it does not know are kept for the job server.

    Booleans are given as values and not as flags, since a job server's flag means "the opposite of the default".
    """
    parser = _Parser()
    names = parser.names()
    switches = parser.switches()
    flags: list[str] = []
    booleans: dict[str, bool] = {}
    for name, given in options.items():
        if name in switches:
            switch = switches[name]
            enabled = _boolean(name, given) != switch.negated
            if booleans.setdefault(switch.option, enabled) != enabled:
                raise _wrong(name, f"contradicts another option that sets {switch.option}; keep one of them")
        elif name not in names and str(given).lower() in _BOOLEANS:
            booleans[name] = _boolean(name, given)
        else:
            flags += _checked_flags(parser, name, given)
    return PipelineOptions(flags, **booleans)


def check_names(options: Options, server_options: Mapping[str, type]) -> None:
    """Refuse an option that neither Beam nor the job server knows, or whose type is not the job server's."""
    names = _Parser().names()
    for name, given in options.items():
        if name in names:
            continue
        if name not in server_options:
            raise _wrong(name, unknown("option", name, sorted(names | server_options.keys())))
        if server_options[name] is bool:
            _boolean(name, given)
        if server_options[name] is int and not str(given).removeprefix("-").isdecimal():
            raise _wrong(name, f"must be a whole number, not {given!r}")


def _checked_flags(parser: _Parser, name: str, given: str | list[str]) -> list[str]:
    values = given if isinstance(given, list) else [given]
    flags = [f"--{name}={value}" for value in values]
    try:
        parser.parse_known_args(flags)
    except ValueError as error:
        raise _wrong(name, str(error).removeprefix(f"argument --{name}: ")) from None
    return flags


def _boolean(name: str, given: str | list[str]) -> bool:
    text = str(given).lower()
    if text not in _BOOLEANS:
        raise _wrong(name, f"must be true or false, not {given!r}")
    return _BOOLEANS[text]


def _wrong(name: str, problem: str) -> SettingError:
    return SettingError(("beam", "options", name), problem)
