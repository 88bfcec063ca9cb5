"""Each model's score and training time beside a plain LightGBM script's, on a folder of data sets.

A data set is a subfolder that datasets.yaml knows, or that has a dataset.yaml of its own like an entry there. The
test rows are those of its test file, or else those whose index is a multiple of 5. A fifth of the others are for
validation. Every model gets the same rows and its default settings, and ours are scored through their export.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML
from sklearn import metrics

import shardline
from shardline.export.model import Model

MODELS = ("auto", "gbdt", "tabm", "mlp", "linear")
PART = "benchmark_part"
MARGIN, RMSE_MARGIN = 0.003, 0.02


@dataclass(frozen=True)
class Result:
    scores: dict[str, float]
    wall: float
    cpu: float
    chosen: str = ""


def datasets(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    known = YAML(typ="safe").load(Path(__file__).with_name("datasets.yaml"))
    for each in sorted(folder.iterdir()):
        if (own := each / "dataset.yaml").exists():
            yield each, YAML(typ="safe").load(own)
        elif each.name in known:
            yield each, known[each.name]


def split_table(folder: Path, described: dict[str, Any], work: Path, seed: int) -> pa.Table:
    def read(source: dict[str, Any]) -> pa.Table:
        settings = {name: value for name, value in source.items() if name != "uri"}
        shardline.convert(folder / source["uri"], work / "converted.parquet", set=settings)
        return pq.read_table(work / "converted.parquet")

    table = read(described["source"])
    test = np.arange(len(table)) % 5 == 0
    if "test" in described:
        rows, table = len(table), pa.concat_tables([table, read(described["source"] | described["test"])])
        test = np.arange(len(table)) >= rows
    parts, others = np.where(test, "test", "train").astype(object), np.flatnonzero(~test)
    parts[np.random.default_rng(seed).choice(others, len(others) // 5, replace=False)] = "validation"
    return table.append_column(PART, pa.array(parts))


def clock() -> np.ndarray:
    """Wall seconds, and the CPU seconds of this process and its children."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return np.array([time.monotonic(), sum(usage.ru_utime + usage.ru_stime for usage in usages)])


def scored(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    if predicted.ndim == 1:
        return {"RMSE": metrics.root_mean_squared_error(truth, predicted)}
    auc = {"AUC": metrics.roc_auc_score(truth, predicted[:, 1])} if predicted.shape[1] == 2 else {}
    return {"accuracy": np.mean(predicted.argmax(axis=1) == truth), **auc}


def peer(table: pa.Table, truth: np.ndarray, left_out: list[str], regression: bool) -> Result:
    """LightGBM's defaults on the raw columns, with early stopping."""
    frame, parts = table.drop_columns([PART, *left_out]).to_pandas(), table[PART].to_numpy()
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category")
    train, validation, test = (parts == part for part in ("train", "validation", "test"))
    model = (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(n_estimators=5000, n_jobs=1, verbose=-1)
    started, stop = clock(), lightgbm.early_stopping(50, verbose=False)
    model.fit(frame[train], truth[train], eval_X=frame[validation], eval_y=truth[validation], callbacks=[stop])
    cost = clock() - started
    return Result(scored(truth[test], (model.predict if regression else model.predict_proba)(frame[test])), *cost)


def ours(pipeline: dict[str, Any], test: pa.Table, truth: np.ndarray) -> Result:
    started = clock()
    shardline.run(pipeline, until="train")
    cost, run = clock() - started, shardline.run(pipeline, until="export")
    outputs = list(Model.open(run.model).score(test))
    predicted = np.concatenate([each["value" if "value" in each else "probabilities"] for each in outputs])
    return Result(scored(truth, predicted), *cost, run.steps["train"].manifest.details["model"])


def compare(folder: Path, described: dict[str, Any], work: Path, options: argparse.Namespace) -> dict[str, Result]:
    table = split_table(folder, described, work, options.seed)
    pipeline = {"name": "benchmark", "root": str(work), "source": str(work / "split.parquet"), "export": options.export}
    pipeline |= {"label": described["label"], "features": described.get("features"), "split": {"column": PART}}
    settings = shardline.load(pipeline)
    pq.write_table(table := table.filter(table[settings.label.column].is_valid()), pipeline["source"])
    label = shardline.run(pipeline, until="transform").steps["transform"].manifest.details["label"]

    values, test = table[label["column"]], table[PART].to_numpy() == "test"
    classes = label["classes"]
    truth = np.array([classes.index(each) for each in values.cast(pa.string()).to_pylist()] if classes else values)
    results = {"LightGBM": peer(table, truth, [label["column"], *settings.features.exclude], not classes)}
    for model in options.models:
        train = {"model": model, "seed": options.seed, "framework": options.framework}
        results[model] = ours(pipeline | {"train": train}, table.filter(test), truth[test])
    return results


def rows_of(name: str, results: dict[str, Result]) -> Iterator[list[str]]:
    for metric, target in results["LightGBM"].scores.items():
        row = [name, metric]
        for model, result in results.items():
            score = result.scores[metric]
            row.append(f"{score:,.0f}" if score >= 1000 else f"{score:.4f}")
            if model == "auto":
                met = score <= target * (1 + RMSE_MARGIN) if metric == "RMSE" else score >= target - MARGIN
                row[-1] += f" ({result.chosen}{'' if met else ', **misses**'})"
        yield row
    yield [name, "seconds (CPU)", *(f"{each.wall:.1f} ({each.cpu:.1f})" for each in results.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="The data sets. By default, all.")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--framework", choices=("tensorflow", "torch"), default="tensorflow")
    parser.add_argument("--export", choices=("onnx", "savedmodel"), default="onnx")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    def show(*rows: list[str]) -> None:
        print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)

    names = ["LightGBM", *(f"`{model}`" for model in options.models)]
    show(["data", "", *names], ["---"] * (2 + len(names)))
    for folder, described in datasets(options.folder.absolute()):
        if not options.only or folder.name in options.only:
            with tempfile.TemporaryDirectory(prefix="shardline-") as work:
                results = compare(folder, described, Path(work), options)
            show(*rows_of(folder.name, results))


if __name__ == "__main__":
    main()
