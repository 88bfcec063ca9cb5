"""The commands that look back over runs and versions, undo one, and tidy up."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.filesize import decimal

from shardline import history
from shardline.cli import options
from shardline.cli.terminal import console, short, showing_progress
from shardline.steps.table import STEPS
from shardline.store.cleaning import Garbage
from shardline.store.repository import Version
from shardline.wording import counted, duration, figure

app = typer.Typer()

Row = Sequence[str]

_LONGEST_EVALUATION = 50


@app.command()
def runs(
    file: options.File,
    root: options.Root = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 20,
    set: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """List the latest runs, each with its outcome and its report."""
    past_runs = history.runs(file, root=root, last=last, set=options.settings(set))
    if as_json:
        _print_json({"runs": [asdict(run) for run in past_runs]})
    elif past_runs:
        _print_table([_run_row(run) for run in past_runs], ("started (UTC)", "outcome", "model", "time", "report"))
    else:
        print("No run has been recorded in this root.")


def _run_row(run: history.PastRun) -> Row:
    started = f"{run.steps[0].started:%Y-%m-%d %H:%M}"
    finished = [entry for entry in run.steps if entry.status in ("done", "cached")]
    evaluations = [entry.text for entry in finished if entry.step == "evaluate"]
    evaluation = evaluations[0][:_LONGEST_EVALUATION] if evaluations else ""
    seconds = sum(entry.seconds for entry in run.steps)
    return started, run.outcome, evaluation, duration(seconds), short(run.report)


@app.command()
def versions(file: options.File, set: options.Set = None, as_json: options.Json = False) -> None:
    """List the published versions."""
    newest_first = history.versions(file, set=options.settings(set))
    if as_json:
        _print_json({"versions": newest_first})
    elif newest_first:
        rows = [_version_row(version, newest_first) for version in newest_first]
        _print_table(rows, ("version", "published (UTC)", "metric", "", "folder"))
    else:
        print("No version has been published.")


def _version_row(version: Version, newest_first: list[Version]) -> Row:
    published = f"{datetime.fromisoformat(version.created):%Y-%m-%d %H:%M}"
    main_metric = next(iter(version.metrics), None)
    score = f"{main_metric} {figure(version.metrics[main_metric])}" if main_metric else ""

    notes = []
    if version is newest_first[0]:
        notes.append("serving")
    if _is_rolled_back(version, newest_first):
        notes.append("rolled back")
    if version.restores:
        notes.append(f"restores {version.restores}")
    return str(version.number), published, score, ", ".join(notes), short(version.uri)


def _is_rolled_back(version: Version, newest_first: list[Version]) -> bool:
    """Whether the last thing that happened to its model was a withdrawal, and not a publication."""
    for later in newest_first:
        if later.model == version.model:
            return False
        if version.model in later.withdraws:
            return True
    return False


@app.command()
def lineage(model: options.Model, as_json: options.Json = False) -> None:
    """Show what a model was made from, back to its source rows."""
    origins = history.lineage(model)
    if as_json:
        _print_json(origins)
        return
    rows: list[Row] = [("model", _model_title(origins["name"], origins["version"])), ("", short(origins["uri"]))]
    for name in reversed(STEPS):
        if name in origins["steps"]:
            rows += _step_rows(name, origins["steps"][name])
    rows += _source_rows("source", origins["source"])
    for join, table in origins["source"].get("joins", {}).items():
        rows += _source_rows(f"{join} table", table)
    _print_table(rows)


def _model_title(name: str, version: dict[str, Any] | None) -> str:
    if not version:
        return name
    title = f"{name}, version {version['number']} of {datetime.fromisoformat(version['created']):%Y-%m-%d}"
    return f"{title}, which restores {version['restores']}" if version["restores"] else title


def _step_rows(name: str, step: dict[str, Any]) -> list[Row]:
    rows: list[Row] = [(name, "removed" if step["removed"] else step["summary"])]
    if name == "ingest":
        dropped = {cause: count for cause, count in step.get("dropped", {}).items() if count}
        counts = step["rows"] | dropped
        rows.append(("", ", ".join(f"{count:,} {what}" for what, count in counts.items())))
    rows.append(("", short(step["uri"])))
    return rows


def _source_rows(title: str, source: dict[str, Any]) -> list[Row]:
    rows: list[Row] = [(title, short(source["uri"]))]
    for name, value in source.items():
        if value and name not in ("uri", "joins"):
            rows.append(("", f"{name}: {json.dumps(value, ensure_ascii=False)}"))
    return rows


@app.command()
def rollback(
    file: options.File,
    to: Annotated[int | None, typer.Option(metavar="N", help="By default, the model before the current one.")] = None,
    set: options.Set = None,
) -> None:
    """Serve an earlier version again. It comes back under a new number."""
    with showing_progress("rollback"):
        version = history.rollback(file, to=to, set=options.settings(set))
    copy = f", a copy of version {version.restores}" if version.restores else ""
    print(f"Serving version {version.number}{copy}: {short(version.uri)}")


@app.command()
def clean(
    file: options.File,
    root: options.Root = None,
    days: Annotated[float, typer.Option(metavar="N", help="Keep all from the last N days.")] = 30,
    keep_versions: Annotated[
        int | None, typer.Option(metavar="N", help="Also remove all but the newest N published versions.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove it. Without this, nothing is removed.")] = False,
    set: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """List, or remove, the artifacts that no recent run and no published version refers to."""
    settings = options.settings(set)
    garbage = history.clean(file, root=root, days=days, keep_versions=keep_versions, delete=delete, set=settings)
    if as_json:
        _print_json({"removed" if delete else "would_remove": [asdict(item) for item in garbage]})
        return
    if not garbage:
        print("Nothing to remove.")
        return
    _print_table(_garbage_rows(garbage))
    total = decimal(sum(item.size for item in garbage))
    print(f"Removed {total}." if delete else f"Would remove {total}. --json lists each; --delete removes them.")


def _garbage_rows(garbage: list[Garbage]) -> list[Row]:
    """The count and the size of each kind, the largest first."""
    counts = Counter(item.kind for item in garbage)
    sizes = Counter[str]()
    for item in garbage:
        sizes[item.kind] += item.size
    return [(counted(counts[kind], kind), decimal(size)) for kind, size in sizes.most_common()]


def _print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value)))


def _print_table(rows: list[Row], titles: Row | None = None) -> None:
    """No cell is ever wrapped or cut, since the last column is for copying."""
    lines = [titles, *rows] if titles else rows
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    out = console(stderr=False)
    for line in lines:
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        out.print("  ".join(cells).rstrip(), style="bold" if line is titles else None)
