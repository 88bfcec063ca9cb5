"""The commands that read a source and write rows elsewhere, with no pipeline file."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline import api
from shardline.cli import options
from shardline.cli.terminal import Terminal, console, short, showing_progress
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.steps.delivery import Delivered

app = typer.Typer()

Out = Annotated[str, typer.Argument(metavar="OUT", help="A file with a format's extension, or else a folder.")]
EscapeFormulas = Annotated[
    bool, typer.Option("--escape-formulas", help="In CSV, put ' before text that a spreadsheet would run.")
]
SetBatch = Annotated[
    options.Pairs,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key of source, joins.NAME.source.KEY or explain.KEY."),
]


@app.command()
def convert(
    source: options.Source,
    out: Out,
    set: options.SetSource = None,
    param: options.Param = None,
    beam: options.SetBeam = None,
    escape_formulas: EscapeFormulas = False,
) -> None:
    """Write a source in another format, typed as ingest types it."""
    with showing_progress("convert") as terminal:
        shared = _shared_arguments(set, param, beam)
        done = api.convert(source, out, escape_formulas=escape_formulas, **shared)
    _print_delivery(done, terminal)


@app.command()
def predict(
    model: options.Model,
    source: options.Source,
    out: Out,
    keep: Annotated[options.Pairs, typer.Option(metavar="COLUMN", help="Pass a column through.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each row's contributions by raw column.")] = False,
    set: SetBatch = None,
    param: options.Param = None,
    beam: options.SetBeam = None,
    escape_formulas: EscapeFormulas = False,
) -> None:
    """Score a source with an exported model."""
    with showing_progress("predict") as terminal:
        shared = _shared_arguments(set, param, beam)
        done = api.predict(
            model, source, out, keep=keep or (), explain=explain, escape_formulas=escape_formulas, **shared
        )
    _print_delivery(done, terminal)


def _shared_arguments(set: options.Pairs, param: options.Pairs, beam: options.Pairs) -> dict[str, Any]:
    """The arguments that `convert` and `predict` share."""
    return {
        "set": options.settings(set),
        "params": options.texts(param, "--param"),
        "beam": options.settings(beam, "--beam"),
    }


def _print_delivery(done: "Delivered", terminal: Terminal) -> None:
    for notice in done.notices:
        if notice not in done.warnings:
            terminal.notice(notice)
    for warning in done.warnings:
        terminal.warning(warning)
    dropped = "".join(f", {count:,} {cause}" for cause, count in done.dropped.items() if count)
    console(stderr=True).print(f"Wrote {counted(done.rows, 'row')} to {short(done.uri)}{dropped}")
