"""Fit one peer of the model benchmark, and save its predictions for the test rows.

This runs in the peers' own environment, which has no Shardline. The folder holds `ROWS`: the features, the part of
each row, and its label, which is blank in the test rows. A peer's time includes the import of its library.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

LABEL = "benchmark_label"
PART = "benchmark_part"
"""The column that says `train`, `validation` or `test`."""
ROWS = "peer_rows.parquet"
PREDICTIONS = "predictions.npz"
THREADS = 2
AUTOGLUON_FOLDS = 5
AUTOGLUON_METRICS = {"binary": "roc_auc", "multiclass": "roc_auc_ovr_macro", "regression": "root_mean_squared_error"}

Predict = Callable[[pd.DataFrame], np.ndarray]
"""Gives a value for each row, or a probability for each row and class."""


@dataclass(frozen=True)
class Problem:
    train: pd.DataFrame
    validation: pd.DataFrame
    task: str
    budget: float
    seed: int
    folder: Path
    """For files that the peer writes."""

    @property
    def all_rows(self) -> pd.DataFrame:
        return pd.concat([self.train, self.validation], ignore_index=True)


def fit_lightgbm(problem: Problem, stop_early: bool) -> Predict:
    """LightGBM's defaults, with its own handling of categories."""
    import lightgbm

    estimator = lightgbm.LGBMRegressor if problem.task == "regression" else lightgbm.LGBMClassifier
    model = estimator(n_jobs=1, verbose=-1, random_state=problem.seed)
    if stop_early:
        features, labels = _features_and_labels(problem.validation)
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.set_params(n_estimators=5000)
        model.fit(*_features_and_labels(problem.train), eval_X=features, eval_y=labels, callbacks=[stopping])
    else:
        model.fit(*_features_and_labels(problem.all_rows))
    return model.predict if problem.task == "regression" else model.predict_proba


def fit_catboost(problem: Problem, stop_early: bool) -> Predict:
    """CatBoost's defaults. Given validation rows, it keeps the trees up to their best score."""
    import catboost

    estimator = catboost.CatBoostRegressor if problem.task == "regression" else catboost.CatBoostClassifier
    model = estimator(thread_count=THREADS, verbose=False, allow_writing_files=False, random_seed=problem.seed)
    categories = list(problem.train.select_dtypes("category"))

    def pool(rows: pd.DataFrame) -> catboost.Pool:
        features = rows.drop(columns=LABEL, errors="ignore")
        for name in categories:  # CatBoost refuses a missing category.
            features[name] = features[name].astype("string").fillna("(missing)").astype(object)
        return catboost.Pool(features, rows.get(LABEL), cat_features=categories)

    if stop_early:
        model.fit(pool(problem.train), eval_set=pool(problem.validation))
    else:
        model.fit(pool(problem.all_rows))
    predict = model.predict if problem.task == "regression" else model.predict_proba
    return lambda rows: predict(pool(rows))


def fit_autogluon(problem: Problem) -> Predict:
    """Bagged LightGBM, CatBoost and XGBoost under a weighted ensemble, with no stacking."""
    from autogluon.tabular import TabularPredictor

    metric = AUTOGLUON_METRICS[problem.task]
    folder = tempfile.mkdtemp(dir=problem.folder)
    predictor = TabularPredictor(LABEL, problem_type=problem.task, eval_metric=metric, path=folder)
    predictor.fit(
        problem.all_rows,
        hyperparameters={"GBM": {}, "CAT": {}, "XGB": {}},
        num_bag_folds=AUTOGLUON_FOLDS,
        num_stack_levels=0,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        time_limit=problem.budget,
        num_cpus=THREADS,
        num_gpus=0,
    )
    # AutoGluon goes on without a model that fails, which would make it a weaker peer unnoticed.
    for failure in predictor.model_failures().to_dict("records"):
        if failure["exc_type"] != "TimeLimitExceeded":
            raise RuntimeError(f"AutoGluon could not fit {failure['model']}:\n{failure['exc_traceback']}")
    predict = predictor.predict if problem.task == "regression" else predictor.predict_proba
    return lambda rows: predict(rows).to_numpy()


PEERS: dict[str, Callable[[Problem], Predict]] = {
    "lightgbm": partial(fit_lightgbm, stop_early=True),
    "lightgbm-plain": partial(fit_lightgbm, stop_early=False),
    "catboost": partial(fit_catboost, stop_early=True),
    "catboost-plain": partial(fit_catboost, stop_early=False),
    "autogluon": fit_autogluon,
}


def _features_and_labels(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return rows.drop(columns=LABEL), rows[LABEL]


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. Some of AutoGluon's models download weights or report their use; those fitted here must not."""
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise RuntimeError(f"a peer may not use the network, and this one called {event}{arguments}")


def _read_parts(folder: Path, task: str) -> dict[str, pd.DataFrame]:
    """The rows of each part. Every column that is not a number is a category, with the same codes in all parts."""
    rows = pd.read_parquet(folder / ROWS)
    parts = rows.pop(PART)
    for name in rows.select_dtypes(exclude="number"):
        rows[name] = rows[name].astype("category")
    label_type = {LABEL: float if task == "regression" else int}
    return {
        "train": rows[parts == "train"].astype(label_type),
        "validation": rows[parts == "validation"].astype(label_type),
        "test": rows[parts == "test"].drop(columns=LABEL),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", choices=AUTOGLUON_METRICS, required=True)
    parser.add_argument("--budget", type=float, required=True, help="In seconds.")
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    sys.addaudithook(_refuse_network)

    parts = _read_parts(options.folder, options.task)
    problem = Problem(parts["train"], parts["validation"], options.task, options.budget, options.seed, options.folder)
    started = time.monotonic()
    started_cpu = time.process_time()
    predict = PEERS[options.peer](problem)
    seconds = time.monotonic() - started
    cpu_seconds = time.process_time() - started_cpu
    np.savez(options.folder / PREDICTIONS, predicted=predict(parts["test"]), seconds=seconds, cpu_seconds=cpu_seconds)


if __name__ == "__main__":
    main()
