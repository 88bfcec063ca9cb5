"""The summary that closes a run. Each function gives the lines of one section, or none if it does not apply."""

from rich.console import Console

from shardline.cli.terminal import print_section, short, warning_lines
from shardline.orchestration.local import Run
from shardline.store.details import EvaluateDetails
from shardline.store.file_names import REJECTED
from shardline.wording import duration, figure

_STEPS_ABOUT_THE_MODEL = ("export", "evaluate", "publish")

_LEAST_NAME_WIDTH = 18


def print_summary(run: Run, out: Console) -> None:
    out.print()
    print_section(out, "Rows", _rows(run))
    for result in run.steps.values():
        if result.manifest.dropped.get("rejected"):
            print_section(out, "Rejected", [f"{short(result.uri)}/{REJECTED}"])
    print_section(out, "Metrics", _metrics(run))
    print_section(out, "Time", _time(run))
    print_section(out, "Model", _path(run.published or run.model))
    print_section(out, "Output", _output(run))
    print_section(out, "Report", _path(run.report))
    print_section(out, "Warnings", warning_lines(run.warnings))


def _rows(run: Run) -> list[str]:
    """The size of each split after the last step that has them all, and the rows that were dropped on the way."""
    with_splits = [result for result in run.steps.values() if "train" in result.rows and "test" in result.rows]
    if not with_splits:
        return []
    counts = list(with_splits[-1].rows.items())
    for result in with_splits:
        counts += [(cause, count) for cause, count in result.manifest.dropped.items() if count]
    return [", ".join(f"{count:,} {name}" for name, count in counts)]


def _metrics(run: Run) -> list[str]:
    """A table with a row for each metric, and a column each for the model, the baseline and the published model."""
    evaluations = [result for result in run.steps.values() if result.manifest.step == "evaluate"]
    if not evaluations:
        return []
    details = evaluations[-1].manifest.details_as(EvaluateDetails)
    columns = {"model": details.metrics, "baseline": details.baseline}
    if details.published:
        columns[f"version {details.published.version}"] = details.published.metrics

    width = max(_LEAST_NAME_WIDTH, *map(len, details.metrics))
    lines = [_table_line(f"{details.split} split".ljust(width), list(columns))]
    for metric in details.metrics:
        lines.append(_table_line(metric.ljust(width), [figure(column[metric]) for column in columns.values()]))
    if details.weight:
        lines.append(f"rows are weighted by {details.weight!r}")
    if details.threshold is not None:
        lines.append(f"the model's label is positive from a probability of {details.threshold}")
    return lines


def _table_line(name: str, cells: list[str]) -> str:
    return name + "".join(f"{cell:>12}" for cell in cells)


def _time(run: Run) -> list[str]:
    results = run.steps.values()
    total = duration(sum(result.seconds for result in results))
    cached = sum(result.cached for result in results)
    if cached:
        return [f"{total}, with {cached} of {len(results)} steps from the cache"]
    return [total]


def _output(run: Run) -> list[str]:
    """The last step's artifact, unless the model stands for it."""
    last = list(run.steps.values())[-1]
    has_model = bool(run.published or run.model)
    if has_model and last.manifest.step in _STEPS_ABOUT_THE_MODEL:
        return []
    return _path(last.uri)


def _path(uri: str | None) -> list[str]:
    return [short(uri)] if uri else []
