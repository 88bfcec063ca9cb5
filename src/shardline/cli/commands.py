"""The `shardline` command: its groups of subcommands, its signals, and the exit status of each kind of failure."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from shardline.cli import delivering, doctor, history, orchestrators, running, sample, serving
from shardline.cli.terminal import console, short
from shardline.errors import GateError, ShardlineError
from shardline.spec.urls import redacted
from shardline.store import failures
from shardline.version import __version__

_SIGNAL_STATUS_BASE = 128
"""As in a shell, a process that a signal has stopped ends with this plus the signal's number."""

app = typer.Typer(
    help="From a table to a servable model.",
    epilog="Exit status: 0 done; 1 worth a retry; 2 the file, arguments or data are wrong; 3 a gate said no.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.add_typer(running.app)
app.add_typer(delivering.app)
app.add_typer(serving.app)
app.add_typer(doctor.app)
app.add_typer(history.app)
app.add_typer(orchestrators.app)
app.add_typer(sample.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"shardline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def run() -> None:
    received_signals = _interrupt_on_signals()
    debugging = bool(os.environ.get("SHARDLINE_DEBUG"))
    if not debugging:
        logging.disable(logging.CRITICAL)  # Beam logs what it is about to raise, with the whole traceback.
    try:
        with failures.explained():
            app(standalone_mode=True)
    except (ShardlineError, OSError) as error:
        if debugging:
            raise
        _exit_with(error)
    finally:
        if received_signals:
            console(stderr=True).print("Stopped. A rerun goes on from what was finished.")
            # All is tidied up. Threads that are still in the middle of a task must not hold up the exit.
            os._exit(_SIGNAL_STATUS_BASE + received_signals[0])
        gc.freeze()  # Spares the interpreter a last collection over all that Beam imported.


def _interrupt_on_signals() -> list[int]:
    """Make SIGTERM act as Ctrl-C does. Returns the list to which each signal that arrives is added."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    return received


def _exit_with(error: ShardlineError | OSError) -> NoReturn:
    stderr = console(stderr=True)
    stderr.print(Text.assemble(("error: ", "bold red"), short(redacted(str(error)))))
    if isinstance(error, GateError) and error.report:
        stderr.print(f"Report: {short(error.report)}")
    sys.exit(error.exit_status if isinstance(error, ShardlineError) else ShardlineError.exit_status)
