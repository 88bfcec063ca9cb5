"""The reference of the commands, from the command line's own definitions."""

from collections.abc import Iterator
from typing import Any

import typer
from markup import one_line

from shardline.cli.commands import app

HEAD = """# Commands

`shardline COMMAND --help` prints the same. Progress goes to stderr, so `--json` can be piped.

`--set train.epochs=5` replaces a setting for one run. The value is YAML, and a part of the key that has a dot in it
goes in double quotes. `--param start=2026-02-01` sets a parameter that the file declares. Both may be repeated.

| exit status | exception in Python | meaning |
| --- | --- | --- |
| 1 | `ShardlineError`, `OSError` | something failed that a retry may mend |
| 2 | `InputError` | the pipeline file, the arguments or the data are wrong |
| 3 | `GateError` | a [gate](../guides/gates.md) or the [parity check](../concepts/parity.md) said no |
| 130, 143 | | Ctrl-C or SIGTERM stopped it |

Set `SHARDLINE_DEBUG=1` to see tracebacks, and the logs of Beam and TensorFlow."""


def usage(name: str, parameters: list[Any]) -> str:
    words = [f"shardline {name}"]
    for parameter in parameters:
        is_argument = parameter.param_type_name == "argument"
        if parameter.required:
            words.append(parameter.metavar if is_argument else f"{parameter.opts[0]} {parameter.metavar}")
        elif is_argument:
            words.append(f"[{parameter.metavar.strip('[]')}]")
    return " ".join(words)


def row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        spelling = parameter.metavar.strip("[]")
    else:
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        spelling = f"{flags} {parameter.metavar or ''}".strip()
    has_default = parameter.default is not None and parameter.default is not False
    default = f"`{parameter.default}`" if has_default else ""
    return f"| `{spelling}` | {default} | {one_line(parameter.help)} |"


def section(name: str, command: Any) -> Iterator[str]:
    parameters = [parameter for parameter in command.params if not parameter.hidden]
    yield f"\n## `{name}`\n\n`{usage(name, parameters)}`\n\n{one_line(command.help)}"
    if parameters:
        yield "\n| argument | default | meaning |\n| --- | --- | --- |"
        yield from map(row, parameters)


def page() -> str:
    lines = [HEAD]
    for name, command in typer.main.get_command(app).commands.items():
        if not command.hidden:
            lines += section(name, command)
    return "\n".join([*lines, ""])
