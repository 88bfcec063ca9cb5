"""Checking the later steps' settings against a source's columns, before any work starts."""

from collections.abc import Collection

import pyarrow as pa

from shardline.features import design, labels
from shardline.features.schema import Label
from shardline.spec.pipeline import Pipeline


def check_columns(pipeline: Pipeline, schema: pa.Schema, unseen: Collection[str]) -> None:
    labels.check(pipeline.label, schema, unseen)
    label = Label(column=pipeline.label.column, task="regression")
    drafted = design.design(pipeline.features, schema, label, [pipeline.split.column], unseen)
    if "onnx" in pipeline.export:
        design.check_onnx(drafted.plan)
