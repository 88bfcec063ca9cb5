"""Evidently's default drift test. It runs in an environment of its own, for gates.py.

Each line of input names two Parquet files: the reference and tonight's table. Each line of output is its verdict.
"""

import json
import sys
import warnings

import pandas as pd
from evidently import Report
from evidently.metrics import DriftedColumnsCount


def verdict(reference: str, current: str) -> dict[str, object]:
    """DataDriftPreset's test of the whole table, without the preset's charts of each column."""
    try:
        report = Report([DriftedColumnsCount()], include_tests=True)
        result = report.run(pd.read_parquet(current), pd.read_parquet(reference)).dict()
    except Exception as error:  # It refuses an empty column, for one. That would stop a run too.
        return {"table": True, "column": True, "error": f"{type(error).__name__}: {error}"}
    return {"table": result["tests"][0]["status"] == "FAIL", "column": result["metrics"][0]["value"]["count"] > 0}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        print(json.dumps(verdict(*json.loads(line))), flush=True)
