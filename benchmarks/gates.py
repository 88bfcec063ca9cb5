"""How often the gates stop a harmless night, and a night with a gross fault, beside Evidently's default drift test.

Each job publishes a model on its first night. Every other night then goes through `shardline.run` as far as evaluate,
with the default gates, and is compared with that first night.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

import gates_tables
import numpy as np
import pandas as pd
from gates_faults import FAULTS, struck
from gates_tables import Job

import shardline
from shardline.orchestration.local import Run

HERE = Path(__file__).parent
FLIGHTS = HERE.parent / "pipelines/data/flights.csv.zip"
# Nights after the published one. A model stays in service while later ones are refused, so not all are the next.
HARMLESS_NIGHTS = (1, 2, 3, 4, 5, 7, 9)
FAULTY_NIGHTS = 7
LARGE = 100_000
CONFIRMED_EVERY = 65
PIPELINE = {
    "name": "nightly",
    "train": {"model": "gbdt", "options": {"num_iterations": 60, "learning_rate": 0.1, "num_leaves": 8}},
    "export": ["onnx"],
    "evaluate": {"importance": False},
    "publish": "models",
}


@dataclass
class Night:
    job: str
    kind: str
    fault: str | None
    rows: int
    stopped_by: str | None = None
    warned: bool = False
    """Whether it gave a warning about a subject that the first night had none for."""
    message: str = ""
    evidently: dict[str, object] = field(default_factory=dict)


class Evidently:
    """The peer, in a process that stays up between nights."""

    def __init__(self, python: Path, stack: ExitStack) -> None:
        command = [python, HERE / "gates_evidently.py"]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )

    def begin(self, reference: Path, current: Path) -> None:
        print(json.dumps([str(reference), str(current)]), file=self._process.stdin, flush=True)

    def verdict(self) -> dict[str, object]:
        return json.loads(self._process.stdout.readline())


def jobs(options: argparse.Namespace, work: Path) -> Iterator[Job]:
    yield from gates_tables.generated(np.random.default_rng([options.seed, 0]), options.largest)
    yield from gates_tables.flights(np.random.default_rng([options.seed, 1]), FLIGHTS)
    if options.folder:
        yield from gates_tables.public(np.random.default_rng([options.seed, 2]), options.folder.absolute(), work)


def tables(job: Job, large: bool, random: np.random.Generator) -> Iterator[tuple[pd.DataFrame, str, str | None]]:
    """Each night's table, its kind and its fault."""
    for number in HARMLESS_NIGHTS[: 2 if large else None]:
        yield job.night(number), job.kind, None
    for kind in random.choice(list(FAULTS), 2 if large else FAULTY_NIGHTS, replace=False):
        table, fault = struck(kind, job.night(int(random.choice(HARMLESS_NIGHTS))), job, random)
        yield table, str(kind), fault


def warnings_of(run: Run) -> set[tuple[str, str | None]]:
    checks = [(step, check) for step, result in run.steps.items() for check in result.manifest.checks]
    return {(step, check.subject) for step, check in checks if check.status == "warning"}


def confirm(pipeline: Path, until: str, night: Night) -> None:
    """Run the night again through the command line, in a root of its own."""
    root = pipeline.with_name("confirmed")
    command = [sys.executable, "-m", "shardline", "run", pipeline, "--until", until, "--root", root]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode != (3 if night.stopped_by else 0):
        raise SystemExit(f"`shardline run` ended with {ended.returncode} on {night}:\n{ended.stderr}")


def run_job(job: Job, folder: Path, options: argparse.Namespace, peer: Evidently | None) -> Iterator[Night]:
    """Yields each night while its table is still in `folder`."""
    random = np.random.default_rng([options.seed, *job.name.encode()])
    first = job.night(0)
    large = len(first) > LARGE
    as_csv = not large and random.random() < 0.5
    source = folder / ("tonight.csv" if as_csv else "tonight.parquet")
    pipeline = folder / "pipeline.yaml"
    pipeline.write_text(json.dumps(PIPELINE | {"source": source.name, "label": job.label}))

    def write(table: pd.DataFrame) -> None:
        table.to_parquet(folder / "tonight.parquet", index=False)
        if as_csv:
            table.to_csv(source, index=False)

    write(first)
    shutil.copy(folder / "tonight.parquet", folder / "first.parquet")
    usual = warnings_of(shardline.run(pipeline, set={"gates.enforce": False}))
    for table, kind, fault in tables(job, large, random):
        write(table)
        night = Night(job.name, kind, fault, len(table))
        if peer:
            peer.begin(folder / "first.parquet", folder / "tonight.parquet")
        try:
            night.warned = bool(warnings_of(shardline.run(pipeline, until=options.until)) - usual)
        except (shardline.GateError, shardline.InputError) as error:
            night.message = str(error)
            night.stopped_by = night.message.split()[0] if isinstance(error, shardline.GateError) else "an error"
        if peer:
            night.evidently = peer.verdict()
        yield night


def show(title: str, nights: list[Night]) -> None:
    columns: dict[str, Callable[[Night], object]] = {
        "stopped": lambda night: night.stopped_by,
        "of those, by evaluate": lambda night: night.stopped_by == "evaluate",
        "only a warning": lambda night: night.warned,
    }
    if nights[0].evidently:
        columns["Evidently: the table"] = lambda night: night.evidently["table"]
        columns["Evidently: any column"] = lambda night: night.evidently["column"]
    rows = [[title, "nights", *columns], ["---"] * (2 + len(columns))]
    for kind in sorted({night.kind for night in nights}):
        own = [night for night in nights if night.kind == kind]
        rows.append([kind, len(own), *(sum(map(bool, map(counted, own))) for counted in columns.values())])
    totals = [sum(map(bool, map(counted, nights))) for counted in columns.values()]
    rows.append(["**all**", len(nights), *(f"**{total} ({total / len(nights):.1%})**" for total in totals)])
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="Public data sets, as for models.py.")
    parser.add_argument("--seed", type=int, default=1, help="The gates' limits were chosen on seed 0.")
    parser.add_argument("--evidently", type=Path, metavar="PYTHON", help="A Python that has Evidently.")
    parser.add_argument("--until", choices=("validate", "evaluate"), default="evaluate")
    parser.add_argument("--largest", type=int, default=1_000_000, metavar="ROWS")
    parser.add_argument("--only", default="", metavar="TEXT", help="Run the jobs that have this in their name.")
    options = parser.parse_args()

    nights: list[Night] = []
    log_file = HERE / f"work/gates-{options.seed}.jsonl"
    log_file.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shardline-")))
        log = stack.enter_context(log_file.open("w"))
        peer = Evidently(options.evidently, stack) if options.evidently else None
        for job in jobs(options, work):
            if options.only not in job.name:
                continue
            print(job.name, file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=work) as folder:
                for night in run_job(job, Path(folder), options, peer):
                    if len(nights) % CONFIRMED_EVERY == 0 and night.stopped_by != "an error":
                        confirm(Path(folder, "pipeline.yaml"), options.until, night)
                    nights.append(night)
                    print(json.dumps(asdict(night)), file=log, flush=True)
    show("harmless", [night for night in nights if night.fault is None])
    show("faulty", [night for night in nights if night.fault is not None])
    print(f"Each night's verdict is in {log_file}")


if __name__ == "__main__":
    main()
