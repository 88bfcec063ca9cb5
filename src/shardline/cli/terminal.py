"""What people see: progress on stderr, and a closing summary."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from shardline import progress
from shardline.orchestration.local import Run

# Without a terminal, as in a pod's log, a line of progress is printed this often.
_SECONDS_BETWEEN_LINES = 10


def console(stderr: bool) -> Console:
    # Data and paths are printed as they are: no markup, and no line broken where it might be copied.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f} s" if seconds < 59.5 else f"{minutes} min {rest:02d} s"


def short(uri: str) -> str:
    """A path below the working folder, relative to it."""
    return uri.removeprefix(os.getcwd() + os.sep)


class Terminal(progress.Watcher):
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
        self._step, self._printed = name, time.monotonic()

    def step_started(self, step: str) -> None:
        self._step, self._printed = step, time.monotonic()
        self.display.reset(self._task, description="", step=step)

    def update(self, activity: str, done: int, total: int) -> None:
        self.display.update(self._task, description=activity, completed=done)
        task = self.display.tasks[0]
        task.total, task.finished_time = total or None, None  # `update` cannot go back to an unknown total.
        if self.display.disable and time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            self._console.print(f"  {self._step:<9} {activity}" + (f" ({done}/{total})" if total else ""))

    def notice(self, text: str) -> None:
        self._console.print(Text.assemble(("  note: ", "yellow"), text.replace(os.getcwd() + os.sep, "")))

    def step_finished(self, step: str, summary: str, cached: bool, seconds: float) -> None:
        cost = "cached" if cached else duration(seconds)
        self._console.print(Text.assemble(("✓ ", "green"), (f"{step:<9} ", "bold"), summary, (f" ({cost})", "dim")))


@contextmanager
def showing_progress(name: str) -> Iterator[Terminal]:
    terminal = Terminal(name)
    with progress.watched_by(terminal):
        if terminal.display.disable:
            yield terminal
        else:
            with terminal.display:
                yield terminal


def print_summary(run: Run, out: Console) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    counted = [result for result in run.steps.values() if "test" in result.rows and "train" in result.rows]
    if counted:
        dropped = [(cause, count) for result in counted for cause, count in result.manifest.dropped.items() if count]
        table.add_row("Rows", ", ".join(f"{count:,} {name}" for name, count in [*counted[-1].rows.items(), *dropped]))
    if run.metrics:
        table.add_row("Metrics", _metrics(run))
    made = [f"{name} {duration(result.seconds)}" for name, result in run.steps.items() if not result.cached]
    total = duration(sum(result.seconds for result in run.steps.values()))
    table.add_row("Time", f"{total}: {', '.join(made) or 'all from the cache'}")
    out.print()
    out.print(table, soft_wrap=False)
    name, last = list(run.steps.items())[-1]
    places = {"Model": run.model, "Output": None if name in ("export", "evaluate") and run.model else last.uri}
    for result in run.steps.values():
        if result.manifest.dropped.get("rejected"):
            places["Rejects"] = f"{result.uri}/rejected.jsonl"
    for title, uri in places.items():
        if uri:
            out.print(Text.assemble((f"{title:<{9 if run.metrics else 6}}".ljust(len(title) + 1), "bold"), short(uri)))


def _metrics(run: Run) -> Table:
    details = run.steps["evaluate"].manifest.details
    table = Table(box=None, padding=(0, 3, 0, 0), header_style="dim")
    table.add_column(f"{details['split']} split")
    table.add_column("model", justify="right")
    table.add_column("baseline", justify="right", style="dim")
    for name, value in run.metrics.items():
        table.add_row(name, _number(value), _number(details["baseline"][name]))
    return table


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.4f}"
