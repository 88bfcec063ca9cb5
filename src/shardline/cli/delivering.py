"""The commands that read a source with no pipeline file."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline import api
from shardline.api.monitoring import DEFAULT_REPORT
from shardline.cli import options
from shardline.cli.monitoring import print_findings
from shardline.cli.terminal import Terminal, console, short, showing_progress
from shardline.errors import GateError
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
SetMonitor = Annotated[
    options.Pairs,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Set a key of source, joins.NAME.source.KEY, labels.source.KEY or gates.KEY."
    ),
]
Labels = Annotated[str | None, typer.Option(metavar="URI", help="A second source, which has the labels and the key.")]
Key = Annotated[options.Pairs, typer.Option(metavar="COLUMN", help="What names a row in both sources.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Of a request log, from when: 7d, or 2026-01-31.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Of a request log, before when.")]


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


@app.command()
def monitor(
    model: options.Model,
    source: options.Source,
    labels: Labels = None,
    key: Key = None,
    since: Since = None,
    until: Until = None,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where to write the HTML report.")] = DEFAULT_REPORT,
    set: SetMonitor = None,
    param: options.Param = None,
    beam: options.SetBeam = None,
    as_json: options.Json = False,
) -> None:
    """Compare new rows with a model's own. Ends with status 3 if they have drifted, or the model has got worse."""
    with showing_progress("monitor"):
        shared = _shared_arguments(set, param, beam)
        findings = api.monitor(
            model, source, labels=labels, key=key or (), since=since, until=until, report=report, **shared
        )
    print_findings(findings, console(stderr=as_json))
    if as_json:
        print(json.dumps(findings.as_json()))
    if findings.drifted:
        raise typer.Exit(GateError.exit_status)


def _shared_arguments(set: options.Pairs, param: options.Pairs, beam: options.Pairs) -> dict[str, Any]:
    """The arguments that these commands share."""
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
