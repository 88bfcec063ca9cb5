"""`shardline predict` on the click log, from CSV and from Parquet, beside ONNX Runtime alone on arrays in memory.

Ours is a whole process with default settings. The peer's clock covers only its calls of the loaded model, with the best
of several batch sizes and thread settings. The two must give the same probabilities.
"""

import argparse
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import click_log
import click_log_data
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import measure

import shardline

HERE = Path(__file__).parent
WORK = click_log.WORK / "predict"
TRAINING_ROWS = 50_000
MODELS = ("mlp", "gbdt")
TOLERANCE = 1e-6
"""A network's last bits depend on the size of the batch."""


def trained(source: Path, model: str) -> Path:
    """The export of a model of the source's first rows. Later invocations find it in the cache."""
    first_rows = WORK / "training.csv"
    if not first_rows.exists():
        with source.open("rb") as lines:
            first_rows.write_bytes(b"".join(islice(lines, 1 + TRAINING_ROWS)))
    pipeline = click_log.pipeline(first_rows, click_log.FEATURES, train={"model": model}, export=["onnx"])
    return Path(shardline.run(pipeline, root=WORK / "root", until="export").model)


def as_parquet(source: Path) -> Path:
    """The same rows, as pyarrow writes them by default."""
    path = WORK / f"{source.stem}.parquet"
    if not path.exists():
        types = dict.fromkeys(click_log_data.CATEGORIES, pa.string())
        options = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
        pq.write_table(pyarrow.csv.read_csv(source, convert_options=options), path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)
    return path


def check_same(predictions: Path, expected: Path) -> None:
    probabilities = pc.list_flatten(pq.read_table(predictions)["probabilities"]).to_numpy()
    np.testing.assert_allclose(probabilities, np.load(expected).ravel(), rtol=0, atol=TOLERANCE)


def compare(name: str, model: Path, sources: dict[str, Path], scratch: Path) -> None:
    expected = scratch / "expected.npy"
    printed = measure([sys.executable, HERE / "predict_peer.py", model / "model.onnx", sources["Parquet"], expected])
    peer = json.loads(printed.output.splitlines()[-1])
    print(f"{name}; the peer's setting is {peer['setting']}")
    for texts, (wall, cpu) in peer["costs"].items():
        print(f"{'  ONNX Runtime, ' + texts:32}{wall:8.1f}{cpu:8.1f}", flush=True)

    for format, source in sources.items():
        predictions = scratch / f"{name}-{format}.parquet"
        cost = measure([sys.executable, "-m", "shardline", "predict", model, source, predictions])
        check_same(predictions, expected)
        figures = f"{cost.wall:8.1f}{cost.cpu:8.1f}{cost.memory:9.2f}"
        ratios = "".join(f"{cost.wall / wall:14.2f}{cost.cpu / cpu:6.2f}" for wall, cpu in peer["costs"].values())
        print(f"{'  predict from ' + format:32}{figures}{ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--source", type=Path, help="a click log that is already written; by default, a million rows")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    source = arguments.source or click_log.generated("click-log", click_log.MILLION)
    sources = {"CSV": source, "Parquet": as_parquet(source)}
    models = {name: trained(source, name) for name in arguments.models}

    print(f"{'':57}{'to Python strings':>20}{'to C strings':>20}")
    print(f"{'':32}{'wall s':>8}{'CPU s':>8}{'peak GB':>9}" + 2 * f"{'wall':>14}{'CPU':>6}")
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        for name, model in models.items():
            compare(name, model, sources, Path(scratch))


if __name__ == "__main__":
    main()
