"""`shardline serve` beside a bare call of ONNX Runtime, and beside MLServer, on three models of the demo's flights.

The peers are handed the model's inputs ready made. `/predict` gets the source's rows, and derives and joins as well.
The servers take turns, and the best of each one's turns counts.
"""

import argparse
import json
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from serving_load import Timing, load, mlserver, post, shardline_serve

import shardline
from shardline.export.model import Model, raw_tensors

PIPELINES = Path(__file__).parents[1] / "pipelines"
MODELS = {
    "plain columns": {"joins": {}, "features.add": {}},
    "derive": {"joins": {}},
    "derive and four joins": {},
}
SENT_COLUMNS = [
    *("carrier", "tailnum", "origin", "dest", "distance"),
    *("time_hour", "hour", "minute", "sched_dep_time", "sched_arr_time"),
]
ROWS = 4000
# As (rows in a request, connections).
LOADS = [(1, 1), (1, 16), (100, 4), (1000, 4)]
INFER = "/v2/models/flights/infer"


@dataclass(frozen=True)
class Requests:
    """The same rows in each peer's form."""

    rows: list[dict[str, Any]]
    tensors: dict[str, np.ndarray]
    missing_number: float

    def feeds(self, size: int) -> list[dict[str, np.ndarray]]:
        starts = range(0, len(self.rows), size)
        return [{name: values[start : start + size] for name, values in self.tensors.items()} for start in starts]

    def as_rows(self, size: int) -> list[Any]:
        return [{"rows": self.rows[start : start + size]} for start in range(0, len(self.rows), size)]

    def as_tensors(self, size: int) -> list[Any]:
        return [{"inputs": [self._tensor(*item) for item in feed.items()]} for feed in self.feeds(size)]

    def _tensor(self, name: str, values: np.ndarray) -> dict[str, Any]:
        if values.dtype == object:
            return {"name": name, "shape": values.shape, "datatype": "BYTES", "data": values.tolist()}
        numbers = np.nan_to_num(values, nan=self.missing_number)
        return {"name": name, "shape": values.shape, "datatype": "FP64", "data": numbers.tolist()}


def december_flights() -> pa.Table:
    kept = pyarrow.csv.ConvertOptions(column_types={"time_hour": pa.string()}, strings_can_be_null=True)
    with zipfile.ZipFile(PIPELINES / "data/flights.csv.zip") as archive, archive.open("flights.csv") as file:
        flights = pyarrow.csv.read_csv(file, convert_options=kept)
    december = np.flatnonzero(flights["month"].to_numpy() == 12)
    return flights.take(december[:ROWS]).select(SENT_COLUMNS)


def prepare(model: str, flights: pa.Table, folder: Path) -> tuple[Requests, np.ndarray]:
    """The requests, and the probabilities that `shardline predict` gives for them."""
    inputs = Model.open(model).description.inputs
    source = folder / "flights.csv"
    scored = folder / "scored.parquet"
    pyarrow.csv.write_csv(flights, source)
    shardline.predict(model, source, scored, keep=list(dict.fromkeys(input.column for input in inputs)))
    table = pq.read_table(scored)
    missing_number = json.loads(Path(model, "model.json").read_text())["missing_number"]
    requests = Requests(flights.to_pylist(), raw_tensors(table, inputs), missing_number)
    return requests, np.array(table["probabilities"].to_pylist())


def bare(model: str, feeds: list[dict[str, np.ndarray]], seconds: int) -> Timing:
    session = onnxruntime.InferenceSession(f"{model}/model.onnx")
    times = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for feed in feeds:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
    median, p99 = np.percentile(times, [50, 99]) * 1000
    return Timing(len(times) / sum(times), median, p99)


def check_answers(ours: str, peer: str, requests: Requests, expected: np.ndarray) -> None:
    size = 1000
    predictions = post(f"{ours}/predict", requests.as_rows(size)[0])["predictions"]
    np.testing.assert_allclose([row["probabilities"] for row in predictions], expected[:size], atol=1e-6)
    for url in (ours, peer):
        outputs = post(f"{url}{INFER}", requests.as_tensors(size)[0])["outputs"]
        [flat] = [output["data"] for output in outputs if output["name"] == "probabilities"]
        np.testing.assert_allclose(np.reshape(flat, (size, -1)), expected[:size], atol=1e-6)


def measure(model: str, flights: pa.Table, options: argparse.Namespace, folder: Path) -> None:
    requests, expected = prepare(model, flights, folder)
    with shardline_serve(model) as ours, mlserver(options.mlserver, model, "flights", folder) as peer:
        check_answers(ours, peer, requests, expected)
        for size, connections in LOADS:
            routes = {
                "MLServer": (f"{peer}{INFER}", requests.as_tensors(size)),
                "serve, /v2 infer": (f"{ours}{INFER}", requests.as_tensors(size)),
                "serve, /predict": (f"{ours}/predict", requests.as_rows(size)),
            }
            turns = {"bare call": [bare(model, requests.feeds(size), 1)]} | {name: [] for name in routes}
            for _ in range(options.turns):
                for name, (url, bodies) in routes.items():
                    turns[name].append(load(url, bodies, connections, options.seconds, folder))
            best = {name: max(timings, key=lambda timing: timing.per_second) for name, timings in turns.items()}
            print(f"  rows in a request: {size}; connections: {connections}")
            print_table(best, size)


def print_table(timings: dict[str, Timing], size: int) -> None:
    for name, timing in timings.items():
        speed = f"{timing.per_second * size:>10,.0f} rows/s"
        ratio = f"{timing.per_second / timings['MLServer'].per_second:>7.2f} x MLServer"
        print(
            f"    {name:<18}{speed}{ratio}  median {timing.median_ms:>6.2f} ms  p99 {timing.p99_ms:>6.2f} ms",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver", required=True, help="MLServer's program, in an environment with ONNX Runtime.")
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--model", choices=MODELS, help="By default, each in turn.")
    options = parser.parse_args()
    flights = december_flights()
    for name in [options.model] if options.model else MODELS:
        settings = MODELS[name] | {"export": "onnx"}
        model = shardline.run(PIPELINES / "flights.yaml", set=settings, until="export").model
        print(name)
        with tempfile.TemporaryDirectory() as folder:
            measure(model, flights, options, Path(folder))


if __name__ == "__main__":
    main()
