"""What people see while a command runs: its progress, notes and warnings, on stderr."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from shardline import progress
from shardline.errors import GateError
from shardline.wording import duration, first_findings

# Without a terminal, as in a pod's log, a line of progress is printed this often.
_SECONDS_BETWEEN_LINES = 10


def console(stderr: bool) -> Console:
    # Data and paths are printed as they are: no markup, and no line broken where it might be copied.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def short(text: str) -> str:
    """The text with its paths made relative, if a person is watching. A log's reader knows no working folder."""
    return text.replace(os.getcwd() + os.sep, "") if sys.stderr.isatty() else text


class Terminal(progress.Watcher):
    """Shows a spinner and a bar on a terminal, and a line now and then anywhere else."""

    def __init__(self, name: str) -> None:
        self._console = console(stderr=True)
        self.display = Progress(
            SpinnerColumn(),
            TextColumn("{task.fields[step]:<9}", style="bold", markup=False),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
            refresh_per_second=5,
        )
        self._task = self.display.add_task("", total=None, step=name)
        self._command = name
        self._step = name
        self._last_printed = time.monotonic()
        self._step_warnings: list[str] = []
        self._earlier_warnings: list[str] = []

    def step_started(self, step: str) -> None:
        self._earlier_warnings += [f"{self._step}: {text}" for text in self._step_warnings]
        self._step_warnings = []
        self._step = step
        self._start_progress(step)

    def _start_progress(self, label: str) -> None:
        self._last_printed = time.monotonic()
        self.display.reset(self._task, description="", step=label)

    def update(self, activity: str, done: int, total: int) -> None:
        self.display.update(self._task, description=activity, completed=done)
        task = self.display.tasks[0]
        task.total = total or None  # `update` cannot go back to an unknown total.
        task.finished_time = None
        if self.display.disable and time.monotonic() - self._last_printed > _SECONDS_BETWEEN_LINES:
            self._last_printed = time.monotonic()
            count = f" ({done}/{total})" if total else ""
            self._console.print(f"  {task.fields['step']:<9} {activity}{count}")

    def notice(self, text: str) -> None:
        self._console.print(Text.assemble(("  note: ", "cyan"), short(text)))

    def warning(self, text: str) -> None:
        self._step_warnings.append(text)
        self._console.print(Text.assemble(("  warning: ", "bold yellow"), short(text)))

    def repeat_earlier_warnings(self) -> None:
        """For a run that ends with no summary. Those of the current step have only just been printed."""
        print_section(self._console, "Warnings", warning_lines(self._earlier_warnings))

    def step_finished(self, step: str, summary: str, cached: bool, seconds: float) -> None:
        cost = "cached" if cached else duration(seconds)
        self._console.print(Text.assemble(("✓ ", "green"), (f"{step:<9} ", "bold"), summary, (f" ({cost})", "dim")))
        self._start_progress(self._command)  # What follows, such as updating MLflow, is no part of the step.


@contextmanager
def showing_progress(name: str) -> Iterator[Terminal]:
    """Show what is reported within the block. `name` stands for the step until one starts."""
    terminal = Terminal(name)
    display = nullcontext() if terminal.display.disable else terminal.display
    try:
        with progress.watched_by(terminal), display:
            yield terminal
    except GateError:
        terminal.repeat_earlier_warnings()
        raise


def print_section(out: Console, title: str, lines: list[str]) -> None:
    """Print lines in a column, with a title beside the first. With no lines, nothing is printed."""
    for index, line in enumerate(lines):
        margin = title if index == 0 else ""
        out.print(Text.assemble((f"{margin:<9}", "bold"), line))


def warning_lines(warnings: list[str]) -> list[str]:
    return [short(text) for text in first_findings(warnings)]
