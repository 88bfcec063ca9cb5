"""The data sets of the model benchmark, and the split that every contender gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from models_peers import PART
from ruamel.yaml import YAML

import shardline


@dataclass(frozen=True)
class Split:
    """A data set that is ready to train on."""

    pipeline: dict[str, Any]
    """The settings of a pipeline that reads it, without `train`."""
    table: pa.Table
    """The rows with a label, and `PART`."""
    features: list[str]
    """The columns that a model may use."""
    labels: np.ndarray
    """Each row's number, or the index of its class."""
    task: str
    work: Path
    """A folder for files that last only as long as the split."""

    def is_in(self, part: str) -> np.ndarray:
        return self.table[PART].to_numpy() == part


def datasets(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each subfolder that has a dataset.yaml or that datasets.yaml knows, with its description."""
    known = YAML(typ="safe").load(Path(__file__).with_name("datasets.yaml"))
    for subfolder in sorted(folder.iterdir()):
        own_description = subfolder / "dataset.yaml"
        if own_description.exists():
            yield subfolder, YAML(typ="safe").load(own_description)
        elif subfolder.name in known:
            yield subfolder, known[subfolder.name]


def label_column(description: dict[str, Any]) -> str:
    label = description["label"]
    return label["column"] if isinstance(label, dict) else label


def split_dataset(folder: Path, description: dict[str, Any], work: Path, seed: int) -> Split:
    """Write the split table into `work`, and run its pipeline as far as transform, which decides the task."""
    column = label_column(description)
    table = _table_with_parts(folder, description, work, seed)
    table = table.filter(table[column].is_valid())
    pipeline = {
        "name": "benchmark",
        "root": str(work),
        "source": str(work / "split.parquet"),
        "label": description["label"],
        "features": description.get("features", {}),
        "split": {"column": PART},
        "export": "onnx",
    }
    pq.write_table(table, pipeline["source"])

    run = shardline.run(pipeline, until="transform")
    label = run.steps["transform"].manifest.details["label"]
    left_out = {PART, column, *shardline.load(pipeline).features.exclude}
    features = [name for name in table.column_names if name not in left_out]
    labels = _as_numbers(table[column], label["classes"])
    return Split(pipeline, table, features, labels, label["task"], work)


def _table_with_parts(folder: Path, description: dict[str, Any], work: Path, seed: int) -> pa.Table:
    """The test rows are those of the test file, or else every fifth. A random fifth of the others are validation."""
    table = _read(folder, description["source"], work)
    if "test" in description:
        test_table = _read(folder, description["source"] | description["test"], work)
        is_test = np.repeat([False, True], [len(table), len(test_table)])
        table = pa.concat_tables([table, test_table])
    else:
        is_test = np.arange(len(table)) % 5 == 0

    others = np.flatnonzero(~is_test)
    validation_rows = np.random.default_rng(seed).choice(others, len(others) // 5, replace=False)
    parts = np.where(is_test, "test", "train").astype(object)
    parts[validation_rows] = "validation"
    return table.append_column(PART, pa.array(parts))


def _read(folder: Path, source: dict[str, Any], work: Path) -> pa.Table:
    settings = {key: value for key, value in source.items() if key != "uri"}
    shardline.convert(folder / source["uri"], work / "converted.parquet", set=settings)
    return pq.read_table(work / "converted.parquet")


def _as_numbers(values: pa.ChunkedArray, classes: list[str]) -> np.ndarray:
    if not classes:
        return values.to_numpy().astype(float)
    return np.array([classes.index(value) for value in values.cast(pa.string()).to_pylist()])
