"""The commands, and the exit status of each kind of failure."""

import gc
import json
import logging
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from shardline import api
from shardline.cli import doctor, history, options, orchestrators
from shardline.cli.terminal import Terminal, console, print_summary, short, showing_progress
from shardline.compute import startup
from shardline.errors import GateError, InputError, ShardlineError
from shardline.orchestration import transport
from shardline.orchestration.kubeflow import task
from shardline.orchestration.local import Run
from shardline.orchestration.transport import PIPELINE_VARIABLE
from shardline.spec.loading import PipelineLike
from shardline.spec.urls import redacted
from shardline.steps.table import STEPS, step_named
from shardline.store import failures
from shardline.version import __version__
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.steps.delivery import Delivered

app = typer.Typer(
    help="From a table to a servable model.",
    epilog="Exit status: 0 done; 1 worth a retry; 2 the file, arguments or data are wrong; 3 a gate said no.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A file, glob, folder or URI.")]
Out = Annotated[str, typer.Argument(metavar="OUT", help="A file with a format's extension, or else a folder.")]
EscapeFormulas = Annotated[
    bool, typer.Option("--escape-formulas", help="In CSV, put ' before text that a spreadsheet would run.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"shardline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def init(
    source: Source,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")] = "pipeline.yaml",
    set: options.Set = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a pipeline file with the schema and features found in a source."""
    with showing_progress("init"):
        path = api.init(source, label, output, set=options.settings(set), force=force)
    print(f"Wrote {path}. Look it over, then: shardline run {shlex.quote(str(path))}")


@app.command()
def run(
    file: options.File,
    root: options.Root = None,
    until: Annotated[str | None, typer.Option(metavar="STEP", help="Stop after this step.")] = None,
    set: options.Set = None,
    param: options.Param = None,
    as_json: options.Json = False,
) -> None:
    """Run a pipeline here. Steps whose result is in the cache do nothing."""
    with showing_progress("run"):
        done = api.run(file, root=root, until=until, set=options.settings(set), params=options.texts(param, "--param"))
    _report(done, as_json)


@app.command()
def step(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(STEPS)}.")],
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help=f"The pipeline file or its URI; else its text in ${PIPELINE_VARIABLE}."),
    ] = None,
    input: Annotated[
        options.Pairs,
        typer.Option(metavar="STEP=URI", help="An earlier step's artifact; for ingest's, any folder of Parquet."),
    ] = None,
    root: options.Root = None,
    set: options.Set = None,
    param: options.Param = None,
    as_json: options.Json = False,
    result: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the result or the error here, as short JSON.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run that this is part of. Its steps share one report.")
    ] = None,
    kfp: Annotated[str | None, typer.Option(hidden=True, help="KFP's executor input, in place of the rest.")] = None,
    once: Annotated[bool, typer.Option("--once", hidden=True, help="With --kfp: one try, in this process.")] = False,
) -> None:
    """Run one step, on artifacts that you name."""
    if kfp is not None:
        with showing_progress(name):
            if once:
                return task.run(step_named(name), kfp)
            raise typer.Exit(task.run_with_retries(step_named(name), kfp))
    try:
        inputs, params = options.texts(input, "--input"), options.texts(param, "--param")
        with showing_progress(name):
            settings = options.settings(set)
            done = api.step(name, _pipeline(name, file), inputs=inputs, root=root, set=settings, params=params, run=run)
    except Exception as error:
        if result:
            result.write_bytes(transport.encode_result(error))
        raise
    if result:
        result.write_bytes(transport.encode_result(done))
    _report(Run({name: done}, done.report), as_json)


@app.command()
def convert(
    source: Source,
    out: Out,
    set: options.SetSource = None,
    param: options.Param = None,
    beam: options.SetBeam = None,
    escape_formulas: EscapeFormulas = False,
) -> None:
    """Write a source in another format, typed as ingest types it."""
    with showing_progress("convert") as terminal:
        done = api.convert(source, out, escape_formulas=escape_formulas, **_reading(set, param, beam))
    _report_delivery(done, terminal)


@app.command()
def predict(
    model: options.Model,
    source: Source,
    out: Out,
    keep: Annotated[options.Pairs, typer.Option(metavar="COLUMN", help="Pass a column through.")] = None,
    set: options.SetSource = None,
    param: options.Param = None,
    beam: options.SetBeam = None,
    escape_formulas: EscapeFormulas = False,
) -> None:
    """Score a source with an exported model."""
    with showing_progress("predict") as terminal:
        reading = _reading(set, param, beam)
        done = api.predict(model, source, out, keep=keep or (), escape_formulas=escape_formulas, **reading)
    _report_delivery(done, terminal)


app.add_typer(doctor.app)
app.add_typer(history.app)
app.add_typer(orchestrators.app)


def _pipeline(step: str, file: str | None) -> PipelineLike:
    if file is not None and "://" not in file:
        return file
    if not (text := file or os.environ.get(PIPELINE_VARIABLE)):
        raise InputError(f"name a pipeline file, or put its text in {PIPELINE_VARIABLE}")
    return transport.unpacked(text, defaults=step_named(step).stand_ins)


def _reading(set: options.Pairs, param: options.Pairs, beam: options.Pairs) -> dict[str, Any]:
    """The arguments that `convert` and `predict` share."""
    return {
        "set": options.settings(set),
        "params": options.texts(param, "--param"),
        "beam": options.settings(beam, "--beam"),
    }


def _report(done: Run, as_json: bool) -> None:
    print_summary(done, console(stderr=as_json))
    if as_json:
        print(json.dumps(done.as_json()))


def _report_delivery(done: "Delivered", terminal: Terminal) -> None:
    for notice in done.notices:
        if notice not in done.warnings:
            terminal.notice(notice)
    for warning in done.warnings:
        terminal.warning(warning)
    dropped = "".join(f", {count:,} {cause}" for cause, count in done.dropped.items() if count)
    console(stderr=True).print(f"Wrote {counted(done.rows, 'row')} to {short(done.uri)}{dropped}")


def main() -> None:
    startup.claim_process()
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if not os.environ.get("SHARDLINE_DEBUG"):
        logging.disable(logging.CRITICAL)  # Beam logs what it is about to raise, with the whole traceback.
    try:
        with failures.explained():
            app(standalone_mode=True)
    except (ShardlineError, OSError) as error:
        if os.environ.get("SHARDLINE_DEBUG"):
            raise
        console(stderr=True).print(Text.assemble(("error: ", "bold red"), short(redacted(str(error)))))
        if isinstance(error, GateError) and error.report:
            console(stderr=True).print(f"Report: {short(error.report)}")
        sys.exit(getattr(error, "exit_status", 1))
    finally:
        if received:  # All is tidied up. Threads that are still in the middle of a task must not hold up the exit.
            console(stderr=True).print("Stopped. A rerun goes on from what was finished.")
            os._exit(128 + received[0])
        gc.freeze()  # Spares the interpreter a last collection over all that Beam imported.
