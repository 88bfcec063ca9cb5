"""How often `shardline monitor` raises a false alarm, and how often it catches a fault, at several sizes of batch.

A public data set is shuffled and halved: a model learns from one half, and the batches are drawn from the other. The
flights model learns from April to September, and its batches are the days and weeks of October to December.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import gates_faults
import numpy as np
import pandas as pd
from gates_tables import Job
from models_data import datasets, label_column
from numpy.random import Generator

import shardline
from shardline.compute.beam import Beam
from shardline.export.model import Model
from shardline.spec.beam import BeamSettings
from shardline.spec.gates import GateSettings
from shardline.spec.monitor import MonitorSettings
from shardline.steps.delivery import temporary_attempt
from shardline.steps.monitor import Monitoring

FLIGHTS = Path(__file__).parents[1] / "pipelines" / "flights.yaml"
SIZES = (30, 100, 1000)
FLIGHT_DAYS = pd.date_range("2013-10-01 09:00", "2013-12-30 09:00", tz="UTC")
SMALL_MODEL = {"train": {"model": "gbdt"}, "export": ["onnx"], "evaluate": {"importance": False}}


@dataclass(frozen=True)
class Batch:
    size: str
    model: str
    job: Job
    rows: pd.DataFrame


def new_category(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice(job.categories)
    return table.assign(**{name: table[name].mask(random.random(len(table)) < 0.2, "brand new")})


def column_gone(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice([*job.measures, *job.categories])
    return table.assign(**{name: table[name].mask(np.ones(len(table), bool))})


FAULTS: dict[str, Callable[[pd.DataFrame, Job, Generator], pd.DataFrame]] = {
    "another unit": gates_faults.another_unit,
    "an empty column": column_gone,
    "20% of a new category": new_category,
    "shuffled labels": gates_faults.labels_shuffled,
}


def job_of(name: str, label: str, rows: pd.DataFrame, model: str) -> Job:
    """With the columns that a fault may strike: those that the model takes."""
    inputs = rows[[input.column for input in Model.open(model).description.inputs]]
    measures = [name for name in inputs.select_dtypes("number") if inputs[name].nunique() > 20]
    categories = list(inputs.select_dtypes(["object", "string"]))
    return Job(name, "", label, lambda night: rows, measures, categories)


def public_batches(folder: Path, work: Path, count: int, random: Generator) -> Iterator[Batch]:
    for path, described in datasets(folder):
        settings = dict(described["source"])
        shardline.convert(path / settings.pop("uri"), work / "whole.parquet", set=settings)
        table = pd.read_parquet(work / "whole.parquet").sample(frac=1, random_state=0)
        if len(table) < 4 * max(SIZES):
            continue
        table[::2].to_parquet(work / f"{path.name}.parquet", index=False)
        label = label_column(described)
        pipeline = {"name": path.name, "source": str(work / f"{path.name}.parquet"), "label": label}
        pipeline |= {"features": described.get("features", {}), "publish": str(work / "models"), **SMALL_MODEL}
        model = shardline.run(pipeline, root=work / "root", set={"gates.enforce": False}).published
        job = job_of(path.name, label, table, model)
        for size in SIZES:
            for _ in range(count):
                yield Batch(f"{size:,} rows", model, job, table[1::2].sample(size, random_state=random))


def flight_batches(data: Path, work: Path, count: int, random: Generator) -> Iterator[Batch]:
    """They are joined once, and so hold the joined columns as a request log does."""
    flights = str(data / "flights.csv.zip")
    settings = {"source.uri": flights, "publish": str(work / "models"), **SMALL_MODEL}
    for join, file in {"plane": data / "planes.csv", "weather": data / "weather.csv"}.items():
        settings[f"joins.{join}.source"] = str(file)
    settings |= {"joins.airport.source.uri": flights, "joins.route.source.uri": flights}
    window = {"start": "2013-04-01", "end": "2013-10-01"}
    model = shardline.run(FLIGHTS, root=work / "root", set=settings, params=window).published

    kept = [*(input.column for input in Model.open(model).description.inputs), "late"]
    shardline.predict(
        model, flights, work / "joined.parquet", keep=kept, params={"start": window["end"], "end": "2014-01-01"}
    )
    table = pd.read_parquet(work / "joined.parquet", columns=kept)
    job = job_of("flights", "late", table, model)
    for size, days, most_rows in (
        ("100 flights of a day", 1, 100),
        ("a day of flights", 1, None),
        ("a week of flights", 7, None),
    ):
        starts = FLIGHT_DAYS[: len(FLIGHT_DAYS) - days + 1 : days]
        for start in random.permutation(starts)[: 5 * count]:
            rows = table[table["departs"].between(start, start + pd.Timedelta(days=days), inclusive="left")]
            yield Batch(size, model, job, rows.sample(most_rows, random_state=random) if most_rows else rows)


def reasons(model: str, rows: pd.DataFrame, work: Path) -> list[str]:
    """The command's work, in threads, since starting Beam would take most of the time."""
    rows.to_parquet(work / "batch.parquet", index=False)
    settings = MonitorSettings(uri=str(work / "batch.parquet"))
    monitoring = Monitoring(Model.open(model), settings, GateSettings(), {}, ())
    with temporary_attempt("", BeamSettings()) as attempt:
        findings, _ = monitoring.run(attempt, Beam(BeamSettings(), attempt.scratch))
    return findings.reasons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with the data sets of datasets.yaml")
    parser.add_argument("--flights", type=Path, default=FLIGHTS.parent / "data")
    parser.add_argument("--batches", type=int, default=8, help="of each size and data set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, help="a folder in which the models are kept for the next run")
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    alarms: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))

    with tempfile.TemporaryDirectory() as temporary:
        work = (arguments.work or Path(temporary)).absolute()
        work.mkdir(exist_ok=True)
        batches = list(public_batches(arguments.data, work, arguments.batches, random)) if arguments.data else []
        batches += flight_batches(arguments.flights.absolute(), work, arguments.batches, random)
        for number, batch in enumerate(batches):
            found = reasons(batch.model, batch.rows, work)
            alarms[batch.size]["harmless"].append(bool(found))
            for reason in found:
                print(f"alarm: {batch.job.name}, {batch.size}: {reason}")
            if not found:  # Else a catch would mean nothing.
                fault = list(FAULTS)[number % len(FAULTS)]
                faulty = FAULTS[fault](batch.rows, batch.job, random)
                alarms[batch.size][fault].append(bool(reasons(batch.model, faulty, work)))
                if not alarms[batch.size][fault][-1]:
                    print(f"missed: {batch.job.name}, {batch.size}: {faulty.attrs.get('fault', fault)}")

    kinds = ["harmless", *FAULTS]
    print(f"| batch | {' | '.join(kinds)} |\n|{' --- |' * (len(kinds) + 1)}")
    for size, by_kind in alarms.items():
        print(f"| {size} | {' | '.join(f'{sum(by_kind[kind])} of {len(by_kind[kind])}' for kind in kinds)} |")


if __name__ == "__main__":
    main()
