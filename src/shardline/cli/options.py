"""Options that several commands share."""

from typing import Annotated, Any

import typer

from shardline.errors import InputError
from shardline.spec.loading import parse_yaml
from shardline.spec.urls import redacted

Pairs = list[str] | None

File = Annotated[str, typer.Argument(metavar="FILE", help="The pipeline file.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A file, glob, folder or URI.")]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="An export artifact, a published version, or the folder of all versions.")
]
Set = Annotated[
    Pairs, typer.Option("--set", metavar="KEY=VALUE", help="Replace a setting: a dotted key, a YAML value.")
]
SetSource = Annotated[Pairs, typer.Option("--set", metavar="KEY=VALUE", help="Set a key of the source section.")]
SetBeam = Annotated[Pairs, typer.Option("--beam", metavar="KEY=VALUE", help="Set a key of the beam section.")]
Param = Annotated[Pairs, typer.Option("--param", metavar="NAME=VALUE", help="Give a parameter a value.")]
Root = Annotated[str | None, typer.Option(metavar="URI", help="Where artifacts go, in place of the file's root.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def texts(pairs: Pairs, flag: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE flag, by name."""
    values = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {redacted(pair)!r}")
        values[name] = value
    return values


def settings(pairs: Pairs, flag: str = "--set") -> dict[str, Any]:
    """`texts`, with each value read as YAML."""
    return {key: parse_yaml(value, f"{flag} {key}") for key, value in texts(pairs, flag).items()}
