"""The commands that look back over runs and versions, undo one, and tidy up."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.filesize import decimal

from shardline import history
from shardline.cli import options
from shardline.cli.terminal import console, short
from shardline.steps.table import STEPS
from shardline.wording import counted, duration, figure

app = typer.Typer()


@app.command()
def runs(
    file: options.File,
    root: options.Root = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 20,
    set: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """List the latest runs, each with its outcome and its report."""
    found = history.runs(file, root=root, last=last, set=options.settings(set))
    if as_json:
        return _print_json({"runs": [asdict(run) for run in found]})
    rows = [
        (
            f"{run.steps[0].started:%Y-%m-%d %H:%M}",
            run.outcome,
            next((step.text for step in run.steps if step.step == "evaluate" and step.status != "refused"), "")[:50],
            duration(sum(step.seconds for step in run.steps)),
            short(run.report),
        )
        for run in found
    ]
    _print_table(
        ("started (UTC)", "outcome", "model", "time", "report"), rows, "No run has been recorded in this root."
    )


@app.command()
def versions(file: options.File, set: options.Set = None, as_json: options.Json = False) -> None:
    """List the published versions."""
    found = history.versions(file, set=options.settings(set))
    if as_json:
        return _print_json({"versions": found})
    rows = []
    for version in found:
        later = next(other for other in found if version.model in (other.model, *other.withdraws))
        notes = ["serving"] * (version is found[0]) + ["rolled back"] * (later.model != version.model)
        notes += [f"restores {version.restores}"] * bool(version.restores)
        metric = " ".join(f"{name} {figure(value)}" for name, value in list(version.metrics.items())[:1])
        published = version.created[:16].replace("T", " ")
        rows.append((str(version.number), published, metric, ", ".join(notes), short(version.uri)))
    _print_table(("version", "published (UTC)", "metric", "", "folder"), rows, "No version has been published.")


@app.command()
def lineage(model: options.Model, as_json: options.Json = False) -> None:
    """Show what a model was made from, back to its source rows."""
    found = history.lineage(model)
    if as_json:
        return _print_json(found)
    rows = [("model", found["name"]), ("", short(found["uri"]))]
    if version := found["version"]:
        restored = f", which restores {version['restores']}" if version["restores"] else ""
        rows[0] = ("model", f"{found['name']}, version {version['number']} of {version['created'][:10]}{restored}")
    for name in reversed([name for name in STEPS if name in found["steps"]]):
        step = found["steps"][name]
        rows.append((name, "removed" if step["removed"] else step["summary"]))
        if name == "ingest":
            counts = [*step["rows"].items(), *(pair for pair in step.get("dropped", {}).items() if pair[1])]
            rows.append(("", ", ".join(f"{count:,} {what}" for what, count in counts)))
        rows.append(("", short(step["uri"])))
    source = found["source"]
    rows.append(("source", short(source.pop("uri"))))
    rows += [("", f"{name}: {json.dumps(value, ensure_ascii=False)}") for name, value in source.items() if value]
    _print_table(None, rows, "")


@app.command()
def rollback(
    file: options.File,
    to: Annotated[int | None, typer.Option(metavar="N", help="By default, the model before the current one.")] = None,
    set: options.Set = None,
) -> None:
    """Serve an earlier version again. It comes back under a new number."""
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
        return _print_json({"removed" if delete else "would_remove": [asdict(item) for item in garbage]})
    counts, sizes = Counter(item.kind for item in garbage), Counter[str]()
    for item in garbage:
        sizes[item.kind] += item.size
    rows = [(counted(counts[kind], kind), decimal(size)) for kind, size in sizes.most_common()]
    _print_table(None, rows, "Nothing to remove.")
    if garbage:
        total = decimal(sizes.total())
        print(f"Removed {total}." if delete else f"Would remove {total}. --json lists each; --delete removes them.")


def _print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value)))


def _print_table(titles: Sequence[str] | None, rows: Iterable[Sequence[str]], if_empty: str) -> None:
    """No cell is ever wrapped or cut, since the last column is for copying."""
    out, lines = console(stderr=False), [*filter(None, [titles]), *(rows := list(rows))]
    if not rows:
        return out.print(if_empty)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        out.print("  ".join(cells).rstrip(), style="bold" if line is titles else None)
