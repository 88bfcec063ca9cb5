"""What people see: progress on stderr, and a closing summary."""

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
from shardline.orchestration.local import Run
from shardline.store.names import REJECTED
from shardline.wording import duration, figure

# Without a terminal, as in a pod's log, a line of progress is printed this often.
_SECONDS_BETWEEN_LINES = 10
_MOST_WARNINGS_REPEATED = 20


def console(stderr: bool) -> Console:
    # Data and paths are printed as they are: no markup, and no line broken where it might be copied.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def short(text: str) -> str:
    """With paths from the working folder, if a person is watching. Whoever reads a log does not know that folder."""
    return text.replace(os.getcwd() + os.sep, "") if sys.stderr.isatty() else text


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
        self._step_warnings: list[str] = []
        self._earlier_warnings: list[str] = []

    def step_started(self, step: str) -> None:
        self._earlier_warnings += [f"{self._step}: {text}" for text in self._step_warnings]
        self._step_warnings = []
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
        self._console.print(Text.assemble(("  note: ", "cyan"), short(text)))

    def warning(self, text: str) -> None:
        self._step_warnings.append(text)
        self._console.print(Text.assemble(("  warning: ", "bold yellow"), short(text)))

    def repeat_earlier_warnings(self) -> None:
        """For a run that ends with no summary. Those of the current step have only just been printed."""
        _print_section(self._console, "Warnings", _warning_lines(self._earlier_warnings))

    def step_finished(self, step: str, summary: str, cached: bool, seconds: float) -> None:
        cost = "cached" if cached else duration(seconds)
        self._console.print(Text.assemble(("✓ ", "green"), (f"{step:<9} ", "bold"), summary, (f" ({cost})", "dim")))


@contextmanager
def showing_progress(name: str) -> Iterator[Terminal]:
    terminal = Terminal(name)
    display = nullcontext() if terminal.display.disable else terminal.display
    try:
        with progress.watched_by(terminal), display:
            yield terminal
    except GateError:
        terminal.repeat_earlier_warnings()
        raise


def print_summary(run: Run, out: Console) -> None:
    out.print()
    for title, lines in _summary(run):
        _print_section(out, title, lines)


def _print_section(out: Console, title: str, lines: list[str]) -> None:
    for index, line in enumerate(lines):
        out.print(Text.assemble((f"{'' if index else title:<9}", "bold"), line))


def _warning_lines(warnings: list[str]) -> list[str]:
    lines = [short(text) for text in warnings[:_MOST_WARNINGS_REPEATED]]
    if len(warnings) > len(lines):
        lines.append(f"and {len(warnings) - len(lines):,} more, which the report lists")
    return lines


def _summary(run: Run) -> Iterator[tuple[str, list[str]]]:
    results = run.steps.values()
    if split := [result for result in results if result.rows.keys() >= {"train", "test"}]:
        dropped = [pair for result in split for pair in result.manifest.dropped.items() if pair[1]]
        yield "Rows", [", ".join(f"{count:,} {name}" for name, count in [*split[-1].rows.items(), *dropped])]
    for result in results:
        if result.manifest.dropped.get("rejected"):
            yield "Rejected", [f"{short(result.uri)}/{REJECTED}"]
    if run.metrics:
        details = run.steps["evaluate"].manifest.details
        columns = {"model": run.metrics, "baseline": details["baseline"]}
        if published := details.get("published"):
            columns[f"version {published['version']}"] = published["metrics"]
        rows = [[name, *(figure(column[name]) for column in columns.values())] for name in run.metrics]
        rows.insert(0, [f"{details['split']} split", *columns])
        yield "Metrics", [f"{name:<18}" + "".join(f"{cell:>12}" for cell in cells) for name, *cells in rows]
    cached = sum(result.cached for result in results)
    total = duration(sum(result.seconds for result in results))
    yield "Time", [total + (f", with {cached} of {len(results)} steps from the cache" if cached else "")]
    if model := run.published or run.model:
        yield "Model", [short(model)]
    name, last = list(run.steps.items())[-1]
    if not model or name not in ("export", "evaluate", "publish"):
        yield "Output", [short(last.uri)]
    if run.report:
        yield "Report", [short(run.report)]
    yield "Warnings", _warning_lines(run.warnings)
