"""Evidently's default drift test. It runs in an environment of its own, for gates.py.

Each line of input names two Parquet files: the reference and tonight's table. Each line of output is its verdict.
A whole report takes seconds, mostly for charts, so this calls the tests that a report would choose. Every so often it
checks the count against a report's.
"""

import json
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from evidently import Dataset, Report
from evidently.legacy.calculations.stattests.registry import get_stattest
from evidently.legacy.core import ColumnType
from evidently.metrics import DriftedColumnsCount
from scipy.stats import rankdata

TESTED = [ColumnType.Numerical, ColumnType.Categorical, ColumnType.Text]
CONFIRMED_EVERY = 65


def quick_auc(truth: pd.Series, scores: np.ndarray) -> float:
    """scikit-learn's figure, without its checks of the input. The test of a text column takes it 1,000 times."""
    positive = np.asarray(truth) == 1
    count = positive.sum()
    return (rankdata(scores)[positive].sum() - count * (count + 1) / 2) / count / (len(positive) - count)


def drifted_columns(reference: pd.DataFrame, current: pd.DataFrame) -> list[bool]:
    definition = Dataset.from_pandas(current).data_definition
    drifted = []
    for name in definition.get_columns(TESTED):
        kind = definition.get_column_type(name)
        before = reference[name].dropna()
        now = current[name].dropna()
        if now.empty:
            raise ValueError(f"a report refuses the empty column {name!r}")
        with mock.patch("evidently.legacy.utils.data_drift_utils.roc_auc_score", quick_auc):
            drifted.append(bool(get_stattest(before, now, kind, None)(before, now, kind, None).drifted))
    return drifted


def verdict(reference: pd.DataFrame, current: pd.DataFrame, confirm: bool) -> dict[str, object]:
    try:
        drifted = drifted_columns(reference, current)
    except (ValueError, TypeError) as error:  # An error would stop a nightly job too.
        return {"table": True, "column": True, "error": str(error)}
    test = DriftedColumnsCount()
    if confirm:
        reported = Report([test]).run(current, reference).dict()["metrics"][0]["value"]
        if reported["count"] != sum(drifted) or not np.isclose(reported["share"], np.mean(drifted)):
            raise SystemExit(f"Evidently's report has {reported}, and its tests {drifted}")
    return {"table": bool(np.mean(drifted) >= test.drift_share), "column": any(drifted)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for number, line in enumerate(sys.stdin):
        tables = [pd.read_parquet(path) for path in json.loads(line)]
        print(json.dumps(verdict(*tables, confirm=number % CONFIRMED_EVERY == 0)), flush=True)
