"""The summary that closes a run. Each function gives the lines of one section, or none if it does not apply."""

from rich.console import Console

from shardline.cli.terminal import print_section, short, warning_lines
from shardline.orchestration.local import Run, places_of
from shardline.report import summary
from shardline.wording import duration, figure

_LEAST_NAME_WIDTH = 18


def print_summary(run: Run, out: Console) -> None:
    out.print()
    print_section(out, "Rows", _rows(run))
    print_section(out, "Metrics", _metrics(run))
    print_section(out, "Time", _time(run))
    for title, uri in places_of(run):
        print_section(out, title, [short(uri)])
    print_section(out, "Warnings", warning_lines(run.warnings))


def _rows(run: Run) -> list[str]:
    counts = summary.row_counts(result.manifest for result in run.steps.values())
    return [counts] if counts else []


def _metrics(run: Run) -> list[str]:
    """A table with a row for each metric, and a column each for the model, the baseline and the published model."""
    details = summary.last_evaluation(result.manifest for result in run.steps.values())
    if details is None:
        return []
    columns = summary.metric_columns(details)
    width = max(_LEAST_NAME_WIDTH, *map(len, details.metrics))
    lines = [_table_line(f"{details.split} split".ljust(width), list(columns))]
    for metric in details.metrics:
        lines.append(_table_line(metric.ljust(width), [figure(column[metric]) for column in columns.values()]))
    return lines + summary.metric_remarks(details)


def _table_line(name: str, cells: list[str]) -> str:
    return name + "".join(f"{cell:>12}" for cell in cells)


def _time(run: Run) -> list[str]:
    results = run.steps.values()
    total = duration(sum(result.seconds for result in results))
    cached = sum(result.cached for result in results)
    if cached:
        return [f"{total}, with {cached} of {len(results)} steps from the cache"]
    return [total]
