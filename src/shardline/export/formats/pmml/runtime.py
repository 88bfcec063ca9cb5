"""Scoring with JPMML-Evaluator."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import jpmml_evaluator
import numpy as np
import pandas as pd

from shardline.errors import GateError
from shardline.export.base import Scorer, Tensors
from shardline.export.jvm import columns_of, start_jvm
from shardline.tensors.backends.arrow import Array

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


def start() -> None:
    jars = Path(jpmml_evaluator.__file__).parent.rglob("*.jar")
    start_jvm("pmml", [str(jar) for jar in jars])


def load(path: Path) -> Scorer:
    start()
    return partial(_score, jpmml_evaluator.make_evaluator(path, backend="jpype"))


def _score(evaluator: Any, tensors: Tensors) -> dict[str, Array]:
    rows = pd.DataFrame(columns_of(tensors), dtype=object)
    results, errors = evaluator.evaluateAll(rows, nan_as_missing=False, error_col=None)
    if errors is not None:
        raise GateError(f"JPMML cannot score a row with the pmml export: {errors.dropna().iloc[0]}")

    outputs = {}
    cells = defaultdict(list)
    for field in [*evaluator.getTargetFields(), *evaluator.getOutputFields()]:
        values = results[field.getName()].to_numpy(_DTYPES[field.getDataType()])
        name, bracket, _ = field.getName().partition("[")
        if name.startswith("probability("):
            cells["probabilities"].append(values)
        elif bracket:
            cells[name].append(values)
        else:
            outputs[name] = values
    return outputs | {name: np.stack(columns, axis=1) for name, columns in cells.items()}
