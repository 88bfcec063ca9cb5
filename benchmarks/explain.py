"""How fast and how close `predict --explain` is, on test rows of a `gbdt` model whose root still exists.

An error is the sum of the absolute differences from a reference, over the sum of the reference's absolute values.
"""

import argparse
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.stats import spearmanr

import shardline
from shardline.export.model import Model, raw_tensors
from shardline.scoring.explaining import Explainer
from shardline.scoring.predictions import joined
from shardline.spec.predict import ExplainSettings
from shardline.tasks.base import task_of


def contributions(model: Model, rows: pa.Table, settings: ExplainSettings) -> tuple[np.ndarray, float]:
    """As [rows, columns], and the CPU seconds that they took."""
    explainer = Explainer.of(model, settings)
    tensors = raw_tensors(rows, model.description.inputs)
    predictions = joined(list(model.score(rows)), task_of(model.description.label).predictions_name)
    started = time.process_time()
    explanations = explainer.explain(tensors, predictions)
    return np.array(list(explanations.contributions.values())).T, time.process_time() - started


def of_lightgbm(model: Model, rows: pa.Table) -> np.ndarray:
    """Its own contributions, added up over the features whose names start with a raw column's."""
    trained = shardline.load_trained(model.uri)
    by_feature = trained.model.predict(trained.inputs(rows), pred_contrib=True)[:, :-1]
    features = np.array([f"{name}_" for name in trained.model.feature_name()])
    belongs = np.array([np.char.startswith(features, f"{input.name}_") for input in model.description.inputs])
    return by_feature @ belongs.T


def error(values: np.ndarray, reference: np.ndarray) -> str:
    return f"{np.abs(values - reference).sum() / np.abs(reference).sum():.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="An export artifact or a published version, by its absolute path.")
    parser.add_argument("--rows", type=int, default=20)
    arguments = parser.parse_args()
    model = Model.open(arguments.model)
    test = pq.read_table(f"{model.description.lineage['ingest']['uri']}/test")
    rows = test.take(np.linspace(0, len(test) - 1, arguments.rows).astype(int))

    values, seconds = contributions(model, rows, ExplainSettings())
    thorough, _ = contributions(model, rows, ExplainSettings(effort=16))
    against_real_rows, _ = contributions(model, rows, ExplainSettings(effort=16, background="train"))
    correlations = [spearmanr(*pair).statistic for pair in zip(values, of_lightgbm(model, rows), strict=True)]
    print(f"rows a CPU second: {len(rows) / seconds:.0f}")
    print(f"error beside effort 16: {error(values, thorough)}")
    print(f"error beside 512 real rows: {error(values, against_real_rows)}")
    print(f"mean rank correlation with LightGBM's pred_contrib: {np.mean(correlations):.2f}")


if __name__ == "__main__":
    main()
