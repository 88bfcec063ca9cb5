"""A published version as an MLflow model: the files that score, a signature and an input example."""

import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema, TensorSpec

from shardline.errors import InputError
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST, Description
from shardline.export.model import Model, is_part_of
from shardline.publishing import damage
from shardline.scoring import predictions
from shardline.scoring.categories import CATEGORIES
from shardline.serving.rows import RequestColumn
from shardline.serving.rows.layout import Layouts
from shardline.store import files
from shardline.store.repository import Version
from shardline.tasks.base import task_of
from shardline.tensors.inputs import MISSING_NUMBER
from shardline.tracking import pyfunc
from shardline.version import __version__

_OUTPUT_TYPES = {pa.string(): DataType.string, pa.float32(): DataType.float, pa.float64(): DataType.double}
_PLACEHOLDERS = {
    "int": 1,
    "float": 1.0,
    "bool": True,
    "date": "2026-01-31",
    "timestamp": "2026-01-31T08:00:00",
    "timestamptz": "2026-01-31T08:00:00Z",
}


def save(version: Version, folder: Path) -> None:
    """Write a version to a new folder, from which `mlflow.pyfunc` can load it."""
    damaged = damage.damaged_files(version)
    if damaged:
        raise InputError(f"{files.join(version.uri, damaged[0])} is damaged or gone")
    model = Model.open(version.uri)
    columns = Layouts(model, model.description.params).request_columns()
    with tempfile.TemporaryDirectory() as scratch:
        copy = files.join(scratch, "model")
        for path in files.sizes(version.uri):
            if path in (DESCRIPTION, CATEGORIES) or is_part_of(path, model.description.formats[model.format]):
                files.copy(files.join(version.uri, path), files.join(copy, path))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=pyfunc.__name__,
            data_path=copy,
            model_config=pyfunc.ModelConfig().model_dump(),
            signature=ModelSignature(_input_schema(columns, model.description), _output_schema(model.description)),
            input_example=_input_example(columns, model),
            # Shardline is installed from a clone. Named here, it would be whatever a package index has of that name.
            pip_requirements=[f"pandas=={metadata.version('pandas')}"],
            metadata={
                "shardline_release": __version__,
                "classes": list(model.description.classes),
                "column_types": {column.name: column.kind for column in columns},
            },
        )


def _input_schema(columns: list[RequestColumn], description: Description) -> Schema:
    """The source's columns that the model needs, and the joined ones that a caller may give.

    Their type is `any`. MLflow would refuse a category for `string`, an integer for `double`, a nullable integer for
    `long` and a time with a zone for `datetime`, and the scorer checks every value anyway.
    """
    specs: list[ColSpec | TensorSpec] = [ColSpec(AnyType(), column.name) for column in columns]
    joined = {name for join in description.joins.values() for name in join.columns}
    for input in description.inputs:
        if input.column in joined:
            specs.append(ColSpec(AnyType(), input.column, required=False))
    return Schema(specs)


def _output_schema(description: Description) -> Schema:
    specs: list[ColSpec | TensorSpec] = []
    for field in predictions.table({}, [], task_of(description.label)).schema:
        is_list = pa.types.is_list(field.type)
        kind = Array(_OUTPUT_TYPES[field.type.value_type]) if is_list else _OUTPUT_TYPES[field.type]
        specs.append(ColSpec(kind, field.name))
    return Schema(specs)


def _input_example(columns: list[RequestColumn], model: Model) -> pd.DataFrame:
    """One row: that of the version's sample request, with made-up values where that has none as the source has them."""
    sample = files.read_json(files.join(model.uri, SAMPLE_REQUEST))["inputs"]
    sampled = {input.column: sample[input.name][0] for input in model.description.inputs}
    return pd.DataFrame([{column.name: _example_value(column, sampled.get(column.name)) for column in columns}])


def _example_value(column: RequestColumn, sampled: Any) -> Any:
    if column.kind == "string" and isinstance(sampled, str):
        return sampled
    if column.kind in ("int", "float") and isinstance(sampled, float) and sampled != MISSING_NUMBER:
        return int(sampled) if column.kind == "int" else sampled
    shape = [max(length, 1) for length in column.shape]
    return np.full(shape, _PLACEHOLDERS.get(column.kind or "")).tolist()
